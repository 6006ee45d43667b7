"""A `Target` holds all that differs from one kind of target to another."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from hpsearch.config.study import Direction
from hpsearch.data_options import TargetKind
from hpsearch.errors import InputError
from hpsearch.targets.label_cells import LabelCells
from hpsearch.targets.metrics import Array
from hpsearch.util.text import listed

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Target(ABC):
    """*Targets* are what a model should give and *outputs* what it gives. A record has a row of each."""

    labels: Sequence[str] = ()
    """They name the columns of the outputs. A task of the user's own may give none."""

    kind: ClassVar[TargetKind]
    directions: ClassVar[Mapping[str, Direction]]
    """Each of its metrics has one. The first metric is the default."""

    @property
    def default_metric(self) -> str:
        return next(iter(self.directions))

    # These methods serve reading and splitting.

    @classmethod
    @abstractmethod
    def found_in(cls, sources: Mapping[str, LabelCells]) -> Self:
        """`sources` has the cells of each split that is given as files, by its name."""

    @abstractmethod
    def parse(self, cells: LabelCells) -> Array:
        """It gives each record's targets."""

    def _require_known(self, labels: Iterable[str], source: str) -> None:
        if unknown := sorted(set(labels) - set(self.labels)):
            raise InputError(f"{source}: the model knows {listed(self.labels)}, but not {listed(unknown)}")

    def is_known(self, targets: Array) -> Array:
        """A record is known if it has any target."""
        return np.asarray(~np.isnan(targets).all(1))

    @abstractmethod
    def strata(self, targets: Array) -> Array:
        """Strata are numbered from 0, and every split should have them in proportion."""

    def fitted(self, targets: Array) -> Self:
        """A target may learn from the training split, as numbers learn their scale."""
        return self

    @abstractmethod
    def summary(self) -> str: ...

    @abstractmethod
    def cells(self, targets: Array) -> dict[str, Any]:
        """One record's targets become the cells of a table that `parse` would read."""

    def sizes(self, targets: Array) -> dict[str, int]:
        """Each label has its number of records."""
        return {}

    def ranges(self, targets: Array) -> dict[str, dict[str, float]]:
        """Each column of numbers has its min, median and max, and how many are missing."""
        return {}

    def warnings(self, splits: Mapping[str, Array]) -> Iterator[str]:
        """`splits` has the targets of each split, by its name."""
        yield from ()

    # These methods serve training.

    def in_units(self, outputs: "Tensor") -> "Tensor":
        """What a model returns may be on a scale of its own."""
        return outputs

    @abstractmethod
    def loss(self, outputs: "Tensor", targets: "Tensor") -> tuple["Tensor", "Tensor | float"]:
        """It gives the sum over the targets that are not missing, and their number."""

    # These methods serve scoring and predicting.

    @abstractmethod
    def score(self, metric: str, outputs: Array, targets: Array) -> float: ...

    def metrics(self, outputs: Array, targets: Array) -> dict[str, float]:
        return {metric: self.score(metric, outputs, targets) for metric in self.directions}

    def by_label(self, outputs: Array, targets: Array) -> dict[str, dict[str, float]]:
        """Each column may have figures of its own."""
        return {}

    def baseline(self, targets: Array) -> Array | None:
        """These are the outputs of a model that ignores its input."""
        return None

    @abstractmethod
    def columns(self, outputs: Array, probabilities: bool) -> dict[str, Sequence[Any]]:
        """`predict` writes these columns."""

    def predicted(self, outputs: Array) -> Iterable[int]:
        """These columns of one record's outputs make up its prediction."""
        return range(outputs.shape[1])

    def on_both_scales(self, outputs: Array, column: int) -> Array:
        """It gives a row of the column's predictions, and one of their log-odds if they are chances."""
        return np.stack([outputs[:, column]] * 2)

    def names(self, count: int) -> Sequence[Any]:
        return self.labels or range(count)

    def learned(self) -> dict[str, Any]:
        """With `kind` and `labels`, this is all that `restored_target` needs."""
        return {key: value for key, value in asdict(self).items() if key != "labels"}


def with_chances(log_odds: Array) -> Array:
    return np.stack([np.exp(-np.logaddexp(0, -log_odds)), log_odds])


def over_columns(score: Callable[[Array, Array], float], outputs: Array, targets: Array) -> list[float]:
    """Each column is scored on the records that have a value in it."""
    pairs = zip(outputs.reshape(len(outputs), -1).T, targets.reshape(len(targets), -1).T, strict=True)
    return [score(found[~np.isnan(true)], true[~np.isnan(true)]) for found, true in pairs]
