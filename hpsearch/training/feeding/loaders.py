"""A loader is a fork of the trial's process that prepares batches, and sends them as parcels."""

import gc
import os
import signal
import socket
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

import psutil
import torch

from hpsearch.devices.parcels import Parcel, receive, send
from hpsearch.memory import process
from hpsearch.protocol.channel import readable
from hpsearch.util.forking import stop_sharing_files

_NICENESS = 5  # Where cores are short, the step comes first.


class Refusal(NamedTuple):
    """A loader sends this in place of an answer."""

    why: str


class Loader:
    """A loader answers questions in the order in which they were asked."""

    def __init__(self, answer: Callable[..., Any]) -> None:
        self._connection, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, warnings.catch_warnings(action="ignore"):  # Python warns of forking beside threads.
            self.pid = os.fork()
            if not self.pid:
                _serve(theirs, answer)

    def ask(self, *question: Any) -> None:
        with suppress(ConnectionError):  # A loader's death is noticed in `receive`.
            send(self._connection, Parcel.of(question))

    def has_answer(self, timeout: float) -> bool:
        return readable(self._connection, timeout)

    def receive(self) -> Parcel | Refusal:
        """Return the next answer. Raise EOFError if the loader has died."""
        parcel = receive(self._connection)
        return Refusal(parcel.outline[1:].decode()) if parcel.outline.startswith(b"!") else parcel

    def memory(self) -> int:
        """Return the bytes that the loader shares with no other process."""
        with suppress(psutil.Error):
            return int(psutil.Process(self.pid).memory_full_info().uss)
        return 0

    def end(self) -> None:
        self._connection.close()
        with suppress(ProcessLookupError, ChildProcessError):  # The task's own code may reap children.
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)


def _serve(connection: socket.socket, answer: Callable[..., Any]) -> NoReturn:
    try:
        process.limit_data(None)
        process.set_allocator(frugal=False)
        gc.freeze()  # Collecting would copy the trial's memory, and might free what is on a GPU.
        torch.set_num_threads(1)  # The trial's pool of threads does not survive the fork.
        os.nice(_NICENESS)
        stop_sharing_files(but=[connection.fileno()])
        while True:
            send(connection, _reply(answer, receive(connection).open()))
    finally:
        os._exit(0)


def _reply(answer: Callable[..., Any], question: tuple[Any, ...]) -> Parcel:
    try:
        if not isinstance(result := answer(*question), Refusal):
            return Parcel.of(result)
    except Exception as error:
        result = Refusal(f"one met {type(error).__name__}: {error}")
    return Parcel(b"!" + result.why.encode(), [])  # No pickle begins with "!".
