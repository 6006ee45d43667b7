"""Commands and fork servers start in an instant as forks of a Python that has done their imports.

Importing takes nine tenths of a small search's time. The forks are real processes that run the real code.
A test that needs a Python to start in a way of its own gets a fresh one: see `start`.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

SERVER = "hpsearch.trial.server"
VARIABLE = "WARM_PYTHONS"  # It names the folder of their sockets.
_READ_AT_THE_START = ("PYTHON", "LD_", "LC_", "LANG", "TZ", "TMPDIR")
_USUAL_OPTIONS = {"cwd", "env", "text", "stdin", "stdout", "stderr", "pass_fds", "start_new_session"}


def start(arguments, **options):
    """Return a `Popen` of the installed command or of a fork server."""
    environment, folder = options["env"], Path(os.environ.get(VARIABLE, "/nonexistent"))
    place = folder / ("server" if SERVER in arguments else "command")
    is_usual = (
        place.exists()
        and options.keys() <= _USUAL_OPTIONS
        and arguments[-1] != "spawn"
        and not (isinstance(options.get("stderr"), int) and options["stderr"] >= 0)  # It may be a terminal.
        and _first_settings(environment) == json.loads((folder / "settings").read_text())
    )
    return _Fork(place, arguments, **options) if is_usual else subprocess.Popen(arguments, **options)


@contextmanager
def pythons():
    """Within this, `start` makes forks. Each Python imports when it is first asked for one."""
    from hpsearch.protocol.jobs import Device
    from hpsearch.worker.launcher import environment

    _take_over_the_launcher()
    cpu = Device(kind="cpu", label="cpu", name="cpu", capacity=2**30)
    with tempfile.TemporaryDirectory() as folder:
        os.environ[VARIABLE] = folder
        Path(folder, "settings").write_text(json.dumps(_first_settings(os.environ)))
        started = [
            _begin(folder, "command", [], os.environ),
            _begin(folder, "server", ["-u"], environment(cpu)),
        ]
        try:
            yield
        finally:
            for python in started:
                python.kill()
                python.stdout.close()
                python.stderr.close()
                python.wait()


def _take_over_the_launcher():
    launcher = importlib.import_module("hpsearch.worker.launcher")
    launcher.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": start})


def _first_settings(environment):
    return {name: value for name, value in environment.items() if name.startswith(_READ_AT_THE_START)}


def _begin(folder, kind, flags, environment):
    with socket.create_server(f"{folder}/{kind}", family=socket.AF_UNIX) as listening:
        words = [sys.executable, "-P", *flags, __file__, str(listening.fileno()), SERVER if flags else kind]
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(words, env=environment, cwd=folder, pass_fds=[listening.fileno()], **quiet)


class _Fork(subprocess.Popen):
    """It is no child of ours, so its id and its exit status come over a socket."""

    def __init__(self, place, arguments, **options):
        self._place, self._new_session = place, options.get("start_new_session", False)
        super().__init__(arguments, **options)

    def _execute_child(self, arguments, _, __, ___, passed, cwd, env, *rest):
        pipes = rest[3:9]
        standard = [usual if own == -1 else own for usual, own in enumerate((pipes[0], pipes[3], pipes[5]))]
        request = [arguments, os.path.abspath(cwd or "."), dict(env), list(passed), self._new_session]  # noqa: PTH100
        self._connection = socket.socket(socket.AF_UNIX)
        self._connection.connect(str(self._place))
        socket.send_fds(self._connection, [b"+"], [*standard, *passed])
        self._connection.sendall(json.dumps(request).encode() + b"\n")
        (self.pid,) = struct.unpack("i", self._connection.recv(4, socket.MSG_WAITALL))
        self._child_created = True
        self._close_pipe_fds(*pipes)

    def _try_wait(self, flags):
        try:
            status = self._connection.recv(4, socket.MSG_DONTWAIT if flags else socket.MSG_WAITALL)
        except BlockingIOError:
            return 0, 0
        self._connection.close()
        return self.pid, struct.unpack("i", status)[0] if status else signal.SIGKILL

    def _internal_poll(self, **_):
        if self.returncode is None and self._waitpid_lock.acquire(blocking=False):
            pid, status = self._try_wait(os.WNOHANG) if self.returncode is None else (0, 0)
            if pid:
                self._handle_exitstatus(status)
            self._waitpid_lock.release()
        return self.returncode


def _import(kind):
    gc.disable()
    if kind == SERVER:
        modules = [*importlib.import_module(SERVER).PRELOADED, "hpsearch.trial.user_loops.objective"]
        del sys.modules[SERVER]
    else:
        modules = ["hpsearch.cli", "hpsearch.api.search", "scipy.special"]
        _take_over_the_launcher()
    for module in modules:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()


def _serve(listening, kind):
    """Return only in a fork, with the connection over which it was asked for."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    connection, _ = listening.accept()
    _import(kind)
    while os.fork():
        connection.close()
        connection, _ = listening.accept()
    listening.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    return connection


def _become(connection):
    """Return only in the process that was asked for. Its parent stays to tell how it ends."""
    descriptors = socket.recv_fds(connection, 1, 8)[1]
    with connection.makefile() as lines:
        arguments, cwd, environment, passed, new_session = json.loads(lines.readline())
    if pid := os.fork():
        for descriptor in descriptors:
            os.close(descriptor)
        try:
            connection.sendall(struct.pack("i", pid))
            connection.sendall(struct.pack("i", os.waitpid(pid, 0)[1]))
        finally:
            os._exit(0)
    connection.close()
    for standard, descriptor in enumerate(descriptors[:3]):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    if new_session:
        os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    renumbered = {str(old): str(new) for old, new in zip(passed, descriptors[3:], strict=True)}
    return [renumbered.get(word, word) for word in arguments]


if __name__ == "__main__":
    words = _become(_serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2]))
    if SERVER in words:
        sys.argv = words[words.index(SERVER) :]
        runpy.run_module(SERVER, run_name="__main__", alter_sys=True)
    else:
        sys.argv = words
        runpy.run_path(words[0], run_name="__main__")
