"""A runtime is what training needs of a device. It hides all that differs between a GPU and the CPU."""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
from torch import Tensor

from hpsearch.config.study import Precision
from hpsearch.errors import HpsearchError
from hpsearch.memory.oom import Sign, classify
from hpsearch.protocol.events import Paged
from hpsearch.protocol.jobs import Device, Paging
from hpsearch.tasks import fast_paths
from hpsearch.tasks.randomness import seed_generators

if TYPE_CHECKING:  # The pager needs Linux, and `load_model` must work without it.
    from hpsearch.devices.group import Group
    from hpsearch.paging.pager import Pager

Result = TypeVar("Result")
_FAST_PATH_SHARE = 32  # One layer's fast path may take this part of the limit.


class Runtime(ABC):
    """All amounts are bytes beyond the idle runtime, as `--memory-limit` is."""

    ooms: tuple[Sign, ...]  # Smaller micro-batches answer these kinds of OOM without a restart.
    padding_slack: int  # This many padded positions cost about as much as one more micro-batch.
    large_input = 2**14  # A micro-batch gains no speed once its largest tensor has this many numbers.
    limit: int

    def __init__(self, device: Device, folder: Path) -> None:
        self.device = device
        self.folder = folder  # Files that stand in for memory go here.
        self.pager: Pager | None = None
        self.group: Group | None = None  # This is set if the trial has a process on each of several devices.
        self.why_no_pager = ""  # This is set if a pager was wanted and could not be made.
        self._paging: Paging | None = None  # This is set for as long as the process is paged throughout.
        self._paged_since = self._demand = 0.0
        self.torch_device = torch.device(device.kind)
        self.generator = torch.default_generator
        self.threads = device.threads
        self._seed = 0

    @abstractmethod
    def fastest_precision(self) -> Precision: ...

    @abstractmethod
    def mark_idle(self) -> None:
        """Count memory from now on, and take what is in use as the idle runtime."""

    @abstractmethod
    def enforce(self, fraction: float = 1.0) -> None:
        """Make allocations fail beyond this part, or multiple, of the limit."""

    @abstractmethod
    def release(self) -> None:
        """Free what a failed or finished attempt left in the allocator's caches."""

    @abstractmethod
    def take_peak(self) -> int:
        """Return the peak since the last call."""

    @abstractmethod
    def room(self) -> int:
        """Return what this process could have in all, given what its neighbours hold."""

    def page(self, throughout: Paging | None = None) -> None:
        """Start the pager, if there is one: until the next `ease`, or else throughout."""
        if self.pager and throughout:
            self._paging, self._paged_since = throughout, time.monotonic()
            self.pager.start_throughout(throughout.reserve)
        elif self.pager:
            self.pager.start()

    def ease(self) -> None:
        """Stop the pager between steps, unless it is on throughout and memory is still short."""
        if not (self.pager and self.pager.is_on):
            return
        self._demand = max(self._demand, self.pager.take_demand())
        if self._paging and time.monotonic() - self._paged_since > self._paging.patience:
            self._paging = None if self.pager.would_fit(int(self._demand)) else self._paging
        if not self._paging:
            self.pager.step_aside()

    def paged(self) -> Paged:
        if not self.pager:
            return Paged(why_not=self.why_no_pager)
        return Paged(**self.pager.figures())

    def still(self) -> AbstractContextManager[None]:
        """Hold the pager still, so that a thread other than the training one can read tensors."""
        return self.pager.still() if self.pager else nullcontext()

    def unlimited(self) -> AbstractContextManager[None]:
        """Lift the limit for work on the host that is no part of training."""
        return nullcontext()

    def as_runtime(self) -> AbstractContextManager[None]:
        """Lift the limit as `unlimited` does, and do not count what the work leaves behind either."""
        return nullcontext()

    def mapping(self, action: Callable[[], Result]) -> Result:
        """Call an action that may map a file into memory. The file does not count against the limit."""
        return action()

    def own(self, parameters: Iterable[Tensor]) -> None:  # noqa: B027
        """Count these trainable parameters even if they were mapped, and leave room for checkpoints."""

    def settle(self, peak: int, least: int = 0, may_split: bool = False) -> float:
        """Tune the allocator for steps of `least` to `peak` bytes.

        Return the part of that span beyond which a micro-batch is slower. It is 1 unless `may_split`.
        """
        return 1

    def expect(self, large: bool) -> None:  # noqa: B027
        """Prepare for a micro-batch, which is `large` if it is beyond the part that `settle` returned."""

    def checked_peak(self) -> int:
        """Return the peak as `take_peak` does, but raise an OOM if the limit was passed unnoticed."""
        return self.take_peak()

    def first_use(self) -> AbstractContextManager[None]:
        """Leave room for kernels' code during a model's first step, before its size is known."""
        return nullcontext()

    def refresh(self) -> None:  # noqa: B027
        """Keep the limit up to date."""

    def lift(self) -> None:  # noqa: B027
        """End the limit, to clear up after a failure or to estimate what would be needed."""

    def use_threads(self, count: int) -> None:
        self.threads = count
        torch.set_num_threads(count)

    def allocation_retries(self) -> int:
        return 0

    def seed(self, seed: int) -> None:
        self._seed = seed
        seed_generators(seed)
        self.generator.manual_seed(seed)

    def drew_randomness(self) -> bool:
        """Return whether any generator was used since it was last seeded."""

        def next_numbers() -> list[float]:
            on_device = torch.rand((), device=self.torch_device).item()
            return [random.random(), np.random.rand(), torch.rand(()).item(), on_device]

        now = next_numbers()
        self.seed(self._seed)
        return now != next_numbers()

    def fast_paths(self, lean: bool) -> AbstractContextManager[None]:
        """Let a micro-batch spend some memory on speed, unless it is lean."""
        return fast_paths.allowing(0 if lean else self.limit // _FAST_PATH_SHARE)

    def squeezed(self) -> bool:
        return self.room() < 0.9 * self.device.capacity

    def warm_up(self) -> None:
        """Start thread pools and libraries now, as they are idle runtime and fail badly under a limit."""
        layer = torch.nn.Conv1d(16, 16, 3, device=self.torch_device)
        features = layer(torch.ones(16, 16, 256, device=self.torch_device))
        (features @ features.mT).square().mean().backward()
        torch.optim.AdamW(layer.parameters()).step()


def attempt(runtime: Runtime, action: Callable[[], Result]) -> Result | Exception | None:
    """Return the action's result, or the task's own error. After an OOM, lift the limit and return None."""
    result: Result | Exception | None = None
    try:
        result = action()
    except Exception as error:
        if classify(error) in runtime.ooms:
            runtime.lift()  # Clearing up needs memory too.
        elif classify(error) or isinstance(error, HpsearchError):
            raise
        else:
            result = error
    runtime.release()
    return result
