"""Filling in the report's template."""

from datetime import datetime
from typing import Any

import jinja2
from optuna.trial import FrozenTrial, TrialState
from plotly.offline import get_plotlyjs

from hpsearch.reports import status, trials, wording
from hpsearch.reports.html import figures
from hpsearch.reports.html.confusion import Confusion
from hpsearch.search.lease import STORY
from hpsearch.search.studies import Stored
from hpsearch.space import searched, show, show_value
from hpsearch.text import for_terminal
from hpsearch.units import MB, count, format_duration, format_size

_TABLE_CLASSES = 20  # with more, the confusion matrix is a plot
_EVENTS = ("oom_recoveries", "restarts", "answer_may_differ", "reason", "retry_of")


def render(stored: Stored) -> str:
    definition, ranking = stored.definition, stored.ranking()
    best = ranking[0] if ranking else None
    confusion = Confusion.of(best, definition.description.labels) if best else None
    plots = {
        "history": figures.history(stored),
        "importance": figures.importance(stored),
        "curves": figures.curves(stored),
        "memory": figures.memory(stored),
        "confusion": confusion
        and len(confusion.classes) > _TABLE_CLASSES
        and figures.confusion_map(confusion),
    }
    plots = {name: plot for name, plot in plots.items() if plot}
    return _template().render(
        stored=stored,
        definition=definition,
        written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        ranking=ranking,
        best=best,
        why_no_result=None if best else status.why_no_result(stored),
        tiles=_tiles(stored),
        ranges={name: show(setting) for name, setting in searched(definition.space).items()},
        how_it_ran=_how_it_ran(best) if best else {},
        table=trials.table(
            stored, ranking + [t for t in trials.select(stored, "value") if t.state != TrialState.COMPLETE]
        ),
        confusion=confusion,
        eventful=[trial for trial in stored.trials if _is_eventful(trial)],
        plots=plots,
        plotly=get_plotlyjs() if plots else "",
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    environment.globals |= {"wording": wording, "count": count, "show_value": show_value, "STORY": STORY}
    return environment.get_template("page.html")


def _visible(value: Any) -> Any:
    """Control characters are spelled out. Markup, which is a subclass of str, is ours."""
    return for_terminal(value) if type(value) is str else value


def _is_eventful(trial: FrozenTrial) -> bool:
    return any(map(trial.user_attrs.get, _EVENTS))


def _tiles(stored: Stored) -> dict[str, str]:
    def total(key: str) -> str:
        return f"{sum(trial.user_attrs.get(key, 0) for trial in stored.trials):,}"

    best = "".join(f"{trial.value:.4g}" for trial in stored.ranking()[:1])
    seconds = sum(trial.duration.total_seconds() for trial in stored.trials if trial.duration)
    return {
        f"best {wording.measure(stored.definition)}": best or "none",
        "trials finished": f"{wording.finished_count(stored.trials):,}",
        "out-of-memory errors survived": total("oom_recoveries"),
        "restarts": total("restarts"),
        "in trials": format_duration(seconds),
    }


def _how_it_ran(trial: FrozenTrial) -> dict[str, str]:
    """What the trial recorded of these; a user's own objective records little."""
    known = trial.user_attrs.get
    facts = {
        "Best epoch": known("best_epoch") and show_value(known("best_epoch")),
        "Validation loss": known("val_loss") and show_value(known("val_loss")),
        "Optimizer steps": known("optimizer_steps") and f"{known('optimizer_steps'):,}",
        "Time": trial.duration and format_duration(trial.duration.total_seconds()),
        "Speed": known("examples_per_second") and f"{known('examples_per_second'):,.0f} examples a second",
        "Device": ", ".join(str(known(key)) for key in ("device", "precision") if known(key)),
        "Peak memory": known("peak_memory_mb") and format_size(known("peak_memory_mb") * MB),
        "Micro-batch": known("micro_batch") and f"up to {count(known('micro_batch'), 'example')}",
    }
    return {name: text for name, text in facts.items() if text}
