"""A trial on the CPU has a limit on its private memory, and glibc's allocator is tuned to that limit."""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import Parameter

from hpsearch.config.study import Precision
from hpsearch.devices.runtime import Result, Runtime
from hpsearch.memory import host, process
from hpsearch.memory.limit import DataLimit
from hpsearch.memory.oom import Sign, classify
from hpsearch.paging.disk import Disk
from hpsearch.protocol.jobs import Device
from hpsearch.util.units import MB, format_size

# A heap that keeps what is freed is twice as fast, but fragments. With such a heap, a step may use this part
# of the limit beyond a reserve. Packed micro-batches may use more, since their tensors are much alike.
_HEAP_RESERVE, _HEAP_USE, _PACKED_HEAP_USE = 24 * MB, 0.5, 0.72
_FULL_HEAP = 0.88  # The heap stops keeping what is freed once this part of the limit is in use.
# Below the first size, a micro-batch's overhead outweighs the heap's gain. No cache holds the second.
_SMALLEST_FAST_STEP, _LARGEST_FAST_STEP = 8 * MB, 1024 * MB
_SAVED_PER_WEIGHT = 12  # A trial keeps three checkpoints with an optimizer's state, and three best epochs.


class CpuRuntime(Runtime):
    ooms = (Sign.HOST, Sign.DEVICE)
    padding_slack = 1024

    def __init__(self, device: Device, folder: Path) -> None:
        super().__init__(device, folder)
        self._room = host.room(device.share)
        self.data_limit = DataLimit()
        self.limit = min(device.capacity, self._room)
        self._keeps_heap = False
        self._compiling = ExitStack()

    def fastest_precision(self) -> Precision:
        flags = set(Path("/proc/cpuinfo").read_text().split())
        return "bf16" if flags & {"avx512_bf16", "amx_bf16", "bf16"} else "fp32"

    def mark_idle(self) -> None:
        # This takes a second, unless the fork server has already imported it.
        from torch._dynamo.callback import callback_handler

        self.release()
        self.data_limit.idle += self.data_limit.recount()
        sys.meta_path.insert(0, _LateImports(self))
        callback_handler.register_start_callback(lambda *_: self._compiling.enter_context(self.as_runtime()))
        callback_handler.register_end_callback(lambda *_: self._compiling.close())

    def enforce(self, fraction: float = 1.0) -> None:
        self.data_limit.allow(min(int(fraction * self.limit), self._room))

    def refresh(self) -> None:
        self.data_limit.refresh()

    def unlimited(self) -> AbstractContextManager[None]:
        return self.data_limit.lifted() if self.data_limit.allowed else nullcontext()

    @contextmanager
    def as_runtime(self) -> Iterator[None]:
        """Count what is allocated as idle runtime. Lift the limit too, as a compiler would inherit it."""
        limit = self.data_limit
        with self.unlimited():
            before, idle = limit.recount(), limit.idle
            yield
            limit.idle = max(limit.idle + limit.recount() - before, idle)

    def mapping(self, action: Callable[[], Result]) -> Result:
        # The kernel counts a private mapping of a file until we have seen it, and raised the limit.
        limit = self.data_limit
        try:
            return action()
        except Exception as error:
            before = limit.mapped
            limit.recount()
            refused = isinstance(error, OSError) or "unable to mmap" in str(error)
            if (
                not limit.allowed
                or classify(error) is not Sign.HOST
                or not (refused or limit.mapped > before + MB)
            ):
                raise
        with self.unlimited():
            result = action()
        if (used := limit.recount()) > limit.allowed:
            raise MemoryError(f"it took {format_size(used)}")
        return result

    def own(self, parameters: Iterable[Tensor]) -> None:
        files, weights = [span for span in process.mappings().files if len(span) > MB], 0
        for parameter in parameters:
            weights += parameter.numel() * parameter.itemsize
            if type(parameter) is Parameter and any(parameter.data_ptr() in span for span in files):
                parameter.data = parameter.data.clone()
        if self.pager and isinstance(self.pager.level, Disk):
            self.pager.level.spare = _SAVED_PER_WEIGHT * weights
        self.data_limit.refresh(force=True)

    def first_use(self) -> AbstractContextManager[None]:
        return self.data_limit.expecting_code()

    def release(self) -> None:
        gc.collect()
        self._keeps_heap = False
        process.set_allocator(frugal=True)
        process.trim()

    def take_peak(self) -> int:
        self.refresh()
        return self.data_limit.take_peak()

    def checked_peak(self) -> int:
        # The step went into the room left for new code.
        if (peak := self.take_peak()) > self.data_limit.allowed:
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
            self._keeps_heap = self.data_limit.used() < _FULL_HEAP * self.limit
            process.set_allocator(frugal=(frugal := large or self.paged().is_on or not self._keeps_heap))
            if frugal:
                process.trim()

    def use_threads(self, count: int) -> None:
        with self.as_runtime():
            super().use_threads(count)
            # The threads start now, since the limit might refuse their stacks.
            torch.ones(count, 2**16).exp_()

    def lift(self) -> None:
        self.data_limit.allow(0)


class _LateImports:
    """PyTorch imports parts of itself, such as its compiler, on first use. They count as idle runtime too."""

    def __init__(self, runtime: CpuRuntime) -> None:
        self._runtime, self._is_importing = runtime, False

    def find_spec(self, name: str, path: Sequence[str] | None, _: object = None) -> ModuleSpec | None:
        if self._is_importing or not (name.startswith("torch.") and self._runtime.data_limit.allowed):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader.exec_module = self._as_runtime()(spec.loader.exec_module)  # type: ignore[method-assign]
        return spec

    @contextmanager
    def _as_runtime(self) -> Iterator[None]:
        """The modules that one imports are counted with it, since counting takes a while."""
        self._is_importing = True
        try:
            with self._runtime.as_runtime():
                yield
        finally:
            self._is_importing = False


def data_limit_of(runtime: Runtime) -> DataLimit:
    """Return the runtime's limit on private memory. A trial on a GPU gets one that is not in force."""
    return runtime.data_limit if isinstance(runtime, CpuRuntime) else DataLimit()
