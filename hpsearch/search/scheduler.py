"""What a worker runs next: a trial that lost its worker, or a new one."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any

import optuna
import sqlalchemy as sql
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from hpsearch.config.space import Params, contains, fixed, searched
from hpsearch.search import memory_bounds, sampling
from hpsearch.storage import leases, workers
from hpsearch.storage.definition import Definition
from hpsearch.storage.leases import History, Lease
from hpsearch.storage.studies import RETRY_OF, read_definition
from hpsearch.storage.workers import Membership

_START = "hpsearch:start"  # a trial's system attribute: the starting point that it took
_EXTENDED = ("total_trials", "space", "starts", "inherited")  # what another run may have changed


class Idle(Enum):
    WAITING = auto()  # others have the remaining trials, and may yet die
    FINISHED = auto()


def claim(member: Membership) -> Lease | Idle:
    """Under the study's lock, so that each trial goes to one worker."""
    return member.transact(partial(_claim, member))


def _claim(member: Membership, connection: sql.Connection, study: optuna.Study) -> Lease | Idle:
    if (stored := read_definition(connection, member.definition.uuid)) is None:
        raise member.gone()
    definition = member.definition.model_copy(update={key: getattr(stored, key) for key in _EXTENDED})
    member.definition, member.trials = definition, study.get_trials(deepcopy=False)
    member.peers = workers.dependable(member.database, connection, definition)
    device, storage = member.device, member.database.optuna
    largest = max([device.capacity, *(peer.capacity for peer in member.peers)])
    study_id = storage.get_study_id_from_name(study.study_name)
    chooser = Chooser(storage, study, study_id, definition, member.trials, largest)

    running = [trial for trial in member.trials if trial.state == TrialState.RUNNING]
    trial, row = _abandoned(member, connection, running, largest) or (chooser.begin(), None)
    if trial is None:
        return Idle.WAITING if running else Idle.FINISHED
    params = fixed(definition.space) | (trial.params if row else chooser.fill(trial))
    history = History.model_validate_json(row.history) if row else History()
    if history.capacity != device.capacity:
        history.capacity = device.capacity
        history.knowledge = memory_bounds.bounds(member.trials, params, definition, device)
    generation = row.generation + 1 if row else 1
    lease = Lease(member, trial.number, chooser.trial_id(trial.number), params, generation, history)
    lease.grant(connection)
    workers.sign(member.database, connection, member.worker, trial.number, "starting")
    return lease


def _abandoned(
    member: Membership, connection: sql.Connection, running: list[FrozenTrial], largest: int
) -> tuple[FrozenTrial, sql.Row[Any] | None] | None:
    """A trial that has lost its worker, with the lease that was revoked."""
    if not running:
        return None
    held = leases.held(member, connection)
    others = workers.enrolled(connection, member.definition) - {member.worker}
    settled = member.database.settled_for(connection, member.definition.config.lease)
    for trial in running:
        if (row := held.get(trial.number)) is None:  # begun through plain Optuna
            return trial, None
        for_a_larger_worker = member.device.capacity < row.needs <= largest
        owned = row.owner in others and not (row.expired and settled)
        if not for_a_larger_worker and not owned and leases.revoke(connection, row):
            return trial, row
    return None


@dataclass(frozen=True)
class Chooser:
    """Which new trial begins, and with which parameters."""

    storage: BaseStorage
    study: optuna.Study
    study_id: int
    definition: Definition
    trials: list[FrozenTrial]
    capacity: int  # of the largest device that works on the study

    def begin(self) -> FrozenTrial | None:
        """Start a queued trial, a starting point or a fresh one. None if the study has had all its trials."""
        within_total = self._within_total()
        for trial in self.trials:
            if trial.state == TrialState.WAITING and (within_total or RETRY_OF in trial.user_attrs):
                trial_id = self.trial_id(trial.number)
                self.storage.set_trial_state_values(trial_id, TrialState.RUNNING)
                return self.storage.get_trial(trial_id)
        if not within_total:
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

    def _within_total(self) -> bool:
        begun = sum(
            trial.state != TrialState.WAITING and RETRY_OF not in trial.user_attrs for trial in self.trials
        )
        return self.definition.total_trials is None or begun < self.definition.total_trials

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
