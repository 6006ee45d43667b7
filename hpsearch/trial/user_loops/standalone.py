"""These are the members of `hpsearch.Trial` outside a search, where nothing is split, saved or paused."""

import math
import sys
from pathlib import Path
from typing import NamedTuple

from hpsearch.paths import RESUME_FOLDER


class Split(NamedTuple):
    micro_batch: int
    accumulation_steps: int

    @classmethod
    def of(cls, batch_size: int, *bounds: int | None) -> "Split":
        """Return the largest micro-batch that divides the batch and is within the bounds."""
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        most = int(min(filter(None, [batch_size, *bounds])))
        size = next(size for size in range(most, 0, -1) if batch_size % size == 0)
        return cls(size, int(batch_size) // size)


class Standalone:
    repeat, checkpoint_interval = 0, math.inf
    last_value: float | None
    trainings_ended: int
    folders_used: set[str]

    @property
    def folder(self) -> Path:
        raise NotImplementedError

    @property
    def resume_folder(self) -> Path:
        return self.folder / RESUME_FOLDER

    @property
    def device(self) -> str:
        return "cuda" if (torch := sys.modules.get("torch")) and torch.cuda.is_available() else "cpu"

    def report(self, value: float, step: int) -> None:
        self.last_value = float(value)

    def split_batch(self, batch_size: int, most: int | None = None) -> Split:
        return Split.of(batch_size, most)

    def split_validation(self, batch_size: int) -> int:
        return batch_size

    def should_save(self) -> bool:
        return False

    def unused_params(self) -> list[str]:
        return []

    def _do_nothing(self, *_: object, **__: object) -> None:
        pass

    resume = saved = show_life = split_would_differ = expect = _do_nothing
