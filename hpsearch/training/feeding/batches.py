"""A network gets its micro-batches from this module."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from hpsearch.devices.runtime import Runtime
from hpsearch.tasks.randomness import seed_generators
from hpsearch.tasks.task import Indices, Task

Selection = tuple[Indices, Indices]  # This holds a micro-batch's examples, and their seeds.
Forecast = Callable[[], Iterator[Selection]]


class Batches:
    """This class makes each batch when it is needed. A `Prefetcher` has them made ahead."""

    def __init__(self, task: Task, runtime: Runtime) -> None:
        self.task, self.runtime = task, runtime
        self.waited = self._told = 0.0  # Both are in seconds.

    @property
    def loaders(self) -> int:
        return 0

    def newly_waited(self) -> float:
        before, self._told = self._told, self.waited
        return self.waited - before

    def expect(self, stage: str, following: Forecast) -> None:
        """Note that the next micro-batch belongs to this stage, and which will probably follow it."""

    def take(self, dataset: Any, indices: Indices, seeds: Indices) -> Any:
        began = time.monotonic()
        try:
            return self.runtime.mapping(lambda: self.make(dataset, indices, seeds))
        finally:
            self.waited += time.monotonic() - began

    def make(self, dataset: Any, indices: Indices, seeds: Indices) -> Any:
        seed_generators(int(seeds[0]))  # A task's own `batch` may draw random numbers without seeding.
        return self.task.batch(dataset, indices, seeds)

    def renew(self) -> None:
        """Start afresh, since the task may have changed how batches are made."""

    def ready_the_next(self) -> None:
        """Get the next batch ready, while the device has work and the host would only wait for it."""
