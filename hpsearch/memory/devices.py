"""Turning `--devices` and `--memory-limit` into one device per worker."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from hpsearch.errors import HpsearchError, InputError
from hpsearch.memory import gpus, host
from hpsearch.protocol.jobs import Device
from hpsearch.util.units import MB, count, format_size, parse_size

_CUDA_CONTEXT = 800 * MB  # per process, outside the allocator
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
MOST_WORKERS = 64


def choose_devices(choice: str, memory_limit: str | None, say: Callable[[str], None]) -> list[Device]:
    if sys.platform != "linux":
        raise HpsearchError("trials run only on Linux; on Windows use WSL, on macOS a container")
    try:
        limit = parse_size(memory_limit) if memory_limit else None
    except ValueError as error:
        raise InputError(f"--memory-limit: {error}") from None
    names = [name.strip().removeprefix("cuda:") for name in choice.lower().split(",")]
    names = [str(int(name)) if name.isdecimal() else name for name in names]
    if len(names) > MOST_WORKERS:
        raise InputError(f"--devices: one command runs at most {MOST_WORKERS} workers")
    cards = [] if set(names) == {"cpu"} else gpus.visible()
    if names == ["auto"]:
        names = _free(cards, say)
    threads = max(_cores() // len(names), 1)
    devices = [_device(name, cards, names.count(name), threads) for name in names]
    if limit is None:
        return devices
    for device in {device.label: device for device in devices if device.capacity < limit}.values():
        say(f"A trial can have {format_size(device.capacity)} of {device.label}, less than --memory-limit.")
    return [device.model_copy(update={"capacity": min(limit, device.capacity)}) for device in devices]


def _free(cards: list[gpus.Gpu], say: Callable[[str], None]) -> list[str]:
    if not cards:
        if gpus.has_driver():
            say("There is a GPU driver, but PyTorch sees no GPU: using the CPU.")
        return ["cpu"]
    busy = [str(index) for index, card in enumerate(cards) if gpus.in_use(card)]
    if len(busy) == len(cards):
        raise HpsearchError("every visible GPU is in use; name one to share it, like --devices 0")
    if busy:
        say(f"Leaving GPU {', '.join(busy)} alone: in use by another process.")
    return [str(index) for index in range(len(cards)) if str(index) not in busy]


def _device(name: str, cards: list[gpus.Gpu], share: int, threads: int) -> Device:
    if name == "cpu":
        capacity = host.capacity(share)
        return Device(kind="cpu", label="cpu", name="cpu", capacity=capacity, share=share, threads=threads)
    if not name.isdecimal():
        raise InputError(f"--devices: {name!r} is not a device; write auto, 0,2 or cpu,cpu")
    if int(name) >= len(cards):
        raise InputError(f"--devices: there is no GPU {name}; PyTorch sees {count(len(cards), 'GPU')}")
    card = cards[int(name)]
    capacity = card.total // share - _CUDA_CONTEXT
    if capacity <= 0:
        raise InputError(f"--devices: GPU {name} has too little memory for {share} workers")
    return Device(
        kind="cuda",
        label=f"cuda:{name}",
        name=card.name,
        selector=card.selector,
        capacity=capacity,
        share=share,
        threads=threads,
    )


def _cores() -> int:
    """Physical cores that we may use, or fewer if the user, Slurm or a container says so."""
    allowed = min(len(os.sched_getaffinity(0)), psutil.cpu_count(logical=False) or sys.maxsize)
    stated = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"))
    with suppress(OSError, ValueError):  # absent, or "max"
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        allowed = min(allowed, -(-quota // period))
    return min([allowed, *(int(value) for value in stated if value.isdecimal())])
