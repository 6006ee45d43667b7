"""This is one device's fork server: `python -m hpsearch.trial.server FD fork|spawn`.

For each request, which brings a channel and a log file, it forks a process, answers with its id,
and answers again with its exit code once it and everything it started are gone. A request
that brings nothing ends the present process. The request "O" is for a process that needs Optuna.
"""

import gc
import importlib
import os
import signal
import socket
import struct
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

import psutil

from hpsearch.memory import process
from hpsearch.protocol.channel import readable
from hpsearch.util.forking import stop_sharing_files

# Each trial would otherwise import these for itself.
PRELOADED = (
    *("hpsearch.trial.main", "hpsearch.trial.describe", "hpsearch.training.loop"),
    *("torch._dynamo", "numpy.ma", "numpy.ctypeslib"),
)


def serve(control: socket.socket, preload: bool) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # Slurm signals every process, but the worker decides.
    process.adopt_orphans()
    if preload:
        gc.disable()  # Collecting takes a quarter of the time of importing.
        # Import and nothing else: a parallel operation or a CUDA call here would break every child.
        for module in PRELOADED:
            importlib.import_module(module)
        gc.freeze()
        gc.enable()
    while (request := socket.recv_fds(control, 1, 2))[0]:
        if not (descriptors := request[1]):
            continue
        if preload and request[0] == b"O":
            importlib.import_module("hpsearch.trial.user_loops.objective")
        pid = os.fork()
        if pid == 0:
            control.close()
            _become_trial(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        try:
            control.sendall(struct.pack("i", pid))
            _wait(pid, control)
        finally:
            code = _reap(pid)
        control.sendall(struct.pack("i", code))


def _become_trial(channel: int, log: int) -> NoReturn:
    code = 1
    try:
        os.setpgid(0, 0)
        process.die_with_parent()
        os.set_inheritable(channel, False)
        os.dup2(log, 1)
        os.dup2(log, 2)
        stop_sharing_files(but=[channel])
        importlib.import_module("hpsearch.trial.main").main(socket.socket(fileno=channel))
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def _wait(pid: int, control: socket.socket) -> None:
    """Wait until the trial ends, or the worker says to end it or is gone."""
    while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if readable(control, 0.02):
            return


def _reap(pid: int) -> int:
    """Kill and reap the trial and its orphans, even those that left its process group."""
    for kill in (os.killpg, os.kill):
        with suppress(ProcessLookupError):
            kill(pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-1, os.WNOHANG)
            for orphan in psutil.Process().children():
                orphan.kill()
                os.waitpid(orphan.pid, 0)
    return code


if __name__ == "__main__":
    descriptor, start_method = sys.argv[1:]
    del sys.argv[1:]  # The user's file may parse its arguments when it is imported.
    with suppress(ConnectionError):
        serve(socket.socket(fileno=int(descriptor)), preload=start_method == "fork")
    os._exit(0)  # Unloading torch takes a second.
