"""A record has one or more numbers, of which some may be missing."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from hpsearch.config.study import Direction
from hpsearch.data_options import TargetKind
from hpsearch.errors import InputError
from hpsearch.targets import metrics
from hpsearch.targets.label_cells import LabelCells
from hpsearch.targets.metrics import Array
from hpsearch.targets.target import Target, over_columns
from hpsearch.util.text import listed, quoted

if TYPE_CHECKING:
    from torch import Tensor

_SCORES: dict[str, Callable[[Array, Array], float]] = {
    "spearman": metrics.spearman,
    "pearson": metrics.pearson,
    "r2": metrics.r2,
    "rmse": metrics.rmse,
    "mae": metrics.mae,
}
_STRATA, _LEAST_IN_A_STRATUM = 10, 10
_FAR = 30  # A value is far at so many times the range that holds most values.


@dataclass(frozen=True)
class Numbers(Target):
    """A model returns how many spreads each number lies from its centre."""

    centres: Sequence[float] = (0,)
    spreads: Sequence[float] = (1,)

    kind: ClassVar[TargetKind] = "number"
    directions: ClassVar[Mapping[str, Direction]] = {
        name: "minimize" if name in ("rmse", "mae") else "maximize" for name in _SCORES
    }

    @classmethod
    def found_in(cls, sources: Mapping[str, LabelCells]) -> Self:
        train = sources["train"].with_vectors_spread(are_amounts=True)
        for name, column in zip(train.names, cls(train.names).parse(train).T, strict=True):
            if not np.nanmin(column, initial=np.inf) < np.nanmax(column, initial=-np.inf):
                raise InputError(f"{train.source}: {quoted(name)} needs two different numbers to learn from")
        return cls(train.names)

    def parse(self, cells: LabelCells) -> Array:
        cells = cells.with_vectors_spread(are_amounts=True)
        if cells.first_non_number:
            raise InputError(f"{cells.first_non_number} is not a number; correct it, or leave the cell empty")
        if cells.first_comma and cells.commas_may_mark_thousands:
            raise InputError(
                f"{cells.first_comma} has a comma for thousands or for decimals; remove it, or write a point"
            )
        return cells.columns_named(self.labels)

    def strata(self, targets: Array) -> Array:
        """The tenths of the first column are the strata."""
        first = targets[:, 0]
        ordered = np.sort(first[~np.isnan(first)])
        count = min(max(len(ordered) // _LEAST_IN_A_STRATUM, 1), _STRATA)
        edges = ordered[np.arange(1, count) * len(ordered) // count]
        return np.where(~np.isnan(first), np.searchsorted(edges, first, "right"), count).astype(np.int32)

    def fitted(self, targets: Array) -> Self:
        columns = [column[~np.isnan(column)].astype(float) for column in targets.reshape(len(targets), -1).T]
        return replace(
            self,
            centres=[float(column.mean()) if len(column) else 0.0 for column in columns],
            spreads=[(float(column.std()) or 1.0) if len(column) else 1.0 for column in columns],
        )

    def summary(self) -> str:
        amount = "a number" if len(self.labels) == 1 else f"{len(self.labels):,} numbers"
        return f"{amount} ({listed(self.labels)})"

    def cells(self, targets: Array) -> dict[str, Any]:
        return {
            name: "" if np.isnan(value) else _rounded(value)
            for name, value in zip(self.labels, targets, strict=True)
        }

    def ranges(self, targets: Array) -> dict[str, dict[str, float]]:
        found = {}
        for name, column in zip(self.labels, targets.T, strict=True):
            known = column[~np.isnan(column)]
            quantiles = map(_rounded, np.quantile(known, [0, 0.5, 1]) if len(known) else [])
            found[name] = dict(zip(["min", "median", "max"], quantiles, strict=False))
            found[name]["missing"] = len(column) - len(known)
        return found

    def warnings(self, splits: Mapping[str, Array]) -> Iterator[str]:
        for name, column in zip(self.labels, splits["train"].T, strict=True):
            if not len(known := column[~np.isnan(column)]):
                continue
            low, middle, high = np.quantile(known, [0.05, 0.5, 0.95])
            far = known[np.abs(known - middle).argmax()]
            if high > low and abs(far - middle) > _FAR * (high - low):
                yield (
                    f"most of {quoted(name)} lies between {low:.4g} and {high:.4g}, so values like "
                    f"{far:.4g} will rule the loss; leave missing values empty, or take logarithms"
                )

    def in_units(self, outputs: "Tensor") -> "Tensor":
        rows = outputs.float().reshape(len(outputs), -1)
        return rows * _on_device_of(rows, self.spreads) + _on_device_of(rows, self.centres)

    def loss(self, outputs: "Tensor", targets: "Tensor") -> tuple["Tensor", "Tensor"]:
        """The error is measured in spreads, so that the columns weigh the same."""
        outputs, targets = as_matrices(outputs, targets)
        known = ~targets.isnan()
        errors = (outputs - targets.nan_to_num()) / _on_device_of(outputs, self.spreads)
        return errors.where(known, 0).square().sum(), known.sum()

    def score(self, metric: str, outputs: Array, targets: Array) -> float:
        return metrics.mean_of_defined(over_columns(partial(_score, metric), outputs, targets))

    def by_label(self, outputs: Array, targets: Array) -> dict[str, dict[str, float]]:
        scores = {metric: over_columns(partial(_score, metric), outputs, targets) for metric in _SCORES}
        scores["records"] = over_columns(lambda _, true: len(true), outputs, targets)
        return metrics.by_name(self.names(outputs[0].size), scores)

    def baseline(self, targets: Array) -> Array:
        return np.broadcast_to(self.fitted(targets).centres, (len(targets), targets[0].size))

    def columns(self, outputs: Array, probabilities: bool) -> dict[str, Sequence[Any]]:
        values = [list(map(_rounded, column)) for column in outputs.reshape(len(outputs), -1).T]
        names = [f"prediction_{name}" for name in self.names(len(values))] if values[1:] else ["prediction"]
        return dict(zip(names, values, strict=True))


def as_matrices(outputs: "Tensor", targets: "Tensor") -> tuple["Tensor", "Tensor"]:
    """Both become [record, column], since broadcasting would pair every output with every target."""
    rows = [part.float().reshape(len(part), -1) for part in (outputs, targets)]
    if rows[0].shape != rows[1].shape:
        raise InputError(
            f"the model must return a number for each target, but the outputs are shaped "
            f"{tuple(outputs.shape)} and the targets {tuple(targets.shape)}"
        )
    return rows[0], rows[1]


def _rounded(value: float) -> float:
    """Seven digits are what 32 bits hold."""
    return float(f"{value:.7g}")


def _on_device_of(rows: "Tensor", values: Sequence[float]) -> "Tensor | float":
    import torch

    return values[0] if len(values) == 1 else torch.tensor(values).to(rows.device, non_blocking=True)


def _score(metric: str, found: Array, true: Array) -> float:
    return _SCORES[metric](found.astype(float), true.astype(float)) if len(true) else math.nan
