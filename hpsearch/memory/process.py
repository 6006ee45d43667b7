"""This module limits and measures the process's own memory, on Linux with glibc."""

import ctypes
import mmap
import os
import re
import resource
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from hpsearch.util.units import MB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
# The pattern begins with a newline, since ^ would be tried at every character.
_WRITABLE = re.compile(rb"\n(\w+)-(\w+) rw(.)p \w+ \S+ (\d+)")
_SIZES = re.compile(rb"\n(Vm\w+):\s*(\d+)")
_CLOSE_ON_EXEC = _SET_PARENT_DEATH_SIGNAL = 1
_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None, use_errno=True)


def limit_data(size: int | None) -> None:
    """Make allocations fail once private writable memory reaches `size`. Mapped data files are free."""
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if size is None or (hard != resource.RLIM_INFINITY and size > hard):
        size = hard
    resource.setrlimit(resource.RLIMIT_DATA, (size, hard))


@contextmanager
def without_limit() -> Iterator[None]:
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    limit_data(None)
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)


def data_size() -> int:
    """Return the data size, stack included, from the quickest file, as the pager asks at each operation."""
    return int(os.pread(_sizes_of(os.getpid()).fileno(), 200, 0).split()[5]) * mmap.PAGESIZE


@cache
def _sizes_of(process: int) -> BinaryIO:
    return Path("/proc/self/statm").open("rb", buffering=0)


class Mappings(NamedTuple):
    """These parts of the data size take little real memory."""

    code: int  # oneDNN has reserved this many bytes for its kernels.
    files: list[range]  # Files are mapped copy-on-write at these addresses, as by torch.load(mmap=True).


def mappings() -> Mappings:
    code, files = 0, []
    for start, end, mode, inode in _WRITABLE.findall(b"\n" + _read_own("maps")):
        span = range(int(start, 16), int(end, 16))
        if inode != b"0":
            files.append(span)
        elif mode == b"x":
            code += len(span)
    return Mappings(code, files)


def take_peak() -> int:
    """Return the highest data size since the last call.

    The kernel keeps a high-water mark only of resident memory, so this is the present data size
    plus how far resident memory stood above where it is now.
    """
    status = _status()
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    return status["VmData"] + status["VmStk"] + max(status.get("VmHWM", 0) - status["VmRSS"], 0)


def set_allocator(*, frugal: bool) -> None:
    """Tune malloc. A frugal one gives every freed tensor back, which is exact but about half as fast."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_MMAP_THRESHOLD, 128 * 1024 if frugal else 32 * MB)
        _libc.mallopt(_M_TRIM_THRESHOLD, 128 * 1024 if frugal else 1024 * MB)


def use_one_arena() -> None:
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_ARENA_MAX, 1)


def trim() -> None:
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


def file_in_memory() -> BinaryIO:
    """Open a nameless file through the C library, since conda's Python has no `os.memfd_create`."""
    if (descriptor := _libc.memfd_create(b"hpsearch", _CLOSE_ON_EXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return os.fdopen(descriptor, "r+b")


def die_with_parent() -> None:
    _libc.prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def adopt_orphans() -> None:
    _libc.prctl(_SET_CHILD_SUBREAPER, 1)


def volunteer_for_oom_killer() -> None:
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _status() -> dict[str, int]:
    return {name.decode(): int(size) * 1024 for name, size in _SIZES.findall(_read_own("status"))}


def _read_own(name: str) -> bytes:
    """Read one of this process's /proc files, even if the limit leaves no memory for reading it."""
    path = Path("/proc/self") / name
    with suppress(MemoryError):
        return path.read_bytes()
    with without_limit():
        return path.read_bytes()
