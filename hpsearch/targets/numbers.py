"""One or more numbers for each record, of which some may be missing."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from hpsearch.config.data import TargetKind
from hpsearch.config.study import Direction
from hpsearch.errors import InputError
from hpsearch.targets import metrics
from hpsearch.targets.label_cells import Answers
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
_FAR = 30  # times the range that holds most values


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
    def found_in(cls, sources: Mapping[str, Answers]) -> Self:
        train = sources["train"].in_columns(are_amounts=True)
        for name, column in zip(train.names, cls(train.names).parse(train).T, strict=True):
            if not np.nanmin(column, initial=np.inf) < np.nanmax(column, initial=-np.inf):
                raise InputError(f"{train.source}: {quoted(name)} needs two different numbers to learn from")
        return cls(train.names)

    def parse(self, answers: Answers) -> Array:
        answers = answers.in_columns(are_amounts=True)
        if answers.first_text:
            raise InputError(f"{answers.first_text} is not a number; correct it, or leave the cell empty")
        if answers.first_comma and answers.commas_may_group:
            raise InputError(
                f"{answers.first_comma} has a comma for thousands or for decimals; "
                "remove it, or write a point"
            )
        return answers.columns_named(self.labels)

    def is_known(self, targets: Array) -> Array:
        return np.asarray(~np.isnan(targets).all(1))

    def strata(self, targets: Array) -> Array:
        """Tenths of the first column."""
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
            spreads=[(len(column) and float(column.std())) or 1.0 for column in columns],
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
            known = column[~np.isnan(column)]
            low, middle, high = np.quantile(known, [0.05, 0.5, 0.95]) if len(known) else (0, 0, 0)
            far = known[np.abs(known - middle).argmax()] if len(known) else 0
            if high > low and abs(far - middle) > _FAR * (high - low):
                yield (
                    f"most of {quoted(name)} lies between {low:.4g} and {high:.4g}, so values like "
                    f"{far:.4g} will rule the loss; leave missing values empty, or take logarithms"
                )

    def in_units(self, outputs: "Tensor") -> "Tensor":
        rows = outputs.float().reshape(len(outputs), -1)
        return rows * _beside(rows, self.spreads) + _beside(rows, self.centres)

    def loss(self, outputs: "Tensor", targets: "Tensor") -> tuple["Tensor", "Tensor"]:
        """The squared error, in spreads."""
        outputs, targets = in_one_shape(outputs, targets)
        known = ~targets.isnan()
        errors = (outputs - targets.nan_to_num()) / _beside(outputs, self.spreads) * known
        return errors.square().sum(), known.sum()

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


def in_one_shape(outputs: "Tensor", targets: "Tensor") -> tuple["Tensor", "Tensor"]:
    """As [record, column]. Broadcasting would pair every output with every target."""
    rows = [part.float().reshape(len(part), -1) for part in (outputs, targets)]
    if rows[0].shape != rows[1].shape:
        raise InputError(
            f"the model must return a number for each target, but the outputs are shaped "
            f"{tuple(outputs.shape)} and the targets {tuple(targets.shape)}"
        )
    return rows[0], rows[1]


def _rounded(value: float) -> float:
    """To what 32 bits hold."""
    return float(f"{value:.7g}")


def _beside(rows: "Tensor", values: Sequence[float]) -> "Tensor | float":
    import torch

    return values[0] if len(values) == 1 else torch.tensor(values).to(rows.device, non_blocking=True)


def _score(metric: str, found: Array, true: Array) -> float:
    return _SCORES[metric](found.astype(float), true.astype(float)) if len(true) else math.nan
