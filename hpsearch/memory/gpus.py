"""This module finds the GPUs that CUDA shows to this process, and what others are doing with them."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pynvml

from hpsearch.errors import HpsearchError
from hpsearch.util.units import MB

CONTEXT = 800 * MB  # CUDA may take this much in each process, outside PyTorch's allocator.
_DRIVER_FILES = ["/dev/nvidiactl", "/dev/dxg", "/dev/kfd"]  # These belong to NVIDIA, WSL and AMD.
_BUSY_MEMORY = 0.2  # A card is busy if unknown processes use more than this part of its memory.
_BUSY_PERCENT = 50

# This runs in a throwaway process, since a worker never initialises CUDA.
_LIST = """
import json, os, torch
cards = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
names = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"] if torch.version.hip else ["CUDA_VISIBLE_DEVICES"]
chosen = next((os.environ[name].split(",") for name in names if name in os.environ), range(len(cards)))
selectors = [
    str(entry).strip() if torch.version.hip or "MIG" in card.name else f"GPU-{card.uuid}"
    for card, entry in zip(cards, chosen)
]
print(json.dumps([[card.name, card.total_memory, selector] for card, selector in zip(cards, selectors)]))
"""


@dataclass(frozen=True)
class Gpu:
    name: str
    total: int
    selector: str  # This is the UUID where CUDA takes one, since NVML and CUDA number GPUs differently.


@dataclass(frozen=True)
class Usage:
    """A GPU counts as free if NVML is missing or refuses to say, as in some containers and for AMD."""

    busy: bool = False  # Another process computes on the GPU.
    resident: int = 0  # Lasting users hold this many bytes: a desktop, a notebook or this process.
    exclusive: bool = False  # The GPU takes one process at a time.


def has_driver() -> bool:
    return any(Path(path).exists() for path in _DRIVER_FILES)


def visible() -> list[Gpu]:
    """Return the GPUs in CUDA's order, counted within CUDA_VISIBLE_DEVICES."""
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not has_driver() or chosen == "":
        return []
    entries = [entry.strip() for entry in chosen.split(",")] if chosen else _installed()
    if not any(entry.startswith("MIG-") for entry in entries):
        return _listed({})
    with ThreadPoolExecutor(8) as pool:  # A process that is shown several slices sees only the first.
        lists = pool.map(lambda entry: _listed({"CUDA_VISIBLE_DEVICES": entry}), entries)
        return [card for cards in lists for card in cards]


def usage(gpu: Gpu, index: int) -> Usage:
    """Return how the GPU is being used. `index` is its place in `visible`."""

    def ask(query: Callable[[Any], Any], otherwise: Any) -> Any:
        return _from_nvml(lambda: query(pynvml.nvmlDeviceGetHandleByUUID(gpu.selector)), otherwise)

    free = free_memory(gpu.selector)
    used = 0 if free is None else max(gpu.total - free, 0)  # NVML's own figure includes the driver's part.
    drawing = {
        one.pid: one.usedGpuMemory or 0 for one in ask(pynvml.nvmlDeviceGetGraphicsRunningProcesses, [])
    }
    computing = ask(pynvml.nvmlDeviceGetComputeRunningProcesses, [])
    others = [one.usedGpuMemory for one in computing if one.pid not in {*drawing, os.getpid()}]
    # In a container, processes are listed by the host's ids or not at all, so our own looks like another.
    own = 0 if any(one.pid == os.getpid() for one in computing) else _own_memory(index)
    if computing and all(others):
        is_working = ask(lambda handle: pynvml.nvmlDeviceGetUtilizationRates(handle).gpu, 0) > _BUSY_PERCENT
        busy = sum(others) - own > CONTEXT or (len(others) > (1 if own else 0) and is_working)
    else:
        busy = used - sum(drawing.values()) - own > _BUSY_MEMORY * gpu.total
    exclusive = bool(ask(pynvml.nvmlDeviceGetComputeMode, pynvml.NVML_COMPUTEMODE_DEFAULT))
    busy |= exclusive and bool(computing)
    return Usage(busy, min(sum(drawing.values()), used) if busy else used, exclusive)


def free_memory(selector: str) -> int | None:
    info = _from_nvml(
        lambda: pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByUUID(selector)), None
    )
    return int(info.total - info.used) if info else None


def driver_version() -> str | None:
    version: str | None = _from_nvml(pynvml.nvmlSystemGetDriverVersion, None)
    return version


def _listed(variables: dict[str, str]) -> list[Gpu]:
    command = [sys.executable, "-P", "-c", _LIST]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    if result.returncode:
        reason = (result.stderr.strip().splitlines() or ["no message"])[-1]
        raise HpsearchError(f"PyTorch cannot list the GPUs ({reason}); --devices cpu runs without them")
    return [Gpu(*card) for card in json.loads(result.stdout.splitlines()[-1])]


def _installed() -> list[str]:
    """Return the UUIDs of the cards, or of their slices where they have any."""

    def uuids(index: int) -> list[str]:
        card = pynvml.nvmlDeviceGetHandleByIndex(index)
        places = range(_from_nvml(lambda: pynvml.nvmlDeviceGetMaxMigDeviceCount(card), 0))
        slices = [
            _from_nvml(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, None, card, place) for place in places
        ]
        return list(map(pynvml.nvmlDeviceGetUUID, list(filter(None, slices)) or [card]))

    indices = range(_from_nvml(pynvml.nvmlDeviceGetCount, 0))
    return [uuid for index in indices for uuid in _from_nvml(uuids, [], index)]


def _own_memory(index: int) -> int:
    """Return what this process holds on the GPU, since a notebook that starts a search may have used it."""
    torch = sys.modules.get("torch")
    reserved = torch.cuda.memory_reserved(index) if torch and torch.cuda.is_initialized() else 0
    return reserved + CONTEXT if reserved else 0


def _from_nvml(query: Callable[..., Any], otherwise: Any, *arguments: Any) -> Any:
    try:
        pynvml.nvmlInit()
        try:
            return query(*arguments)
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return otherwise
