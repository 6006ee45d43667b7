"""`trial.study` is an Optuna study whose storage asks the worker, which has the credentials and lease."""

import base64
import json
import pickle
from collections.abc import Callable, Collection, Container, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import optuna
from optuna.storages import BaseStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from hpsearch.config.choices import as_plain
from hpsearch.optuna_adapter.private import QUEUED_PARAMS, allow_stopping, mark_as_its_own_retry
from hpsearch.protocol.events import STUDY_UUID, Attributes, StudyCall, stored_name
from hpsearch.protocol.jobs import RunObjective
from hpsearch.protocol.reporter import Reporter


class RemoteTrial(optuna.Trial):
    """Optuna's methods read `_frozen`, which a subclass keeps up to date."""

    def __init__(self, job: RunObjective, reporter: Reporter) -> None:
        study = RemoteStudy(job, reporter)
        super().__init__(study, study.remote.own._trial_id)
        self._remote, self._frozen = study.remote, study.remote.own
        self._cached_frozen_trial, self._frozen.user_attrs = self._frozen, study.remote.queued_attributes

    def __deepcopy__(self, _: object) -> Self:
        return self  # A callback that scikit-learn clones still speaks for this trial.

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for another process, or inside a saved model, has only the parameters."""
        return optuna.trial.FixedTrial, (self.params, self.number), {"_suggested_params": self.params}

    @property
    def system_attrs(self) -> dict[str, Any]:
        """Optuna's `retry_history` reads these from a live trial."""
        return self._frozen.system_attrs | self.storage.get_trial_system_attrs(self._trial_id)

    def set_user_attr(self, key: str, value: Any) -> None:
        super().set_user_attr(key, plain(value))

    def _get_latest_trial(self) -> FrozenTrial:
        return self._frozen


class RemoteStudy(optuna.Study):
    def __init__(self, job: RunObjective, reporter: Reporter) -> None:
        self.remote = RemoteStorage(job, reporter)
        super().__init__(job.config.name, self.remote, optuna.samplers.RandomSampler())
        allow_stopping(self)

    def stop(self) -> None:
        self.remote.call("stop")


class RemoteStorage(BaseStorage):
    def __init__(self, job: RunObjective, reporter: Reporter) -> None:
        self._job, self._reporter = job, reporter
        self.own: FrozenTrial
        self.own, self.queued_attributes = self.call("start")

    def call(self, method: str, *arguments: Any) -> Any:
        answer = self._reporter.ask(StudyCall(method=method, arguments=plain(arguments)))
        return pickle.loads(base64.b64decode(answer))

    def get_study_id_from_name(self, study_name: str) -> int:
        return 0

    def get_study_name_from_id(self, study_id: int) -> str:
        return self._job.config.name

    def get_study_directions(self, study_id: int) -> list[StudyDirection]:
        return [StudyDirection[direction.upper()] for direction in self._job.description.goals.values()]

    def get_study_user_attrs(self, study_id: int) -> Any:
        return self.call("study_user_attrs")

    def get_study_system_attrs(self, study_id: int) -> Any:
        return self.call("study_system_attrs")

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> Any:
        return self.call("trials", [state for state in TrialState if states is None or state in states])

    def get_trial(self, trial_id: int) -> Any:
        if trial_id == self.own._trial_id:
            return self.call("own_trial")
        return {trial._trial_id: trial for trial in self.get_all_trials(0)}[trial_id]

    def set_study_user_attr(self, study_id: int, key: str, value: Any) -> None:
        self.call("set_study_user_attr", str(key), value)

    def set_study_system_attr(self, study_id: int, key: str, value: Any) -> None:
        self.call("set_study_system_attr", str(key), value)

    def set_trial_user_attr(self, trial_id: int, key: str, value: Any) -> None:
        self._require_own(trial_id)
        self._reporter.send(Attributes(values={stored_name(str(key)): plain(value)}))
        self.call("save")

    def set_trial_system_attr(self, trial_id: int, key: str, value: Any) -> None:
        self._require_own(trial_id)
        self.call("set_trial_system_attr", str(key), value)

    def create_new_trial(self, study_id: int, template_trial: FrozenTrial | None = None) -> Any:
        if template_trial is None or template_trial.state != TrialState.WAITING:
            self._refuse()
        params = template_trial.system_attrs.get(QUEUED_PARAMS, template_trial.params)
        attributes = {stored_name(str(key)): value for key, value in template_trial.user_attrs.items()}
        return self.call("enqueue", as_plain(params), attributes)

    def _require_own(self, trial_id: int) -> None:
        if trial_id != self.own._trial_id:
            self._refuse()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise RuntimeError(
            "from inside a trial, a study can be read, given attributes, stopped, and sent new trials with "
            "enqueue_trial; only the worker begins, changes or ends trials"
        )

    create_new_study = delete_study = get_all_studies = _refuse
    set_trial_param = set_trial_state_values = set_trial_intermediate_value = _refuse


@dataclass(frozen=True)
class Proxy:
    """This answers a trial's calls in the worker. A trial can read its own study and add to it, no more."""

    UNDER_THE_LOCK = ("enqueue", "stop", "resumes")

    storage: BaseStorage
    study_id: int
    trial_id: int
    is_restarted: bool
    our_attributes: Collection[str]
    read: Callable[[], Sequence[FrozenTrial]]
    amend: Callable[..., None]  # This changes the study's definition.

    def answer(self, call: StudyCall) -> str:
        """Answer with a pickle. Pickles travel only in this direction, from the worker to the trial."""
        return base64.b64encode(pickle.dumps(getattr(self, f"_{call.method}")(*call.arguments))).decode()

    def _start(self) -> tuple[FrozenTrial, dict[str, Any]]:
        """Return the trial, and the attributes that it was queued with."""
        trial = self._own_trial()
        if self.is_restarted or trial.intermediate_values:
            mark_as_its_own_retry(trial)
        ours = {*self.our_attributes, "outcome"}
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
        self.storage.set_study_user_attr(self.study_id, f"user_{key}" if key == STUDY_UUID else key, value)

    def _set_study_system_attr(self, key: str, value: Any) -> None:
        self.storage.set_study_system_attr(self.study_id, key, value)

    def _set_trial_system_attr(self, key: str, value: Any) -> None:
        self.storage.set_trial_system_attr(self.trial_id, key, value)

    def _save(self) -> None:
        """Do nothing, since every call first stores the trial's attributes."""

    def _enqueue(self, params: dict[str, Any], attributes: dict[str, Any]) -> int:
        queued = optuna.create_trial(
            state=TrialState.WAITING, system_attrs={QUEUED_PARAMS: params}, user_attrs=attributes
        )
        return self.storage.create_new_trial(self.study_id, queued)

    def _stop(self) -> None:
        self.amend(is_stopped=True)

    def _resumes(self) -> None:
        self.amend(resumes=True)


def plain(value: Any) -> Any:
    """Return the value as it will come back from the database."""
    return json.loads(json.dumps(value, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)))
