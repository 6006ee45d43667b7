"""This module records a study's workers as they join, show life, are asked to stop, and leave."""

import math
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import optuna
import psutil
import sqlalchemy as sql
from optuna.trial import FrozenTrial

from hpsearch.errors import HpsearchError, InputError
from hpsearch.optuna_adapter.private import id_of_study
from hpsearch.protocol.jobs import Device
from hpsearch.storage import urls
from hpsearch.storage.database import Database
from hpsearch.storage.definition import Definition
from hpsearch.storage.mirror import Mirror
from hpsearch.storage.recent import Recent
from hpsearch.storage.schema import leases, workers

Result = TypeVar("Result")


class WorkerRecord(NamedTuple):
    id: str
    host: str
    pid: int
    device: str
    capacity: int
    trial: int | None
    activity: str
    seconds_since_seen: float


def live(database: Database, connection: sql.Connection, definition: Definition) -> list[WorkerRecord]:
    records = _records(database, connection, definition)
    return [worker for worker in records if worker.seconds_since_seen < definition.config.lease]


def dependable(database: Database, connection: sql.Connection, definition: Definition) -> list[WorkerRecord]:
    """Return the live workers and, just after an outage, those that have had no time to show life."""
    settled = database.settled_for(connection, definition.config.lease)
    return (live if settled else _records)(database, connection, definition)


def trials_held(connection: sql.Connection, records: list[WorkerRecord]) -> set[int]:
    owners = [worker.id for worker in records]
    return set(connection.scalars(sql.select(leases.c.number).where(leases.c.owner.in_(owners))))


def enrolled(connection: sql.Connection, definition: Definition) -> set[str]:
    """Return the workers that have neither left nor visibly died. Nobody need wait for any other's lease."""
    rows = connection.execute(sql.select(workers).filter_by(study=definition.uuid))
    return {row.id for row in rows if not _has_died(row.pid_space, row.pid)}


def join(
    database: Database, connection: sql.Connection, definition: Definition, worker: str, device: Device
) -> None:
    host = socket.gethostname()
    if database.is_sqlite and urls.on_network_file_system(Path(database.url.database or "")):
        others = connection.scalars(
            sql.select(workers.c.host).where(
                workers.c.host != host, workers.c.seen > database.now - definition.config.lease
            )
        )
        if other := others.first():
            raise InputError(
                f"SQLite on a network file system serves one host, and {other} is using it; "
                "for several hosts run hpsearch db start"
            )
    stale = workers.c.seen < database.now - 7 * 86400
    connection.execute(workers.delete().where((workers.c.id == worker) | stale))
    connection.execute(
        workers.insert().values(
            id=worker,
            study=definition.uuid,
            host=host,
            pid_space=pid_space(),
            pid=os.getpid(),
            device=device.label,
            capacity=device.capacity,
            activity="starting",
            seen=database.now,
            stop=False,
        )
    )


def sign(
    database: Database, connection: sql.Connection, worker: str, trial: int | None, activity: str
) -> bool:
    """Leave a sign of life, and return whether the worker should stop."""
    connection.execute(
        workers.update().filter_by(id=worker).values(seen=database.now, trial=trial, activity=activity)
    )
    return connection.scalar(sql.select(workers.c.stop).filter_by(id=worker)) is not False


def leave(connection: sql.Connection, worker: str) -> None:
    connection.execute(workers.delete().filter_by(id=worker))


def ask_to_stop(connection: sql.Connection, definition: Definition, worker: str | None) -> None:
    """Ask the worker with this id to stop, or else all workers, even silent ones that may wake up."""
    chosen = workers.update().filter_by(study=definition.uuid).values(stop=True)
    connection.execute(chosen.filter_by(id=worker) if worker else chosen)


@cache
def pid_space() -> str:
    """Name the space in which process ids mean the same. Containers may share a host's name, but not this."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {Path('/proc/self/ns/pid').readlink()} {os.getuid()}"
    return f"{socket.gethostname()} {os.getpid()}"


def _records(database: Database, connection: sql.Connection, definition: Definition) -> list[WorkerRecord]:
    silence = (database.now - workers.c.seen).label("silence")
    rows = connection.execute(
        sql.select(workers, silence).filter_by(study=definition.uuid).order_by("host", "device", "id")
    )
    return [
        WorkerRecord(
            row.id,
            row.host,
            row.pid,
            row.device,
            row.capacity,
            row.trial,
            row.activity,
            round(row.silence, 1),
        )
        for row in rows
        if not _has_died(row.pid_space, row.pid)
    ]


def _has_died(space: str, pid: int) -> bool:
    try:
        return space == pid_space() and psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Deadline(NamedTuple):
    at: float = math.inf  # This is on the clock of time.monotonic.
    seconds_given: float = math.inf  # The search had this long when it began.

    @property
    def seconds_left(self) -> float:
        return self.at - time.monotonic()


NO_DEADLINE = Deadline()


class Enrolment:
    """This is one worker's place in one study."""

    def __init__(
        self,
        database: Database,
        definition: Definition,
        worker: str,
        device: Device,
        stop: threading.Event,
        deadline: Deadline = NO_DEADLINE,
    ) -> None:
        self.database, self.definition = database, definition
        self.worker, self.device, self.stop, self.deadline = worker, device, stop, deadline
        # The worker last saw these.
        self.trials: list[FrozenTrial] = []
        self.recent = Recent()
        self.peers: list[WorkerRecord] = []
        self._mirror = Mirror(database.optuna, definition)

    def transact(
        self, action: Callable[[sql.Connection, optuna.Study], Result], *, lock: bool = True
    ) -> Result:
        """Run `action` in one transaction, by default under the study's lock. Wait out any outage."""
        name = self.definition.config.name

        def attempt(connection: sql.Connection) -> Result:
            try:
                study = optuna.Study(name, self.database.optuna, sampler=optuna.samplers.RandomSampler())
            except KeyError:
                raise self.gone() from None
            return action(connection, study)

        return self.database.run(attempt, lock=name if lock else None, until=self.stop)

    def join(self) -> None:
        """Enrol the worker. Others may take any trial whose owner is not enrolled."""
        self.refresh()
        self.transact(
            lambda connection, _: join(self.database, connection, self.definition, self.worker, self.device)
        )

    def refresh(self) -> None:
        """Read the trials without the lock, so that the next claim has less to read while it holds it."""
        self.transact(self.read, lock=False)

    def read(self, connection: sql.Connection, study: optuna.Study) -> list[FrozenTrial]:
        self.trials = self._mirror.all(connection, id_of_study(study))
        self.recent.update(self.trials, self._mirror.unsettled, self.definition)
        return self.trials

    def read_results(self, connection: sql.Connection, study: optuna.Study) -> None:
        """Read the trials only if another has been completed."""
        if self._mirror.lacks_a_result(connection, id_of_study(study)):
            self.read(connection, study)

    def leave(self) -> None:
        """Try only once to leave, since in an outage the worker's silence will say the same."""
        now = threading.Event()
        now.set()
        with suppress(HpsearchError):
            self.database.run(lambda connection: leave(connection, self.worker), until=now)

    def gone(self) -> HpsearchError:
        name = self.definition.config.name
        return HpsearchError(f"study {name!r} was deleted or renamed while this worker ran")
