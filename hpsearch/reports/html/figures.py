"""These functions make the report's plots as Plotly's JSON. None stands for a plot that would be empty."""

import math
import textwrap
from collections.abc import Iterable
from itertools import accumulate, cycle
from typing import Any

from optuna.trial import FrozenTrial

from hpsearch.config.space import show_value
from hpsearch.protocol.events import SCATTER
from hpsearch.reports import tables, wording
from hpsearch.reports.html.confusion import Confusion
from hpsearch.reports.tables import first_value
from hpsearch.storage.status import status_of, turn_of
from hpsearch.storage.studies import StoredStudy
from hpsearch.util.text import for_plot, shortened

Json = dict[str, Any]
_BLUE, _GREY, _RED, _GOLD = "#2563b0", "#a3adba", "#c2412d", "#e09b1a"
_LEADERS = (_GOLD, _BLUE, "#2a9278", "#8a5cc2", "#c9578b")  # The best curves get these colours.
_MAP_SIDE = 720
_OUTCOMES = {
    "complete": _BLUE,
    "paused": "#2a9278",
    "does_not_fit": _RED,
    "diverged": "#8a5cc2",
    "error": "#30363f",
}


def history(stored: StoredStudy) -> Json | None:
    scored = _scored(stored.trials)
    if not scored:
        return None
    traces = [_dots(stored, group, [trial.number for trial in group]) for group in _by_outcome(scored)]
    if complete := sorted(_scored(stored.ranking()), key=lambda trial: trial.number):
        better = max if stored.definition.description.direction == "maximize" else min
        best = list(accumulate((trial.values[0] for trial in complete), better))
        steps = {"x": [*(trial.number for trial in complete), scored[-1].number], "y": [*best, best[-1]]}
        line = {"shape": "hv", "color": _GOLD}
        traces.insert(0, steps | {"name": "best so far", "mode": "lines", "line": line, "hoverinfo": "skip"})
    # Trials that ended without a value go in a strip below the others.
    lost = [trial for trial in stored.trials if trial.state.is_finished() and not _finite(first_value(trial))]
    for group in _by_outcome(lost):
        dots = _dots(stored, group, [trial.number for trial in group], symbol="x")
        traces.append(dots | {"y": [0] * len(group), "yaxis": "y2"})
    return _figure(
        traces,
        xaxis=_counting_axis("trial", len(stored.trials)) | {"anchor": "y2" if lost else "y"},
        yaxis=_score_axis(stored, (first_value(trial) for trial in scored))
        | {"domain": [0.1 if lost else 0, 1]},
        yaxis2={"domain": [0, 0.07], "visible": False},
    )


def repeats(stored: StoredStudy) -> Json | None:
    """Plot each contender's runs side by side, and the best trial's estimate with its interval."""
    contenders = [one for one in stored.ranked.contenders if one.repeats]
    if not contenders:
        return None
    placed = [
        (place, run)
        for place, one in enumerate(contenders)
        for run in (one.trial, *one.repeats)
        if status_of(run) == "complete"
    ]
    traces = []
    for name, color, is_repeat in (("first run", _GREY, False), ("repeat", _BLUE, True)):
        if group := [(place, run) for place, run in placed if bool(turn_of(run).repeat) == is_repeat]:
            places, runs = map(list, zip(*group, strict=True))
            traces.append(_dots(stored, runs, places, color=color) | {"name": name})
    if (found := stored.ranked.estimate()).interval:
        bar = {
            "error_y": {"array": [found.value - found.interval[0]]},
            "marker": {"color": _GOLD, "size": 11},
        }
        traces.append(
            {"name": "estimate, with its 95% interval", "mode": "markers", "x": [0.15], "y": [found.value]}
            | bar
        )
    names = [f"trial {one.trial.number}" for one in contenders]
    return _figure(
        traces,
        xaxis=_axis("")
        | {"tickvals": list(range(len(names))), "ticktext": names, "range": [-0.5, len(names) - 0.5]},
        yaxis=_axis(wording.metric_name(stored.definition)),
        height=300,
    )


def pareto(stored: StoredStudy) -> dict[str, Json]:
    """Plot each further value against the first."""
    names, front = list(stored.definition.description.goals), stored.front()
    numbers = {trial.number for trial in front}
    others = [trial for trial in stored.ranking() if trial.number not in numbers]
    plots = {}
    for goal in range(1, len(names) if front else 0):
        traces = [
            _dots(stored, group, [trial.values[0] for trial in group], color=color)
            | {"name": name, "y": [trial.values[goal] for trial in group]}
            for name, group, color in (("other trials", others, _GREY), ("Pareto front", front, _GOLD))
            if group
        ]
        plots[f"pareto-{goal}"] = _figure(traces, xaxis=_axis(names[0]), yaxis=_axis(names[goal]))
    return plots


def importance(shares: dict[str, float]) -> Json | None:
    if not shares:
        return None
    places = list(range(len(shares)))
    bars = {"type": "bar", "orientation": "h", "x": list(shares.values()), "y": places}
    looks = {
        "marker": {"color": _BLUE},
        "texttemplate": "%{x:.0%}",
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    return _figure(
        [bars | looks],
        xaxis=_axis("share of importance") | {"tickformat": ".0%", "range": [0, 1.2 * max(shares.values())]},
        yaxis=_axis("")
        | {"tickvals": places, "ticktext": list(map(_short, shares)), "autorange": "reversed"},
        height=max(200, 90 + 30 * len(shares)),
        showlegend=False,
    )


def leaders(stored: StoredStudy) -> list[FrozenTrial]:
    """Return the trials whose curves are drawn in colour."""
    return (stored.ranking() or stored.trials)[: len(_LEADERS)]


def curves(stored: StoredStudy, coloured: list[FrozenTrial], grey: list[FrozenTrial]) -> Json | None:
    per_unit = stored.definition.kind.steps_per_epoch

    def trace(name: str, trials: list[FrozenTrial], color: str, width: float) -> Json:
        """Make one trace of many trials, with a gap after each, since hundreds would make the page slow."""
        points = [
            (step / per_unit, value if _finite(value) else None, f"trial {trial.number}")
            for trial in trials
            for step, value in [
                *sorted(trial.intermediate_values.items()),
                (max(trial.intermediate_values), None),
            ]
        ]
        x, y, text = zip(*points, strict=True)
        looks = {"line": {"color": color, "width": width}, "marker": {"size": 3 + width}}
        return {
            "name": name,
            "mode": "lines+markers",
            "x": x,
            "y": y,
            "text": text,
            "hoverinfo": "text+x+y",
        } | looks

    shown = {trial.number: trial for trial in [*coloured, *grey]}.values()
    drawn = [trial for trial in shown if any(map(_finite, trial.intermediate_values.values()))]
    if not drawn:
        return None
    colours = dict(zip((trial.number for trial in coloured), cycle(_LEADERS), strict=False))
    traces = [trace(f"trial {t.number}", [t], colours[t.number], 2.5) for t in drawn if t.number in colours]
    if others := [trial for trial in drawn if trial.number not in colours]:
        traces.append(trace("other trials", others, _GREY, 1) | {"opacity": 0.6})
    last = max(max(trial.intermediate_values) for trial in drawn) / per_unit
    return _figure(
        [one | {"legendrank": rank} for rank, one in enumerate(traces, 1)][::-1],  # The best is drawn on top.
        xaxis=_counting_axis(stored.definition.kind.step_name, last),
        yaxis=_score_axis(stored, (value for trial in drawn for value in trial.intermediate_values.values())),
    )


def logged(stored: StoredStudy, trials: list[FrozenTrial]) -> dict[str, Json]:
    """Make a small plot of each of these trials' other curves."""
    per_epoch, plots = stored.definition.config.validations_per_epoch, {}
    found = {trial.number: tables.curves(trial) for trial in trials}
    names = dict.fromkeys(name for own in found.values() for name in own)
    for index, name in enumerate(name for name in names if name != stored.definition.description.metric):
        traces = [
            {
                "name": f"trial {number}",
                "mode": "lines+markers",
                "line": {"color": color},
                "marker": {"size": 4},
            }
            | {"x": [step / per_epoch for step in own[name]], "y": list(own[name].values())}
            for (number, own), color in zip(found.items(), cycle(_LEADERS), strict=False)
            if name in own
        ]
        last = max(step for own in found.values() for step in own.get(name, ())) / per_epoch
        plots[f"logged-{index}"] = _figure(
            traces[::-1], xaxis=_counting_axis("epoch", last), yaxis=_axis(name), height=240, showlegend=False
        )
    return plots


def predicted_against_measured(trial: FrozenTrial) -> dict[str, Json]:
    """Plot each column of numbers, with the line on which a perfect model's dots would lie."""
    plots = {}
    for index, (name, points) in enumerate(trial.system_attrs.get(SCATTER, {}).items()):
        measured, predicted = [point[0] for point in points], [point[1] for point in points]
        ends = [min(measured, default=0), max(measured, default=0)]
        traces = [
            {"x": ends, "y": ends, "mode": "lines", "line": {"color": _GREY}, "hoverinfo": "skip"},
            {
                "x": measured,
                "y": predicted,
                "mode": "markers",
                "name": "",
                "marker": {"color": _BLUE, "opacity": 0.55},
            },
        ]
        axes = {"xaxis": _axis(f"measured {name}"), "yaxis": _axis("predicted")}
        plots[f"scatter-{index}"] = _figure(traces, **axes, showlegend=False)
    return plots


def memory(stored: StoredStudy) -> Json | None:
    measured = [trial for trial in _scored(stored.trials) if _peak(trial) is not None]
    if not measured:
        return None
    traces = [_dots(stored, group, list(map(_peak, group))) for group in _by_outcome(measured)]
    for best in (trial for trial in stored.ranking()[:1] if trial in measured):
        traces.append(
            _dots(stored, [best], [_peak(best)], symbol="star", size=16, color=_GOLD) | {"name": "best"}
        )
    # A limit far above every trial would squeeze them all into a corner.
    limits = {trial.user_attrs.get("memory_limit_mb") for trial in measured}
    near = sorted(limit for limit in limits if limit and limit <= 3 * max(map(_peak, measured)))
    line = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "line": {"color": _RED, "dash": "dot"}}
    return _figure(
        traces,
        xaxis=_axis("peak memory (MB)") | {"range": [0, 1.05 * max([*near, *map(_peak, measured), 1])]},
        yaxis=_score_axis(stored, (first_value(trial) for trial in measured)),
        shapes=[line | {"x0": x, "x1": x, "name": "limit", "showlegend": x == near[0]} for x in near],
    )


def confusion_map(confusion: Confusion) -> Json:
    """Plot more classes than a table can show. There may be thousands, so only filled cells are drawn."""
    places, cells = {index: place for place, index in enumerate(confusion.classes)}, confusion.cells
    names = {index: _short(confusion.name(index)) for index in places}
    squares = {
        "mode": "markers",
        "x": [places[predicted] for _, predicted in cells],
        "y": [places[true] for true, _ in cells],
        "text": [
            f"{names[true]} taken for {names[guess]}: {count:,}" for (true, guess), count in cells.items()
        ],
        "hoverinfo": "text",
        "marker": {
            "symbol": "square",
            "size": max(2, 440 / len(places)),
            "color": [_BLUE if true == predicted else _RED for true, predicted in cells],
            "opacity": [0.2 + 0.8 * confusion.share(*cell) for cell in cells],
        },
    }
    named = confusion.classes[:: math.ceil(len(places) / 40)]
    ticks = {"tickvals": [places[i] for i in named], "ticktext": [names[i] for i in named], "showgrid": False}
    return _figure(
        [squares],
        xaxis=_axis("predicted") | ticks,
        yaxis=_axis("true") | ticks | {"autorange": "reversed"},
        height=_MAP_SIDE,
        width=_MAP_SIDE + 40,  # A narrow screen scrolls, since squeezing would leave only the names.
        showlegend=False,
    )


def _figure(traces: list[Json], **layout: Any) -> Json:
    defaults = {
        "height": 380,
        "margin": {"l": 60, "r": 16, "t": 36, "b": 48},
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": "#30363f"},
        "showlegend": True,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "hovermode": "closest",
    }
    return {"data": traces, "layout": defaults | layout}


def _dots(stored: StoredStudy, trials: list[FrozenTrial], x: list[Any], **marker: Any) -> Json:
    """Make a trace of trials that have the same outcome."""
    outcome = status_of(trials[0])
    return {
        "name": for_plot(outcome.replace("_", " ")),
        "mode": "markers",
        "x": x,
        "y": [first_value(trial) for trial in trials],
        "text": [_hover(stored, trial) for trial in trials],
        "hoverinfo": "text",
        "cliponaxis": False,
        "marker": {"color": _OUTCOMES.get(outcome, _GREY), "size": 9 if len(stored.trials) < 100 else 6}
        | marker,
    }


def _hover(stored: StoredStudy, trial: FrozenTrial) -> str:
    lines = [f"Trial {trial.number}. {wording.verdict(stored.definition, trial)}"]
    lines += [f"{name} = {show_value(value)}" for name, value in trial.params.items()]
    return "<br>".join(for_plot(part) for line in lines for part in textwrap.wrap(line, 60, max_lines=3))


def _axis(title: str) -> Json:
    return {
        "title": {"text": for_plot(title)},
        "automargin": True,
        "gridcolor": "#e9ecf1",
        "zeroline": False,
        "ticklabelstandoff": 4,
    }


def _counting_axis(title: str, last: float) -> Json:
    return _axis(title) | ({"dtick": 1} if last <= 12 else {})  # There is no trial 0.5.


def _score_axis(stored: StoredStudy, values: Iterable[float | None]) -> Json:
    """Make the axis logarithmic if a few large losses would flatten the rest."""
    finite = [value for value in values if value is not None and math.isfinite(value)]
    wide = stored.definition.description.direction == "minimize" and 0 < 100 * min(finite) < max(finite)
    return _axis(wording.metric_name(stored.definition)) | ({"type": "log", "dtick": 1} if wide else {})


def _by_outcome(trials: list[FrozenTrial]) -> list[list[FrozenTrial]]:
    """Group the trials with the complete ones last, so that those are drawn on top."""
    outcomes = sorted(set(map(status_of, trials)), reverse=True)
    return [[trial for trial in trials if status_of(trial) == outcome] for outcome in outcomes]


def _scored(trials: list[FrozenTrial]) -> list[FrozenTrial]:
    return [trial for trial in trials if _finite(first_value(trial))]


def _finite(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _peak(trial: FrozenTrial) -> Any:
    return wording.amount(trial, "peak_memory_mb")


def _short(name: str) -> str:
    return for_plot(shortened(name))
