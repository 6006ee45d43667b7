"""Optuna's samplers and pruners, and the user's callbacks, are shown these in place of the real study."""

import copy
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, cast

import optuna
from optuna.pruners import BasePruner
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from hpsearch.optuna_adapter.private import allow_stopping

Read = Callable[[TrialState | None], Sequence[FrozenTrial]]  # It gives the trials in one state, or all.


def snapshot(name: str, directions: Iterable[str], own: FrozenTrial, read: Read) -> optuna.Study:
    """Return a study that exists only in memory. System attributes that are set on a trial go into `own`."""
    storage = _Storage(own, read)
    storage.create_new_study([StudyDirection[direction.upper()] for direction in directions], name)
    return optuna.Study(name, storage, sampler=optuna.samplers.RandomSampler())


def with_trials(
    name: str,
    storage: BaseStorage,
    read: Callable[[], Iterable[FrozenTrial]],
    pruner: BasePruner | None = None,
) -> optuna.Study:
    """Return the study as `Study.optimize` would pass it on, but with its trials from `read`."""
    shown = cast(BaseStorage, _WithTrials(storage, read))
    allow_stopping(study := optuna.Study(name, shown, optuna.samplers.RandomSampler(), pruner))
    return study


def pareto_front(trials: Sequence[FrozenTrial], directions: Iterable[str]) -> list[FrozenTrial]:
    """Return those of these complete trials that no other beats in one value without losing in another."""
    if not trials:
        return []
    front = {trial.number for trial in snapshot("front", directions, trials[0], lambda _: trials).best_trials}
    return [trial for trial in trials if trial.number in front]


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


class _WithTrials:
    def __init__(self, storage: BaseStorage, read: Callable[[], Iterable[FrozenTrial]]) -> None:
        self._storage, self._read = storage, read

    def __getattr__(self, name: str) -> Any:
        return getattr(self._storage, name)

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        found = [trial for trial in self._read() if states is None or trial.state in states]
        return copy.deepcopy(found) if deepcopy else found
