"""A rung is a point in training where trials are compared. A study learns how far to trust each one."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hpsearch.search.curves import Curve
from hpsearch.storage import recent
from hpsearch.storage.definition import Definition

_PLENTY = 100
# These are correlations between the order of trials at a rung, and their order at the next.
_EXPECTED, _WORTHLESS, _RELIABLE = 0.6, 0.3, 0.7
_EXPECTED_WEIGHT = 5  # What is expected counts as much as this many trials.


def has_few_trials(definition: Definition) -> bool:
    """Return whether the number of trials is what limits the search, so that cutting one buys no other."""
    return (definition.total_trials or math.inf) <= _PLENTY or definition.sampler == "grid"


@lru_cache(1024)
def steps_of(curve: Curve) -> tuple[int, ...]:
    """Return the step of each of the trial's rungs. In a short trial, several fall on one step."""
    powers = (2, 1) if has_few_trials(curve.definition) else (3, 2, 1)
    return tuple(max(round(curve.length / 3**power), 1) for power in powers)


class Rungs:
    def __init__(self, curves: Sequence[Curve]) -> None:
        # Older trials that have ended are here only if they are the best, so they would fill every place.
        first = max((curve.trial.number for curve in curves), default=0) - recent.LATEST
        curves = [one for one in curves if one.trial.number > first or one.is_paused or one.is_running]
        self._steps = {curve: steps_of(curve) for curve in curves}
        self.fields: list[list[Curve]] = []  # Each rung lists the trials that have reached it, best first.
        field = list(curves)
        for rung in range(len(steps_of(curves[0])) if curves else 0):
            field = [curve for curve in field if curve.done >= self._steps[curve][rung]]
            self.fields.append(sorted(field, key=lambda curve: self.loss(curve, rung)))

    def loss(self, curve: Curve, rung: int) -> float:
        return curve.loss_by(self._steps[curve][rung])

    def trust(self, rung: int) -> float:
        """Return 1 if the trials that went on from here kept their order, and 0 if that was mere chance."""
        pairs, correlation = self._pairs[rung] if self.fields else [], 0.0
        if len(pairs) > 1:
            here, later = map(normal_scores, zip(*pairs, strict=True))
            correlation = float(here @ later) / (math.sqrt((here @ here) * (later @ later)) or 1)
        weight = max(len(pairs) - 1, 0)
        believed = (_EXPECTED_WEIGHT * _EXPECTED + weight * correlation) / (_EXPECTED_WEIGHT + weight)
        return min(max((believed - _WORTHLESS) / (_RELIABLE - _WORTHLESS), 0), 1)

    def first_trust(self) -> float:
        """Return the trust in the rung where most trials stay, which is thus most of what is known."""
        return self.trust(next((rung for rung, pairs in enumerate(self._pairs) if pairs), 0))

    @cached_property
    def _pairs(self) -> list[list[tuple[float, float]]]:
        """Return for each rung the losses there and at the next, of the trials that have both."""
        found: list[list[tuple[float, float]]] = [[] for _ in self.fields]
        for curve, steps in self._steps.items():
            for rung, (step, later) in enumerate(zip(steps, [*steps[1:], curve.length], strict=True)):
                if step < later and step <= curve.done and math.isfinite(loss := curve.loss_by(step)):
                    if curve.has_diverged and curve.done <= later:
                        found[rung].append((loss, math.inf))
                    elif curve.done >= later or curve.is_complete:
                        found[rung].append((loss, curve.loss_by(later)))
        return found


def normal_scores(losses: ArrayLike) -> NDArray[np.float64]:
    """Replace each loss with the quantile of a normal distribution that has its rank."""
    from scipy.special import ndtri  # SciPy is slow to import, and most commands rank nothing.

    ordered = np.sort(losses)
    ranks = (ordered.searchsorted(losses, "left") + ordered.searchsorted(losses, "right")) / 2
    return np.asarray(ndtri(ranks / len(ordered)))
