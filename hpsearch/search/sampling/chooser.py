"""The chooser decides which new trial begins, and with which parameters."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from hpsearch.config.choices import among
from hpsearch.config.space import Params, contains, fixed, searched
from hpsearch.optuna_adapter.private import (
    QUEUED_PARAMS,
    allows,
    id_of_trial,
    only_value,
    seen_by_samplers,
)
from hpsearch.search import memory_bounds, own_objects
from hpsearch.search.curves import Curve
from hpsearch.search.sampling import costs, drawing, duplicates
from hpsearch.search.sampling.samplers import SAMPLERS, seeded
from hpsearch.storage.definition import Definition, start_key
from hpsearch.storage.leases import DRAWN
from hpsearch.storage.recent import Older, point_of
from hpsearch.storage.status import GIVEN, REPEAT, REPEAT_OF, RETRY_OF, Turn


@dataclass(frozen=True)
class Chooser:
    storage: BaseStorage
    study_id: int
    definition: Definition
    study_trials: Sequence[FrozenTrial]  # These are all of them, for the samplers that see the real study.
    recent: list[Curve]
    older: Older
    capacity: int  # The largest device that works on the study has this much memory.

    @cached_property
    def curves(self) -> list[Curve]:
        return [curve for curve in self.recent if not curve.is_repeat]

    @cached_property
    def trials(self) -> list[FrozenTrial]:
        return [curve.trial for curve in self.recent]

    def retry(self) -> FrozenTrial | None:
        """Start a trial that `hpsearch retry` has queued, which is outside the study's totals."""
        return self._dequeue([trial for trial in self.trials if RETRY_OF in trial.user_attrs])

    def has_more(self) -> bool:
        """Return whether there is a new trial to begin. Only a grid runs out."""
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
            return self._create({QUEUED_PARAMS: start, GIVEN: start_key(start)})
        return self._create({} if self._next_point is None else {QUEUED_PARAMS: self._next_point})

    def repeat(self, turn: Turn) -> FrozenTrial:
        """Start a trial with all the parameters of another."""
        original, trial_id = self.study_trials[turn.original], self.storage.create_new_trial(self.study_id)
        self.storage.set_trial_system_attr(trial_id, REPEAT, turn)
        self.storage.set_trial_user_attr(trial_id, REPEAT_OF, turn.original)
        for name, kind in original.distributions.items():
            self.storage.set_trial_param(trial_id, name, kind.to_internal_repr(original.params[name]), kind)
        return self.storage.get_trial(trial_id)

    def fill(self, trial: FrozenTrial, seconds_left: float) -> Params:
        """Draw and store the searched parameters that the trial does not have yet."""
        definition, declared = self.definition, searched(self.definition.space)
        space, trial_id = drawing.joint_space(definition, self.trials), self.trial_id(trial.number)
        queued = trial.system_attrs.get(QUEUED_PARAMS, {})
        given = {
            name: queued[name] for name in space if name in queued and contains(space[name], queued[name])
        }
        if self._samples_as_in_optuna:
            params = drawing.on_their_steps(self._drawn_by_own_sampler(trial, given | trial.params), declared)
        else:
            known = self.curves if definition.is_guided else []
            slowdown = memory_bounds.slowdown([curve.trial for curve in known], definition, self.capacity)
            worth = costs.worth(
                known, definition, seconds_left, lambda drawn: slowdown(fixed(definition.space) | drawn)
            )
            params = drawing.draw(
                self.curves, trial, definition, space, given | trial.params, self._flaws(), worth
            )
        for name, setting in declared.items():
            if name not in trial.params:
                kind = drawing.distribution(setting)
                self.storage.set_trial_param(trial_id, name, kind.to_internal_repr(params[name]), kind)
        if expected := {name: params[name] for name in params if name not in declared | trial.params}:
            self.storage.set_trial_system_attr(trial_id, DRAWN, expected)
        return {name: value for name, value in params.items() if name not in expected}

    def suggest(self, trial: FrozenTrial, name: str, kind: BaseDistribution) -> Any:
        """Draw and store a parameter that the trial's code asks for. Raise ValueError if it is invalid."""
        queued, drawn = (trial.system_attrs.get(key, {}) for key in (QUEUED_PARAMS, DRAWN))
        if name in queued:
            value = among(getattr(kind, "choices", ()), queued[name])
        elif name in drawn and allows(kind, drawn[name]):
            value = drawn[name]
        elif kind.single():
            value = only_value(kind)
        elif self._samples_as_in_optuna:
            sampler, study = self._own_sampler(trial, name)
            value = sampler.sample_independent(study, trial, name, kind)
        else:
            others = duplicates.taken([one for one in self.trials if one.number != trial.number])
            taken = [*others, *self.older.by_point.get(point_of(trial.params, self.definition), [])]

            def is_duplicate(value: Any) -> bool:
                return duplicates.is_spent(trial.params | {name: value}, taken)

            value = drawing.draw_one(self.curves, trial, self.definition, name, kind, is_duplicate)
        place = kind.to_internal_repr(value)
        self.storage.set_trial_param(id_of_trial(trial), name, place, kind)
        return kind.to_external_repr(place)

    def trial_id(self, number: int) -> int:
        return self.storage.get_trial_id_from_study_id_trial_number(self.study_id, number)

    @property
    def _samples_as_in_optuna(self) -> bool:
        return "sampler" in self.definition.config.references or SAMPLERS[self.definition.sampler].keeps_notes

    def _own_sampler(self, trial: FrozenTrial, purpose: str = "") -> tuple[BaseSampler, optuna.Study]:
        trials = [*self.study_trials[: trial.number], trial, *self.study_trials[trial.number + 1 :]]
        study = own_objects.study(self.definition, self.storage, lambda: trials)
        study.sampler = own_objects.sampler(self.definition, trial.number) or seeded(
            self.definition, trial.number, purpose
        )
        return study.sampler, seen_by_samplers(study, trial)

    def _drawn_by_own_sampler(self, trial: FrozenTrial, given: Params) -> Params:
        """Call the sampler as Optuna would, and take what it draws, even if that is a duplicate."""
        with own_objects.blamed("sampler"):
            sampler, study = self._own_sampler(trial)
            sampler.before_trial(study, trial)
            trial = self.storage.get_trial(id_of_trial(trial))  # It now has the sampler's notes.
            related = sampler.infer_relative_search_space(study, trial)
            drawn = {} if related.keys() <= given.keys() else sampler.sample_relative(study, trial, related)
            params = {name: _plain(related[name], value) for name, value in drawn.items()} | given
            for name, setting in searched(self.definition.space).items():
                kind = drawing.distribution(setting)
                if not (name in params and allows(kind, params[name])):
                    params[name] = _plain(kind, sampler.sample_independent(study, trial, name, kind))
                trial.params[name], trial.distributions[name] = params[name], kind
        return params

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
        flaws, points = self._flaws(), drawing.grid(self.definition)
        untried = (points[key] for key in points if key not in self.older.by_point)
        return next((point for point in untried if not flaws(point)), None)

    def _create(self, system_attributes: dict[str, Params | str]) -> FrozenTrial:
        trial_id = self.storage.create_new_trial(self.study_id)
        for key, value in system_attributes.items():
            self.storage.set_trial_system_attr(trial_id, key, value)
        return self.storage.get_trial(trial_id)

    def _next_start(self) -> Params | None:
        taken = {trial.system_attrs.get(GIVEN) for trial in self.trials}
        for start in self.definition.starts + self.definition.inherited:
            if start_key(start) not in taken:
                return start
        guided = not self.trials and self.definition.is_guided
        return (self.definition.first_guess() or None) if guided else None

    def _flaws(self) -> Callable[[Params], int]:
        """Return a test that gives 0 for a good draw, 1 for a duplicate, and 2 for one known not to fit."""
        definition = self.definition
        constants, names = fixed(definition.space), list(searched(definition.space))
        too_large = memory_bounds.unfit(self.trials, definition, self.capacity)
        alike = defaultdict(list)
        for point in duplicates.taken(self.trials):
            alike[tuple(point.params.get(name) for name in names)].append(point)

        def flaws(params: Params) -> int:
            if too_large(constants | params):
                return 2
            key = tuple(params[name] for name in names)
            earlier = [*alike.get(key, []), *self.older.by_point.get(key, [])]
            return bool(earlier) if definition.sampler == "grid" else duplicates.is_spent(params, earlier)

        return flaws


def _plain(kind: BaseDistribution, value: Any) -> Any:
    """Return a plain value, since a sampler may give one of NumPy's numbers."""
    return kind.to_external_repr(kind.to_internal_repr(value))
