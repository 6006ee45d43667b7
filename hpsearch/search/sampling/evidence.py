"""Samplers see this version of the trials, since Optuna's ignore paused ones, and its GP all incomplete."""

import copy
import math
import statistics
from collections.abc import Mapping, Sequence

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from hpsearch.search.curves import Curve
from hpsearch.storage.leases import DRAWN
from hpsearch.storage.status import Status, is_feasible, status_of

_FAILED = (Status.DOES_NOT_FIT, Status.DIVERGED, Status.ERROR)


def evidence(curves: Sequence[Curve], kinds: Mapping[str, BaseDistribution]) -> list[FrozenTrial]:
    """Return each trial that has shown anything, as if it were complete with its lowest loss so far.

    One that failed before it had asked for all of these `kinds` counts with what was drawn for it.
    """
    goals = len(curves[0].definition.description.goals) if curves else 0
    columns = [_tamed(curves, goal) for goal in range(goals)]

    def shown(curve: Curve) -> FrozenTrial:
        if curve not in columns[0]:
            return curve.trial
        trial = copy.copy(curve.trial)
        trial.state, trial.system_attrs = TrialState.COMPLETE, {}
        trial.values = [losses[curve] for losses in columns]
        if unasked := kinds.keys() - trial.params.keys():
            drawn = curve.trial.system_attrs.get(DRAWN, {})
            trial.params = trial.params | {name: drawn[name] for name in unasked & drawn.keys()}
            trial.distributions = trial.distributions | {name: kinds[name] for name in unasked & drawn.keys()}
        return trial

    return [shown(curve) for curve in curves if curve in columns[0] or curve.is_running]


def _tamed(curves: Sequence[Curve], goal: int) -> dict[Curve, float]:
    """Return finite losses, by which a trial that failed is worse than all others."""
    losses = {curve: loss for curve in curves if (loss := _loss(curve, goal)) is not None}
    if finite := [loss for loss in losses.values() if math.isfinite(loss)]:
        best, lower, upper = np.quantile(finite, [0, 0.25, 0.75])
        # A loss that has exploded would make all others look alike to a GP.
        worst = min(max(finite), upper + 3 * (upper - lower)) if upper > lower else max(finite)
        failed = worst + (0.25 * (worst - best) or 1)
    else:
        worst = failed = 1
    # What an objective reports on its way need not be on the scale of its result.
    results = [
        loss
        for curve, loss in losses.items()
        if curve.is_complete and math.isfinite(loss) and not curve.definition.kind.reports_validations
    ]
    least = statistics.median(results) if results else -math.inf
    return {
        curve: float(
            failed if math.isinf(loss) else min(loss if curve.is_complete else max(loss, least), worst)
        )
        for curve, loss in losses.items()
    }


def _loss(curve: Curve, goal: int) -> float | None:
    if status_of(curve.trial) in _FAILED or not is_feasible(curve.trial):
        return math.inf
    if curve.is_complete:
        value: float = curve.trial.values[goal]
        return curve.definition.description.signs[goal] * value if math.isfinite(value) else math.inf
    return min(curve.losses.values(), default=None)
