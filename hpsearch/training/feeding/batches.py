"""Where a network gets its micro-batches."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from hpsearch.devices.runtime import Runtime
from hpsearch.tasks.randomness import seed_generators
from hpsearch.tasks.task import Indices, Task

Selection = tuple[Indices, Indices]  # a micro-batch's examples, and their seeds
Forecast = Callable[[], Iterator[Selection]]


class Batches:
    """These are made when they are needed. A `Prefetcher` has them made ahead."""

    def __init__(self, task: Task, runtime: Runtime) -> None:
        self.task, self.runtime = task, runtime
        self.waited = self._told = 0.0  # seconds

    @property
    def loaders(self) -> int:
        return 0

    def newly_waited(self) -> float:
        before, self._told = self._told, self.waited
        return self.waited - before

    def expect(self, stage: str, following: Forecast) -> None:
        """The next to be taken is one of this stage's, and these will probably follow it."""

    def take(self, dataset: Any, indices: Indices, seeds: Indices) -> Any:
        began = time.monotonic()
        try:
            return self.runtime.mapping(lambda: self.make(dataset, indices, seeds))
        finally:
            self.waited += time.monotonic() - began

    def make(self, dataset: Any, indices: Indices, seeds: Indices) -> Any:
        seed_generators(int(seeds[0]))  # for a `batch` of the task's own that draws, but does not seed
        return self.task.batch(dataset, indices, seeds)

    def renew(self) -> None:
        """The task may have changed how batches are made."""

    def ready_the_next(self) -> None:
        """Called when the device has work, and the host has nothing to do but wait for it."""
