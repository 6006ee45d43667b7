"""This module cuts examples into micro-batches that stay within a budget of positions."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpsearch.tasks.task import Indices

MOST_EXAMPLES = 65_535  # Some CUDA kernels give each example a grid row, and a grid has no more rows.
_RATIO = 1.1  # Neighbouring budgets differ by this factor, which is the probe's resolution.
_SAMPLE = 10_000


class MicroBatchShape(NamedTuple):
    examples: int
    positions: int
    longest: int
    lean: bool = False  # A lean micro-batch is above the budget, yet must not be cut.

    def __str__(self) -> str:
        examples = "1 example" if self.examples == 1 else f"{self.examples:,} examples"
        return examples + (f" ({self.positions:,} positions)" if self.positions != self.examples else "")


@dataclass(frozen=True)
class MicroBatcher:
    """A micro-batch stays within the budget. What is above it and cannot be cut runs lean, with the pager."""

    packed: bool
    most_examples: int
    padding_slack: float
    whole: bool = False  # Cutting for memory would change the answer, so the budget cuts nothing.
    fastest: int = sys.maxsize  # A micro-batch of more positions may fit, but is slower.
    batch_size: int = 0  # Coupled examples give another answer in smaller groups than this.

    def first(self, sizes: NDArray[Any], budget: int) -> MicroBatchShape:
        """Return the shape of the micro-batch to take from the front of these descending sizes."""
        longest = int(sizes[0])
        if longest > budget and not self.whole:
            return MicroBatchShape(1, longest, longest, lean=True)
        room = sys.maxsize if self.whole else min(budget, max(self.fastest, longest))
        real = sizes[: min(self.most_examples, room // int(sizes[-1]))].cumsum(dtype=np.int64)
        cost = real if self.packed else longest * np.arange(1, len(real) + 1)
        examples = int(np.count_nonzero((cost <= room) & (cost - real <= self.padding_slack)))
        is_nearly_all = examples < len(sizes) <= 4 * examples
        if self.packed and not self.whole and is_nearly_all and (total := sizes.sum()) < 2 * room:
            # Two halves give fewer distinct shapes than a small remainder does.
            examples = min(examples, int(np.searchsorted(real, total / 2)) + 1)
        positions = int(cost[examples - 1])
        return MicroBatchShape(examples, positions, longest, lean=positions > budget)

    def parts(self, sizes: NDArray[Any], budget: int, start: int = 0) -> Iterator[slice]:
        """Yield a slice for each micro-batch from `start` on."""
        while start < len(sizes):
            yield slice(start, start := start + self.first(sizes[start:], budget).examples)

    def positions(self, sizes: NDArray[Any]) -> int:
        return int(sizes.sum(dtype=np.int64)) if self.packed else int(sizes.max()) * len(sizes)

    def below(self, shape: MicroBatchShape) -> int | None:
        """Return the budget to try after `shape` did not fit, or None if nothing takes less memory."""
        if shape.examples > 1 and not self.whole:
            return max(shape.positions // 2, shape.longest)
        return None if shape.lean else shape.positions - 1


class Batching(NamedTuple):
    """A pass cuts with this batcher. Its budget of positions begins at `start`, and may grow to `top`."""

    batcher: MicroBatcher
    start: int
    top: int


@dataclass
class Budget:
    """A budget of positions shrinks on an OOM and grows back, more warily each time that fails."""

    positions: int
    top: int
    regrow_after: int
    _calm: int = 0
    _just_grew: bool = False

    def shrink(self, positions: int) -> None:
        if self._just_grew:
            self.regrow_after *= 2
        self.positions, self._calm, self._just_grew = min(positions, self.positions), 0, False

    def succeed(self) -> None:
        self._calm += 1
        if self._calm >= self.regrow_after:
            self._just_grew = self.positions < self.top
            self.positions, self._calm = min(max(2 * self.positions, 1), self.top), 0


def longest_first(sizes: NDArray[Any]) -> NDArray[np.int64]:
    return np.argsort(-sizes, kind="stable")


class WorstCases:
    """This class finds the most demanding micro-batches that the data can produce."""

    def __init__(self, sizes: NDArray[Any], batch_size: int, batcher: MicroBatcher) -> None:
        self._sizes, self._batcher = sizes, batcher
        self._most = min(batch_size, batcher.most_examples)
        self.longest, self.shortest = int(sizes.argmax()), int(sizes.argmin())
        sample = np.append(np.arange(0, len(sizes), len(sizes) // _SAMPLE + 1), [self.shortest, self.longest])
        self._distinct, first = np.unique(sizes[sample], return_index=True)
        self._examples = sample[first]
        self.top = self._top()
        self.ceiling = self.positions(self.top)
        # This is the worst micro-batch that cannot be cut.
        self.uncuttable = self.top if batcher.whole else np.array([self.longest])

    def positions(self, indices: Indices) -> int:
        return self._batcher.positions(self._sizes[indices])

    def budgets(self) -> list[int]:
        """Return ascending budgets, each exactly filled by its worst case, up to one that no step exceeds."""
        smallest = int(self._distinct[0]) * (self._most if self._batcher.whole else 1)
        steps = int(np.log(self.ceiling / smallest) / np.log(_RATIO)) + 2
        limits = np.geomspace(smallest, self.ceiling, steps).round().astype(np.int64)
        return sorted(
            {
                self.positions(self.within(int(limit)))
                for limit in [*limits, max(self._distinct[-1], smallest)]
            }
        )

    def within(self, budget: int) -> Indices:
        """Return the budget's worst case: as many copies as it takes of the longest example that it takes."""
        if budget >= self.ceiling:
            return self.top
        if self._batcher.whole:
            fitting = np.count_nonzero(self._distinct <= budget // self._most)
            return np.full(self._most, self._examples[max(int(fitting) - 1, 0)])
        chosen: list[int] = []
        while budget >= self._distinct[0] and len(chosen) < self._most:
            rank = np.searchsorted(self._distinct, budget, side="right") - 1
            copies = min(budget // int(self._distinct[rank]), self._most - len(chosen))
            chosen += [self._examples[rank]] * copies
            budget = (budget - copies * int(self._distinct[rank])) if self._batcher.packed else 0
        return np.array(chosen, np.int64)

    def _top(self) -> Indices:
        # A step that spans two shuffles can be larger than the data.
        copies = -(-self._most // len(self._sizes))
        distinct = -(-self._most // copies)
        threshold = np.partition(self._sizes, -distinct)[-distinct]
        above = np.flatnonzero(self._sizes > threshold)
        longest = np.repeat(np.append(above, [np.argmax(self._sizes == threshold)] * distinct), copies)[
            : self._most
        ]
        if self._batcher.packed:
            return longest.astype(np.int64)
        most_positions = self._sizes[longest].sum(dtype=np.int64) + self._batcher.padding_slack
        return np.full(int(min(np.ceil(most_positions / self._distinct[-1]), self._most)), self.longest)


def largest_fitting(
    sizes: Sequence[int], fits: Callable[[int], bool], known_fit: int = 0, known_fail: int | None = None
) -> int:
    """Return the largest of the ascending `sizes` that fits, or 0 if none does.

    The largest is tried first, so it takes one attempt when everything fits. Bounds known from
    elsewhere narrow the search, but the answer has always been tried here.
    """
    failed = sum(known_fail is None or size < known_fail for size in sizes)
    believed = sum(size <= known_fit for size in sizes[:failed]) - 1
    proven, retreat = -1, 1
    while failed - proven > 1:
        if believed >= failed:  # A size at the very edge fits only sometimes, so we look just below it.
            believed, retreat = failed - retreat, 2 * retreat
        low = max(proven, believed)
        index = failed - 1 if failed in (len(sizes), low + 1) else (low + failed) // 2
        if fits(sizes[index]):
            proven = index
        else:
            failed = index
    return sizes[proven] if proven >= 0 else 0
