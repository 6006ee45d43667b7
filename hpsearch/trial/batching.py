"""Cutting examples into micro-batches that stay within a budget of positions."""

import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MOST_EXAMPLES = 65_535  # some CUDA kernels give each example a grid row, and there are no more


class Piece(NamedTuple):
    """One micro-batch's shape."""

    examples: int
    positions: int
    longest: int
    recompute: bool = False

    def __str__(self) -> str:
        examples = "1 example" if self.examples == 1 else f"{self.examples:,} examples"
        return examples + (f" ({self.positions:,} positions)" if self.positions != self.examples else "")


@dataclass(frozen=True)
class Cutter:
    """A micro-batch stays within the budget. An example above it goes alone, recomputed if possible."""

    packed: bool
    most_examples: int
    padding_slack: float
    can_recompute: bool
    fastest: int = sys.maxsize  # positions; a larger micro-batch may fit, but is slower

    def first(self, sizes: NDArray[Any], budget: int) -> Piece:
        """The micro-batch to take from the front of these descending sizes."""
        longest = int(sizes[0])
        if longest > budget:
            return Piece(1, longest, longest, self.can_recompute)
        budget = min(budget, max(self.fastest, longest))
        real = sizes[: min(self.most_examples, budget // int(sizes[-1]))].cumsum(dtype=np.int64)
        cost = real if self.packed else longest * np.arange(1, len(real) + 1)
        examples = int(np.count_nonzero((cost <= budget) & (cost - real <= self.padding_slack)))
        if self.packed and examples < len(sizes) <= 4 * examples and (total := sizes.sum()) < 2 * budget:
            # Two halves rather than a small remainder: fewer distinct shapes.
            examples = min(examples, int(np.searchsorted(real, total / 2)) + 1)
        return Piece(examples, int(cost[examples - 1]), longest)

    def below(self, piece: Piece) -> int | None:
        """The budget to try after `piece` did not fit; None if nothing takes less memory."""
        if piece.examples > 1:
            return max(piece.positions // 2, piece.longest)
        return piece.positions - 1 if self.can_recompute and not piece.recompute else None


@dataclass
class Budget:
    """Positions per micro-batch. It shrinks on an OOM and grows back, more warily each time that fails."""

    positions: int
    top: int
    patience: int
    _calm: int = 0
    _just_grew: bool = False

    def shrink(self, positions: int) -> None:
        if self._just_grew:
            self.patience *= 2
        self.positions, self._calm, self._just_grew = min(positions, self.positions), 0, False

    def succeed(self) -> None:
        self._calm += 1
        if self._calm >= self.patience:
            self._just_grew = self.positions < self.top
            self.positions, self._calm = min(max(2 * self.positions, 1), self.top), 0


def longest_first(sizes: NDArray[Any]) -> NDArray[np.int64]:
    return np.argsort(-sizes, kind="stable")
