"""A record has any number of labels. Its flag for each is 1 or 0, or NaN where nobody knows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from hpsearch.config.study import Direction
from hpsearch.data_options import TargetKind
from hpsearch.errors import InputError
from hpsearch.targets import metrics
from hpsearch.targets.label_cells import LabelCells, are_flags, is_missing
from hpsearch.targets.metrics import Array
from hpsearch.targets.numbers import as_matrices
from hpsearch.targets.target import Target, over_columns, with_chances
from hpsearch.util.text import listed

if TYPE_CHECKING:
    from torch import Tensor

MAX_FLAGS = 2**29  # Lists take a flag in memory for each record and label.
_RARE = 10


@dataclass(frozen=True)
class Multilabel(Target):
    separator: str = ""
    """It stands between the labels of a list in one cell, and is empty if each label has a column."""
    never_empty: bool = False
    """If every training record has a label, at least one is always predicted."""

    kind: ClassVar[TargetKind] = "multilabel"
    directions: ClassVar[Mapping[str, Direction]] = {
        "jaccard": "maximize",
        "f1_macro": "maximize",
        "auroc": "maximize",
        "auprc": "maximize",
    }

    @classmethod
    def found_in(cls, sources: Mapping[str, LabelCells]) -> Self:
        train = sources["train"].with_vectors_spread()
        if len(train.names) > 1 or (not train.first_non_number and are_flags(train.numbers)):
            return cls(train.names)
        lists = (items for cells in sources.values() for items in _lists(cells, train.separator))
        if not (labels := sorted({label for items in lists for label in items or ()})):
            raise InputError(f"{train.source}: no record has a label in {train.origin}")
        return cls(labels, train.separator)

    def parse(self, cells: LabelCells) -> Array:
        cells = cells.with_vectors_spread()
        if len(cells.names) == 1 and (self.separator or len(self.labels) > 1):
            return self._parse_lists(cells)
        if cells.first_non_number:
            raise InputError(
                f"{cells.first_non_number} is neither 0 nor 1; correct it, or leave the cell empty"
            )
        if not are_flags(flags := cells.columns_named(self.labels)):
            odd = flags[(flags != 0) & (flags != 1) & ~np.isnan(flags)][0]
            raise InputError(
                f"{cells.source}: {odd:g} in {cells.origin} is neither 0 nor 1; "
                'leave a cell empty where the answer is unknown, or set data.target = "number"'
            )
        return flags

    def _parse_lists(self, cells: LabelCells) -> Array:
        if (size := len(cells.indices) * len(self.labels)) > MAX_FLAGS:
            raise InputError(
                f"{cells.source}: its records times the {len(self.labels):,} labels are {size:,}, "
                f"and the limit is {MAX_FLAGS:,}; leave out the rarest labels"
            )
        lists = _lists(cells, self.separator or ";")
        index = {label: place for place, label in enumerate(self.labels)}
        self._require_known({label for items in lists for label in items or ()}, cells.source)
        table = np.zeros((len(lists) + 1, len(index)), np.float32)  # The last row is for an empty cell.
        for row, items in zip(table, lists, strict=False):
            row[:] = np.nan if items is None else 0
            row[[index[label] for label in items or ()]] = 1
        return table[cells.indices]

    def strata(self, targets: Array) -> Array:
        """A record's rarest label is its stratum."""
        strata, has = np.zeros(len(targets), np.int32), targets == 1
        for label in np.argsort(-has.sum(0), kind="stable"):
            strata[has[:, label]] = label + 1
        return strata

    def fitted(self, targets: Array) -> Self:
        return replace(self, never_empty=bool((targets == 1).reshape(len(targets), -1).any(1).all()))

    def summary(self) -> str:
        return f"any of {len(self.labels):,} labels"

    def cells(self, targets: Array) -> dict[str, Any]:
        return {
            name: "" if np.isnan(flag) else int(flag) for name, flag in zip(self.labels, targets, strict=True)
        }

    def sizes(self, targets: Array) -> dict[str, int]:
        return dict(zip(self.labels, (targets == 1).sum(0).tolist(), strict=True))

    def warnings(self, splits: Mapping[str, Array]) -> Iterator[str]:
        if rare := [label for label, size in self.sizes(splits["train"]).items() if size < _RARE]:
            yield f"labels with fewer than {_RARE} training records cannot be learned well: {listed(rare)}"

    def loss(self, outputs: "Tensor", targets: "Tensor") -> tuple["Tensor", "Tensor"]:
        from torch.nn.functional import binary_cross_entropy_with_logits

        logits, flags = as_matrices(outputs, targets)
        known = ~flags.isnan()
        total = binary_cross_entropy_with_logits(logits, flags.nan_to_num(), known.float(), reduction="sum")
        return total, known.sum()

    def score(self, metric: str, outputs: Array, targets: Array) -> float:
        if metric == "jaccard":
            return metrics.jaccard(self._predicted(outputs), targets.reshape(len(targets), -1))
        return metrics.mean_of_defined(self._label_scores(metric, outputs, targets))

    def by_label(self, outputs: Array, targets: Array) -> dict[str, dict[str, float]]:
        scores = {
            name: self._label_scores(name, outputs, targets)
            for name in ("precision", "recall", "f1", "auroc", "auprc")
        }
        scores["records"] = over_columns(lambda _, true: int((true == 1).sum()), outputs, targets)
        return metrics.by_name(self.names(outputs[0].size), scores)

    def baseline(self, targets: Array) -> Array:
        flags = targets.reshape(len(targets), -1)
        odds = ((flags == 1).sum(0) + 1e-6) / ((flags == 0).sum(0) + 1e-6)
        return np.broadcast_to(np.log(odds), flags.shape)

    def columns(self, outputs: Array, probabilities: bool) -> dict[str, Sequence[Any]]:
        predicted = self._predicted(outputs)
        names, separator = self.names(predicted.shape[1]), self.separator or ";"
        columns: dict[str, Sequence[Any]] = {
            "prediction": [
                separator.join(str(names[n]) for n in np.flatnonzero(row).tolist()) for row in predicted
            ]
        }
        if probabilities:
            chances = _chances(outputs).round(6).T.tolist()
            columns |= {f"p_{name}": p for name, p in zip(names, chances, strict=True)}
        return columns

    def predicted(self, outputs: Array) -> Iterable[int]:
        return np.flatnonzero(self._predicted(outputs)).tolist() or [int(outputs.argmax())]

    def on_both_scales(self, outputs: Array, column: int) -> Array:
        return with_chances(outputs[:, column])

    def _predicted(self, outputs: Array) -> Array:
        """The likeliest labels are predicted, as many as give the highest expected Jaccard index."""
        chances = _chances(outputs)
        ordered = -np.sort(-chances, axis=1)
        both, sizes = ordered.cumsum(1), np.arange(1, chances.shape[1] + 1)
        expected = both / (sizes + both[:, -1:] - both)
        least = np.take_along_axis(ordered, expected.argmax(1)[:, None], 1)
        has_any = self.never_empty | (expected.max(1) > (1 - chances).prod(1))
        return np.asarray((chances >= least) & has_any[:, None])

    def _label_scores(self, metric: str, outputs: Array, targets: Array) -> list[float]:
        if ranking := {"auroc": metrics.roc_area, "auprc": metrics.average_precision}.get(metric):
            return over_columns(lambda scores, true: ranking(scores, true == 1), outputs, targets)
        score = {"precision": metrics.precision, "recall": metrics.recall}.get(metric, metrics.f1)
        return over_columns(lambda found, true: score(found, true == 1), self._predicted(outputs), targets)


def _chances(logits: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -logits.reshape(len(logits), -1).astype(float))))


def _lists(cells: LabelCells, separator: str) -> list[list[str] | None]:
    """A text that says that its labels are unknown gives None."""
    # Another file may have a separator of its own.
    lists = cells.lists(separator if cells.separator == " " else None)
    texts = [text.lower() for text in cells.texts]
    return [
        [] if text in ("none", "-") else None if is_missing(text) else items
        for text, items in zip(texts, lists, strict=True)
    ]
