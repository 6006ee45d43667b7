"""A trial on the CPU: a limit on its private memory, and glibc's allocator tuned to it."""

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.optim import Optimizer

from hpsearch.config.study import Precision
from hpsearch.memory import host, process
from hpsearch.memory.oom import Sign, classify
from hpsearch.protocol.jobs import Device
from hpsearch.training.runtime import Result, Runtime
from hpsearch.training.spill import Put
from hpsearch.trial.runtime import spill_files
from hpsearch.util.units import MB, format_size

_MOST_NEW_CODE = 64 * MB
# A heap that keeps what is freed is twice as fast, but fragments. Beyond a reserve, a step may use this
# part of the limit in one: more if its micro-batches are packed, since their tensors are then much alike.
_HEAP_RESERVE, _HEAP_USE, _PACKED_HEAP_USE = 24 * MB, 0.5, 0.72
_FULL_HEAP = 0.88  # of the limit
# Below the first, a micro-batch's overhead outweighs the heap's gain; above the second, no cache holds it.
_SMALLEST_FAST_STEP, _LARGEST_FAST_STEP = 8 * MB, 1024 * MB


class CpuRuntime(Runtime):
    ooms = (Sign.HOST, Sign.DEVICE)
    padding_slack = 1024

    def __init__(self, device: Device, folder: Path) -> None:
        super().__init__(device, folder)
        self._room = host.room(device.share)
        self.limit = min(device.capacity, self._room)
        self._idle = self._code = self._mapped = self._next_code = self._allowed = self._size_at_refresh = 0
        self._keeps_heap = False
        self._activations = spill_files.Activations(folder)
        self._compiling = ExitStack()

    def fastest_precision(self) -> Precision:
        flags = set(Path("/proc/cpuinfo").read_text().split())
        return "bf16" if flags & {"avx512_bf16", "amx_bf16", "bf16"} else "fp32"

    def mark_idle(self) -> None:
        from torch._dynamo.callback import callback_handler  # takes a second, unless the server has it

        self.release()
        self._idle += self._used()
        torch.compile = self.as_runtime()(torch.compile)  # it imports the compiler
        callback_handler.register_start_callback(lambda *_: self._compiling.enter_context(self.as_runtime()))
        callback_handler.register_end_callback(lambda *_: self._compiling.close())

    def enforce(self, fraction: float = 1.0) -> None:
        self._allowed, self._size_at_refresh = min(int(fraction * self.limit), self._room), 0
        self.refresh()

    def refresh(self) -> None:
        # Kernels' code is runtime, as on a GPU. Each new shape reserves tens of MB: leave room for one more.
        if self._allowed and abs((size := process.data_size()) - self._size_at_refresh) > MB:
            before = self._code
            self._used()
            self._next_code = min(max(self._next_code, self._code - before), _MOST_NEW_CODE)
            self._size_at_refresh = size
            process.limit_data(self._uncounted() + self._next_code + self._allowed)

    def _used(self) -> int:
        self._code, files = process.mappings()
        self._mapped = sum(map(len, files))
        return process.data_size() - self._uncounted()

    def _uncounted(self) -> int:
        return self._idle + self._code + self._mapped

    @contextmanager
    def unlimited(self) -> Iterator[None]:
        if not (allowed := self._allowed):
            yield
            return
        self.lift()
        try:
            yield
        finally:
            if self._used() > allowed:
                process.trim()
            self._allowed, self._size_at_refresh = allowed, 0
            self.refresh()

    @contextmanager
    def as_runtime(self) -> Iterator[None]:
        """For the runtime: threads, or torch.compile, whose compiler would inherit the limit."""
        with self.unlimited():
            before, idle = self._used(), self._idle
            yield
            self._idle = max(self._idle + self._used() - before, idle)

    def mapping(self, action: Callable[[], Result]) -> Result:
        # The kernel counts a private mapping of a file until we have seen it, and raised the limit.
        try:
            return action()
        except Exception as error:
            before = self._mapped
            self._used()
            refused = isinstance(error, OSError) or "unable to mmap" in str(error)
            if (
                not self._allowed
                or classify(error) is not Sign.HOST
                or not (refused or self._mapped > before + MB)
            ):
                raise
        with self.unlimited():
            result = action()
        if (used := self._used()) > self._allowed:
            raise MemoryError(f"it took {format_size(used)}")
        return result

    def own(self, parameters: Iterable[Tensor]) -> None:
        files = [span for span in process.mappings().files if len(span) > MB]
        for parameter in parameters:
            if type(parameter) is Parameter and any(parameter.data_ptr() in span for span in files):
                parameter.data = parameter.data.clone()
        self._size_at_refresh = 0
        self.refresh()

    def spilling(self) -> AbstractContextManager[Put]:
        return self._activations.rows(self.spare_disk)

    def optimizer_spilled(self, optimizer: Optimizer) -> AbstractContextManager[None]:
        return spill_files.optimizer_state(optimizer, self.folder, self.spare_disk)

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
        return max(process.take_peak() - self._uncounted(), 0)

    def checked_peak(self) -> int:
        if (peak := self.take_peak()) > self._allowed:  # in the room that was left for new code
            raise MemoryError(f"it took {format_size(peak)}")
        return peak

    def room(self) -> int:
        return self.limit

    def settle(self, peak: int, least: int = 0, may_split: bool = False) -> float:
        roomy = (self.limit - _HEAP_RESERVE) * (_PACKED_HEAP_USE if may_split else _HEAP_USE)
        comfortable = min(roomy - least, _LARGEST_FAST_STEP)
        splits = may_split and _SMALLEST_FAST_STEP <= comfortable < peak - least
        self._keeps_heap = splits or peak <= roomy
        self.expect(large=False)
        return comfortable / (peak - least) if splits else 1

    def expect(self, large: bool) -> None:
        if self._keeps_heap:
            self._keeps_heap = process.data_size() - self._uncounted() < _FULL_HEAP * self.limit
            process.set_allocator(frugal=(frugal := large or not self._keeps_heap))
            if frugal:
                process.trim()

    def use_threads(self, count: int) -> None:
        with self.as_runtime():
            super().use_threads(count)
            torch.ones(count, 2**16).exp_()  # they start now, since the limit might refuse their stacks

    def lift(self) -> None:
        self._allowed = 0
        process.limit_data(None)
