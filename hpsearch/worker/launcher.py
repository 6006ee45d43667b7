"""The worker's side of a device's fork server."""

import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Self

from hpsearch.errors import HpsearchError, InputError
from hpsearch.protocol.channel import Channel, readable
from hpsearch.protocol.jobs import Device, Job
from hpsearch.util.units import MB

SECRET_VARIABLES = ("HPSEARCH_STORAGE", "HPSEARCH_DASHBOARD_PASSWORD", "PGPASSWORD", "PGPASSFILE")
INSIDE_TRIAL = "HPSEARCH_INSIDE_TRIAL"
_SERVER_ATTEMPTS = 5


class Launcher:
    """Starts one trial process at a time. They die with this process, however it ends."""

    def __init__(self, device: Device, start_method: str = "fork") -> None:
        if start_method not in ("fork", "spawn"):
            raise InputError(f"--start-method: {start_method!r} is not fork or spawn")
        self.device, self.start_method = device, start_method
        self._pid: int | None = None
        self._closed = False
        self._start_server()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self, job: Job, log: Path) -> Channel:
        log.parent.mkdir(parents=True, exist_ok=True)
        for _ in range(_SERVER_ATTEMPTS):
            ours, theirs = socket.socketpair()
            with theirs, log.open("ab") as output, suppress(ConnectionError):
                socket.send_fds(self._control, [b"+"], [theirs.fileno(), output.fileno()])
            self._pid = self._answer()
            if self._pid is not None:
                channel, self._has_forked = Channel(ours), True
                channel.send(job)
                return channel
            ours.close()
            if self._server.wait() > 0:  # it was not killed, so it would fail again
                break
            self._restart_server()
        self._errors.seek(0)
        reason = (self._errors.read().decode(errors="replace").strip().splitlines() or ["it was killed"])[-1]
        raise HpsearchError(f"cannot start trial processes: {reason}")

    def end(self, grace: float = 0) -> int:
        """Kill the process and all it started, unless it leaves within `grace`. Returns its exit code."""
        assert self._pid is not None
        pid, self._pid = self._pid, None
        if not readable(self._control, grace):
            with suppress(ConnectionError):
                self._control.sendall(b"-")
        code = self._answer() if readable(self._control, 60) else None
        if code is None:  # the server is gone or stuck
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
            self._restart_server()
        return -signal.SIGKILL if code is None else code

    def fall_back_to_spawn(self) -> bool:
        if self.start_method == "spawn":
            return False
        self.start_method = "spawn"
        self._restart_server()
        return True

    def close(self) -> None:
        """May be called while another thread is using the launcher."""
        self._closed = True
        self._stop_server()

    def _answer(self) -> int | None:
        with suppress(ConnectionError, struct.error):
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
            self._server.wait(2 if self._has_forked else 0)  # to clear away what a trial started
        self._server.kill()
        self._server.wait()
        self._control.close()
        self._errors.close()

    def _start_server(self) -> None:
        self._control, theirs = socket.socketpair()
        self._has_forked = False
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._server = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-u",
                    "-m",
                    "hpsearch.trial.server",
                    str(theirs.fileno()),
                    self.start_method,
                ],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._errors,
                stderr=self._errors,
                env=environment(self.device),
                start_new_session=True,  # Ctrl-C is the worker's to handle
            )


def environment(device: Device) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in SECRET_VARIABLES}
    # OpenMP's default spin, ten times this, makes a step 30 times slower beside a busy neighbour.
    defaults = {"MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1", "GOMP_SPINCOUNT": "30000"}
    if device.kind == "cpu":
        # A cached oneDNN kernel holds about an eighth of a MB: keep them to a tenth of the limit.
        kernels = str(min(max(device.capacity * 8 // 10 // MB, 16), 1024))
        defaults |= {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": kernels, "LRU_CACHE_CAPACITY": "1"}
    ours = {
        "CUDA_VISIBLE_DEVICES": device.selector,
        "OMP_NUM_THREADS": str(device.threads),
        INSIDE_TRIAL: "1",
    }
    return defaults | inherited | ours
