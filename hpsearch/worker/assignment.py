"""A job, with all that is needed to run it and to keep its record."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpsearch.paths import TrialFolder
from hpsearch.protocol.events import Report, Suggest, Verdict
from hpsearch.protocol.jobs import SupervisedJob
from hpsearch.search import claims, pruning, sampling
from hpsearch.search.curves import Curve
from hpsearch.storage import workers
from hpsearch.storage.leases import History, Lease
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

    def granted(self) -> float:
        """The part of the trial that will be done when it may next be paused."""
        return 1

    def suggest(self, request: Suggest) -> Any:
        """Its first or lowest value."""
        offered = request.distribution
        return offered["choices"][0] if request.kind == "categorical" else offered["low"]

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

    def granted(self) -> float:
        curve = Curve(self._lease.trial, self._lease.member.definition)
        return pruning.scheduler(curve.definition).granted(curve) / curve.length

    def suggest(self, request: Suggest) -> Any:
        return sampling.suggest(self._lease, request)

    def has_completed_others(self) -> bool:
        here = {key: self.history.attributes[key] for key in ("host", "device")}
        return any(
            here.items() <= trial.user_attrs.items()
            and (trial.user_attrs.get("outcome") == "complete" or trial.intermediate_values)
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

    def doing(self, text: str, done: float = 0) -> None:
        self.show(Activity(self.job.number, text, done))

    def tell(self, line: str) -> None:
        """In the trial's story, and in its log."""
        self.tracker.history.tell(line)
        self.write_log(line)

    def write_log(self, line: str) -> None:
        # On a full disk, the trial's own writes will say so.
        with suppress(OSError), self.log.open("a") as log:
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {line}\n")
