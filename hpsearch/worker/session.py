"""One command's devices, fork servers and signals, and the jobs that it runs outside a study."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any, Self, TypeVar

from hpsearch.config.study import StudyConfig
from hpsearch.errors import HpsearchError, SearchInsideTrial, Signalled
from hpsearch.memory.devices import choose_devices
from hpsearch.paths import WorkFolder
from hpsearch.protocol.events import Described, Reading
from hpsearch.protocol.jobs import Describe, Description, Message, SupervisedJob, Train
from hpsearch.storage.leases import Ending, History
from hpsearch.worker.assignment import Assignment, Tracker
from hpsearch.worker.launcher import INSIDE_TRIAL, Interrupted, Launcher, run_errand
from hpsearch.worker.listener import Activity, Listener
from hpsearch.worker.supervisor import Supervisor

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
AnyJob = TypeVar("AnyJob", bound=SupervisedJob)


class Stopping:
    """While entered, the first signal sets `requested`; a second Ctrl-C leaves at once."""

    def __init__(self) -> None:
        self.requested = threading.Event()
        self.signal: int | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                    self._previous[number] = signal.signal(number, self._on_signal)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        if self.signal is not None and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = self.signal or number
        # From another thread: the interrupted one may be holding the event's lock.
        threading.Thread(target=self.requested.set).start()


@dataclass(frozen=True)
class Hardware:
    devices: str = "auto"
    memory_limit: str | None = None
    start_method: str = "fork"


@dataclass(frozen=True)
class Session:
    work: WorkFolder
    launchers: list[Launcher]
    listener: Listener
    stopping: Stopping
    began: float

    def describe(self, config: StudyConfig) -> Description:
        def handle(message: Message) -> None:
            if isinstance(message, Reading):
                self.listener.reading(message.what, message.done, message.total)

        job = Describe(config=config, cache=self.work.cache, device=self.launchers[0].device)
        answer = run_errand(self.launchers[0], job, self.stopping.requested, handle)
        assert isinstance(answer, Described)
        return answer.description


@contextmanager
def open_session(
    work: WorkFolder, hardware: Hardware, listener: Listener, *, alone: bool = False
) -> Iterator[Session]:
    """Fork servers, on the first device only if `alone`. After a signal, raises Signalled on leaving."""
    if INSIDE_TRIAL in os.environ:
        raise SearchInsideTrial
    began = time.monotonic()
    devices = choose_devices(hardware.devices, hardware.memory_limit, listener.say)
    with ExitStack() as stack:
        stopping = stack.enter_context(Stopping())
        launchers = [
            stack.enter_context(Launcher(device, hardware.start_method))
            for device in devices[: 1 if alone else None]
        ]
        try:
            yield Session(work, launchers, listener, stopping, began)
        except Interrupted:  # also when only the trial process was signalled
            raise Signalled(stopping.signal or signal.SIGTERM) from None
    if stopping.signal:
        raise Signalled(stopping.signal)


def make_job(
    kind: type[AnyJob], session: Session, config: StudyConfig, description: Description, **fields: Any
) -> AnyJob:
    defaults: dict[str, Any] = {
        "cache": session.work.cache,
        "device": session.launchers[0].device,
        "number": 0,
    }
    return kind(config=config, description=description, **defaults | fields)


def assign(session: Session, job: Train) -> Assignment:
    def show(activity: Activity) -> None:
        session.listener.working(job.device.label, activity._replace(trial=None))

    return Assignment(
        job, session.launchers[0], Tracker(History()), session.listener, session.stopping.requested, show
    )


def supervise(work: Assignment) -> Ending:
    """Raises the job's error, but returns any other ending."""
    try:
        ending = Supervisor(work).run()
    finally:
        work.listener.working(work.job.device.label, None)
    if ending.outcome == "error":
        trace = work.tracker.history.first_traceback.rstrip()
        raise HpsearchError(f"the task raised an error:\n{trace}" if trace else ending.reason)
    return ending


def complete(session: Session, job: Train) -> Ending:
    ending = supervise(assign(session, job))
    if ending.outcome != "complete":
        raise HpsearchError(f"the model {ending.outcome.replace('_', ' ')}: {ending.reason}")
    return ending
