"""One invocation from start to end: devices, the task's description, the study, the workers."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from hpsearch.config import StudyConfig
from hpsearch.errors import SearchInsideTrial, Signalled
from hpsearch.memory.devices import choose_devices
from hpsearch.messages import Describe, Described, Description, Message, Reading
from hpsearch.paths import WorkFolder
from hpsearch.search.launcher import INSIDE_TRIAL, Launcher
from hpsearch.search.listener import Listener
from hpsearch.search.process import Interrupted, run_errand
from hpsearch.search.stopping import Stopping


@dataclass(frozen=True)
class Hardware:
    devices: str = "auto"
    memory_limit: str | None = None
    start_method: str = "fork"


@dataclass(frozen=True)
class Invocation:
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
def invocation(
    work: WorkFolder, hardware: Hardware, listener: Listener, *, alone: bool = False
) -> Iterator[Invocation]:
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
            yield Invocation(work, launchers, listener, stopping, began)
        except Interrupted:  # also when only the trial process was signalled
            raise Signalled(stopping.signal or signal.SIGTERM) from None
    if stopping.signal:
        raise Signalled(stopping.signal)
