"""This module handles trials that have no worker, for which Optuna has no state.

While a search goes on they are RUNNING. When it ends they are shelved: PRUNED, but with their leases and
checkpoints, so that a later run can take them up.
"""

from typing import Any, Literal

import sqlalchemy as sql
from optuna.trial import FrozenTrial, TrialState

from hpsearch.optuna_adapter import tables
from hpsearch.optuna_adapter.private import id_of_trial
from hpsearch.storage.schema import leases
from hpsearch.storage.status import SHELVED, best_so_far, is_shelved
from hpsearch.storage.workers import Enrolment

Outcome = Literal["paused", "pruned"]


def take_up(enrolment: Enrolment, connection: sql.Connection, trial: FrozenTrial, row: sql.Row[Any]) -> None:
    """Move the trial's start by the length of its pause, so that Optuna's `duration` is its running time."""
    tables.postpone(connection, id_of_trial(trial), "start", _seconds_idle(enrolment, row))
    if "outcome" in trial.user_attrs:  # Optuna cannot remove an attribute.
        enrolment.database.optuna.set_trial_user_attr(id_of_trial(trial), "outcome", "running")


def put_away(
    enrolment: Enrolment,
    connection: sql.Connection,
    trial: FrozenTrial,
    row: sql.Row[Any],
    outcome: Outcome,
    *,
    shelved: bool,
) -> None:
    """Finish the trial for Optuna, as of when it was paused. Unless it is shelved, that is for good."""
    storage, sign = enrolment.database.optuna, enrolment.definition.description.sign
    reopen(enrolment, connection, trial)
    storage.set_trial_user_attr(id_of_trial(trial), "outcome", outcome)
    storage.set_trial_system_attr(id_of_trial(trial), SHELVED, shelved)
    storage.set_trial_state_values(id_of_trial(trial), TrialState.PRUNED, best_so_far(trial, sign))
    tables.postpone(connection, id_of_trial(trial), "complete", -_seconds_idle(enrolment, row))
    if not shelved:
        connection.execute(leases.delete().filter_by(study=row.study, number=row.number))


def reopen(enrolment: Enrolment, connection: sql.Connection, trial: FrozenTrial) -> None:
    """Turn a shelved trial into a paused trial of a running search."""
    if is_shelved(trial):
        tables.reopen(connection, id_of_trial(trial))
        enrolment.database.optuna.set_trial_system_attr(id_of_trial(trial), SHELVED, False)
        enrolment.database.optuna.set_trial_user_attr(id_of_trial(trial), "outcome", "paused")


def _seconds_idle(enrolment: Enrolment, row: sql.Row[Any]) -> float:
    """Return the time since the lease was last renewed."""
    return float(max(enrolment.definition.config.lease + row.overdue, 0))
