"""A trial on a GPU has a limit on PyTorch's CUDA allocator."""

import gc
from pathlib import Path

import torch

from hpsearch.config.study import Precision
from hpsearch.devices.plain import PlainRuntime
from hpsearch.devices.runtime import Runtime
from hpsearch.memory.oom import Sign
from hpsearch.protocol.jobs import Device


class DeviceUnavailable(Exception):
    """CUDA would not start in this process."""


class CudaRuntime(Runtime):
    ooms = (Sign.DEVICE,)
    padding_slack = 32768
    large_input = 2**22

    def __init__(self, device: Device, folder: Path) -> None:
        super().__init__(device, folder)
        try:
            torch.cuda.init()  # type: ignore[no-untyped-call]
        except (RuntimeError, AssertionError) as error:
            raise DeviceUnavailable(str(error)) from error
        self.generator = torch.cuda.default_generators[0]
        self.limit = device.capacity
        self._idle = self._idle_in_use = 0

    def fastest_precision(self) -> Precision:
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return "bf16"
        # fp16 is faster only with tensor cores, which came with compute capability 7.0.
        return "fp16" if torch.cuda.get_device_capability() >= (7, 0) else "fp32"

    def mark_idle(self) -> None:
        self.release()
        self._idle, self._idle_in_use = torch.cuda.memory_reserved(), torch.cuda.memory_allocated()

    def enforce(self, fraction: float = 1.0) -> None:
        total = torch.cuda.get_device_properties(0).total_memory
        # Headroom is taken as a part of the memory that the neighbours really leave.
        allowed = fraction * (min(self.limit, self.room()) if fraction < 1 else self.limit)
        torch.cuda.set_per_process_memory_fraction(min((self._idle + allowed) / total, 1.0))

    def lift(self) -> None:
        torch.cuda.set_per_process_memory_fraction(1.0)

    def release(self) -> None:
        gc.collect()
        torch.cuda.empty_cache()
        if hasattr(torch._C, "_host_emptyCache"):  # Pinned blocks are cached too. The public name is newer.
            torch._C._host_emptyCache()

    def take_peak(self) -> int:
        """Return the peak of the tensors, since the allocator goes on reserving while there is room."""
        peak = torch.cuda.max_memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        return max(peak - self._idle_in_use, 0)

    def room(self) -> int:
        return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - self._idle

    def allocation_retries(self) -> int:
        return int(torch.cuda.memory_stats().get("num_alloc_retries", 0))


class UnstartedCuda(PlainRuntime):
    """An objective with several GPUs may fork its ranks, so this leaves CUDA alone. A variable limits it."""

    def __init__(self, device: Device, folder: Path) -> None:
        super().__init__(device, folder)
        self.limit = device.capacity

    def warm_up(self) -> None:
        pass

    def seed(self, seed: int) -> None:
        super().seed(seed)
        torch.cuda.manual_seed_all(seed)  # This waits until CUDA starts.

    def take_peak(self) -> int:
        has_started = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
        return max(map(torch.cuda.max_memory_allocated, range(self.device.ranks))) if has_started else 0
