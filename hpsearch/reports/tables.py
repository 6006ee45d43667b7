"""This module turns a study's trials into rows for a terminal, CSV, JSON or pandas."""

import csv
import io
import json
import math
import operator
import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

from optuna.trial import FrozenTrial

from hpsearch.config.space import show_params, show_value
from hpsearch.errors import InputError, nearest
from hpsearch.paths import WorkFolder
from hpsearch.protocol.events import LOGGED, STORY
from hpsearch.reports import wording
from hpsearch.storage.status import status_of
from hpsearch.storage.studies import StoredStudy
from hpsearch.util.text import aligned, for_spreadsheet
from hpsearch.util.units import count, format_duration

Row = dict[str, Any]
_MOST_OF_A_FRONT = 20
_COMPARISONS = {
    "!=": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
    "=": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
_MEMORY = {
    "micro": "micro_batch",
    "peak MB": "peak_memory_mb",
    "paged MB": "paged_mb",
    "OOMs": "oom_recoveries",
}


_CONDITION = re.compile(rf"\s*([^!<>=]+?)\s*({'|'.join(_COMPARISONS)})=?\s*([^<>=].*?)\s*")


def row(stored: StoredStudy, trial: FrozenTrial) -> Row:
    """Return a flat row, in which a parameter that is named like another column is `params.NAME`."""
    seconds = round(trial.duration.total_seconds(), 1) if trial.duration else None
    head = {
        "number": trial.number,
        "state": trial.state.name,
        "outcome": status_of(trial).value,
        "value": first_value(trial),
    }
    if (description := stored.definition.description).further_goals:
        head |= dict(zip_longest((f"values.{name}" for name in description.goals), trial.values or []))
    tail = {"seconds": seconds} | {
        key: value for key, value in sorted(trial.user_attrs.items()) if key not in (*head, "traceback")
    }
    params = {
        f"params.{name}" if name in head | tail else name: value
        for name, value in stored.params(trial).items()
    }
    return head | params | tail


def first_value(trial: FrozenTrial) -> float | None:
    return trial.values[0] if trial.values else None


def points(trial: FrozenTrial) -> dict[int, dict[str, float]]:
    """Return the logged values by validation, and then by name."""
    logged = trial.system_attrs.items()
    return {
        int(key.removeprefix(LOGGED)): {name: float(value) for name, value in at.items()}
        for key, at in logged
        if key.startswith(LOGGED)
    }


def curves(trial: FrozenTrial) -> dict[str, dict[int, float]]:
    """Return the finite logged values by name, and then by validation."""
    found: dict[str, dict[int, float]] = {}
    for step, values in sorted(points(trial).items()):
        for name, value in values.items():
            if math.isfinite(value):
                found.setdefault(name, {})[step] = value
    return found


def select(
    stored: StoredStudy, sort: str = "number", where: Sequence[str] = (), top: int | None = None
) -> list[FrozenTrial]:
    """`sort` is a column, with a leading minus for descending; "value" puts the best first."""
    rows = {trial.number: row(stored, trial) for trial in stored.trials}
    known = {"number", "value"}.union(*rows.values())

    description = stored.definition.description
    headings = {"trial": "number", description.metric: "value", "time": "seconds"} | _MEMORY
    headings |= {name: f"values.{name}" for name in description.further_goals}

    def column(name: str) -> str:
        if name in known or not rows:
            return name
        if name not in headings:
            raise InputError(f"there is no column {name!r}; {nearest(name, known | headings.keys())}")
        return headings[name]

    chosen = stored.trials
    for condition in where:
        if not (match := _CONDITION.fullmatch(condition)):
            raise InputError(f"--where {condition}: write it like outcome=complete or 'value>0.9'")
        name, comparison, wanted = column(match[1]), match[2], match[3]
        cells = [one[name] for one in rows.values() if one.get(name) is not None]
        if (
            cells
            and all(map(_is_number, cells))
            and _number(wanted) is None
            and comparison not in ("=", "!=")
        ):
            raise InputError(f"--where {condition}: {wanted!r} is not a number")
        chosen = [trial for trial in chosen if _holds(rows[trial.number].get(name), comparison, wanted)]
    key = column(sort.removeprefix("-"))
    descending = sort.startswith("-") != (
        description.goals.get(description.metric if key == "value" else key.partition("values.")[2])
        == "maximize"
    )
    filled = [trial for trial in chosen if rows[trial.number].get(key) is not None]
    filled.sort(key=lambda trial: _sortable(rows[trial.number][key]), reverse=descending)
    return (filled + [trial for trial in chosen if rows[trial.number].get(key) is None])[:top]


def as_json(stored: StoredStudy, trials: list[FrozenTrial]) -> str:
    def entry(trial: FrozenTrial) -> Row:
        nested = {
            "params": stored.params(trial),
            "user_attrs": trial.user_attrs,
            "intermediate_values": dict(sorted(trial.intermediate_values.items())),
            "values": trial.values,
            "curves": curves(trial),
        }
        return row(stored, trial) | nested

    return json.dumps(finite([entry(trial) for trial in trials]), indent=2)


def finite(value: Any) -> Any:
    """Replace each NaN and infinity, which JSON lacks, with None."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_csv(stored: StoredStudy, trials: list[FrozenTrial], raw: bool) -> str:
    rows = [row(stored, trial) for trial in trials]
    columns = list(
        dict.fromkeys(["number", "state", "outcome", "value", *(key for one in rows for key in one)])
    )
    return csv_text([columns, *([one.get(key) for key in columns] for one in rows)], raw)


def csv_text(lines: Iterable[Sequence[Any]], raw: bool) -> str:
    def written(line: Sequence[Any]) -> str:
        output = io.StringIO()
        # The writer's own line end makes it quote a carriage return as well as a line feed.
        csv.writer(output).writerow(line if raw else map(for_spreadsheet, line))
        return output.getvalue().removesuffix("\r\n")

    return "\n".join(map(written, lines))


def as_table(stored: StoredStudy, trials: list[FrozenTrial], with_params: bool = True) -> str:
    marks = [
        f"Trial {trial.number} is marked: {wording.mark(trial)}." for trial in trials if wording.mark(trial)
    ]
    return "\n".join([aligned(table(stored, trials, with_params)), *marks])


def as_front(stored: StoredStudy, front: list[FrozenTrial]) -> str:
    """Show a limited number of the front's trials, spread evenly along it."""
    places = {round(step * (len(front) - 1) / (_MOST_OF_A_FRONT - 1)) for step in range(_MOST_OF_A_FRONT)}
    shown = [front[place] for place in sorted(places)]
    rows = [["", "trial", *stored.definition.description.goals, "parameters"]]
    rows += [
        ["", str(one.number), *(f"{value:.4g}" for value in one.values), show_params(one.params)]
        for one in shown
    ]
    rest = f"\n  and {len(front) - len(shown)} between these; hpsearch status --json has them all"
    return aligned(rows) + (rest if len(front) > len(shown) else "")


def table(stored: StoredStudy, trials: list[FrozenTrial], with_params: bool = True) -> list[list[str]]:
    """Return the headings, and then a row for each trial."""
    goals = list(stored.definition.description.goals)
    names = list(dict.fromkeys(name for trial in stored.trials for name in trial.params if with_params))
    memory = {
        heading: key for heading, key in _MEMORY.items() if any(key in t.user_attrs for t in stored.trials)
    }
    lines = [["trial", "outcome", *goals, "time", *memory, *names]]
    for trial in trials:
        marked = " [marked]" if wording.mark(trial) else ""
        values = [f"{value:.4g}{marked}" for value in wording.values(stored.definition, trial)]
        values = values or [""] * len(goals)
        time = format_duration(trial.duration.total_seconds()) if trial.duration else ""
        amounts = [wording.amount(trial, key) for key in memory.values()]
        used = ["" if amount is None else f"{amount:,.0f}" for amount in amounts]
        params = [show_value(trial.params.get(name, "")) for name in names]
        lines.append([str(trial.number), status_of(trial).value, *values, time, *used, *params])
    return lines


def log(stored: StoredStudy, work: WorkFolder, number: int) -> str:
    """Return the trial's log file or, on a host without it, what the database holds."""
    if not 0 <= number < len(stored.trials):
        raise InputError(
            f"there is no trial {number}; the study has {count(len(stored.trials), 'trial')}, from 0"
        )
    path, trial = stored.folder(work).trial(number).log, stored.trials[number]
    if not stored.is_ours or (STORY not in trial.system_attrs and trial.state.is_finished()):
        return f"Trial {number} was not run by hpsearch, so it has no log."
    if path.exists():
        return path.read_text("utf-8", "replace").rstrip()  # A progress bar's carriage returns end lines.
    if "host" not in trial.user_attrs:
        return f"Trial {number} has not started."
    place = f"(The whole log is in the work folder on {trial.user_attrs['host']}.)"
    return "\n".join(
        [place, *trial.system_attrs.get(STORY, []), trial.user_attrs.get("traceback", "")]
    ).rstrip()


def _holds(value: Any, comparison: str, wanted: str) -> bool:
    if value is None:
        return comparison == "!="
    if _is_number(value) and (number := _number(wanted)) is not None:
        return bool(_COMPARISONS[comparison](value, number))
    return bool(_COMPARISONS[comparison](show_value(value).lower(), wanted.lower()))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _sortable(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (math.inf, str(value))
