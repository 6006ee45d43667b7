"""Limiting and measuring this process's own memory, on Linux with glibc."""

import ctypes
import re
import resource
from contextlib import suppress
from pathlib import Path

from hpsearch.util.units import MB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_libc = ctypes.CDLL(None)


def limit_data(size: int | None) -> None:
    """Make allocations fail once private writable memory reaches `size`. Mapped data files are free."""
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if size is None or (hard != resource.RLIM_INFINITY and size > hard):
        size = hard
    resource.setrlimit(resource.RLIMIT_DATA, (size, hard))


def data_size() -> int:
    return _status()["VmData"]


def generated_code_size() -> int:
    """What oneDNN has reserved for its kernels: part of the data size, though little is touched."""
    spans = re.findall(r"^(\w+)-(\w+) rwx", Path("/proc/self/maps").read_text(errors="replace"), re.MULTILINE)
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


def take_peak() -> int:
    """The highest data size since the last call.

    The kernel keeps a high-water mark only of resident memory, so this is the present data size
    plus how far resident memory stood above where it is now.
    """
    status = _status()
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    return status["VmData"] + max(status.get("VmHWM", 0) - status["VmRSS"], 0)


def set_allocator(*, frugal: bool) -> None:
    """Frugal hands every freed tensor back to the system: exact, but about half as fast."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_MMAP_THRESHOLD, 128 * 1024 if frugal else 32 * MB)
        _libc.mallopt(_M_TRIM_THRESHOLD, 128 * 1024 if frugal else 1024 * MB)


def trim() -> None:
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


def volunteer_for_oom_killer() -> None:
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _status() -> dict[str, int]:
    lines = Path("/proc/self/status").read_text(errors="replace").splitlines()
    return {line.split(":")[0]: int(line.split()[1]) * 1024 for line in lines if line.startswith("Vm")}
