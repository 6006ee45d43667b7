"""A job, with all that is needed to run it and to tell of it."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hpsearch.messages import (
    Train,
)
from hpsearch.paths import TrialFolder
from hpsearch.search.keeper import Keeper
from hpsearch.search.launcher import Launcher
from hpsearch.search.listener import Activity, Listener


@dataclass(frozen=True)
class Assignment:
    job: Train
    launcher: Launcher
    keeper: Keeper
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
        self.keeper.history.tell(line)
        self.write_log(line)

    def write_log(self, line: str) -> None:
        # On a full disk, the trial's own writes will say so.
        with suppress(OSError), self.log.open("a") as log:
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {line}\n")
