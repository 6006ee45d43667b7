"""Every view and decision asks this module where a trial stands, since Optuna's states cannot say."""

import math
from enum import StrEnum
from typing import NamedTuple

from optuna.trial import FrozenTrial, TrialState

from hpsearch.protocol.events import STORY

# These are the names of a trial's system attributes.
SHELVED = "hpsearch:shelved"  # This marks a pruned trial that a later run can take up.
GIVEN = "hpsearch:start"  # The trial took this starting point.
REPEAT = "hpsearch:repeat"  # This holds a `Turn`.
# Users see these attributes, each of which has another trial's number.
RETRY_OF, REPEAT_OF = "retry_of", "repeat_of"


class Turn(NamedTuple):
    """This is a trial's place among the runs of one set of parameters."""

    original: int  # This is the number of the trial that first had these parameters.
    repeat: int  # This counts the runs before it, so the original's own is 0.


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
    # Optuna reads a trial in several queries, so one that was just ending may have an outcome but no value.
    if not trial.state.is_finished() and stated != Status.PAUSED:
        return _BY_STATE[trial.state]
    return stated or _BY_STATE[trial.state]


def is_shelved(trial: FrozenTrial) -> bool:
    return trial.state == TrialState.PRUNED and bool(trial.system_attrs.get(SHELVED))


def best_so_far(trial: FrozenTrial, sign: int) -> list[float] | None:
    """Return the trial's best report, in the form of Optuna's `values`."""
    values = filter(math.isfinite, trial.intermediate_values.values())
    return sorted(values, key=lambda value: sign * value)[:1] or None


def is_feasible(trial: FrozenTrial) -> bool:
    return all(excess <= 0 for excess in trial.constraints.values())


def turn_of(trial: FrozenTrial) -> Turn:
    return Turn(*trial.system_attrs.get(REPEAT, (trial.number, 0)))


def counts_as_trial(trial: FrozenTrial) -> bool:
    """Return whether the trial counts toward the study's `trials`, as retries and repeats do not."""
    return RETRY_OF not in trial.user_attrs and REPEAT not in trial.system_attrs
