"""This module fills in the report's template."""

from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Any

import jinja2
from optuna.trial import FrozenTrial
from plotly.offline import get_plotlyjs

from hpsearch.config.space import searched, show, show_value
from hpsearch.protocol.events import BY_LABEL, STORY
from hpsearch.reports import findings, gain, importance, status, tables, wording
from hpsearch.reports.html import figures
from hpsearch.reports.html.confusion import Confusion
from hpsearch.storage.studies import StoredStudy
from hpsearch.util.text import for_terminal, shortened
from hpsearch.util.units import MB, count, format_duration, format_size

_TABLE_CLASSES = 20  # With more classes, the confusion matrix is a plot.
_EVENTS = ("oom_recoveries", "paged_mb", "restarts", "answer_may_differ", "reason", "retry_of")
_AMOUNTS: list[tuple[str, str, Callable[[Any], str]]] = [
    ("Best epoch", "best_epoch", show_value),
    ("Validation loss", "val_loss", show_value),
    ("Optimizer steps", "optimizer_steps", "{:,}".format),
    ("Examples a second", "examples_per_second", "{:,.0f}".format),
    ("Peak memory", "peak_memory_mb", lambda peak: format_size(peak * MB)),
    ("Paged", "paged_mb", lambda paged: format_size(paged * MB)),
    ("Time in paging", "paging_seconds", format_duration),
    ("Largest micro-batch", "micro_batch", lambda size: count(size, "example")),
]


def render(stored: StoredStudy) -> str:
    definition, ranking = stored.definition, stored.ranking()
    best = ranking[0] if ranking and not definition.description.further_goals else None
    front = stored.front() if definition.description.further_goals else []
    confusion = Confusion.of(best, definition.description.labels) if best else None
    importances, leaders = importance.estimate(stored), figures.leaders(stored)
    plots: dict[str, Any] = {
        "history": figures.history(stored),
        "repeats": figures.repeats(stored),
        "importance": figures.importance(importances.shares),
        "curves": figures.curves(stored, leaders, stored.trials),
        "memory": figures.memory(stored),
        "confusion": figures.confusion_map(confusion)
        if confusion and len(confusion.classes) > _TABLE_CLASSES
        else None,
    }
    plots = (
        {name: plot for name, plot in plots.items() if plot}
        | figures.pareto(stored)
        | figures.logged(stored, leaders)
    )
    plots |= figures.predicted_against_measured(best) if best else {}
    by_label = best and best.system_attrs.get(BY_LABEL)
    return template("page.html").render(
        stored=stored,
        definition=definition,
        written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        ranking=ranking,
        best=best,
        front=front and tables.table(stored, front),
        importance_note=importances.note,
        gain=gain.in_words(stored),
        why_no_result=None if ranking else status.why_no_result(stored),
        tiles=_tiles(stored),
        ranges={name: show(setting) for name, setting in searched(definition.space).items()},
        how_it_ran=_how_it_ran(best) if best else {},
        table=tables.table(stored, tables.select(stored, "value")),
        confusion=confusion,
        by_label=by_label and findings.label_rows(by_label),
        eventful=[trial for trial in stored.trials if is_eventful(trial)],
        calm=[trial for trial in stored.trials if trial.system_attrs.get(STORY) and not is_eventful(trial)],
        plots=plots,
        plotly=get_plotlyjs() if plots else "",
    )


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    environment.globals |= {"wording": wording, "count": count, "show_value": show_value, "STORY": STORY}
    environment.globals["shortened"] = shortened
    return environment.get_template(name)


def _visible(value: Any) -> Any:
    """Control characters are spelled out. Markup, which is a subclass of str, is ours."""
    return for_terminal(value) if type(value) is str else value


def is_eventful(trial: FrozenTrial) -> bool:
    return any(map(trial.user_attrs.get, _EVENTS))


def _tiles(stored: StoredStudy) -> dict[str, str]:
    def total(key: str) -> str:
        return f"{sum(wording.amount(trial, key) or 0 for trial in stored.trials):,}"

    best = "".join(
        wording.estimate(stored.ranked.estimate()) + (" [marked]" if wording.mark(trial) else "")
        for trial in stored.ranking()[:1]
    )
    seconds = sum(trial.duration.total_seconds() for trial in stored.trials if trial.duration)
    return {
        f"Best {wording.metric_name(stored.definition)}": best or "none",
        "Trials finished": f"{wording.finished_count(stored.trials):,}",
        "OOMs survived": total("oom_recoveries"),
        "Restarts": total("restarts"),
        "Time in trials": format_duration(seconds),
    }


def _how_it_ran(trial: FrozenTrial) -> dict[str, str]:
    """Return as much as the trial recorded; a user's own objective records little."""
    amounts = [(name, wording.amount(trial, key), words) for name, key, words in _AMOUNTS]
    facts = {name: words(amount) for name, amount, words in amounts if amount is not None}
    facts |= {
        key.title(): str(trial.user_attrs[key]) for key in ("device", "precision") if key in trial.user_attrs
    }
    return facts | ({"Time": format_duration(trial.duration.total_seconds())} if trial.duration else {})
