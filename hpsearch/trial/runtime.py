"""All that differs between a GPU and the CPU."""

import gc
import random
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import numpy as np
import torch

from hpsearch.config import Precision
from hpsearch.memory import host, process
from hpsearch.memory.oom import Sign
from hpsearch.messages import Device
from hpsearch.tasks.randomness import seed_generators
from hpsearch.units import MB, format_size

_MOST_NEW_CODE = 64 * MB
_HEAP_RESERVE = 24 * MB  # and half of the rest: a heap grows to about 1.4 times what is in use
# Below the first, a micro-batch's overhead outweighs the heap's gain; above the second, no cache holds it.
_SMALLEST_FAST_STEP, _LARGEST_FAST_STEP = 8 * MB, 1024 * MB


class DeviceUnavailable(Exception):
    """CUDA would not start in this process."""


class Runtime(ABC):
    """Amounts are bytes beyond the idle runtime, as `--memory-limit` is."""

    ooms: tuple[Sign, ...]  # the kinds that smaller micro-batches answer without a restart
    padding_slack: int  # padded positions that cost about as much as one more micro-batch
    limit: int

    def __init__(self, device: Device) -> None:
        self.device = device
        self.torch_device = torch.device(device.kind)
        self.generator = torch.default_generator
        self._seed = 0

    @abstractmethod
    def fastest_precision(self) -> Precision: ...

    @abstractmethod
    def mark_idle(self) -> None:
        """Count memory from here."""

    @abstractmethod
    def enforce(self, fraction: float = 1.0) -> None:
        """Make allocations fail beyond this part of the limit."""

    @abstractmethod
    def release(self) -> None:
        """Free what a failed or finished attempt left in the allocator's caches."""

    @abstractmethod
    def take_peak(self) -> int:
        """The peak since the last call."""

    @abstractmethod
    def room(self) -> int:
        """What this process could have in all, given what its neighbours hold."""

    def settle(self, peak: int, least: int = 0, may_split: bool = False) -> float:
        """Tune the allocator for steps of `least` to `peak` bytes.

        Returns the part of that span beyond which a micro-batch is slower: 1 unless `may_split`.
        """
        return 1

    def expect(self, large: bool) -> None:  # noqa: B027
        """Called before each micro-batch, which is `large` if it is beyond the part that `settle` gave."""

    def checked_peak(self) -> int:
        """As `take_peak`, but an OOM if the limit was passed unnoticed."""
        return self.take_peak()

    def first_use(self) -> AbstractContextManager[None]:
        """For a model's first step, before it is known how much code its kernels take."""
        return nullcontext()

    def refresh(self) -> None:  # noqa: B027
        """Keep the limit up to date."""

    def lift(self) -> None:  # noqa: B027
        """Leave the host memory that reporting a failure takes."""

    def allocation_retries(self) -> int:
        return 0

    def seed(self, seed: int) -> None:
        self._seed = seed
        seed_generators(seed)
        self.generator.manual_seed(seed)

    def drew_randomness(self) -> bool:
        """Whether any generator was used since it was last seeded."""

        def next_numbers() -> list[float]:
            on_device = torch.rand((), device=self.torch_device).item()
            return [random.random(), np.random.rand(), torch.rand(()).item(), on_device]

        now = next_numbers()
        self.seed(self._seed)
        return now != next_numbers()

    def squeezed(self) -> bool:
        return self.room() < 0.9 * self.device.capacity

    def warm_up(self) -> None:
        """Start thread pools and libraries now: they are the idle runtime, and fail badly under a limit."""
        layer = torch.nn.Conv1d(16, 16, 3, device=self.torch_device)
        features = layer(torch.ones(16, 16, 256, device=self.torch_device))
        (features @ features.mT).square().mean().backward()
        torch.optim.AdamW(layer.parameters()).step()


class CpuRuntime(Runtime):
    ooms = (Sign.HOST, Sign.DEVICE)
    padding_slack = 1024

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.limit = min(device.capacity, host.room(device.share))
        self._idle = self._code = self._next_code = self._allowed = self._size_at_refresh = 0
        self._keeps_heap = False

    def fastest_precision(self) -> Precision:
        flags = set(Path("/proc/cpuinfo").read_text().split())
        return "bf16" if flags & {"avx512_bf16", "amx_bf16", "bf16"} else "fp32"

    def mark_idle(self) -> None:
        self.release()
        self._code = process.generated_code_size()
        self._idle = process.data_size() - self._code

    def enforce(self, fraction: float = 1.0) -> None:
        self._allowed, self._size_at_refresh = int(fraction * self.limit), 0
        self.refresh()

    def refresh(self) -> None:
        # Kernels' code is runtime, as on a GPU. Each new shape reserves tens of MB: leave room for one more.
        if self._allowed and abs((size := process.data_size()) - self._size_at_refresh) > MB:
            code = process.generated_code_size()
            self._next_code = min(max(self._next_code, code - self._code), _MOST_NEW_CODE)
            self._size_at_refresh, self._code = size, code
            process.limit_data(self._idle + code + self._next_code + self._allowed)

    @contextmanager
    def first_use(self) -> Iterator[None]:
        known, self._next_code, self._size_at_refresh = self._next_code, _MOST_NEW_CODE, 0
        before = self._code
        try:
            yield
        finally:
            self._next_code, self._code, self._size_at_refresh = known, before, 0
            self.refresh()

    def release(self) -> None:
        gc.collect()
        self._keeps_heap = False
        process.set_allocator(frugal=True)
        process.trim()

    def take_peak(self) -> int:
        self.refresh()
        return max(process.take_peak() - self._idle - self._code, 0)

    def checked_peak(self) -> int:
        if (peak := self.take_peak()) > self._allowed:  # in the room that was left for new code
            raise MemoryError(f"it took {format_size(peak)}")
        return peak

    def room(self) -> int:
        return self.limit

    def settle(self, peak: int, least: int = 0, may_split: bool = False) -> float:
        # A heap that keeps what is freed is twice as fast, but fragments: it needs room to spare.
        roomy = (self.limit - _HEAP_RESERVE) // 2
        comfortable = min(roomy - least, _LARGEST_FAST_STEP)
        splits = may_split and _SMALLEST_FAST_STEP <= comfortable < peak - least
        self._keeps_heap = splits or peak <= roomy
        self.expect(large=False)
        return comfortable / (peak - least) if splits else 1

    def expect(self, large: bool) -> None:
        if self._keeps_heap:
            self._keeps_heap = process.data_size() - self._idle - self._code < 0.75 * self.limit
            process.set_allocator(frugal=(frugal := large or not self._keeps_heap))
            if frugal:
                process.trim()

    def lift(self) -> None:
        self._allowed = 0
        process.limit_data(None)


class CudaRuntime(Runtime):
    ooms = (Sign.DEVICE,)
    padding_slack = 32768

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        try:
            torch.cuda.init()  # type: ignore[no-untyped-call]
        except (RuntimeError, AssertionError) as error:
            raise DeviceUnavailable(str(error)) from error
        self.generator = torch.cuda.default_generators[0]
        self.limit = device.capacity
        self._idle = 0

    def fastest_precision(self) -> Precision:
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return "bf16"
        return "fp16" if torch.cuda.get_device_capability() >= (7, 0) else "fp32"  # tensor cores

    def mark_idle(self) -> None:
        self.release()
        self._idle = torch.cuda.memory_reserved()

    def enforce(self, fraction: float = 1.0) -> None:
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(min((self._idle + fraction * self.limit) / total, 1.0))

    def release(self) -> None:
        gc.collect()
        torch.cuda.empty_cache()

    def take_peak(self) -> int:
        peak = torch.cuda.max_memory_reserved()
        torch.cuda.reset_peak_memory_stats()
        return max(peak - self._idle, 0)

    def room(self) -> int:
        return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - self._idle

    def allocation_retries(self) -> int:
        return int(torch.cuda.memory_stats().get("num_alloc_retries", 0))


def start_runtime(device: Device) -> Runtime:
    torch.set_num_threads(device.threads)
    runtime = CudaRuntime(device) if device.kind == "cuda" else CpuRuntime(device)
    runtime.warm_up()
    return runtime
