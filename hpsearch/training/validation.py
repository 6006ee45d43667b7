"""A model's loss and metrics on a set of examples."""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hpsearch.errors import InputError, nearest
from hpsearch.tasks.task import Loss, Task
from hpsearch.training.passes import EvaluationPass
from hpsearch.training.setup import Examples

_MOST_CELLS = 5000


def score(evaluation: EvaluationPass, examples: Examples, wanted: str) -> tuple[dict[str, float], Loss]:
    """The loss and the `wanted` metric by name, and the outputs and targets of each record."""
    task = evaluation.network.task
    result = pool_windows(evaluation.run(examples), task.records(examples.dataset))
    loss = float(result.sum / result.weight)
    if wanted == "loss" or not math.isfinite(loss):
        return {"loss": loss}, result
    return {"loss": loss} | task_metrics(task, examples, result, wanted), result


def task_metrics(task: Task, examples: Examples, result: Loss, wanted: str) -> dict[str, float]:
    if result.outputs is None or result.targets is None:
        raise InputError(
            f"metric {wanted!r} needs {type(task).__name__}.loss to return "
            'Loss(sum, weight, outputs, targets); or set metric = "loss"'
        )
    metrics = task.metrics(examples.dataset, result.outputs, result.targets)
    if wanted not in (*metrics, "loss"):
        raise InputError(f"unknown metric {wanted!r}; {nearest(wanted, [*metrics, 'loss'])}")
    return {name: float(value) for name, value in metrics.items()}


def pool_windows(result: Loss, records: ArrayLike | None) -> Loss:
    """With each record's mean outputs over its windows, and its target."""
    if records is None or result.outputs is None:
        return result
    windows = torch.from_numpy(np.unique(records, return_counts=True)[1])
    outputs = torch.segment_reduce(result.outputs, "mean", lengths=windows)
    return result._replace(
        outputs=outputs, targets=None if result.targets is None else result.targets[windows.cumsum(0) - 1]
    )


def classified(result: Loss) -> tuple[Tensor, Tensor] | None:
    """The logits and classes, if that is what the outputs and targets are."""
    outputs, targets = result.outputs, result.targets
    if outputs is None or targets is None or (outputs.ndim, targets.ndim) != (2, 1):
        return None
    if targets.is_floating_point() or targets.min() < 0 or targets.max() >= outputs.shape[1]:
        return None
    return outputs, targets.long()


def confusion_cells(result: Loss) -> list[list[int]]:
    """[true class, predicted class, count] for each cell that is not zero; none if there are too many."""
    if not (found := classified(result)):
        return []
    logits, targets = found
    cells, counts = torch.unique(targets * logits.shape[1] + logits.argmax(1), return_counts=True)
    rows = torch.stack([cells // logits.shape[1], cells % logits.shape[1], counts], dim=1)
    return rows.tolist() if len(rows) <= _MOST_CELLS else []
