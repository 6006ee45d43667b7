"""This module holds a model's outputs in memory that does not grow with examples times classes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hpsearch.devices import mapped
from hpsearch.errors import InputError
from hpsearch.scoring.calibration import Calibration
from hpsearch.targets.classes import as_logits
from hpsearch.targets.metrics import BLOCK, Array, auroc, prediction_metrics
from hpsearch.tasks.task import Indices


class OutputRows:
    """This keeps a row for each example in a file. Rows of different lengths are padded to the longest."""

    def __init__(self, name: str, count: int, folder: Path) -> None:
        self.values: Tensor | None = None
        self.parts: list[tuple[Indices, torch.Size]] = []
        self._name, self._count, self._folder = name, count, folder

    def put(self, rows: Indices, part: object) -> None:
        if part is None:
            return
        ndim = (
            part.ndim if self.values is None and isinstance(part, Tensor) else getattr(self.values, "ndim", 0)
        )
        if not isinstance(part, Tensor) or part.shape[:1] != (len(rows),) or part.ndim != ndim:
            raise InputError(f"a Loss's {self._name} must be a tensor with one row for each example")
        values = self._at_least(part.shape[1:], part.dtype)
        values[(slice(None), *map(slice, part.shape[1:]))][torch.from_numpy(rows)] = part.to(values.dtype)
        self.parts.append((rows, part.shape[1:]))

    @property
    def is_ragged(self) -> bool:
        return len({shape for _, shape in self.parts}) > 1

    def padded(self, filling: float, *, left: bool, more: int = 0) -> Tensor | None:
        """Return the rows padded with `filling`, and by `more` extra places in each varying dimension."""
        if self.values is None or not self.is_ragged:
            return self.values
        extents = zip(*(shape for _, shape in self.parts), strict=True)
        widest = [max(sizes) + (more if min(sizes) < max(sizes) else 0) for sizes in extents]
        values = mapped.zeros([self._count, *widest], self.values.dtype, self._folder).fill_(filling)
        for rows, shape in self.parts:
            index, held = torch.from_numpy(rows), (slice(None), *map(slice, shape))
            ends = [slice(full - size, None) for size, full in zip(shape, widest, strict=True)]
            values[(slice(None), *ends) if left else held][index] = self.values[held][index]
        return values

    def _at_least(self, shape: list[int] | torch.Size, dtype: torch.dtype) -> Tensor:
        old = self.values
        if old is None:
            dtype = torch.float32 if dtype in (torch.bfloat16, torch.float16) else dtype
            self.values = mapped.zeros([self._count, *shape], dtype, self._folder)
        elif (larger := (self._count, *map(max, shape, old.shape[1:]))) != old.shape:
            self.values = mapped.zeros(larger, old.dtype, self._folder)
            self.values[tuple(map(slice, old.shape))] = old
        assert self.values is not None
        return self.values


@dataclass
class Classified:
    """This holds all that the built-in metrics need of a classifier's outputs."""

    classes: int
    predictions: Array
    targets: Array
    losses: Array
    probabilities: Array | None = field(default=None, repr=False)  # Only AUROC needs these.
    calibration: Calibration = field(default_factory=Calibration, repr=False)

    @classmethod
    def blank(cls, count: int, classes: int) -> Self:
        return cls(classes, np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count))

    def put(self, rows: Indices | slice, logits: Tensor, targets: Tensor) -> None:
        losses = logits.float().logsumexp(1) - logits.gather(1, targets[:, None])[:, 0].float()
        self.predictions[rows], self.targets[rows] = logits.argmax(1).numpy(), targets.numpy()
        self.losses[rows] = losses.numpy()
        numbers = np.arange(*rows.indices(len(self.targets))) if isinstance(rows, slice) else rows
        self.calibration.add(logits, targets, numbers, len(self.targets))

    def metrics(self) -> dict[str, float]:
        found = prediction_metrics(self.predictions, self.targets, self.classes)
        return (
            found
            if self.probabilities is None
            else found | {"auroc": auroc(self.probabilities, self.targets)}
        )


def as_classes(outputs: object, targets: object, *, expected: bool) -> tuple[Tensor, Tensor] | None:
    """Return logits and classes, if these are such. Float targets count only if classes are `expected`."""
    if not (isinstance(outputs, Tensor) and isinstance(targets, Tensor) and outputs.ndim in (1, 2)):
        return None
    if not outputs.is_floating_point() or targets.numel() != len(outputs) or not targets.numel():
        return None
    logits, classes = as_logits(outputs), targets.flatten().long()
    if targets.is_floating_point() and not (expected and torch.equal(classes, targets.flatten())):
        return None
    return (logits, classes) if 0 <= classes.min() <= classes.max() < logits.shape[1] else None


def classify_rows(
    outputs: Tensor | None, targets: Tensor | None, *, expected: bool, auroc_folder: Path | None
) -> Classified | None:
    """Classify the rows. Keep their probabilities too, if there is a folder to keep them in."""
    found, probabilities = None, None
    if outputs is None or targets is None:
        return None
    for rows in blocks(outputs):
        if not (pair := as_classes(outputs[rows], targets[rows], expected=expected)):
            return None
        found = found or Classified.blank(len(outputs), pair[0].shape[1])
        found.put(rows, *pair)
        if auroc_folder:
            if probabilities is None:
                probabilities = mapped.zeros((len(outputs), found.classes), torch.float32, auroc_folder)
                found.probabilities = probabilities.numpy()
            probabilities[rows] = pair[0].float().softmax(1)
    return found


def pool_windows(
    outputs: Tensor, targets: Tensor | None, records: ArrayLike, folder: Path
) -> tuple[Tensor, Tensor | None]:
    """Return each record's mean outputs over its windows, and its target."""
    _, owners, counts = map(torch.from_numpy, np.unique(records, return_inverse=True, return_counts=True))
    pooled = mapped.zeros((len(counts), *outputs.shape[1:]), outputs.dtype, folder)
    for rows in blocks(outputs):
        pooled.index_add_(0, owners[rows], outputs[rows])
    pooled /= counts.view(-1, *[1] * (outputs.ndim - 1))
    return pooled, None if targets is None else targets[counts.cumsum(0) - 1]


def blocks(values: Tensor) -> Iterator[slice]:
    """Yield slices that cover the tensor's rows, a few at a time."""
    rows = max(BLOCK // max(values[:1].numel(), 1), 1)
    return (slice(start, start + rows) for start in range(0, len(values), rows))
