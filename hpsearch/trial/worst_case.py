"""The most demanding micro-batches that the data can produce."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpsearch.tasks.task import Indices
from hpsearch.trial.batching import Cutter

_RATIO = 1.1  # between neighbouring budgets: the probe's resolution
_SAMPLE = 10_000


class WorstCases:
    def __init__(self, sizes: NDArray[Any], batch_size: int, cutter: Cutter) -> None:
        self._sizes, self._cutter = sizes, cutter
        self._most = min(batch_size, cutter.most_examples)
        self.longest, self.shortest = int(sizes.argmax()), int(sizes.argmin())
        sample = np.append(np.arange(0, len(sizes), len(sizes) // _SAMPLE + 1), [self.shortest, self.longest])
        self._distinct, first = np.unique(sizes[sample], return_index=True)
        self._examples = sample[first]
        self.top = self._top()
        self.ceiling = self.positions(self.top)

    def positions(self, indices: Indices) -> int:
        sizes = self._sizes[indices]
        return int(sizes.sum(dtype=np.int64)) if self._cutter.packed else int(sizes.max()) * len(sizes)

    def budgets(self) -> list[int]:
        """Ascending budgets, each exactly filled by its worst case, up to one that no step exceeds."""
        smallest = int(self._distinct[0])
        steps = int(np.log(self.ceiling / smallest) / np.log(_RATIO)) + 2
        limits = np.geomspace(smallest, self.ceiling, steps).round().astype(np.int64)
        return sorted({self.positions(self.within(int(limit))) for limit in [*limits, self._distinct[-1]]})

    def within(self, budget: int) -> Indices:
        """As many copies as the budget takes of the longest example that it takes."""
        if budget >= self.ceiling:
            return self.top
        chosen: list[int] = []
        while budget >= self._distinct[0] and len(chosen) < self._most:
            rank = np.searchsorted(self._distinct, budget, side="right") - 1
            copies = min(budget // int(self._distinct[rank]), self._most - len(chosen))
            chosen += [self._examples[rank]] * copies
            budget = (budget - copies * int(self._distinct[rank])) if self._cutter.packed else 0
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
        if self._cutter.packed:
            return longest.astype(np.int64)
        most_positions = self._sizes[longest].sum(dtype=np.int64) + self._cutter.padding_slack
        return np.full(int(min(np.ceil(most_positions / self._distinct[-1]), self._most)), self.longest)
