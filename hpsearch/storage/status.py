"""Every view and decision asks this module where a trial stands, since Optuna's states cannot say."""

import math
from enum import StrEnum

from optuna.trial import FrozenTrial, TrialState

from hpsearch.protocol.events import STORY

SHELVED = "hpsearch:shelved"  # This system attribute marks a pruned trial that a later run can take up.


class Status(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    PAUSED = "paused"
    COMPLETE = "complete"
    PRUNED = "pruned"
    DIVERGED = "diverged"
    DOES_NOT_FIT = "does_not_fit"
    ERROR = "error"
    CANCELLED = "cancelled"  # Somebody ended it in the dashboard, or through Optuna.


_STATED = {status.value: status for status in Status}
_BY_STATE = {state: _STATED.get(state.name.lower(), Status.ERROR) for state in TrialState}


def status_of(trial: FrozenTrial) -> Status:
    stated = _STATED.get(str(trial.user_attrs.get("outcome")))
    is_over = trial.state.is_finished() and not is_shelved(trial)
    if is_over and stated in (None, Status.RUNNING, Status.PAUSED):
        return Status.CANCELLED if stated or STORY in trial.system_attrs else _BY_STATE[trial.state]
    return stated or _BY_STATE[trial.state]


def is_shelved(trial: FrozenTrial) -> bool:
    return trial.state == TrialState.PRUNED and bool(trial.system_attrs.get(SHELVED))


def best_so_far(trial: FrozenTrial, sign: int) -> list[float] | None:
    """Return the trial's best report, in the form of Optuna's `values`."""
    values = filter(math.isfinite, trial.intermediate_values.values())
    return sorted(values, key=lambda value: sign * value)[:1] or None
