"""What a worker runs next: a trial that lost its worker, or a new one."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, TypeVar

import optuna
import sqlalchemy as sql
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from hpsearch.config.space import Params, contains, fixed, searched
from hpsearch.errors import HpsearchError
from hpsearch.protocol.jobs import Device
from hpsearch.search import memory_bounds, sampling
from hpsearch.storage import workers
from hpsearch.storage.database import Database
from hpsearch.storage.definition import Definition
from hpsearch.storage.leases import History
from hpsearch.storage.schema import leases
from hpsearch.storage.studies import RETRY_OF, read_definition

Result = TypeVar("Result")
_START = "hpsearch:start"  # a trial's system attribute: the starting point that it took


class Idle(Enum):
    WAITING = auto()  # others have the remaining trials, and may yet die
    FINISHED = auto()


class Claim(NamedTuple):
    number: int
    trial_id: int
    generation: int
    params: Params
    history: History


class Ledger:
    """One worker's dealings with one study."""

    def __init__(
        self, database: Database, definition: Definition, worker: str, device: Device, stop: threading.Event
    ) -> None:
        self.database, self.definition = database, definition
        self.worker, self.device, self.stop = worker, device, stop
        # As last seen.
        self.trials: list[FrozenTrial] = []
        self.peers: list[workers.Member] = []
        self._cache: BaseStorage | None = None

    def transact(
        self, action: Callable[[sql.Connection, optuna.Study], Result], *, lock: bool = True
    ) -> Result:
        """In one transaction, by default under the study's lock. Waits out an outage."""
        name = self.definition.config.name

        def attempt(connection: sql.Connection) -> tuple[Result, BaseStorage]:
            # Optuna's cache of finished trials must not outlive a transaction that was rolled back.
            cache, self._cache = self._cache or optuna.storages.get_storage(self.database.optuna), None
            try:
                study = optuna.Study(name, cache, sampler=optuna.samplers.RandomSampler())
            except KeyError:
                raise self._gone() from None
            return action(connection, study), cache

        result, self._cache = self.database.run(attempt, lock=name if lock else None, until=self.stop)
        return result

    def join(self) -> None:
        """Enter the roster. A trial whose owner is not in it is free for the taking."""
        self.refresh()
        self.transact(
            lambda connection, _: workers.join(
                self.database, connection, self.definition, self.worker, self.device
            )
        )

    def refresh(self) -> None:
        """Without the lock; the next claim then has less to read while it holds it."""
        self.trials = self.transact(lambda _, study: study.get_trials(deepcopy=False), lock=False)

    def leave(self) -> None:
        """Tried once: in an outage, the worker's silence will say the same."""
        now = threading.Event()
        now.set()
        with suppress(HpsearchError):
            self.database.run(lambda connection: workers.leave(connection, self.worker), until=now)

    def claim(self) -> Claim | Idle:
        """A trial that lost its worker, or else a new one."""
        return self.transact(self._claim)

    def _claim(self, connection: sql.Connection, study: optuna.Study) -> Claim | Idle:
        stored = read_definition(connection, self.definition.uuid)
        if stored is None:
            raise self._gone()
        # Another run may have extended the study; where our own files lie is ours to say.
        self.definition = self.definition.model_copy(
            update={key: getattr(stored, key) for key in ("budget", "space", "starts", "inherited")}
        )
        self.trials = study.get_trials(deepcopy=False)
        self.peers = workers.dependable(self.database, connection, self.definition)
        largest = max([self.device.capacity, *(peer.capacity for peer in self.peers)])
        storage = self.database.optuna
        study_id = storage.get_study_id_from_name(study.study_name)
        chooser = Chooser(storage, study, study_id, self.definition, self.trials, largest)

        running = [trial for trial in self.trials if trial.state == TrialState.RUNNING]
        if running and (claim := self._adopt(connection, chooser, running)):
            return claim
        if trial := chooser.begin():
            return self._lease(connection, chooser, trial.number, chooser.fill(trial), 1, History())
        return Idle.WAITING if running else Idle.FINISHED

    def _adopt(
        self, connection: sql.Connection, chooser: Chooser, running: list[FrozenTrial]
    ) -> Claim | None:
        definition = self.definition
        expired = (leases.c.expires < self.database.now).label("expired")
        rows = connection.execute(sql.select(leases, expired).filter_by(study=definition.uuid))
        held = {row.number: row for row in rows}
        others = workers.enrolled(connection, definition) - {self.worker}
        settled = self.database.settled_for(connection, definition.config.lease)
        for trial in running:
            row = held.get(trial.number)
            if row is None:  # begun through plain Optuna
                return self._lease(connection, chooser, trial.number, chooser.fill(trial), 1, History())
            if self.device.capacity < row.needs <= chooser.capacity:
                continue
            if row.owner in others and not (row.expired and settled):
                continue
            # Owners renew without the study's lock, and one may have done so just now.
            unrenewed = leases.delete().filter_by(study=row.study, number=row.number, expires=row.expires)
            if connection.execute(unrenewed).rowcount:
                history = History.model_validate_json(row.history)
                return self._lease(
                    connection, chooser, trial.number, trial.params, row.generation + 1, history
                )
        return None

    def _lease(
        self,
        connection: sql.Connection,
        chooser: Chooser,
        number: int,
        drawn: Params,
        generation: int,
        history: History,
    ) -> Claim:
        params = fixed(self.definition.space) | drawn
        if history.capacity != self.device.capacity:
            history.capacity = self.device.capacity
            history.knowledge = memory_bounds.bounds(self.trials, params, self.definition, self.device)
        connection.execute(
            leases.insert().values(
                study=self.definition.uuid,
                number=number,
                owner=self.worker,
                generation=generation,
                expires=self.database.now + self.definition.config.lease,
                needs=0,
                history=history.model_dump_json(),
            )
        )
        workers.sign(self.database, connection, self.worker, number, "starting")
        return Claim(number, chooser.trial_id(number), generation, params, history)

    def _gone(self) -> HpsearchError:
        name = self.definition.config.name
        return HpsearchError(f"study {name!r} was deleted or renamed while this worker ran")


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
        too_large = memory_bounds.unfit(self.trials, definition, self.capacity)
        taken = {
            tuple(trial.params[name] for name in names)
            for trial in self.trials
            if trial.state != TrialState.WAITING and trial.params.keys() >= set(names)
        }

        def flaws(params: Params) -> int:
            if any(
                memory_bounds.at_least_as_large(constants | params, other, definition) for other in too_large
            ):
                return 2
            return int(tuple(params[name] for name in names) in taken)

        return flaws


def _key(start: Params) -> str:
    return json.dumps(start, sort_keys=True)
