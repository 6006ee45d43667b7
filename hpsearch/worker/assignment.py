"""An assignment is a job with all that is needed to run it and to keep its record."""

import math
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import optuna
import sqlalchemy as sql
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial

from hpsearch.optuna_adapter.private import id_of_study, id_of_trial
from hpsearch.optuna_adapter.remote import Proxy
from hpsearch.paths import TrialFolder
from hpsearch.protocol.events import LOGGED, Logged, Report, StudyCall, Suggest, Verdict
from hpsearch.protocol.jobs import SupervisedJob
from hpsearch.search import claims
from hpsearch.search.curves import Curve
from hpsearch.search.scheduling import pruning
from hpsearch.storage import studies, workers
from hpsearch.storage.leases import History, Lease
from hpsearch.storage.status import Status, status_of
from hpsearch.worker.launcher import Launcher
from hpsearch.worker.lending import Borrower
from hpsearch.worker.listener import Activity, Listener
from hpsearch.worker.seats import Seat


class Tracker:
    """A tracker keeps a trial's record. This base class keeps it in memory, for a job outside a study."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.lost = threading.Event()

    def save(self) -> None:
        pass

    def report(self, report: Report) -> Verdict:
        return Verdict.CONTINUE

    def log(self, logged: Logged) -> None:
        pass

    def call(self, call: StudyCall) -> str:
        """Answer from a study that has only this trial."""
        storage, trial = self._lone_trial
        return self._proxy(
            storage, trial.study, id_of_trial(trial), trial.study.get_trials, lambda **_: None
        ).answer(call)

    def _proxy(
        self,
        storage: BaseStorage,
        study: optuna.Study,
        trial_id: int,
        read: Callable[[], list[FrozenTrial]],
        amend: Callable[..., None],
    ) -> Proxy:
        is_restarted, ours = self.history.processes > 1, self.history.attributes
        return Proxy(storage, id_of_study(study), trial_id, is_restarted, ours, read, amend)

    @cached_property
    def _lone_trial(self) -> tuple[BaseStorage, optuna.Trial]:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        storage = optuna.storages.InMemoryStorage()
        return storage, optuna.create_study(storage=storage).ask()

    def granted(self) -> float:
        """Return the part of the trial that will be done when it may next be paused."""
        return 1

    def suggest(self, request: Suggest) -> Any:
        return request.first

    def peers(self) -> list[workers.WorkerRecord]:
        """Return the study's workers that are on other devices, or have more of this one."""
        return []

    def has_completed_others(self) -> bool:
        """Return whether this device has completed another trial, or taken one through a validation."""
        return False


class StudyTracker(Tracker):
    """This tracker keeps the record in the database, and lets the study's scheduler and sampler answer."""

    def __init__(self, lease: Lease) -> None:
        self.history, self.lost, self._lease = lease.history, lease.lost, lease

    def save(self) -> None:
        self._lease.save()

    def report(self, report: Report) -> Verdict:
        return claims.report(self._lease, report)

    def log(self, logged: Logged) -> None:
        values = {
            name: value if math.isfinite(value) else str(value) for name, value in logged.values.items()
        }
        self._lease.unwritten[f"{LOGGED}{logged.step}"] = values  # JSON has no NaN or infinity.

    def call(self, call: StudyCall) -> str:
        lease, enrolment = self._lease, self._lease.enrolment

        def answer(connection: sql.Connection, study: optuna.Study) -> str:
            def amend(**changes: Any) -> None:
                studies.amend(connection, enrolment.definition.uuid, **changes)
                enrolment.definition = enrolment.definition.model_copy(update=changes)

            read = partial(enrolment.read, connection, study)
            return self._proxy(enrolment.database.optuna, study, lease.trial_id, read, amend).answer(call)

        return lease.write(answer, lock=call.method in Proxy.UNDER_THE_LOCK)

    def granted(self) -> float:
        curve = Curve(self._lease.trial, self._lease.enrolment.definition)
        return pruning.scheduler(curve.definition).granted(curve) / curve.length

    def suggest(self, request: Suggest) -> Any:
        return claims.suggest(self._lease, request)

    def has_completed_others(self) -> bool:
        here = {key: self.history.attributes[key] for key in ("host", "device")}
        return any(
            here.items() <= trial.user_attrs.items()
            and (status_of(trial) == Status.COMPLETE or trial.intermediate_values)
            for trial in self._lease.enrolment.recent.trials
            if trial.number != self._lease.number
        )

    def peers(self) -> list[workers.WorkerRecord]:
        enrolment, here = self._lease.enrolment, (socket.gethostname(), self._lease.enrolment.device.label)
        found = self._lease.write(
            lambda connection, _: workers.dependable(enrolment.database, connection, enrolment.definition)
        )
        return [
            peer
            for peer in found
            if (peer.host, peer.device) != here or peer.capacity > enrolment.device.capacity
        ]


@dataclass(frozen=True)
class Assignment:
    job: SupervisedJob
    launcher: Launcher
    tracker: Tracker
    listener: Listener
    stop: threading.Event
    show: Callable[[Activity], None]
    seat: Seat | None = None  # There is a seat only on a device that may be shared.
    borrower: Borrower | None = None  # There is one if the trial could use other workers' devices.

    @property
    def log(self) -> Path:
        return TrialFolder(self.job.folder).log

    def doing(self, text: str, done: float = 0, seconds_left: float = 0) -> None:
        self.show(Activity(self.job.number, text, done, seconds_left))

    def tell(self, line: str) -> None:
        """Add a line to the trial's story and to its log."""
        self.tracker.history.tell(line)
        self.write_log(line)

    def write_log(self, line: str) -> None:
        # On a full disk, the trial's own writes will say so.
        with suppress(OSError), self.log.open("a") as log:
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {line}\n")
