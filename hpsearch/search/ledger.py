"""Handing out a study's trials, each to one worker at a time."""

import threading
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple, TypeVar

import optuna
import sqlalchemy as sql
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from hpsearch.errors import HpsearchError
from hpsearch.messages import Device
from hpsearch.search import lessons, roster
from hpsearch.search.choosing import Chooser
from hpsearch.search.database import Database
from hpsearch.search.definition import Definition
from hpsearch.search.history import History
from hpsearch.search.studies import read_definition
from hpsearch.search.tables import leases
from hpsearch.space import Params, fixed

Result = TypeVar("Result")


class Idle(Enum):
    WAITING = auto()  # others have the remaining trials, and may yet die
    FINISHED = auto()


class Claim(NamedTuple):
    number: int
    trial_id: int
    epoch: int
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
        self.peers: list[roster.Member] = []
        self._cache: BaseStorage | None = None

    def transact(
        self, work: Callable[[sql.Connection, optuna.Study], Result], *, lock: bool = True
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
            return work(connection, study), cache

        result, self._cache = self.database.run(attempt, lock=name if lock else None, until=self.stop)
        return result

    def join(self) -> None:
        """Enter the roster. A trial whose owner is not in it is free for the taking."""
        self.refresh()
        self.transact(
            lambda connection, _: roster.join(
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
            self.database.run(lambda connection: roster.leave(connection, self.worker), until=now)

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
        self.peers = roster.dependable(self.database, connection, self.definition)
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
        others = roster.enrolled(connection, definition) - {self.worker}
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
                return self._lease(connection, chooser, trial.number, trial.params, row.epoch + 1, history)
        return None

    def _lease(
        self,
        connection: sql.Connection,
        chooser: Chooser,
        number: int,
        drawn: Params,
        epoch: int,
        history: History,
    ) -> Claim:
        params = fixed(self.definition.space) | drawn
        if history.capacity != self.device.capacity:
            history.capacity = self.device.capacity
            history.knowledge = lessons.bounds(self.trials, params, self.definition, self.device)
        connection.execute(
            leases.insert().values(
                study=self.definition.uuid,
                number=number,
                owner=self.worker,
                epoch=epoch,
                expires=self.database.now + self.definition.config.lease,
                needs=0,
                history=history.model_dump_json(),
            )
        )
        roster.sign(self.database, connection, self.worker, number, "starting")
        return Claim(number, chooser.trial_id(number), epoch, params, history)

    def _gone(self) -> HpsearchError:
        name = self.definition.config.name
        return HpsearchError(f"study {name!r} was deleted or renamed while this worker ran")
