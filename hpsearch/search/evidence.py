"""What a sampler is shown. Optuna's ignore paused trials, and its GP all that did not complete."""

import copy
import math
import statistics
from collections.abc import Sequence

import numpy as np
from optuna.trial import FrozenTrial, TrialState

from hpsearch.search.curves import Curve
from hpsearch.storage.leases import INFEASIBLE


def evidence(curves: Sequence[Curve]) -> list[FrozenTrial]:
    """Each trial that has shown anything, as if it were complete with its lowest loss so far."""
    losses = {curve: loss for curve in curves if (loss := _loss(curve)) is not None}
    if finite := [loss for loss in losses.values() if math.isfinite(loss)]:
        best, lower, upper = np.quantile(finite, [0, 0.25, 0.75])
        # A loss that has exploded would make all others look alike to a GP.
        worst = min(max(finite), upper + 3 * (upper - lower)) if upper > lower else max(finite)
        failed = worst + (0.25 * (worst - best) or 1)
    else:
        worst = failed = 1
    # What an objective reports on its way need not be on the scale of its result.
    results = [
        losses[curve] for curve in losses if curve.is_complete and not curve.definition.description.has_model
    ]
    least = statistics.median(results) if results else -math.inf

    def shown(curve: Curve) -> FrozenTrial:
        if curve not in losses:
            return curve.trial
        loss = losses[curve] if curve.is_complete else max(losses[curve], least)
        trial = copy.copy(curve.trial)
        trial.state, trial.system_attrs = TrialState.COMPLETE, {}
        trial.values = [float(failed if math.isinf(loss) else min(loss, worst))]
        return trial

    return [shown(curve) for curve in curves if curve in losses or curve.is_running]


def _loss(curve: Curve) -> float | None:
    if curve.trial.user_attrs.get("outcome") in INFEASIBLE:
        return math.inf
    if curve.is_complete and curve.trial.value is not None and math.isfinite(curve.trial.value):
        return curve.definition.description.sign * curve.trial.value
    return min(curve.losses.values(), default=None)
