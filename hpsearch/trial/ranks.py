"""A task's process forks a helper for each further device, and speaks for all of them to the worker."""

import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hpsearch.devices.group import Group
from hpsearch.memory import process
from hpsearch.paging.interception import OWN_THREAD
from hpsearch.protocol.channel import Channel
from hpsearch.protocol.events import Attributes, Contingency, Failed, Note, Paged, Recovered, Suggest
from hpsearch.protocol.jobs import Device, Message, Reply
from hpsearch.protocol.reporter import Reporter
from hpsearch.util.forking import stop_sharing_files

_POLL_SECONDS = 0.1


class Ranks:
    def __init__(self, device: Device, work: Callable[[Reporter, Group], None]) -> None:
        """Fork the helpers, which do `work`. That must come before CUDA starts, and before any thread."""
        self._meeting = process.file_in_memory()
        self._helpers: list[tuple[int, Channel]] = []
        self.group = Group(0, device, [], meeting := f"/proc/self/fd/{self._meeting.fileno()}")
        for rank in range(1, device.ranks):
            line, their_line = socket.socketpair(type=socket.SOCK_SEQPACKET)
            reports, their_reports = socket.socketpair()
            with their_line, their_reports:
                if not (pid := os.fork()):
                    try:
                        process.die_with_parent()
                        stop_sharing_files(but=[their_line.fileno(), their_reports.fileno()])
                        _see_first(device, rank)
                        work(_Relay(Channel(their_reports)), Group(rank, device, [their_line], meeting))
                    finally:
                        os._exit(1)
            self.group.lines.append(line)
            self._helpers.append((pid, Channel(reports)))
        _see_first(device, 0)

    def watched_for(self, link: Reporter) -> Group:
        """Begin to watch the helpers, and return the leader's end of the group."""
        for rank, helper in enumerate(self._helpers, 1):
            threading.Thread(
                target=self._watch, args=(link, rank, *helper), name=OWN_THREAD, daemon=True
            ).start()
        return self.group

    def _watch(self, link: Reporter, rank: int, pid: int, reports: Channel) -> None:
        """Pass on what a helper says. Its failure ends the trial's process, which may be in a collective."""
        contingency, failure = Contingency(stage="starting"), None
        with suppress(EOFError):
            while self.group.lines and not failure:
                with suppress(MemoryError):  # The main thread will meet the same trouble.
                    match message := reports.receive(_POLL_SECONDS):
                        case Contingency():
                            contingency = message
                        case Failed():
                            failure = message
                        case Suggest():
                            reports.send(Reply(value=link.ask(message)))
                        case Attributes() | Note() | Paged() | Recovered():
                            link.send(message)
                        case Message():
                            link.tick()
        os.kill(pid, signal.SIGKILL)
        failure = failure or Failed.of_death(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        if self.group.lines and not link.is_stopping:
            link.send(contingency)
            link.send(failure.model_copy(update={"error": f"{failure.error}, in rank {rank}"}))
            os._exit(0)


def _see_first(device: Device, rank: int) -> None:
    """Make the rank's own GPU its first. NCCL must see the others too, to copy straight to them."""
    selectors = device.selector.split(",")
    for name in {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"}.intersection(os.environ):
        os.environ[name] = ",".join(selectors[rank:] + selectors[:rank])


class _Relay(Reporter):
    """A helper reports to its watcher. It ignores signals, since the leader needs it until it has saved."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def send(self, message: Message) -> None:
        self._channel.send(message)

    def ask(self, question: Message) -> Any:
        self.send(question)
        reply = self._channel.receive()
        assert isinstance(reply, Reply)
        return reply.value
