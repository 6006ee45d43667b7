"""A job, with all that is needed to run it and to keep its record."""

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

from hpsearch.paths import TrialFolder
from hpsearch.protocol.events import LOGGED, Logged, Report, StudyCall, Suggest, Verdict
from hpsearch.protocol.jobs import SupervisedJob
from hpsearch.search import claims, pruning
from hpsearch.search.curves import Curve
from hpsearch.storage import studies, workers
from hpsearch.storage.leases import History, Lease
from hpsearch.storage.proxy import Proxy
from hpsearch.storage.status import Status, status_of
from hpsearch.worker.launcher import Launcher
from hpsearch.worker.listener import Activity, Listener
from hpsearch.worker.seats import Seat


class Tracker:
    """Where a trial's record goes. This one keeps it in memory, for a job outside a study."""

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
        """For a study that has only this trial."""
        study = self._trial.study
        ids = (study._study_id, self._trial._trial_id)
        return Proxy(study._storage, *ids, self.history, study.get_trials, lambda **_: None).answer(call)

    @cached_property
    def _trial(self) -> optuna.Trial:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        return optuna.create_study().ask()

    def granted(self) -> float:
        """The part of the trial that will be done when it may next be paused."""
        return 1

    def suggest(self, request: Suggest) -> Any:
        return request.first

    def peers(self) -> list[workers.Member]:
        """The study's workers on other devices, or with more of this one."""
        return []

    def has_completed_others(self) -> bool:
        """Whether this device has, or has at least taken one through a validation."""
        return False


class StudyTracker(Tracker):
    """Keeps it in the database, and lets the study's scheduler and sampler answer."""

    def __init__(self, lease: Lease) -> None:
        self.history, self.lost, self._lease = lease.history, lease.lost, lease

    def save(self) -> None:
        self._lease.save()

    def report(self, report: Report) -> Verdict:
        return claims.report(self._lease, report)

    def log(self, logged: Logged) -> None:
        self._lease.unwritten[f"{LOGGED}{logged.step}"] = logged.values

    def call(self, call: StudyCall) -> str:
        lease, member = self._lease, self._lease.member

        def answer(connection: sql.Connection, study: optuna.Study) -> str:
            def amend(**changes: Any) -> None:
                studies.amend(connection, member.definition.uuid, **changes)
                member.definition = member.definition.model_copy(update=changes)

            read = partial(member.read, connection, study)
            return Proxy(
                member.database.optuna, study._study_id, lease.trial_id, self.history, read, amend
            ).answer(call)

        return lease.write(answer, lock=call.method in Proxy.UNDER_THE_LOCK)

    def granted(self) -> float:
        curve = Curve(self._lease.trial, self._lease.member.definition)
        return pruning.scheduler(curve.definition).granted(curve) / curve.length

    def suggest(self, request: Suggest) -> Any:
        return claims.suggest(self._lease, request)

    def has_completed_others(self) -> bool:
        here = {key: self.history.attributes[key] for key in ("host", "device")}
        return any(
            here.items() <= trial.user_attrs.items()
            and (status_of(trial) == Status.COMPLETE or trial.intermediate_values)
            for trial in self._lease.member.trials
            if trial.number != self._lease.number
        )

    def peers(self) -> list[workers.Member]:
        member, here = self._lease.member, (socket.gethostname(), self._lease.member.device.label)
        found = self._lease.write(
            lambda connection, _: workers.dependable(member.database, connection, member.definition)
        )
        return [
            peer
            for peer in found
            if (peer.host, peer.device) != here or peer.capacity > member.device.capacity
        ]


@dataclass(frozen=True)
class Assignment:
    job: SupervisedJob
    launcher: Launcher
    tracker: Tracker
    listener: Listener
    stop: threading.Event
    show: Callable[[Activity], None]
    seat: Seat | None = None  # on a device that may be shared

    @property
    def log(self) -> Path:
        return TrialFolder(self.job.folder).log

    def doing(self, text: str, done: float = 0, seconds_left: float = 0) -> None:
        self.show(Activity(self.job.number, text, done, seconds_left))

    def tell(self, line: str) -> None:
        """In the trial's story, and in its log."""
        self.tracker.history.tell(line)
        self.write_log(line)

    def write_log(self, line: str) -> None:
        # On a full disk, the trial's own writes will say so.
        with suppress(OSError), self.log.open("a") as log:
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {line}\n")
