"""A twin is a fork of the script that calls `hpsearch.run`. Its trials descend from it, with all it set up.

It is forked before the run opens a database or starts a thread, and then only forks the fork servers.
"""

import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any, Self

import psutil

from hpsearch.errors import HpsearchError
from hpsearch.util import forking


def obstacle() -> str:
    """Say what keeps this process from having a twin, if anything does."""
    torch = sys.modules.get("torch")
    if forking.has_started_cuda() or (torch and torch.cuda.is_initialized()):
        return "it has started CUDA"
    if forking.has_a_pool():
        return "it has a pool of workers"
    if not forking.end_openmp_threads():
        return "a library has an old OpenMP"
    return next((f"a library runs the thread {name}" for name in forking.foreign_threads()), "")


class Fork:
    """This is a fork server that a twin has started, with as much of `Popen` as a launcher uses."""

    def __init__(self, pid: int) -> None:
        self.pid, self._process = pid, psutil.Process(pid)

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.kill()

    def wait(self, timeout: float | None = None) -> int:
        if psutil.wait_procs([self._process], timeout)[1]:
            raise subprocess.TimeoutExpired("fork server", timeout or 0)
        return -signal.SIGKILL  # Only its parent could know better.


class Twin:
    def __init__(self, objects: Mapping[str, Any]) -> None:
        self._requests, theirs = socket.socketpair()
        self._lock = threading.Lock()
        with theirs:  # That module needs Linux, and is the only one of a trial's that runs in this process.
            self._pid: int = importlib.import_module("hpsearch.trial.twin").begin(theirs, objects)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._requests.close()
        with suppress(ProcessLookupError, ChildProcessError):  # The script may reap its children itself.
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)

    def start_server(self, control: socket.socket, errors: IO[bytes], environment: Mapping[str, str]) -> Fork:
        with self._lock, suppress(OSError, ValueError, psutil.Error), self._requests.makefile() as answers:
            socket.send_fds(self._requests, [b"+"], [control.fileno(), errors.fileno()])
            self._requests.sendall(json.dumps(environment).encode() + b"\n")
            return Fork(int(answers.readline()))
        raise HpsearchError(
            "the fork of this script that starts its trials was killed; run it again to go on"
        )
