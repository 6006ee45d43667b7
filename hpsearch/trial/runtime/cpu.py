"""A trial on the CPU: a limit on its private memory, and glibc's allocator tuned to it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hpsearch.config.study import Precision
from hpsearch.memory import host, process
from hpsearch.memory.oom import Sign
from hpsearch.protocol.jobs import Device
from hpsearch.training.runtime import Runtime
from hpsearch.util.units import MB, format_size

_MOST_NEW_CODE = 64 * MB
_HEAP_RESERVE = 24 * MB  # and half of the rest: a heap grows to about 1.4 times what is in use
# Below the first, a micro-batch's overhead outweighs the heap's gain; above the second, no cache holds it.
_SMALLEST_FAST_STEP, _LARGEST_FAST_STEP = 8 * MB, 1024 * MB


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
