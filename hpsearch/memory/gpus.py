"""The GPUs that CUDA shows to this process, and whether somebody is using them."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pynvml

from hpsearch.errors import HpsearchError

_DRIVER_FILES = ["/dev/nvidiactl", "/dev/dxg", "/dev/kfd"]  # NVIDIA, WSL, AMD
_BUSY_FRACTION = 0.2  # a desktop uses less; in a container, others' processes are not listed

# Run in a throwaway process: a worker never initialises CUDA.
_LIST = """
import json, torch
cards = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
uuids = [None if torch.version.hip or "MIG" in card.name else f"GPU-{card.uuid}" for card in cards]
print(json.dumps([[card.name, card.total_memory, uuid] for card, uuid in zip(cards, uuids)]))
"""


@dataclass(frozen=True)
class Gpu:
    name: str
    total: int
    selector: str  # its UUID where CUDA takes one, since NVML and CUDA number GPUs differently


def has_driver() -> bool:
    return any(Path(path).exists() for path in _DRIVER_FILES)


def visible() -> list[Gpu]:
    """In CUDA's order, counted within CUDA_VISIBLE_DEVICES."""
    if not has_driver() or os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return []
    result = subprocess.run([sys.executable, "-P", "-c", _LIST], capture_output=True, text=True)
    if result.returncode:
        reason = (result.stderr.strip().splitlines() or ["no message"])[-1]
        raise HpsearchError(f"PyTorch cannot list the GPUs ({reason}); --devices cpu runs without them")
    cards = json.loads(result.stdout.splitlines()[-1])
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(len(cards))))).split(",")
    return [
        Gpu(name, total, uuid or entry.strip())
        for (name, total, uuid), entry in zip(cards, chosen, strict=False)
    ]


def in_use(gpu: Gpu) -> bool:
    """False also when NVML is missing or refuses to say, as in some containers and under MIG."""
    try:
        pynvml.nvmlInit()
        try:
            handle = pynvml.nvmlDeviceGetHandleByUUID(gpu.selector)
            memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
            users = pynvml.nvmlDeviceGetComputeRunningProcesses(handle)
            if users:  # a notebook that starts a search may have used the GPU itself
                return any(user.pid != os.getpid() for user in users)
            return bool(memory.used > _BUSY_FRACTION * memory.total)
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return False
