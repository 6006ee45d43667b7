"""Each step's examples, seeds and learning rate are pure functions of the step, whatever the memory."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpsearch.config.study import StudyConfig
from hpsearch.util.seeds import derive


class Schedule:
    """Training walks through one shuffle of the examples after another."""

    def __init__(self, examples: int, params: Mapping[str, Any], study: StudyConfig, seed: int) -> None:
        """If the study has `validate_every`, that many steps count as an epoch. A stream has 0 `examples`."""
        self._examples, self._params, self._seed = examples, params, seed
        self._order = lru_cache(2)(self._shuffled)  # Loaders may be a shuffle ahead.
        self.epoch_size = study.examples_per_epoch or examples
        wanted = params["batch_size"]
        self.batch_size: int = self.epoch_size if wanted == "full" else min(wanted, self.epoch_size or wanted)
        if study.validate_every:
            self.epoch_size = study.validate_every * self.batch_size
        self.steps_per_epoch = -(-self.epoch_size // self.batch_size)
        self.steps: int = params["steps"] if study.validate_every else self.steps_per_epoch * params["epochs"]
        self.epochs: int = -(-self.steps // self.steps_per_epoch)
        self.validations_per_epoch = min(study.validations_per_epoch, self.steps_per_epoch)

    def examples(self, step: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the indices of a step's examples, and a seed for each."""
        rounds, offsets = np.divmod(self._places(step), self._examples)
        indices = [
            self._order(number)[offsets[rounds == number]] for number in range(rounds[0], rounds[-1] + 1)
        ]
        return np.concatenate(indices, dtype=np.int64), self.seeds(step)

    def seeds(self, step: int) -> NDArray[np.int64]:
        return self._places(step) + (self._seed << 30) + derive(self._seed, "examples")

    def _places(self, step: int) -> NDArray[np.int64]:
        epoch, index = divmod(step, self.steps_per_epoch)
        start = epoch * self.epoch_size + index * self.batch_size
        return np.arange(start, min(start + self.batch_size, (epoch + 1) * self.epoch_size))

    def rate(self, step: int) -> float:
        """Return the learning rate, as a fraction of its peak."""
        warmup = round(self._params["warmup_fraction"] * self.steps)
        if step < warmup:
            return float((step + 1) / warmup)
        if self._params["schedule"] == "cosine":
            return (1 + math.cos(math.pi * (step - warmup) / (self.steps - warmup))) / 2
        if self._params["schedule"] == "linear":
            return float((self.steps - step) / (self.steps - warmup))
        if self._params["schedule"] == "exponential":
            return float(self._params["decay_rate"] ** ((step - warmup) / self.steps_per_epoch))
        return 1.0

    def validations_by(self, step: int) -> int:
        if step == self.steps:  # The last epoch may be short.
            return self.epochs * self.validations_per_epoch
        return step * self.validations_per_epoch // self.steps_per_epoch

    def _shuffled(self, number: int) -> NDArray[np.int32]:
        order = np.arange(self._examples, dtype=np.int32)
        np.random.default_rng([self._seed, number]).shuffle(order)
        return order
