"""`trial.study`: an Optuna study whose storage asks the worker, which has the credentials and the fence."""

import base64
import json
import pickle
from collections.abc import Container
from typing import Any, NoReturn

import optuna
from optuna.storages import BaseStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from hpsearch.protocol.events import Attributes, StudyCall, stored_name
from hpsearch.protocol.jobs import RunObjective
from hpsearch.training.reporter import Reporter


class RemoteStudy(optuna.Study):
    def __init__(self, job: RunObjective, reporter: Reporter) -> None:
        self.remote = RemoteStorage(job, reporter)
        super().__init__(job.config.name, self.remote, optuna.samplers.RandomSampler())
        self._thread_local.in_optimize_loop = True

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
        params = template_trial.system_attrs.get("fixed_params", template_trial.params)
        attributes = {stored_name(str(key)): value for key, value in template_trial.user_attrs.items()}
        return self.call("enqueue", params, attributes)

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


def plain(value: Any) -> Any:
    """As it will come back from the database."""
    return json.loads(json.dumps(value, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)))
