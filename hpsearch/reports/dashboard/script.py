"""optuna-dashboard's script, with its faults mended as it is served. It is pinned, so its text is known."""

import gzip
from functools import cache
from importlib import metadata, resources

from hpsearch.errors import HpsearchError

_WHY = "${e.message}"

# What the script says, once, and what it should say.
_MENDS = {
    # The contour took its values from the complete trials, and their places from all of them.
    "const s=hb(a,r),l=hb(a,n),": "const s=hb(o,r),l=hb(o,n),",
    # It and the rank plot left out a parameter that is 0.
    "?.param_internal_value||null),o=": "?.param_internal_value??null),o=",
    "if(s.values[r]&&l.values[r]&&": "if(null!==s.values[r]&&null!==l.values[r]&&",
    "i=o.values[r];if(n&&i&&": "i=o.values[r];if(null!==n&&null!==i&&",
    # A success with no content was taken for a failure.
    "const t=yield e.json();if(!e.ok)": "const t=204===e.status?{}:yield e.json();if(!e.ok)",
    "Failed to create a study (study_name=${i})": f"Failed to create the study: {_WHY}",
    "Failed to delete study (id=${i})": f"Failed to delete the study: {_WHY}",
    "Failed to rename study (id=${i})": f"Failed to rename the study: {_WHY}",
    "e];n(a),t(`Success to delete a study (id=${i})`": 'e];n(a),t("The study is renamed."',
    'delete a study (id=",o,")?"': (
        'delete a study (id=",o,")? Its logs, checkpoints and weights in the work folder go with it."'
    ),
    "Please note that the study_id will be changed because this function internally creates a new study "
    "and copies all trials to it.": "The study keeps its trials, notes and files.",
    # A quick click sent the new name as it had been half a second before.
    "onChange:e=>{p(e)},delay:500,": "onChange:e=>{p(e)},delay:0,",
    # In a note: links were dark blue in dark mode too, and long lines were cut off.
    "components:{code:wH,": (
        'components:{code:wH,a:e=>(0,r.jsx)("a",{href:e.href,style:{color:"inherit"},children:e.children}),'
        'pre:e=>(0,r.jsx)("pre",{style:{whiteSpace:"pre-wrap",overflowWrap:"anywhere"},children:e.children}),'
    ),
    # What the importances rest on, or why there are none.
    "return(yield this.handleResponse(t)).param_importances": (
        "const r=yield this.handleResponse(t);return Object.assign(r.param_importances,{note:r.note})"
    ),
    "children:(0,r.jsx)(xb,{study:t,importance:o,graphHeight:i,colorTheme:c})": (
        'children:[(0,r.jsx)("p",{id:"importance-note",style:{margin:0},children:o?.note},"note"),'
        '(0,r.jsx)(xb,{study:t,importance:o,graphHeight:i,colorTheme:c},"plot")]'
    ),
    # A poll asks for the trials that have changed, and not for all from the first unfinished one.
    "e.getStudyDetail(r,n).then(": 'e.getStudyDetail(r,`${n}&since=${i[r]?.revision??""}`).then(',
    "return{id:e,name:a.name,": "return{id:e,revision:a.revision,is_whole:a.is_whole,name:a.name,",
    "const t=r in i?i[r].trials.slice(0,n):[];e.trials=t.concat(e.trials),": (
        "const t=r in i&&!e.is_whole?[...i[r].trials]:[];e.trials.forEach(e=>t[e.number]=e),e.trials=t,"
    ),
}


@cache
def mended() -> bytes:
    """Compressed with gzip."""
    text = (resources.files("optuna_dashboard") / "public/bundle.js").read_text("utf-8")
    for old, new in _MENDS.items():
        if text.count(old) != 1:
            raise HpsearchError(
                f"cannot serve optuna-dashboard {metadata.version('optuna-dashboard')}; "
                "install hpsearch again, which brings the version that it needs"
            )
        text = text.replace(old, new)
    return gzip.compress(text.encode(), compresslevel=1, mtime=0)
