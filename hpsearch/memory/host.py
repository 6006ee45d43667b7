"""This module finds how much memory the host offers, within the limits of cgroups and Slurm."""

import os
from collections.abc import Iterator
from pathlib import Path

from hpsearch.util.units import MB

_USABLE = 0.9  # The rest is for the kernel, page tables and our own workers.
_IDLE_RUNTIME = 400 * MB  # A worker and its fork server take this much, which a trial's limit does not count.
_CGROUP_FILES = [
    ("memory.max", "memory.current", ("inactive_file", "active_file")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_inactive_file", "total_active_file")),
]


def capacity(share: int = 1) -> int:
    """Return the bytes that each of `share` trials may use when nothing else runs."""
    limits = [_of_the_host("MemTotal"), *(limit for limit, _ in cgroup_limits()), *_slurm_limit()]
    part = int(min(limits) * _USABLE / share)
    return max(part - _IDLE_RUNTIME, part // 4)


def room(share: int = 1) -> int:
    """Return the bytes that each of `share` trials could allocate right now."""
    free = [_of_the_host("MemAvailable"), *(limit - used for limit, used in cgroup_limits())]
    return max(int(min(free) * _USABLE / share), 0)


def cgroup_limits(root: Path = Path("/")) -> Iterator[tuple[int, int]]:
    """Yield the limit and the unreclaimable bytes of each limited cgroup that this process is in."""
    for folder in _cgroup_folders(root):
        for limit_file, usage_file, cache_keys in _CGROUP_FILES:
            try:
                limit = int((folder / limit_file).read_text())
                used = int((folder / usage_file).read_text())
                stat = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            except (OSError, ValueError):  # A file may be absent, or say "max".
                continue
            yield limit, used - sum(int(stat.get(key, 0)) for key in cache_keys)


def _of_the_host(name: str) -> int:
    """Read a size from /proc/meminfo, since the pager also runs in a command's Python, without psutil."""
    return int(Path("/proc/meminfo").read_text().partition(f"{name}:")[2].split()[0]) * 1024


def _cgroup_folders(root: Path) -> Iterator[Path]:
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            mount = root / "sys/fs/cgroup" / ("memory" if controllers else "")
            own = Path(name.lstrip("/"))
            yield from (mount / group for group in (own, *own.parents))


def _slurm_limit() -> list[int]:
    """Return the Slurm job's limit, if any, since not every cluster enforces it with a cgroup."""
    cpus = int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
    per_node, per_cpu = (int(os.environ.get(f"SLURM_MEM_PER_{unit}", 0)) for unit in ("NODE", "CPU"))
    megabytes = per_node or cpus * per_cpu
    return [megabytes * MB] if megabytes else []
