"""A session holds one command's devices, fork servers and signals, and runs jobs outside a study."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any, Self

from hpsearch.config.references import INSIDE_TRIAL
from hpsearch.config.study import StudyConfig
from hpsearch.errors import HpsearchError, InputError, SearchInsideTrial, Signalled
from hpsearch.memory.devices import choose_devices
from hpsearch.paths import WorkFolder
from hpsearch.protocol.events import Described, Failed, Fault, Reading
from hpsearch.protocol.jobs import Description, Message, SupervisedJob
from hpsearch.protocol.kinds import kind_of
from hpsearch.storage.leases import Ending, History
from hpsearch.util.files import scratch_folder
from hpsearch.worker.assignment import Assignment, Tracker
from hpsearch.worker.launcher import Interrupted, Launcher, failure_error, run_process
from hpsearch.worker.listener import Activity, Listener
from hpsearch.worker.supervisor import supervise
from hpsearch.worker.twin import Twin

_READINGS = 3
_SIGNAL_SECONDS = 0.5  # A signal that was sent to all processes has this long to reach this one too.


class Stopping:
    """Inside this context, the first signal sets `requested`, and a second Ctrl-C leaves at once."""

    def __init__(self) -> None:
        self.requested = threading.Event()
        self.signal: int | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup must work.
                    self._previous[number] = signal.signal(number, self._on_signal)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        if self.signal is not None and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = self.signal or number
        # Another thread sets the event, since the interrupted one may be holding its lock.
        threading.Thread(target=self.requested.set).start()


@dataclass(frozen=True)
class Hardware:
    devices: str = "auto"
    memory_limit: str | None = None
    start_method: str = "fork"
    share: bool = False  # Named devices may get more workers too.
    twin: Twin | None = None  # The fork servers are forks of this one.
    per_trial: int = 1  # Each worker has this many of the devices.


@dataclass(frozen=True)
class Session:
    work: WorkFolder
    launchers: list[Launcher]
    listener: Listener
    stopping: Stopping
    began: float

    def describe(self, config: StudyConfig, stored: Description | None = None) -> Description:
        """Describe the study. Try again after a kill, which may come during a long reading of the data."""

        def handle(message: Message) -> None:
            if isinstance(message, Reading):
                self.listener.reading(message.what, message.done, message.total)

        launcher = self.launchers[0]
        job = kind_of(config).describe(
            config=config,
            cache=self.work.cache,
            device=launcher.device,
            sources=stored.sources if stored else {},
            prepared=stored.prepared if stored else None,
        )
        with scratch_folder() as folder:
            for tries_left in reversed(range(_READINGS)):
                last = run_process(launcher, job, folder / "log", self.stopping.requested, handle)
                if isinstance(last, Described):
                    return last.description
                is_lost = not isinstance(last, Failed) or last.fault in (Fault.KILLED, Fault.CRASHED)
                if not (is_lost and tries_left) or self.stopping.requested.wait(_SIGNAL_SECONDS):
                    break
                self.listener.warn(
                    "The process that reads the data and the code was ended; starting another."
                )
        raise failure_error(last) if isinstance(last, Failed) else Interrupted


@contextmanager
def open_session(
    work: WorkFolder, hardware: Hardware, listener: Listener, *, alone: bool = False
) -> Iterator[Session]:
    """Start fork servers, on the first device only if `alone`. After a signal, raise Signalled on leaving."""
    if INSIDE_TRIAL in os.environ:
        raise SearchInsideTrial
    began = time.monotonic()
    devices = choose_devices(
        hardware.devices,
        hardware.memory_limit,
        listener.say,
        share=hardware.share,
        per_trial=hardware.per_trial,
    )
    with ExitStack() as stack:
        stopping = stack.enter_context(Stopping())
        launchers = [
            stack.enter_context(Launcher(device, hardware.start_method, hardware.twin))
            for device in devices[: 1 if alone else None]
        ]
        try:
            yield Session(work, launchers, listener, stopping, began)
        except Interrupted:  # Perhaps only the trial process was signalled.
            raise Signalled(stopping.signal or signal.SIGTERM) from None
    if stopping.signal:
        raise Signalled(stopping.signal)


def assign(session: Session, kind: type[SupervisedJob], **fields: Any) -> Assignment:
    """Assign a job outside a study, such as a refit or a prediction. It gets the same remedies as a trial."""
    launcher = session.launchers[0]
    job = kind.model_validate({"cache": session.work.cache, "device": launcher.device} | fields)

    def show(activity: Activity) -> None:
        session.listener.working(job.device.label, activity._replace(trial=None))

    return Assignment(job, launcher, Tracker(History()), session.listener, session.stopping.requested, show)


def attend(assignment: Assignment) -> Ending:
    """Run the job and return its ending, but raise if it is interrupted or has an error."""
    try:
        ending = supervise(assignment)
    finally:
        assignment.listener.working(assignment.job.device.label, None)
    if ending.outcome == "paused":
        raise Interrupted
    if ending.is_bad_input:
        raise InputError(ending.reason)
    if ending.outcome == "error":
        trace = assignment.tracker.history.first_traceback.rstrip()
        raise HpsearchError(f"the task raised an error:\n{trace}" if trace else ending.reason)
    return ending


def complete(assignment: Assignment) -> Ending:
    if (ending := attend(assignment)).outcome != "complete":
        raise HpsearchError(f"the model {ending.outcome.replace('_', ' ')}: {ending.reason}")
    return ending
