"""Which new trial begins, and with which parameters."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from hpsearch.config.space import Params, contains, fixed, searched
from hpsearch.search import costs, memory_bounds, sampling
from hpsearch.search.curves import Curve
from hpsearch.storage.definition import Definition
from hpsearch.storage.leases import GIVEN
from hpsearch.storage.studies import RETRY_OF


@dataclass(frozen=True)
class Chooser:
    storage: BaseStorage
    study_id: int
    definition: Definition
    curves: list[Curve]
    capacity: int  # of the largest device that works on the study

    @cached_property
    def trials(self) -> list[FrozenTrial]:
        return [curve.trial for curve in self.curves]

    def retry(self) -> FrozenTrial | None:
        """Start one that `hpsearch retry` has queued, which is outside the study's totals."""
        return self._dequeue([trial for trial in self.trials if RETRY_OF in trial.user_attrs])

    def has_more(self) -> bool:
        """Only a grid runs out."""
        if self.definition.config.sampler != "grid" or any(
            one.state == TrialState.WAITING for one in self.trials
        ):
            return True
        return self._next_start() is not None or self._next_point is not None

    def begin(self) -> FrozenTrial:
        """Start a queued trial, a starting point or a fresh one."""
        if queued := self._dequeue(self.trials):
            return queued
        if (start := self._next_start()) is not None:
            return self._create({"fixed_params": start, GIVEN: _key(start)})
        return self._create({} if self._next_point is None else {"fixed_params": self._next_point})

    def fill(self, trial: FrozenTrial, seconds_left: float) -> Params:
        """Draw and store the searched parameters that the trial does not have yet."""
        space = sampling.distributions(self.definition)
        queued = trial.system_attrs.get("fixed_params", {})
        given = {
            name: queued[name]
            for name in space
            if name in queued and contains(self.definition.space[name], queued[name])
        }
        worth = costs.worth(self.curves if self.definition.is_guided else [], self.definition, seconds_left)
        params = sampling.draw(
            self.curves, trial, self.definition, given | trial.params, self._flaws(), worth
        )
        trial_id = self.trial_id(trial.number)
        for name, distribution in space.items():
            if name not in trial.params:
                value = distribution.to_internal_repr(params[name])
                self.storage.set_trial_param(trial_id, name, value, distribution)
        return params

    def trial_id(self, number: int) -> int:
        return self.storage.get_trial_id_from_study_id_trial_number(self.study_id, number)

    def _dequeue(self, trials: list[FrozenTrial]) -> FrozenTrial | None:
        for trial in trials:
            if trial.state == TrialState.WAITING:
                trial_id = self.trial_id(trial.number)
                self.storage.set_trial_state_values(trial_id, TrialState.RUNNING)
                return self.storage.get_trial(trial_id)
        return None

    @cached_property
    def _next_point(self) -> Params | None:
        if self.definition.config.sampler != "grid":
            return None
        flaws = self._flaws()
        return next((point for point in sampling.grid(self.definition) if not flaws(point)), None)

    def _create(self, system_attributes: dict[str, Params | str]) -> FrozenTrial:
        trial_id = self.storage.create_new_trial(self.study_id)
        for key, value in system_attributes.items():
            self.storage.set_trial_system_attr(trial_id, key, value)
        return self.storage.get_trial(trial_id)

    def _next_start(self) -> Params | None:
        taken = {trial.system_attrs.get(GIVEN) for trial in self.trials}
        for start in self.definition.starts + self.definition.inherited:
            if _key(start) not in taken:
                return start
        guided = not self.trials and self.definition.is_guided
        return (self.definition.first_guess() or None) if guided else None

    def _flaws(self) -> Callable[[Params], int]:
        """0 for a good draw, 1 for a repeat, 2 for one that is known not to fit."""
        definition = self.definition
        constants, names = fixed(definition.space), list(searched(definition.space))
        too_large = memory_bounds.unfit(self.trials, definition, self.capacity)
        taken = {
            tuple(trial.params[name] for name in names)
            for trial in self.trials
            if trial.state != TrialState.WAITING and trial.params.keys() >= set(names)
        }

        def flaws(params: Params) -> int:
            if too_large(constants | params):
                return 2
            return int(tuple(params[name] for name in names) in taken)

        return flaws


def _key(start: Params) -> str:
    return json.dumps(start, sort_keys=True)
