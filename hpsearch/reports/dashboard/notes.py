"""This module writes the Markdown notes on a trial and on a study."""

import re
from difflib import SequenceMatcher

from optuna.trial import FrozenTrial

from hpsearch.config.space import fixed, show_params
from hpsearch.optuna_adapter.private import id_of_study
from hpsearch.protocol.events import STORY
from hpsearch.reports import status, wording
from hpsearch.storage.studies import StoredStudy
from hpsearch.util.text import for_markdown

_RULE = "[//]: # (Your own notes go below this line.)"  # Only the editor shows this Markdown comment.
# These lines of ours change as a search goes on, so a saved note may hold an older form of them.
_PASSING = re.compile(
    r"\*\*(Running|Waiting|Paused)\b[^*]*\*\*"
    r"|(Memory peaked at|It went through|Training met no) .* (allowed|examples?|errors?|restarts?)\."
    r"|- \*\*Trials:\*\* .* finished( \([^()]*\))?(, and .* repeats?)?(, in .* epochs?)?"
    r"|- \*\*Best:\*\* Trial \d+\. (Its|All its) \d+ runs gave .*"
    r"|- \*\*Search:\*\* (Finished\.|Running, with \d+ workers?\.|Stopped: no worker is running\..*)"
    r"|\[Open the log\]\(/logs/\d+/\d+\)"
    r"|Each trial's memory story and log are under \*Trials \(List\)\*\."
)


def on_trial(stored: StoredStudy, trial: FrozenTrial) -> str:
    parts = [
        f"**{for_markdown(wording.verdict(stored.definition, trial))}**",
        for_markdown(wording.memory_summary(trial)),
        "\n".join(f"- {for_markdown(line)}" for line in trial.system_attrs.get(STORY, [])),
        f"[Open the log](/logs/{id_of_study(stored.study)}/{trial.number})",
    ]
    if traceback := str(trial.user_attrs.get("traceback", "")).rstrip():
        fence = max(re.findall("`+", traceback), default="") + "```"
        parts.append(f"{fence}\n{traceback}\n{fence}")
    return "\n\n".join(filter(None, parts))


def on_study(stored: StoredStudy) -> str:
    definition, best = stored.definition, next(iter(stored.ranking()), None)
    spread = best and wording.spread(stored.ranked.estimate())
    facts = {
        "Search": status.liveness(stored),
        "Goal": wording.goals(definition),
        "Trials": wording.tally(stored),
        "Best": best and spread and f"Trial {best.number}. {spread}",
        "Data": definition.description.summary,
        "Fixed": show_params(fixed(definition.space)),
    }
    lines = [f"- **{name}:** {for_markdown(text)}" for name, text in facts.items() if text]
    further = (
        f"[Open the overview](/overview/{id_of_study(stored.study)}) for the workers and the running trials. "
        "Each trial's memory story and log are under *Trials (List)*."
    )
    return "\n".join([*lines, "", further])


def above(ours: str, saved: str) -> str:
    """Put our note above the user's."""
    return f"{ours}\n\n{_RULE}\n\n{users_own(ours, saved)}"


def users_own(ours: str, edited: str) -> str:
    """Return whatever is not ours, wherever it stands, since the editor saves both notes as one."""
    top, rule, below = edited.partition(_RULE)
    if not rule and "[Open the " not in top:
        return edited.strip()
    lines = top.splitlines()
    changes = SequenceMatcher(None, ours.splitlines(), lines, autojunk=False).get_opcodes()
    added = (lines[start:end] for kind, _, _, start, end in changes if kind != "equal")
    blocks = ["\n".join(line for line in block if not _PASSING.fullmatch(line)) for block in added]
    return "\n\n".join(filter(None, (block.strip("\n") for block in [*blocks, below.strip()])))
