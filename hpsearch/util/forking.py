"""This module makes a fork safe: it shares no position in a file, and waits for no thread that it lacks."""

import ctypes
import os
import re
import stat
import sys
import threading
import traceback
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

_HARD_PAUSE = 2
_POOLS = ("/concurrent/futures/", "/multiprocessing/pool", "/loky/")
# Arrow's allocator, a notebook's kernel and a mere import of Polars have these, and no work waits for them.
_HARMLESS_THREADS = ("jemalloc", "ZMQbg", "polars-ooc")


def stop_sharing_files(but: Container[int]) -> None:
    """Reopen each file, since forks share its position and would get each other's bytes of an archive.

    Sockets and pipes cannot be opened again: using one here raises an error.
    """
    import fcntl  # Windows lacks it.

    for path in list(Path("/proc/self/fd").iterdir()):
        if (descriptor := int(path.name)) <= 2 or descriptor in but or not path.exists():
            continue
        mode, flags = os.fstat(descriptor).st_mode, fcntl.fcntl(descriptor, fcntl.F_GETFL)
        if stat.S_ISREG(mode) and not flags & os.O_WRONLY:
            own = os.open(path, flags & (os.O_RDWR | os.O_APPEND))
            os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
        elif stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode):
            own = os.open(os.devnull, os.O_PATH)
        else:
            continue
        os.dup2(own, descriptor)
        os.close(own)


def openmp_runtimes() -> list["ctypes.CDLL"]:
    """Return each that is loaded, since many packages bring their own."""
    found = re.findall(rb"(?m) (/.*/lib[gi]?omp[^/ ]*)$", Path("/proc/self/maps").read_bytes())
    return [ctypes.CDLL(os.fsdecode(path)) for path in set(found)]


def end_openmp_threads() -> bool:
    """End the threads that a fork would wait for; they start again when needed. Return whether all could."""
    pauses = [getattr(runtime, "omp_pause_resource_all", None) for runtime in openmp_runtimes()]
    for pause in filter(None, pauses):
        pause(_HARD_PAUSE)
    return all(pauses)


def foreign_threads() -> list[str]:
    """Name the threads of runtimes such as CUDA's, JAX's and Polars', which do not survive a fork.

    Those give their threads names. The pools of NumPy, Arrow and PyTorch do not, and renew themselves.
    """
    pythons, names = {str(thread.native_id) for thread in threading.enumerate()}, set()
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # The thread has just ended.
            names |= set() if thread.name in pythons else {(thread / "comm").read_text().strip()}
    names.discard(Path("/proc/self/comm").read_text().strip())
    return sorted(name for name in names if not name.startswith(_HARMLESS_THREADS))


def has_a_pool() -> bool:
    """Return whether a pool's threads are running. A fork would give it work, and wait for ever."""
    others = [frame for thread, frame in sys._current_frames().items() if thread != threading.get_ident()]
    files = [frame.f_code.co_filename for top in others for frame, _ in traceback.walk_stack(top)]
    return any(part in file for file in files for part in _POOLS)


def has_started_cuda() -> bool:
    with suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
        return not driver.cuCtxGetCurrent(ctypes.byref(ctypes.c_void_p()))
    return False
