"""The worker's end of `trial.study`. A trial can read its own study, and add to it, but no more."""

import base64
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from hpsearch.protocol.events import StudyCall
from hpsearch.storage.leases import History
from hpsearch.storage.studies import UUID


@dataclass(frozen=True)
class Proxy:
    UNDER_THE_LOCK = ("enqueue", "stop", "resumes")

    storage: BaseStorage
    study_id: int
    trial_id: int
    history: History
    read: Callable[[], Sequence[FrozenTrial]]
    amend: Callable[..., None]  # the study's definition

    def answer(self, call: StudyCall) -> str:
        """Pickled, in this direction only."""
        return base64.b64encode(pickle.dumps(getattr(self, f"_{call.method}")(*call.arguments))).decode()

    def _start(self) -> tuple[FrozenTrial, dict[str, Any]]:
        """The trial, and the attributes that it was queued with.

        After a restart it counts as a retry of itself, so that code which looks for the checkpoint of
        the trial that it retries finds its own.
        """
        trial = self._own_trial()
        if self.history.processes > 1 or trial.intermediate_values:
            trial.system_attrs |= {"failed_trial": trial.number, "retry_history": [trial.number]}
        ours = {*self.history.attributes, "outcome"}
        return trial, {key: value for key, value in trial.user_attrs.items() if key not in ours}

    def _own_trial(self) -> FrozenTrial:
        return self.storage.get_trial(self.trial_id)

    def _trials(self, states: list[int]) -> list[FrozenTrial]:
        return [trial for trial in self.read() if trial.state in states]

    def _study_user_attrs(self) -> dict[str, Any]:
        return self.storage.get_study_user_attrs(self.study_id)

    def _study_system_attrs(self) -> dict[str, Any]:
        return self.storage.get_study_system_attrs(self.study_id)

    def _set_study_user_attr(self, key: str, value: Any) -> None:
        self.storage.set_study_user_attr(self.study_id, f"user_{key}" if key == UUID else key, value)

    def _set_study_system_attr(self, key: str, value: Any) -> None:
        self.storage.set_study_system_attr(self.study_id, key, value)

    def _set_trial_system_attr(self, key: str, value: Any) -> None:
        self.storage.set_trial_system_attr(self.trial_id, key, value)

    def _save(self) -> None:
        """Any call first stores the trial's attributes."""

    def _enqueue(self, params: dict[str, Any], attributes: dict[str, Any]) -> int:
        queued = optuna.create_trial(
            state=TrialState.WAITING, system_attrs={"fixed_params": params}, user_attrs=attributes
        )
        return self.storage.create_new_trial(self.study_id, queued)

    def _stop(self) -> None:
        self.amend(is_stopped=True)

    def _resumes(self) -> None:
        self.amend(resumes=True)
