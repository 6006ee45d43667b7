"""A stream gives each step the next examples of an `IterableDataset`, and finds its place again on resuming.

A step's examples are held as a list, so the step can be split and redone like any other.
"""

import math
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hpsearch.errors import InputError
from hpsearch.tasks.randomness import seed_generators
from hpsearch.training.schedule import Schedule

_SAMPLE = 64  # The probe sees at least this many of the first examples.
_ASKING_SHARE = 0.02  # Asking the dataset for its state may take this part of the time.
_END = object()


class Stream:
    def __init__(self, dataset: Any, schedule: Schedule, tick: Callable[[], None]) -> None:
        self.dataset, self._schedule, self._tick = dataset, schedule, tick
        self._has_state = hasattr(dataset, "state_dict") and hasattr(dataset, "load_state_dict")
        self._step = self._pass = 0  # These are read next.
        self._examples: Iterator[Any] | None = None
        self._ahead: deque[list[Any]] = deque()  # These steps were read for the probe.
        self._place: dict[str, Any] | None = None  # The dataset had this state before a recent step.
        self._tell_the_pass()
        self._next_asking, self._settings = 0.0, self._plain_attributes()

    def sample(self) -> list[Any]:
        """Return the first steps' examples, which are not read again."""
        for _ in range(min(math.ceil(_SAMPLE / self._schedule.batch_size), self._schedule.steps)):
            self._ahead.append(self._read())
        return [example for step in self._ahead for example in step]

    def next_step(self) -> list[Any]:
        if self._ahead:
            return self._ahead.popleft()
        if self._has_state and (began := time.monotonic()) >= self._next_asking:
            state = np.frombuffer(pickle.dumps(self.dataset.state_dict()), np.uint8).copy()
            self._place = {"step": self._step, "pass": self._pass, "state": state}
            self._next_asking = began + (time.monotonic() - began) / _ASKING_SHARE
        return self._read()

    def state_dict(self) -> dict[str, Any] | None:
        return self._place

    def load_state_dict(self, place: dict[str, Any] | None, step: int) -> None:
        """Go to this step from the saved place, or else from the beginning."""
        if place:
            self._ahead.clear()
            self._step, self._pass, self._place = place["step"], place["pass"], place
            self._tell_the_pass()
            self.dataset.load_state_dict(pickle.loads(place["state"].tobytes()))
            self._examples = None
        while self._step - len(self._ahead) < step:
            self._tick()
            self._ahead.popleft() if self._ahead else self._read()

    def _read(self) -> list[Any]:
        if not self._has_state and (changed := self._plain_attributes().items() - self._settings.items()):
            raise InputError(
                f"a paused trial could not go on as it was: training changes the stream's {min(changed)[0]}, "
                "which skipping would not repeat; give the stream state_dict and load_state_dict"
            )
        seeds = self._schedule.seeds(self._step)
        seed_generators(int(seeds[0]) + 2**29)  # The examples' own seeds serve `collate`.
        examples = [self._next_example() for _ in seeds]
        self._step, self._settings = self._step + 1, self._plain_attributes()
        return examples

    def _next_example(self) -> Any:
        if self._examples is None:
            self._examples = iter(self.dataset)
        if (example := next(self._examples, _END)) is _END:
            self._pass += 1
            self._tell_the_pass()
            self._examples = iter(self.dataset)
            if (example := next(self._examples, _END)) is _END:
                raise InputError(
                    f"the training stream has no example for step {self._step + 1}; "
                    "once it has ended, its __iter__ must begin again"
                )
        return example

    def _tell_the_pass(self) -> None:
        if hasattr(self.dataset, "set_epoch"):
            self.dataset.set_epoch(self._pass)

    def _plain_attributes(self) -> dict[str, str]:
        members = getattr(self.dataset, "__dict__", {}).items()
        return {name: repr(value) for name, value in members if isinstance(value, int | float)}
