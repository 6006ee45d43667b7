"""A run tells its listener what happens. The methods are called from the workers' threads."""

from typing import NamedTuple

from optuna.trial import FrozenTrial

from hpsearch.protocol.jobs import Device
from hpsearch.storage.definition import Definition
from hpsearch.storage.recent import Recent


class Activity(NamedTuple):
    trial: int | None
    text: str
    done: float = 0
    seconds_left: float = 0


class Listener:
    """This base class ignores everything."""

    def say(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        """Take a warning, which may come many times with the same text."""

    def reading(self, what: str, done: int, total: int) -> None:
        pass

    def working(self, worker: str, activity: Activity | None) -> None:
        """Take note of what a worker is doing. None means that the worker has left."""

    def opened(self, definition: Definition, devices: list[Device], deadline: float | None) -> None:
        """The search begins. The deadline is on the clock of time.monotonic."""

    def trials_changed(self, definition: Definition, recent: Recent) -> None:
        pass

    def finished(self, definition: Definition, trial: FrozenTrial) -> None:
        pass
