"""This module turns `--devices` and `--memory-limit` into one device for each worker."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from hpsearch.errors import HpsearchError, InputError
from hpsearch.memory import gpus, host
from hpsearch.memory.system import require_linux
from hpsearch.protocol.jobs import Device
from hpsearch.util.units import MB, count, format_size, parse_size

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_RESIDENT_STEP = 256 * MB  # Rounding keeps a limit the same between runs while a desktop's memory varies.
MOST_WORKERS = 64


def choose_devices(
    choice: str,
    memory_limit: str | None,
    say: Callable[[str], None],
    *,
    share: bool = False,
    per_trial: int = 1,
) -> list[Device]:
    """Return a device for each worker. With `share`, named devices take more workers, as `auto`'s do."""
    require_linux("running trials")
    try:
        limit = parse_size(memory_limit) if memory_limit else None
    except ValueError as error:
        raise InputError(f"--memory-limit: {error}") from None
    names = [name.strip().removeprefix("cuda:") for name in choice.lower().split(",")]
    names = [str(int(name)) if name.isdecimal() else name for name in names]
    if len(names) > MOST_WORKERS:
        raise InputError(f"--devices: one command runs at most {MOST_WORKERS} workers")
    found = [] if set(names) == {"cpu"} else gpus.visible()
    cards = [(card, gpus.usage(card, index)) for index, card in enumerate(found)]
    if names == ["auto"]:
        names, share = _for_whole_trials(_free([usage for _, usage in cards], say), per_trial, say), True
    threads = max(cores() // len(names), 1)
    devices = [_device(name, cards, names.count(name), threads, share) for name in names]
    devices = _grouped(devices, per_trial)
    if limit is None:
        return devices
    for device in {device.label: device for device in devices if device.capacity < limit}.values():
        say(f"A trial can have {format_size(device.capacity)} of {device.label}, less than --memory-limit.")
    return [device.model_copy(update={"capacity": min(limit, device.capacity)}) for device in devices]


def why_apart(devices: Sequence[Device]) -> str:
    """Return why these devices cannot serve one trial together, or nothing if they can."""
    selectors = [selector for device in devices for selector in device.selector.split(",") if selector]
    if len({device.kind for device in devices}) > 1:
        return "a trial cannot be on the CPU and on a GPU at once"
    if len(set(selectors)) < len(selectors):
        return "a trial cannot have the same GPU twice"
    if len(selectors) > 1 and any("MIG" in device.name for device in devices):
        return "CUDA lets a trial have only one MIG slice"
    return ""


def part_of(device: Device, workers: int) -> Device:
    """Return each one's device when this many workers replace one. Its capacity may be 0 or less."""
    capacity = min(_capacity(device.kind, device.memory, workers), device.capacity)
    threads = max(device.threads // workers, 1)
    return device.model_copy(update={"capacity": capacity, "share": workers, "threads": threads})


def cores() -> int:
    """Count the physical cores that we may use, or fewer if the user, Slurm or a container says so."""
    allowed = min(len(os.sched_getaffinity(0)), psutil.cpu_count(logical=False) or sys.maxsize)
    stated = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"))
    with suppress(OSError, ValueError):  # The file may be absent, or say "max".
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        allowed = min(allowed, -(-quota // period))
    return min([allowed, *(int(value) for value in stated if value.isdecimal())])


def _free(usages: list[gpus.Usage], say: Callable[[str], None]) -> list[str]:
    if not usages:
        if gpus.has_driver():
            say("There is a GPU driver, but PyTorch sees no GPU: using the CPU.")
        return ["cpu"]
    busy = [str(index) for index, usage in enumerate(usages) if usage.busy]
    if len(busy) == len(usages):
        raise HpsearchError("every visible GPU is in use; name one to share it, like --devices 0")
    if busy:
        say(f"Leaving GPU {', '.join(busy)} alone: in use by another process.")
    return [str(index) for index in range(len(usages)) if str(index) not in busy]


def _for_whole_trials(free: list[str], per_trial: int, say: Callable[[str], None]) -> list[str]:
    if free == ["cpu"]:
        return free * per_trial
    if len(free) < per_trial:
        raise InputError(f"devices_per_trial is {per_trial}, but only {count(len(free), 'GPU')} can be used")
    if spare := free[len(free) // per_trial * per_trial :]:
        say(f"Leaving GPU {', '.join(spare)} alone: each trial takes {per_trial}.")
    return free[: len(free) - len(spare)]


def _grouped(devices: list[Device], per_trial: int) -> list[Device]:
    if len(devices) % per_trial:
        raise InputError(
            f"devices_per_trial is {per_trial}, so --devices must name {per_trial} devices or a multiple of "
            f"that, and it names {len(devices)}"
        )
    groups = [devices[start : start + per_trial] for start in range(0, len(devices), per_trial)]
    if reason := next(filter(None, map(why_apart, groups)), None):
        raise InputError(f"--devices: each trial takes the next {per_trial}, and {reason}")
    return [first.joined(*others) for first, *others in groups]


def _device(
    name: str, cards: list[tuple[gpus.Gpu, gpus.Usage]], workers: int, threads: int, share: bool
) -> Device:
    fields: dict[str, Any] = {"share": workers, "threads": threads, "takes_more": share and workers == 1}
    if name == "cpu":
        return Device(kind="cpu", label="cpu", name="cpu", capacity=host.capacity(workers), **fields)
    if not name.isdecimal():
        raise InputError(f"--devices: {name!r} is not a device; write auto, 0,2 or cpu,cpu")
    if int(name) >= len(cards):
        raise InputError(f"--devices: there is no GPU {name}; PyTorch sees {count(len(cards), 'GPU')}")
    card, usage = cards[int(name)]
    fields["takes_more"] &= not usage.exclusive
    memory = card.total - round(usage.resident / _RESIDENT_STEP) * _RESIDENT_STEP
    if _capacity("cuda", memory, workers) <= 0:  # The trials will have to wait for the memory's other users.
        memory = card.total
    if (capacity := _capacity("cuda", memory, workers)) <= 0:
        raise InputError(f"--devices: GPU {name} has too little memory for {workers} workers")
    return Device(
        kind="cuda",
        label=f"cuda:{name}",
        name=card.name,
        selector=card.selector,
        memory=memory,
        capacity=capacity,
        **fields,
    )


def _capacity(kind: str, memory: int, workers: int) -> int:
    return host.capacity(workers) if kind == "cpu" else memory // workers - gpus.CONTEXT
