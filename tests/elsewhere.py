"""As much of macOS or Windows as Linux can imitate: `python -m tests.elsewhere PLATFORM CODE`.

Only hpsearch's own modules see the change, since the libraries that are installed here were built for Linux.
"""

import builtins
import ctypes
import errno
import fcntl
import mmap
import os
import signal
import socket
import sys
from pathlib import Path
from types import ModuleType

ONLY_LINUX = {
    os: "posix_fallocate sched_getaffinity waitid memfd_create pidfd_open",
    mmap: "MAP_POPULATE",
    ctypes: "CDLL",  # it could open the C library, but not find glibc's functions there
}
ONLY_UNIX = {
    os: "fork register_at_fork getuid geteuid chown killpg setpgid pwrite uname sysconf statvfs WNOHANG",
    mmap: "MAP_SHARED MAP_PRIVATE",
    signal: "SIGHUP SIGKILL SIGUSR1 SIGCHLD SIGALRM",
    socket: "AF_UNIX send_fds recv_fds",
}
UNIX_MODULES = {"fcntl", "grp", "pwd", "resource", "termios"}


class Lacking(ModuleType):
    def __init__(self, module, names="", **changed):
        vars(self).update(changed, _module=module, _names=names.split())

    def __getattr__(self, name):
        if name in self._names:
            raise AttributeError(f"module {self._module.__name__!r} has no attribute {name!r}")
        return getattr(self._module, name)


def imitate(platform):
    windows, real_import, real_open = platform == "win32", builtins.__import__, Path.open
    tables = [ONLY_LINUX, ONLY_UNIX] if windows else [ONLY_LINUX]
    views = {sys: Lacking(sys, platform=platform)}
    for module in {module for table in tables for module in table}:
        views[module] = Lacking(module, " ".join(table.get(module, "") for table in tables))

    def importing(name, globals=None, *arguments, **options):
        module = real_import(name, globals, *arguments, **options)
        if not (globals or {}).get("__name__", "").startswith("hpsearch"):
            return module
        if windows and name in UNIX_MODULES:
            raise ModuleNotFoundError(f"No module named {name!r}")
        return views.get(module, module)

    def opening(path, *arguments, **options):
        if str(path).startswith(("/proc/", "/sys/")):
            raise FileNotFoundError(errno.ENOENT, "No such file or directory", str(path))
        return real_open(path, *arguments, **options)

    def existing(path, real_exists=Path.exists):
        return not str(path).startswith(("/proc/", "/sys/")) and real_exists(path)

    builtins.__import__, Path.open, Path.exists = importing, opening, existing
    if windows:
        views[os].fsync = _flush_if_writable
        sys.addaudithook(_keep_mapped_files)


def _flush_if_writable(descriptor):
    if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
        raise OSError(errno.EBADF, "Bad file descriptor")


def _keep_mapped_files(event, arguments):
    if event == "os.remove":
        name, folder = arguments
        path = os.path.realpath(name if folder == -1 else Path(f"/proc/self/fd/{folder}", name))
        with open("/proc/self/maps", "rb") as maps:  # noqa: PTH123
            if os.fsencode(f" {path}\n") in maps.read():
                raise PermissionError(errno.EACCES, "The file is being used by another process", path)


if __name__ == "__main__":
    imitate(sys.argv[1])
    exec(sys.argv[2])
