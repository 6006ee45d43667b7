"""Trials that have no worker. Optuna has no state for them.

While a search goes on they are RUNNING. When it ends they are shelved: PRUNED, but with their leases and
checkpoints, so that a later run can take them up.
"""

from datetime import timedelta
from typing import Any, Literal

import sqlalchemy as sql
from optuna.trial import FrozenTrial, TrialState

from hpsearch.storage.schema import leases, trial_values, trials
from hpsearch.storage.status import SHELVED, best_so_far, is_shelved
from hpsearch.storage.workers import Membership

Outcome = Literal["paused", "pruned"]


def take_up(member: Membership, connection: sql.Connection, trial: FrozenTrial, row: sql.Row[Any]) -> None:
    """Its start is moved by the length of its pause, so that Optuna's `duration` is its running time."""
    _move(connection, trial, trials.c.datetime_start, _seconds_idle(member, row))
    if "outcome" in trial.user_attrs:  # Optuna cannot remove an attribute
        member.database.optuna.set_trial_user_attr(trial._trial_id, "outcome", "running")


def put_away(
    member: Membership,
    connection: sql.Connection,
    trial: FrozenTrial,
    row: sql.Row[Any],
    outcome: Outcome,
    *,
    shelved: bool,
) -> None:
    """Finish it for Optuna, at the time when it was paused. Unless it is shelved, that is for good."""
    storage, sign = member.database.optuna, member.definition.description.sign
    reopen(member, connection, trial)
    storage.set_trial_user_attr(trial._trial_id, "outcome", outcome)
    storage.set_trial_system_attr(trial._trial_id, SHELVED, shelved)
    storage.set_trial_state_values(trial._trial_id, TrialState.PRUNED, best_so_far(trial, sign))
    _move(connection, trial, trials.c.datetime_complete, -_seconds_idle(member, row))
    if not shelved:
        connection.execute(leases.delete().filter_by(study=row.study, number=row.number))


def reopen(member: Membership, connection: sql.Connection, trial: FrozenTrial) -> None:
    """If it is shelved, it becomes a paused trial of a running search."""
    if is_shelved(trial):
        running = trials.update().values(state=TrialState.RUNNING, datetime_complete=None)
        connection.execute(running.filter_by(trial_id=trial._trial_id))
        connection.execute(trial_values.delete().filter_by(trial_id=trial._trial_id))
        member.database.optuna.set_trial_system_attr(trial._trial_id, SHELVED, False)
        member.database.optuna.set_trial_user_attr(trial._trial_id, "outcome", "paused")


def _seconds_idle(member: Membership, row: sql.Row[Any]) -> float:
    """Since its lease was last renewed."""
    return float(max(member.definition.config.lease + row.overdue, 0))


def _move(
    connection: sql.Connection, trial: FrozenTrial, column: sql.ColumnClause[Any], seconds: float
) -> None:
    its_row = trials.c.trial_id == trial._trial_id
    moved = connection.execute(sql.select(column).where(its_row)).scalar_one() + timedelta(seconds=seconds)
    connection.execute(trials.update().where(its_row).values({column: moved}))
