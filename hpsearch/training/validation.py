"""A model's loss and metrics on a set of examples."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from hpsearch.errors import InputError, nearest
from hpsearch.tasks.metrics import DIRECTIONS, auroc, prediction_metrics
from hpsearch.tasks.task import Indices, Task
from hpsearch.training.examples import Examples
from hpsearch.training.network import Network
from hpsearch.training.outputs import Classified, Rows, as_classes, classify_rows, pool_windows
from hpsearch.training.passes import EvaluationPass

_MOST_CELLS = 5000
_FOLDS = 20
MOST_FOR_AUROC = 2**28  # examples times classes, beyond which it is computed only as the study's metric

Keep = Literal["nothing", "for AUROC", "classes", "all"]  # the middle two keep only a classifier's outputs


@dataclass
class Scored:
    """One model's results, or an ensemble's. Outputs and targets, if kept, have a row for each record."""

    loss: float
    outputs: Tensor | None = None
    targets: Tensor | None = None
    classified: Classified | None = None
    more_padded: Callable[[], tuple[Tensor | None, Tensor | None]] | None = None  # if we padded them


def score(
    evaluation: EvaluationPass, examples: Examples, wanted: str, *, every: bool = False
) -> tuple[dict[str, float], Scored]:
    """The loss and the `wanted` metric by name, or `every` one at hand, and what they were made from."""
    task = evaluation.network.task
    needs_outputs = wanted == "auroc" or ((every or wanted != "loss") and has_own_metrics(task))
    scored = collect(evaluation, examples, wanted, "all" if needs_outputs else "nothing")
    if not math.isfinite(scored.loss):
        return {"loss": scored.loss}, scored
    with evaluation.runtime.unlimited():
        classify(scored, evaluation.network, wanted, with_auroc=wanted == "auroc")
        has_more = every and (scored.targets is not None if has_own_metrics(task) else scored.classified)
        found = metrics(task, examples, scored, wanted) if wanted != "loss" or has_more else {}
    return found | {"loss": scored.loss} if wanted == "loss" else {"loss": scored.loss} | found, scored


def collect(evaluation: EvaluationPass, examples: Examples, wanted: str, keep: Keep) -> Scored:
    """Run the examples. Outputs that are not kept are reduced to a class each, as they come."""
    network, count = evaluation.network, len(examples.sizes)
    records, folder = network.task.records(examples.dataset), evaluation.runtime.folder
    outputs, targets = Rows("outputs", count, folder), Rows("targets", count, folder)
    total = weight = 0.0
    keeps: bool | None = None
    classified, are_classes = None, True
    for rows, loss in evaluation.run(examples):
        if loss.weight:
            total, weight = total + float(loss.sum), weight + float(loss.weight)
        pair = as_classes(loss.outputs, loss.targets, expected=_expects_classes(wanted))
        if keeps is None:
            small = pair and count * pair[0].shape[1] <= MOST_FOR_AUROC
            keeps = keep == "all" or bool(
                pair and (keep == "classes" or records is not None or (keep == "for AUROC" and small))
            )
        if keeps:
            outputs.put(rows, loss.outputs)
            targets.put(rows, loss.targets)
        elif are_classes := are_classes and pair is not None and len(pair[0]) == len(rows):
            assert pair
            classified = classified or Classified.blank(count, pair[0].shape[1])
            classified.put(rows, *pair)
        del loss, pair  # or they would stay through the next micro-batch
    if not weight:
        raise InputError("no example that is scored has any weight in the loss; are all its targets masked?")

    with evaluation.runtime.unlimited():
        filling, left = _padding_of(network, examples, outputs, targets)
        scored = Scored(
            total / weight,
            outputs.padded(0, left=left),
            targets.padded(filling, left=left),
            classified if are_classes else None,
        )
        if records is not None and scored.outputs is not None:
            scored.outputs, scored.targets = pool_windows(scored.outputs, scored.targets, records, folder)
        elif outputs.is_ragged or targets.is_ragged:
            scored.more_padded = lambda: (
                outputs.padded(0, left=left, more=1),
                targets.padded(filling, left=left, more=1),
            )
    return scored


def classify(scored: Scored, network: Network, wanted: str, *, with_auroc: bool) -> None:
    """Find the classes in outputs that were kept."""
    if scored.outputs is not None:
        folder = network.runtime.folder if with_auroc else None
        expected = _expects_classes(wanted)
        scored.classified = classify_rows(
            scored.outputs, scored.targets, expected=expected, auroc_folder=folder
        )


def metrics(task: Task, examples: Examples, scored: Scored, wanted: str) -> dict[str, float]:
    name = type(task).__name__
    found: Mapping[str, float]
    if has_own_metrics(task) and scored.outputs is not None and scored.targets is not None:
        found = task.metrics(examples.dataset, scored.outputs, scored.targets)
    elif scored.classified:
        found = scored.classified.metrics()
    else:
        shapes = "" if has_own_metrics(task) else ", with a row of logits and a class for each example"
        raise InputError(
            f"metric {wanted!r} needs {name}.loss to return Loss(sum, weight, outputs, targets){shapes}; "
            f'or set metric = "loss"{", or write " + name + ".metrics" if shapes else ""}'
        )
    if wanted not in (*found, "loss"):
        raise InputError(f"unknown metric {wanted!r}; {nearest(wanted, [*found, 'loss'])}")
    if scored.more_padded and wanted in found:
        again = task.metrics(examples.dataset, *scored.more_padded())[wanted]  # type: ignore[arg-type]
        if not np.isclose(float(found[wanted]), float(again), rtol=1e-5, atol=0, equal_nan=True):
            raise InputError(
                f"{name}.metrics counts padded positions, so {wanted} would depend on how examples are "
                "batched; leave out the places where the targets are padding"
            )
    return {key: float(value) for key, value in found.items()}


def has_own_metrics(task: Task) -> bool:
    return type(task).metrics is not Task.metrics


def confusion_cells(classified: Classified) -> list[list[int]]:
    """[true class, predicted class, count] for each cell that is not zero; none if there are too many."""
    cells, counts = np.unique(
        classified.targets * classified.classes + classified.predictions, return_counts=True
    )
    rows: list[list[int]] = np.column_stack([*np.divmod(cells, classified.classes), counts]).tolist()
    return rows if len(rows) <= _MOST_CELLS else []


def fold_values(task: Task, scored: Scored, metric: str) -> list[float]:
    """The metric on equal parts of the examples, from which its noise follows. Only for our own metrics."""
    found = scored.classified
    if not found or len(found.targets) < 2 * _FOLDS:
        return []
    folds = np.array_split(np.random.default_rng(0).permutation(len(found.targets)), _FOLDS)
    if metric == "loss":
        is_cross_entropy = math.isclose(found.losses.mean(), scored.loss, rel_tol=0.01)
        return [float(found.losses[rows].mean()) for rows in folds if is_cross_entropy]
    if has_own_metrics(task):
        return []
    if metric == "auroc" and found.probabilities is not None:
        return [auroc(found.probabilities, found.targets, rows) for rows in folds]
    return [
        prediction_metrics(found.predictions[rows], found.targets[rows], found.classes)[metric]
        for rows in folds
    ]


def _expects_classes(metric: str) -> bool:
    return metric != "loss" and metric in DIRECTIONS


def _padding_of(network: Network, examples: Examples, outputs: Rows, targets: Rows) -> tuple[float, bool]:
    """What the task pads targets with, and whether on the left: seen with a short example beside a longer."""
    if not (outputs.is_ragged or targets.is_ragged):
        return 0, False
    parts = sorted((targets if targets.is_ragged else outputs).parts, key=lambda part: math.prod(part[1]))
    short = parts[0][0][-1:]

    def tensors_of(indices: Indices) -> list[Any]:
        if targets.is_ragged:
            return [network.evaluate(examples.dataset, indices, lean=True).targets]
        return tree_leaves(network.task.batch(examples.dataset, indices, indices))

    for other in next(rows for rows, shape in parts if shape != parts[0][1])[:, None]:
        for alone, together in zip(tensors_of(short), tensors_of(np.append(other, short)), strict=False):
            if isinstance(alone, Tensor) and alone.ndim and alone.shape[1:] != together.shape[1:]:
                left = not torch.equal(together[-1][tuple(map(slice, alone.shape[1:]))], alone[0])
                return together[-1].flatten()[0 if left else -1].item(), left
    if targets.is_ragged:
        raise InputError(
            "a Loss's targets differ in shape from one micro-batch to the next, but not by padding"
        )
    return 0, False
