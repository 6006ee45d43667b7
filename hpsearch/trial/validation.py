"""A model's loss and metrics on a set of examples."""

import numpy as np
import torch
from torch import Tensor

from hpsearch.errors import InputError, nearest
from hpsearch.tasks.task import Loss
from hpsearch.trial.batching import longest_first
from hpsearch.trial.passes import EvaluationPass
from hpsearch.trial.setup import Examples


def evaluate(evaluation: EvaluationPass, examples: Examples) -> Loss:
    """The total loss and weight, with any outputs and targets in the dataset's order."""
    order = longest_first(examples.sizes)
    total = weight = 0.0
    gathered: dict[str, Tensor] = {}
    start = 0
    for loss, piece in evaluation.losses(examples, order):
        total, weight = total + float(loss.sum), weight + float(loss.weight)
        rows = torch.from_numpy(order[start : start + piece.examples])
        start += piece.examples
        for name, part in (("outputs", loss.outputs), ("targets", loss.targets)):
            if part is None:
                continue
            if name not in gathered:
                gathered[name] = part.new_empty(len(order), *part.shape[1:])
            if part.shape != (len(rows), *gathered[name].shape[1:]):
                raise InputError(f"a Loss's {name} must have one row for each example, all of one shape")
            gathered[name][rows] = part
    return Loss(
        torch.tensor(total, dtype=torch.float64), weight, gathered.get("outputs"), gathered.get("targets")
    )


def measure(evaluation: EvaluationPass, examples: Examples, wanted: str) -> dict[str, float]:
    task, result = evaluation.learner.task, evaluate(evaluation, examples)
    metrics = {"loss": float(result.sum / result.weight)}
    if wanted == "loss" or not np.isfinite(metrics["loss"]):
        return metrics
    if result.outputs is None or result.targets is None:
        raise InputError(
            f"metric {wanted!r} needs {type(task).__name__}.loss to return "
            'Loss(sum, weight, outputs, targets); or set metric = "loss"'
        )
    metrics |= {
        name: float(value)
        for name, value in task.metrics(examples.dataset, result.outputs, result.targets).items()
    }
    if wanted not in metrics:
        raise InputError(f"unknown metric {wanted!r}; {nearest(wanted, metrics)}")
    return metrics
