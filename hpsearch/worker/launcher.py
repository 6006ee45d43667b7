"""This module runs a job in a process from a device's fork server, until its last message or its death."""

import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from hpsearch.config.references import INSIDE_TRIAL
from hpsearch.errors import HpsearchError, InputError
from hpsearch.protocol import events
from hpsearch.protocol.channel import Channel, readable
from hpsearch.protocol.events import (
    Described,
    Failed,
    Fault,
    Finished,
    Footprint,
    Paused,
    Report,
    StudyCall,
    Suggest,
)
from hpsearch.protocol.jobs import Cores, Device, Job, Message, Reply, Stop
from hpsearch.util.units import MB
from hpsearch.worker.twin import Fork, Twin

SECRET_VARIABLES = ("HPSEARCH_STORAGE", "HPSEARCH_DASHBOARD_PASSWORD", "PGPASSWORD", "PGPASSFILE")
_SERVER_ATTEMPTS = 5
_LAST_MESSAGES = (Described, Failed, Finished, Footprint, Paused)
_POLL_SECONDS = 0.1
_FROZEN_SECONDS, _STOPPING_SECONDS = 30.0, 2.0  # A fork server may be idle this long without answering.


class Launcher:
    """A launcher starts one trial process at a time. Each dies with this process, however that ends."""

    def __init__(self, device: Device, start_method: str = "fork", twin: Twin | None = None) -> None:
        if start_method not in ("fork", "spawn"):
            raise InputError(f"--start-method: {start_method!r} is not fork or spawn")
        self.device, self.start_method, self.twin = device, start_method, twin
        self._server: subprocess.Popen[bytes] | Fork
        self._pid: int | None = None
        self._closed = False
        self._environment: dict[str, str] = {}  # The user's code asks for these variables.
        self._stop, self._frozen_seconds = threading.Event(), _FROZEN_SECONDS  # Each job sets these anew.
        self._start_server()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self, job: Job, log: Path, stop: threading.Event) -> Channel:
        """Start the job's process. Raise Interrupted if `stop` is set while the server does not answer."""
        log.parent.mkdir(parents=True, exist_ok=True)
        request = b"O" if job.runs_users_loop else b"+"
        self._stop = stop
        if self.device.kind == "cuda" and self._environment != job.environment:
            self._environment = job.environment
            self._restart_server()
        for attempt in range(_SERVER_ATTEMPTS):
            ours, theirs = socket.socketpair()
            with theirs, log.open("ab") as output, suppress(ConnectionError):
                socket.send_fds(self._control, [request], [theirs.fileno(), output.fileno()])
            self._frozen_seconds = min(job.config.hang_timeout, _FROZEN_SECONDS) * 2**attempt
            self._pid = self._answer()
            if self._pid is not None:
                ours.settimeout(Stop.SECONDS)  # A long message to a frozen process would block.
                channel, self._has_forked = Channel(ours, only_from=events.__name__), True
                channel.send(job)
                return channel
            ours.close()
            self._server.kill()
            if self._server.wait() > 0:  # The server was not killed, so it would fail again.
                break
            self._restart_server()
            if stop.is_set():
                raise Interrupted
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        raise HpsearchError(f"cannot start trial processes: {lines[-1] if lines else 'killed, or frozen'}")

    def end(self, grace: float = 0) -> int:
        """Kill the process and all it started, unless it leaves within `grace`. Return its exit code."""
        assert self._pid is not None
        pid, self._pid = self._pid, None
        if not readable(self._control, grace):
            with suppress(ConnectionError):
                self._control.sendall(b"-")
        if (code := self._answer()) is None:
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
            self._restart_server()
        return -signal.SIGKILL if code is None else code

    def fall_back_to_spawn(self) -> bool:
        if self.start_method == "spawn":
            return False
        self.start_method, self.twin = "spawn", None
        self._restart_server()
        return True

    def processes(self) -> list[psutil.Process]:
        """Return the trial's process, if one is running, and those that it started."""
        return psutil.Process(self._server.pid).children(recursive=True)

    def close(self) -> None:
        """Stop the server, even while another thread is using the launcher."""
        self._closed = True
        self._stop_server()

    def _answer(self) -> int | None:
        """Return None if the server is gone or frozen. One that is only slow still uses the processor."""
        idle, used = 0.0, None
        with suppress(OSError, ValueError, struct.error, psutil.Error):
            while not readable(self._control, _POLL_SECONDS):
                before, used = used, psutil.Process(self._server.pid).cpu_times()
                idle = idle + _POLL_SECONDS if used == before else 0
                if idle > (_STOPPING_SECONDS if self._stop.is_set() else self._frozen_seconds):
                    return None
            return int(struct.unpack("i", self._control.recv(4, socket.MSG_WAITALL))[0])
        return None

    def _restart_server(self) -> None:
        self._stop_server()
        if self._closed:
            raise HpsearchError("the run has ended")
        self._start_server()

    def _stop_server(self) -> None:
        with suppress(OSError, subprocess.TimeoutExpired):
            self._control.shutdown(socket.SHUT_RDWR)
            self._server.wait(2 if self._has_forked else 0)  # It clears away what a trial started.
        self._server.kill()
        self._server.wait()
        self._control.close()
        self._errors.close()

    def _start_server(self) -> None:
        self._control, theirs = socket.socketpair()
        self._has_forked = False
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        server = [sys.executable, "-P", "-u", "-m", "hpsearch.trial.server"]
        variables = environment(self.device) | self._environment
        with theirs:
            if self.twin:
                self._server = self.twin.start_server(theirs, self._errors, variables)
                return
            self._server = subprocess.Popen(
                [*server, str(theirs.fileno()), self.start_method],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._errors,
                stderr=self._errors,
                env=variables,
                start_new_session=True,  # The worker handles Ctrl-C.
            )


def environment(device: Device) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in SECRET_VARIABLES}
    # OpenMP's default spin, ten times this, makes a step 30 times slower beside a busy neighbour.
    defaults = {"MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1", "GOMP_SPINCOUNT": "30000"}
    if device.kind == "cpu":
        # A cached oneDNN kernel holds about an eighth of a MB: keep them to a tenth of the limit.
        kernels = str(min(max(device.capacity * 8 // 10 // MB, 16), 1024))
        defaults |= {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": kernels, "LRU_CACHE_CAPACITY": "1"}
        # On Intel's processors, MKL would keep up to 20 MB a thread for matrix products, and never free it.
        defaults["MKL_DISABLE_FAST_MM"] = "1"
        # Huge pages, where the system has them, halve the time of a step that must map its tensors anew.
        defaults["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"
    ours = {
        "CUDA_VISIBLE_DEVICES": device.selector,
        "OMP_NUM_THREADS": str(device.threads),
        INSIDE_TRIAL: "1",
    }
    if "HIP_VISIBLE_DEVICES" in inherited:  # AMD's cards would go by this one.
        ours["HIP_VISIBLE_DEVICES"] = device.selector
    return defaults | inherited | ours


class Interrupted(Exception):
    """The run was asked to stop."""


def run_process(
    launcher: Launcher,
    job: Job,
    log: Path,
    stop: threading.Event,
    handle: Callable[[Message], Any],
    silence_limit: Callable[[], float] = lambda: float("inf"),
) -> Message:
    """Pass each message to `handle`, whose result answers a question, or is a command.

    `silence_limit` gives the seconds of silence that mean a hang; it may raise to end the process.
    """
    try:
        channel = launcher.start(job, log, stop)
    except Interrupted:
        return Paused()
    last, grace = None, 0.0
    try:
        last = _converse(channel, stop, handle, silence_limit)
        grace = 0 if isinstance(last, Failed) and last.fault is Fault.HUNG else 10
    except EOFError:
        grace = 10
    except Exception:
        if stop.is_set():  # The database may be down, but a checkpoint is still worth having.
            channel.send(Stop())
            grace = Stop.SECONDS
        raise
    finally:
        code = launcher.end(0 if isinstance(last, Paused) else grace)
        channel.close()
    return last or Failed.of_death(code)


def failure_error(failure: Failed) -> HpsearchError:
    if failure.fault in (Fault.BAD_INPUT, Fault.BAD_STUDY):
        return InputError(failure.error)
    if failure.fault is Fault.DISK_FULL:
        return HpsearchError(
            f"the disk is full ({failure.error}). Nothing is damaged: free some space and run again"
        )
    if failure.fault is Fault.BUG:
        return InputError(f"the task raised an error:\n{failure.traceback.rstrip()}")
    return HpsearchError(f"the process {failure.fault}: {failure.error}")


def _converse(
    channel: Channel,
    stop: threading.Event,
    handle: Callable[[Message], Any],
    silence_limit: Callable[[], float],
) -> Message:
    silence, leave_by = 0.0, None
    while not isinstance(message := channel.receive(_POLL_SECONDS), _LAST_MESSAGES):
        # Silence is counted in polls, so that the time for which a whole job was suspended is no hang.
        silence = 0 if message else silence + _POLL_SECONDS
        if silence > silence_limit():
            return Failed(fault=Fault.HUNG, error=f"no sign of life for {silence:.0f} s (see hang_timeout)")
        if stop.is_set() and leave_by is None:
            channel.send(Stop())
            leave_by = time.monotonic() + Stop.SECONDS
        if leave_by and time.monotonic() > leave_by:
            return Paused()
        if message:
            answer = handle(message)
            if isinstance(message, Report | StudyCall | Suggest):
                channel.send(Reply(value=answer))
            elif isinstance(answer, Cores | Stop):
                channel.send(answer)
    return message
