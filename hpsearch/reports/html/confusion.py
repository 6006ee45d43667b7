"""This module holds a trial's confusion matrix on the validation split."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from optuna.trial import FrozenTrial

from hpsearch.protocol.events import CONFUSION


@dataclass(frozen=True)
class Confusion:
    cells: dict[tuple[int, int], int]  # The key is the true and the predicted class. Zeros are left out.
    labels: list[str]

    @classmethod
    def of(cls, trial: FrozenTrial, labels: list[str]) -> "Confusion | None":
        cells = {(true, predicted): count for true, predicted, count in trial.system_attrs.get(CONFUSION, [])}
        return cls(cells, labels) if cells else None

    @cached_property
    def classes(self) -> list[int]:
        """Return the classes that occur in the split or in the predictions."""
        return sorted({index for cell in self.cells for index in cell})

    @cached_property
    def totals(self) -> Counter[int]:
        """Count the examples of each true class."""
        totals: Counter[int] = Counter()
        for (true, _), count in self.cells.items():
            totals[true] += count
        return totals

    def name(self, index: int) -> str:
        return self.labels[index] if index < len(self.labels) else str(index)

    def share(self, true: int, predicted: int) -> float:
        """Return the cell's share of the true class's examples."""
        return self.cells.get((true, predicted), 0) / max(self.totals[true], 1)

    def mistakes(self) -> list[tuple[int, int]]:
        """Return the cells of wrong predictions, the most frequent first."""
        return sorted((cell for cell in self.cells if cell[0] != cell[1]), key=lambda cell: -self.cells[cell])
