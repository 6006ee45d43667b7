"""A mirror is a copy of a study's trials, in which only those that have changed are read again.

Optuna's own cache would read every paused trial each time, and never see a shelved one go on.
"""

from typing import Any

import sqlalchemy as sql
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState

from hpsearch.optuna_adapter import tables
from hpsearch.optuna_adapter.private import id_of_trial
from hpsearch.storage.definition import Definition
from hpsearch.storage.plain_optuna import as_ours
from hpsearch.storage.schema import leases

_MOST_SINGLY = 30  # With more to read, one query for all is quicker.
_MOST_NAMED = 500  # A query names at most this many trials.


class Mirror:
    def __init__(self, storage: RDBStorage, definition: Definition) -> None:
        self._storage, self._definition = storage, definition
        self._trials: dict[int, FrozenTrial] = {}  # They are by id, in the order of their numbers.
        self._rows: dict[int, Any] = {}  # A trial that may yet change has a row, which shows whether it has.
        self._complete = 0

    @property
    def unsettled(self) -> set[int]:
        """Return the numbers of the trials that are unfinished, or that a later run can take up."""
        return {row.number for row in self._rows.values()}

    def all(self, connection: sql.Connection, study_id: int) -> list[FrozenTrial]:
        trials = tables.trials_of(study_id)
        query = sql.select(trials).order_by(trials.c.trial_id)
        if identity := self._definition.uuid:  # A database that only Optuna has used has no leases.
            its_lease = (leases.c.study == identity) & (leases.c.number == trials.c.number)
            query = query.add_columns(leases.c.owner, leases.c.expires).outerjoin_from(
                trials, leases, its_lease
            )
        is_new = trials.c.trial_id > next(reversed(self._trials), -1)
        some = query.where(is_new | trials.c.trial_id.in_(self._rows))
        rows = connection.execute(some if len(self._rows) <= _MOST_NAMED else query).all()
        changed = [row for row in rows if self._has_changed(row)]
        fresh = self._read(study_id, [row.trial_id for row in changed])
        for row in changed:
            self._trials[row.trial_id] = as_ours(fresh[row.trial_id], self._definition)
            self._rows[row.trial_id] = row
            if row.state == TrialState.COMPLETE.name or (
                TrialState[row.state].is_finished() and not _has_lease(row)
            ):
                self._complete += row.state == TrialState.COMPLETE.name
                del self._rows[row.trial_id]
        return list(self._trials.values())

    def lacks_a_result(self, connection: sql.Connection, study_id: int) -> bool:
        """Return whether a trial has been completed since the last reading."""
        is_complete = tables.trials_of(study_id).c.state == TrialState.COMPLETE.name
        return connection.scalar(sql.select(sql.func.count()).where(is_complete)) != self._complete

    def _has_changed(self, row: Any) -> bool:
        """A running trial can change while its row does not. Taking up a paused one renews its lease."""
        if row.trial_id not in self._rows:
            return row.trial_id not in self._trials
        is_paused = _has_lease(row) and row.owner is None
        return self._rows[row.trial_id] != row or (row.state == TrialState.RUNNING.name and not is_paused)

    def _read(self, study_id: int, trial_ids: list[int]) -> dict[int, FrozenTrial]:
        if len(trial_ids) > (max(_MOST_SINGLY, len(self._trials) // 4) if self._trials else 0):
            return {
                id_of_trial(trial): trial for trial in self._storage.get_all_trials(study_id, deepcopy=False)
            }
        return {trial_id: self._storage.get_trial(trial_id) for trial_id in trial_ids}


def _has_lease(row: Any) -> bool:
    return getattr(row, "expires", None) is not None
