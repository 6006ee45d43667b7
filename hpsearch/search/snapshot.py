"""A study that exists only for one of Optuna's samplers or pruners to look at."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import optuna
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

Read = Callable[[TrialState | None], Sequence[FrozenTrial]]  # the trials in one state, or all


def snapshot(name: str, directions: Iterable[str], own: FrozenTrial, read: Read) -> optuna.Study:
    """What they note on the trial that they are asked about goes into `own`."""
    storage = _Storage(own, read)
    storage.create_new_study([StudyDirection[direction.upper()] for direction in directions], name)
    return optuna.Study(name, storage, sampler=optuna.samplers.RandomSampler())


class _Storage(InMemoryStorage):
    def __init__(self, own: FrozenTrial, read: Read) -> None:
        super().__init__()
        self._own, self._read = own, read

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        wanted = [state for state in TrialState if states is None or state in states]
        found = self._read(wanted[0] if len(wanted) == 1 else None)
        return [self._own if one.number == self._own.number else one for one in found if one.state in wanted]

    def get_best_trial(self, study_id: int) -> FrozenTrial:
        return BaseStorage.get_best_trial(self, study_id)

    def get_trial(self, trial_id: int) -> FrozenTrial:
        return next(trial for trial in self.get_all_trials(0) if trial._trial_id == trial_id)

    def set_trial_system_attr(self, trial_id: int, key: str, value: Any) -> None:
        self._own.system_attrs[key] = value
