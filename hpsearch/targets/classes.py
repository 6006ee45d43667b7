"""Each record has one class."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from hpsearch.config.study import Direction
from hpsearch.data_options import TargetKind
from hpsearch.errors import InputError
from hpsearch.targets.label_cells import MAX_CLASSES, NO_LABEL, LabelCells, is_missing, number_in
from hpsearch.targets.metrics import Array, classification_metrics
from hpsearch.targets.target import Target, with_chances
from hpsearch.util.text import listed

if TYPE_CHECKING:
    from torch import Tensor


class LabelsLookLikeIds(InputError):
    """The wrong column was taken, so there is nothing to describe."""


@dataclass(frozen=True)
class Classes(Target):
    kind: ClassVar[TargetKind] = "class"
    directions: ClassVar[Mapping[str, Direction]] = {
        "accuracy": "maximize",
        "mcc": "maximize",
        "f1_macro": "maximize",
        "auroc": "maximize",
    }

    @classmethod
    def found_in(cls, sources: Mapping[str, LabelCells]) -> Self:
        counts = {name: class_sizes(cells) for name, cells in sources.items()}
        train = counts["train"]
        refuse_ids(sources["train"])
        if len(train) < 2:
            raise InputError(
                f"{sources['train'].source}: two classes are needed, and it has only {listed([*train])}"
            )
        for name, classes in counts.items():
            unknown = [label for label in classes if label not in train]
            if 2 * sum(classes[label] for label in unknown) >= classes.total():
                raise InputError(
                    f"{sources[name].source}: its labels {listed(unknown)} are not among "
                    f"those of the training data, {listed([*train])}"
                )
        return cls(sorted({label for classes in counts.values() for label in classes}))

    def parse(self, cells: LabelCells) -> Array:
        self._require_known(class_sizes(cells), cells.source)
        index = {label: target for target, label in enumerate(self.labels)}
        table = np.array([*(index.get(text, NO_LABEL) for text in cells.texts), NO_LABEL], np.int32)
        return table[cells.indices]

    def is_known(self, targets: Array) -> Array:
        return np.asarray(targets != NO_LABEL)

    def strata(self, targets: Array) -> Array:
        return targets

    def summary(self) -> str:
        return f"{len(self.labels):,} classes"

    def cells(self, targets: Array) -> dict[str, Any]:
        return {"label": self.labels[int(targets)]}

    def sizes(self, targets: Array) -> dict[str, int]:
        counts = np.bincount(targets, minlength=len(self.labels)).tolist()
        return {label: size for label, size in zip(self.labels, counts, strict=True) if size}

    def warnings(self, splits: Mapping[str, Array]) -> Iterator[str]:
        markers = [label for label in self.labels if is_missing(label)]
        if markers and len(self.labels) > len(markers) + 1 and None not in map(number_in, self.labels):
            yield f"{listed(markers)} counts as a class; leave a cell empty to skip its record"
        for name in "train", "validation":
            if absent := sorted(set(self.labels) - self.sizes(splits[name]).keys()):
                yield f"the {name} split has no record of {listed(absent)}"

    def loss(self, outputs: "Tensor", targets: "Tensor") -> tuple["Tensor", float]:
        from torch.nn.functional import cross_entropy

        logits, are_classes = as_logits(outputs), True
        if logits is not outputs:
            are_classes = targets.numel() == len(logits) and bool(((targets == 0) | (targets == 1)).all())
            targets = targets.flatten().long()
        elif targets.is_floating_point():  # Cross-entropy takes any numbers for probabilities.
            shaped = targets.shape == logits.shape
            are_classes = shaped and bool(((targets.sum(1) - 1).abs() < 0.02).all() & (targets >= 0).all())
        if not are_classes:
            raise InputError(
                f"the default loss is a classifier's, but the targets are not classes of outputs shaped "
                f'{tuple(outputs.shape)}. Give the task target = "number" or target = "multilabel", '
                "or a loss of its own"
            )
        return cross_entropy(logits, targets, reduction="sum"), len(targets)

    def score(self, metric: str, outputs: Array, targets: Array) -> float:
        return self.metrics(outputs, targets)[metric]

    def metrics(self, outputs: Array, targets: Array) -> dict[str, float]:
        return classification_metrics(_softmax(outputs, np.float32), targets.ravel().astype(np.int64))

    def columns(self, outputs: Array, probabilities: bool) -> dict[str, Sequence[Any]]:
        scores = _softmax(outputs, np.float64)
        names = self.names(scores.shape[1])
        columns: dict[str, Sequence[Any]] = {
            "prediction": [names[index] for index in scores.argmax(1).tolist()],
            "confidence": scores.max(1).round(6).tolist(),
        }
        if probabilities:
            columns |= {f"p_{name}": p for name, p in zip(names, scores.round(6).T.tolist(), strict=True)}
        return columns

    def predicted(self, outputs: Array) -> Iterable[int]:
        return [int(outputs.argmax())]

    def on_both_scales(self, outputs: Array, column: int) -> Array:
        return with_chances(outputs[:, column] - np.logaddexp.reduce(np.delete(outputs, column, 1), 1))


def as_logits(outputs: "Tensor") -> "Tensor":
    """Each class gets a column. A single logit for an example is that of the second class of two."""
    from torch.nn.functional import pad

    return pad(outputs.reshape(-1, 1), (1, 0)) if outputs.shape[1:] in ((), (1,)) else outputs


def _softmax(outputs: Array, precision: type[np.floating]) -> Array:
    import torch

    return as_logits(torch.from_numpy(outputs.astype(precision))).softmax(1).numpy()


def class_sizes(cells: LabelCells) -> Counter[str]:
    """The classes are sorted by their labels."""
    if len(cells.names) > 1:
        raise InputError(f"{cells.source}: a class is in one column, and the labels are in {cells.origin}")
    known = cells.indices[cells.indices != NO_LABEL]
    if len(known) and not cells.texts:
        raise InputError(f"{cells.source}: {cells.origin} passes the limit of {MAX_CLASSES:,} classes")
    counts = np.bincount(known, minlength=len(cells.texts)).tolist()
    return Counter({label: size for label, size in sorted(zip(cells.texts, counts, strict=True)) if size})


def refuse_ids(cells: LabelCells) -> None:
    sizes = class_sizes(cells)
    if sizes.total() >= 20 and sum(size == 1 for size in sizes.values()) > 0.8 * sizes.total():
        as_numbers = "" if cells.first_non_number else ', or data.target = "number"'
        raise LabelsLookLikeIds(
            f"{cells.source}: {cells.origin} looks like an id or a measurement, not a class: it has "
            f"{len(sizes):,} values in {sizes.total():,} records; "
            f"set data.label_column or data.label_pattern{as_numbers}"
        )
