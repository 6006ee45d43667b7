"""A trial on a GPU: a limit on PyTorch's CUDA allocator."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor
from torch.optim import Optimizer

from hpsearch.config.study import Precision
from hpsearch.memory import host
from hpsearch.memory.oom import Sign
from hpsearch.protocol.jobs import Device
from hpsearch.training.runtime import Runtime
from hpsearch.training.spill import Fetch, NoRoomToSpill, Put
from hpsearch.util.units import format_size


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
        self._idle = 0
        self._host_room = host.room(device.share)

    def fastest_precision(self) -> Precision:
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return "bf16"
        return "fp16" if torch.cuda.get_device_capability() >= (7, 0) else "fp32"  # tensor cores

    def mark_idle(self) -> None:
        self.release()
        self._idle = torch.cuda.memory_reserved()

    def enforce(self, fraction: float = 1.0) -> None:
        total = torch.cuda.get_device_properties(0).total_memory
        # Headroom is a part of what there really is, beside the neighbours.
        allowed = fraction * (min(self.limit, self.room()) if fraction < 1 else self.limit)
        torch.cuda.set_per_process_memory_fraction(min((self._idle + allowed) / total, 1.0))

    def lift(self) -> None:
        torch.cuda.set_per_process_memory_fraction(1.0)

    def release(self) -> None:
        gc.collect()
        torch.cuda.empty_cache()

    def take_peak(self) -> int:
        peak = torch.cuda.max_memory_reserved()
        torch.cuda.reset_peak_memory_stats()
        return max(peak - self._idle, 0)

    def room(self) -> int:
        return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - self._idle

    @contextmanager
    def spilling(self) -> Iterator[Put]:
        taken = 0

        def put(content: Tensor) -> Fetch:
            nonlocal taken
            if content.is_cpu:
                return content.clone
            taken += 1 << (len(content) - 1).bit_length()  # pinned memory comes in powers of two
            self._require_host_memory(taken)
            # Both copies are queued on the stream, in order with the kernels that use the tensor.
            copy = torch.empty_like(content, device="cpu", pin_memory=True).copy_(content, non_blocking=True)
            return lambda: copy.to(self.torch_device, non_blocking=True)

        yield put

    @contextmanager
    def optimizer_spilled(self, optimizer: Optimizer) -> Iterator[None]:
        """It steps on the host, where its parameters and their gradients go for that time."""
        parameters = [p for group in optimizer.param_groups for p in group["params"] if p.requires_grad]
        self._require_host_memory(4 * sum(parameter.nbytes for parameter in parameters))
        on_device = [(parameter, parameter.data, parameter.grad) for parameter in parameters]
        try:
            for parameter, values, gradient in on_device:
                _point(parameter, values.cpu(), None if gradient is None else gradient.cpu())
                if state := optimizer.state.get(parameter):
                    state.update({key: value.cpu() for key, value in state.items() if torch.is_tensor(value)})
            yield
            for parameter, values, _ in on_device:
                values.copy_(parameter.data)
        finally:
            for parameter, values, gradient in on_device:
                _point(parameter, values, gradient)

    def _require_host_memory(self, size: int) -> None:
        if size > self._host_room // 2:  # the activations and the optimizer may both be there
            raise NoRoomToSpill(f"the host has no room to spill {format_size(size)}")

    def allocation_retries(self) -> int:
        return int(torch.cuda.memory_stats().get("num_alloc_retries", 0))


def _point(parameter: Tensor, values: Tensor, gradient: Tensor | None) -> None:
    """As `Module.to` does: the parameter stays the object that the optimizer knows."""
    parameter.grad = None
    parameter.data = values
    parameter.grad = gradient
