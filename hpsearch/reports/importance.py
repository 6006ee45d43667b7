"""How much of the spread in value each parameter causes, alone or together with others.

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
from hpsearch.reports import wording
from hpsearch.search.cube import Cube, Points
from hpsearch.search.gaussian_process import GaussianProcess
from hpsearch.storage.plain_optuna import with_plain_choices
from hpsearch.storage.studies import Stored

_FEWEST, _FOR_EACH_PARAMETER, _MOST = 10, 2, 300  # trials
_AMPLE = 5  # trials for each parameter
_LEAST_EXPLAINED = 0.15
_SHUFFLED = 590  # trials, over all the fits that show what chance can do
_POINTS = 2048


class Importances(NamedTuple):
    shares: dict[str, float]  # of 1, largest first; none if the trials cannot tell
    note: str  # what they rest on, or why there are none


def importances(stored: Stored, goal: int = 0) -> dict[str, float]:
    return estimate(stored, goal).shares


def estimate(stored: Stored, goal: int = 0) -> Importances:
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

    cube, scores = Cube(sides), values / np.abs(values).max()
    # A parameter that a trial never asked for might have had any value.
    filled = [
        cube.params(point) | trial.params
        for point, trial in zip(cube.random(len(trials), rng), trials, strict=True)
    ]
    inputs, scores = cube.features(cube.points(filled)), (scores - scores.mean()) / scores.std()
    model, explained = _fitted(inputs, scores)
    # Among few trials, some parameter always seems to explain much.
    by_chance = (
        _fitted(inputs, rng.permutation(scores))[1] for _ in range(min(_SHUFFLED // len(trials), 39))
    )
    if explained < _LEAST_EXPLAINED or any(other >= explained for other in by_chance):
        return Importances(
            {}, f"Too few trials to tell: in these {len(trials)}, no parameter matters beyond chance."
        )

    effects = _total_effects(model, cube, rng)
    shares = sorted(zip(sides, (effects / effects.sum()).tolist(), strict=True), key=lambda pair: -pair[1])
    note = f"From {len(trials)} trials, in which the parameters explain {explained:.0%} of the variance."
    if cut := sum(trial.state != TrialState.COMPLETE for trial in trials):
        note += f" For the {cut} that were cut short, the final value is an estimate."
    if len(trials) < _AMPLE * len(sides):
        note += " With so few trials, take this as a hint."
    return Importances(dict(shares), note)


def _fitted(inputs: Points, scores: Points) -> tuple[GaussianProcess, float]:
    """And the share of the variance that it explains, with each trial left out in turn."""
    model = GaussianProcess(inputs, scores, steps=60, pull=0.2)
    return model, 1 - float(np.square(model.errors_left_out()).mean())


def _final_values(stored: Stored, goal: int) -> dict[int, float]:
    """By trial. Complete ones alone would hide a choice that is so bad that it is always cut short."""
    complete = [trial for trial in stored.ranking() if math.isfinite(trial.values[goal])]
    values = {trial.number: trial.values[goal] for trial in complete}
    gains: dict[int, list[float]] = {}  # from each step to the end
    for trial in complete:
        for step, value in trial.intermediate_values.items():
            gains.setdefault(step, []).extend([trial.values[goal] - value] * math.isfinite(value))
    for trial in stored.trials:
        last = max(trial.intermediate_values, default=-1)
        if wording.outcome(trial) in ("pruned", "paused") and gains.get(last):
            values[trial.number] = trial.intermediate_values[last] + statistics.median(gains[last])
    return {number: value for number, value in values.items() if math.isfinite(value)}


def _sides(trials: list[FrozenTrial]) -> dict[str, list[Value] | Range]:
    """What was tried of each parameter that varies."""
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
    """Jansen's estimate: how far the prediction moves when one parameter alone is drawn again."""
    points, others = cube.random(_POINTS, rng), cube.random(_POINTS, rng)
    before = model.predict(cube.features(points))
    redrawn = (np.where(column, others, points) for column in np.eye(points.shape[1], dtype=bool))
    return np.array([np.square(model.predict(cube.features(one)) - before).mean() for one in redrawn])
