"""Which trial a study runs next, and with which parameters. Called under the study's lock."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from hpsearch.search import lessons, sampling
from hpsearch.search.definition import Definition
from hpsearch.search.studies import RETRY_OF
from hpsearch.space import Params, contains, fixed, searched

_START = "hpsearch:start"  # a trial's system attribute: the starting point that it took


@dataclass(frozen=True)
class Chooser:
    storage: BaseStorage
    study: optuna.Study
    study_id: int
    definition: Definition
    trials: list[FrozenTrial]
    capacity: int  # of the largest device that works on the study

    def begin(self) -> FrozenTrial | None:
        """Start a queued trial, a starting point or a fresh one. None if the budget or the grid is spent."""
        within_budget = self._within_budget()
        for trial in self.trials:
            if trial.state == TrialState.WAITING and (within_budget or RETRY_OF in trial.user_attrs):
                trial_id = self.trial_id(trial.number)
                self.storage.set_trial_state_values(trial_id, TrialState.RUNNING)
                return self.storage.get_trial(trial_id)
        if not within_budget:
            return None
        if (start := self._next_start()) is not None:
            return self._create({"fixed_params": start, _START: _key(start)})
        if self.definition.config.sampler != "grid":
            return self._create({})
        flaws = self._flaws()
        point = next((point for point in sampling.grid(self.definition) if not flaws(point)), None)
        return None if point is None else self._create({"fixed_params": point})

    def fill(self, trial: FrozenTrial) -> Params:
        """Draw and store the searched parameters that the trial does not have yet."""
        space = sampling.distributions(self.definition)
        queued = trial.system_attrs.get("fixed_params", {})
        given = {
            name: queued[name]
            for name in space
            if name in queued and contains(self.definition.space[name], queued[name])
        }
        params = sampling.draw(self.study, trial, self.definition, given | trial.params, self._flaws())
        trial_id = self.trial_id(trial.number)
        for name, distribution in space.items():
            if name not in trial.params:
                value = distribution.to_internal_repr(params[name])
                self.storage.set_trial_param(trial_id, name, value, distribution)
        return params

    def trial_id(self, number: int) -> int:
        return self.storage.get_trial_id_from_study_id_trial_number(self.study_id, number)

    def _within_budget(self) -> bool:
        begun = sum(
            trial.state != TrialState.WAITING and RETRY_OF not in trial.user_attrs for trial in self.trials
        )
        return self.definition.budget is None or begun < self.definition.budget

    def _create(self, system_attributes: dict[str, Params | str]) -> FrozenTrial:
        trial_id = self.storage.create_new_trial(self.study_id)
        for key, value in system_attributes.items():
            self.storage.set_trial_system_attr(trial_id, key, value)
        return self.storage.get_trial(trial_id)

    def _next_start(self) -> Params | None:
        taken = {trial.system_attrs.get(_START) for trial in self.trials}
        for start in self.definition.starts + self.definition.inherited:
            if _key(start) not in taken:
                return start
        guided = not self.trials and self.definition.config.sampler in ("tpe", "gp")
        return (self.definition.first_guess() or None) if guided else None

    def _flaws(self) -> Callable[[Params], int]:
        """0 for a good draw, 1 for a repeat, 2 for one that is known not to fit."""
        definition = self.definition
        constants, names = fixed(definition.space), list(searched(definition.space))
        too_large = lessons.unfit(self.trials, definition, self.capacity)
        taken = {
            tuple(trial.params[name] for name in names)
            for trial in self.trials
            if trial.state != TrialState.WAITING and trial.params.keys() >= set(names)
        }

        def flaws(params: Params) -> int:
            if any(lessons.at_least_as_large(constants | params, other, definition) for other in too_large):
                return 2
            return int(tuple(params[name] for name in names) in taken)

        return flaws


def _key(start: Params) -> str:
    return json.dumps(start, sort_keys=True)
