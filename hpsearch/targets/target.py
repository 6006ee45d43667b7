"""All that differs from one kind of target to another."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from hpsearch.config.data import TargetKind
from hpsearch.config.study import Direction
from hpsearch.errors import InputError
from hpsearch.targets.label_cells import LabelCells
from hpsearch.targets.metrics import Array
from hpsearch.util.text import listed

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Target(ABC):
    """*Targets* are the right cells and *outputs* the model's, with a row of each for a record."""

    labels: Sequence[str] = ()
    """A name for each column of the outputs. A task of the user's own may give none."""

    kind: ClassVar[TargetKind]
    directions: ClassVar[Mapping[str, Direction]]
    """Of its metrics. The first is the default."""

    @property
    def default_metric(self) -> str:
        return next(iter(self.directions))

    # Reading

    @classmethod
    @abstractmethod
    def found_in(cls, sources: Mapping[str, LabelCells]) -> Self:
        """From the files of each split, by its name."""

    @abstractmethod
    def parse(self, cells: LabelCells) -> Array:
        """Each record's targets."""

    def _require_known(self, labels: Iterable[str], source: str) -> None:
        if unknown := sorted(set(labels) - set(self.labels)):
            raise InputError(f"{source}: the model knows {listed(self.labels)}, but not {listed(unknown)}")

    def is_known(self, targets: Array) -> Array:
        """Which records have any target."""
        return np.asarray(~np.isnan(targets).all(1))

    @abstractmethod
    def strata(self, targets: Array) -> Array:
        """Groups of records, numbered from 0, that every split should have in proportion."""

    def fitted(self, targets: Array) -> Self:
        """With what it learns from the training split."""
        return self

    @abstractmethod
    def summary(self) -> str: ...

    @abstractmethod
    def cells(self, targets: Array) -> dict[str, Any]:
        """One record's, as columns of a table that `parse` would read."""

    def sizes(self, targets: Array) -> dict[str, int]:
        """How many records have each label."""
        return {}

    def ranges(self, targets: Array) -> dict[str, dict[str, float]]:
        """Where each number lies."""
        return {}

    def warnings(self, splits: Mapping[str, Array]) -> Iterator[str]:
        """Given the targets of each split."""
        yield from ()

    # Training

    def in_units(self, outputs: "Tensor") -> "Tensor":
        """From what a model returns."""
        return outputs

    @abstractmethod
    def loss(self, outputs: "Tensor", targets: "Tensor") -> tuple["Tensor", "Tensor | float"]:
        """Summed over the targets that are not missing, and their number."""

    # Scoring and predicting

    @abstractmethod
    def score(self, metric: str, outputs: Array, targets: Array) -> float: ...

    def metrics(self, outputs: Array, targets: Array) -> dict[str, float]:
        return {metric: self.score(metric, outputs, targets) for metric in self.directions}

    def by_label(self, outputs: Array, targets: Array) -> dict[str, dict[str, float]]:
        """Figures for each column."""
        return {}

    def baseline(self, targets: Array) -> Array | None:
        """The outputs of a model that ignores its input."""
        return None

    @abstractmethod
    def columns(self, outputs: Array, probabilities: bool) -> dict[str, Sequence[Any]]:
        """What `predict` writes."""

    def names(self, count: int) -> Sequence[Any]:
        return self.labels or range(count)

    def learned(self) -> dict[str, Any]:
        """With `kind` and `labels`, all that `restored_target` needs."""
        return {key: value for key, value in asdict(self).items() if key != "labels"}


def over_columns(score: Callable[[Array, Array], float], outputs: Array, targets: Array) -> list[float]:
    """Each column's score, on the records that have a value in it."""
    pairs = zip(outputs.reshape(len(outputs), -1).T, targets.reshape(len(targets), -1).T, strict=True)
    return [score(found[~np.isnan(true)], true[~np.isnan(true)]) for found, true in pairs]
