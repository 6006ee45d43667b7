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


class Mirror:
    def __init__(self, storage: RDBStorage, definition: Definition) -> None:
        self._storage, self._definition = storage, definition
        self._known: dict[int, tuple[Any, FrozenTrial]] = {}  # Each trial's row shows whether it has changed.
        self._complete: list[FrozenTrial] = []

    def all(self, connection: sql.Connection, study_id: int) -> list[FrozenTrial]:
        query = sql.select(trials := tables.trials_of(study_id))
        if identity := self._definition.uuid:  # A database that only Optuna has used has no leases.
            its_lease = (leases.c.study == identity) & (leases.c.number == trials.c.number)
            query = query.add_columns(leases.c.owner, leases.c.expires).outerjoin_from(
                trials, leases, its_lease
            )
        rows = connection.execute(query.order_by(trials.c.trial_id)).all()
        known = {row.trial_id: self._known.get(row.trial_id) for row in rows}
        changed = [
            row for row in rows if not (old := known[row.trial_id]) or old[0] != row or _may_change(row)
        ]
        fresh = self._read(study_id, [row.trial_id for row in changed])
        self._known = {key: old for key, old in known.items() if old} | {
            row.trial_id: (row, as_ours(fresh[row.trial_id], self._definition)) for row in changed
        }
        found = [self._known[row.trial_id][1] for row in rows]
        self._complete = [trial for trial in found if trial.state == TrialState.COMPLETE]
        return found

    def complete(self, connection: sql.Connection, study_id: int) -> list[FrozenTrial]:
        """Return the complete trials, reading none unless another has been completed."""
        trials = tables.trials_of(study_id)
        count = connection.scalar(
            sql.select(sql.func.count()).where(trials.c.state == TrialState.COMPLETE.name)
        )
        if count != len(self._complete):
            self.all(connection, study_id)
        return self._complete

    def _read(self, study_id: int, trial_ids: list[int]) -> dict[int, FrozenTrial]:
        if not self._known or len(trial_ids) > max(_MOST_SINGLY, len(self._known) // 4):
            return {
                id_of_trial(trial): trial for trial in self._storage.get_all_trials(study_id, deepcopy=False)
            }
        return {trial_id: self._storage.get_trial(trial_id) for trial_id in trial_ids}


def _may_change(row: Any) -> bool:
    """Return whether a trial can change while its row does not. Taking up a paused one renews its lease."""
    is_paused = getattr(row, "expires", None) is not None and row.owner is None
    return row.state == TrialState.RUNNING.name and not is_paused
