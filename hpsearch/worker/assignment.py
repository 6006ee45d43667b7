"""A job, with all that is needed to run it and to keep its record."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpsearch.paths import TrialFolder
from hpsearch.protocol.events import Report, Suggest
from hpsearch.protocol.jobs import SupervisedJob
from hpsearch.search import pruning, sampling
from hpsearch.storage import workers
from hpsearch.storage.leases import History, Lease
from hpsearch.worker.launcher import Launcher
from hpsearch.worker.listener import Activity, Listener


class Tracker:
    """Where a trial's record goes. This one keeps it in memory, for a job outside a study."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.lost = threading.Event()

    def save(self) -> None:
        pass

    def report(self, report: Report) -> bool:
        """Whether to prune."""
        return False

    def suggest(self, request: Suggest) -> Any:
        """Its first or lowest value."""
        offered = request.distribution
        return offered["choices"][0] if request.kind == "categorical" else offered["low"]

    def largest_peer(self) -> int:
        return 0


class StudyTracker(Tracker):
    """Keeps it in the database, and lets the study's pruner and sampler answer."""

    def __init__(self, lease: Lease) -> None:
        self.history, self.lost, self._lease = lease.history, lease.lost, lease

    def save(self) -> None:
        self._lease.save()

    def report(self, report: Report) -> bool:
        return pruning.report(self._lease, report)

    def suggest(self, request: Suggest) -> Any:
        return sampling.suggest(self._lease, request)

    def largest_peer(self) -> int:
        database, definition = self._lease.member.database, self._lease.member.definition
        peers = self._lease.write(lambda connection, _: workers.dependable(database, connection, definition))
        return max((peer.capacity for peer in peers), default=0)


@dataclass(frozen=True)
class Assignment:
    job: SupervisedJob
    launcher: Launcher
    tracker: Tracker
    listener: Listener
    stop: threading.Event
    show: Callable[[Activity], None]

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
