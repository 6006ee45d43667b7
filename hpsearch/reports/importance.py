"""This module estimates how much of the spread in value each parameter causes, alone or with others.

These are Sobol's total effects, of a Gaussian process that is fitted to the trials. They are taken evenly
over the ranges that were tried, so it does not matter where the sampler has lingered.
"""

import math
import statistics
from typing import NamedTuple

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from hpsearch.config.space import Range, Value
from hpsearch.search.sampling.cube import Cube, Points
from hpsearch.search.sampling.gaussian_process import GaussianProcess
from hpsearch.storage.plain_optuna import with_plain_choices
from hpsearch.storage.status import status_of
from hpsearch.storage.studies import StoredStudy

_FEWEST, _FOR_EACH_PARAMETER, _MOST = 10, 2, 300  # These are numbers of trials.
_AMPLE = 5  # This many trials for each parameter are enough.
_LEAST_EXPLAINED, _WELL_EXPLAINED = 0.15, 0.5
_SHUFFLED = 590  # The fits that show what chance can do have at most this many trials in all.
_POINTS = 2048


class Importances(NamedTuple):
    shares: dict[str, float]  # They add up to 1, largest first. There are none if the trials cannot tell.
    note: str  # This says what the shares rest on, or why there are none.


def estimate(stored: StoredStudy, goal: int = 0) -> Importances:
    rng, known = np.random.default_rng(0), _final_values(stored, goal)
    chosen = rng.permutation(list(known))[:_MOST]
    trials = [with_plain_choices(stored.trials[number]) for number in chosen]
    values, sides = np.array([known[number] for number in chosen]), _sides(trials)
    if len(trials) < (needed := min(max(_FEWEST, _FOR_EACH_PARAMETER * len(sides)), _MOST)):
        return Importances(
            {}, f"Too few trials to tell: {needed} with a value are needed, and there are {len(trials)}."
        )
    if not sides or not np.ptp(values):
        return Importances({}, "The trials do not differ in both their parameters and their value.")

    cube = Cube(sides)
    # A parameter that a trial never asked for might have had any value.
    others = map(cube.params, cube.random(len(trials), rng))
    inputs = cube.features(
        cube.points([one | trial.params for one, trial in zip(others, trials, strict=True)])
    )
    fit = by_value = _Fit.of(inputs, values / np.abs(values).max())
    if by_value.explained < _WELL_EXPLAINED:  # A few exploded losses may hide all else.
        ranks = np.searchsorted(np.sort(values), values) + np.searchsorted(np.sort(values), values, "right")
        fit = max(by_value, _Fit.of(inputs, ranks / 2), key=lambda one: one.explained)
    # Among few trials, some parameter always seems to explain much.
    shuffled = (
        _Fit.of(inputs, rng.permutation(fit.scores)) for _ in range(min(_SHUFFLED // len(trials), 39))
    )
    if fit.explained < _LEAST_EXPLAINED or any(other.explained >= fit.explained for other in shuffled):
        return Importances(
            {}, f"Too few trials to tell: in these {len(trials)}, no parameter matters beyond chance."
        )

    effects = _total_effects(fit.model, cube, rng)
    shares = sorted(zip(sides, (effects / effects.sum()).tolist(), strict=True), key=lambda pair: -pair[1])
    what = "the variance" if fit is by_value else "the variance in rank"
    note = f"From {len(trials)} trials, in which the parameters explain {fit.explained:.0%} of {what}."
    if estimated := sum(
        trial.state != TrialState.COMPLETE or not np.isfinite(trial.values).all() for trial in trials
    ):
        note += f" For the {estimated} that were cut short or diverged, the value is an estimate."
    if left_out := sum(trial.state.is_finished() and trial.number not in known for trial in stored.trials):
        note += f" Another {left_out} have no value, and are left out."
    if len(trials) < _AMPLE * len(sides):
        note += " With so few trials, take this as a hint."
    return Importances(dict(shares), note)


class _Fit(NamedTuple):
    scores: Points
    model: GaussianProcess
    explained: float  # The model explains this part of the variance, with each trial left out in turn.

    @classmethod
    def of(cls, inputs: Points, values: Points) -> "_Fit":
        scores = (values - values.mean()) / values.std()
        model = GaussianProcess(inputs, scores, steps=60, pull=0.2)
        return cls(scores, model, 1 - float(np.square(model.errors_left_out()).mean()))


def _final_values(stored: StoredStudy, goal: int) -> dict[int, float]:
    """Estimate each trial's final value. Complete ones alone would hide a choice that is always cut short."""
    values = {trial.number: trial.values[goal] for trial in stored.ranking()}
    gains: dict[int, list[float]] = {}  # These are the gains from each step to the end.
    for trial in stored.ranking():
        for step, value in trial.intermediate_values.items():
            if math.isfinite(gain := trial.values[goal] - value):
                gains.setdefault(step, []).append(gain)
    for trial in stored.trials:
        outcome, last = status_of(trial), max(trial.intermediate_values, default=-1)
        if outcome in ("pruned", "paused") and last in gains:
            values[trial.number] = trial.intermediate_values[last] + statistics.median(gains[last])
        elif outcome in ("pruned", "diverged"):
            values[trial.number] = math.nan
    if not (finite := list(filter(math.isfinite, values.values()))):
        return {}
    best, *_, worst = sorted(finite * 2, key=lambda value: stored.definition.description.signs[goal] * value)
    return {number: value if math.isfinite(value) else 2 * worst - best for number, value in values.items()}


def _sides(trials: list[FrozenTrial]) -> dict[str, list[Value] | Range]:
    """Return the values or the range that was tried of each parameter that varies."""
    kinds: dict[str, BaseDistribution] = {
        name: kind for trial in trials for name, kind in trial.distributions.items()
    }
    sides: dict[str, list[Value] | Range] = {}
    for name, kind in sorted(kinds.items()):
        tried = list(dict.fromkeys(trial.params[name] for trial in trials if name in trial.params))
        if len(tried) > 1 and (isinstance(kind, CategoricalDistribution) or len(tried) <= 5):
            sides[name] = tried
        elif len(tried) > 1:
            sides[name] = Range(
                low=float(min(tried)), high=float(max(tried)), log=getattr(kind, "log", False)
            )
    return sides


def _total_effects(model: GaussianProcess, cube: Cube, rng: np.random.Generator) -> Points:
    """Use Jansen's estimate: how far the prediction moves when one parameter alone is drawn again."""
    points, others = cube.random(_POINTS, rng), cube.random(_POINTS, rng)
    before = model.predict(cube.features(points))
    redrawn = (np.where(column, others, points) for column in np.eye(points.shape[1], dtype=bool))
    return np.array([np.square(model.predict(cube.features(one)) - before).mean() for one in redrawn])
