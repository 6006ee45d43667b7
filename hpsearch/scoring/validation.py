"""This module computes a model's loss and metrics on a set of examples."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from hpsearch.devices.runtime import Runtime
from hpsearch.errors import InputError, nearest
from hpsearch.scoring.outputs import Classified, OutputRows, as_classes, blocks, classify_rows, pool_windows
from hpsearch.targets.classes import Classes
from hpsearch.targets.metrics import Array
from hpsearch.tasks.task import Indices, Loss, Task, defines, target_of

MOST_FOR_AUROC = 2**28  # Beyond this many examples times classes, AUROC must be the study's metric.

Keep = Literal["nothing", "for AUROC", "classes", "all"]  # The middle two keep only a classifier's outputs.


class Evaluation(Protocol):
    """An evaluation runs a model on a dataset, in whatever micro-batches fit."""

    task: Task
    runtime: Runtime

    @property
    def dataset(self) -> Any: ...

    def run(self) -> Iterator[tuple[Indices, Loss]]:
        """Yield each micro-batch's rows, with its result."""

    def alone(self, indices: Indices) -> Loss:
        """Run these examples as one micro-batch."""


@dataclass
class Scored:
    """These are a model's or an ensemble's results. Any kept outputs and targets have a row per record."""

    loss: float
    outputs: Tensor | None = None
    targets: Tensor | None = None
    classified: Classified | None = None
    # If we padded the outputs or targets, this returns them with more padding.
    more_padded: Callable[[], tuple[Tensor | None, Tensor | None]] | None = None

    def in_columns(self, task: Task) -> tuple[Array, Array] | None:
        """Return outputs and targets as [record, column], if they are matching numbers or several labels."""
        if (
            self.outputs is None
            or self.targets is None
            or target_of(task).kind == "class"
            or self.more_padded
        ):
            return None
        outputs, targets = (part.reshape(len(part), -1).numpy() for part in (self.outputs, self.targets))
        return (outputs, targets.astype(np.float32, copy=False)) if outputs.shape == targets.shape else None


def score(evaluation: Evaluation, wanted: str, *, every: bool = False) -> tuple[dict[str, float], Scored]:
    """Return the loss and the `wanted` metric, or `every` one at hand, with the results behind them."""
    task = evaluation.task
    needs_outputs = wanted == "auroc" or ((every or wanted != "loss") and scores_outputs(task))
    scored = collect(evaluation, wanted, "all" if needs_outputs else "nothing")
    if not math.isfinite(scored.loss):
        return {"loss": scored.loss}, scored
    with evaluation.runtime.unlimited():
        classify(scored, evaluation, wanted, with_auroc=wanted == "auroc")
        has_more = every and (scored.targets is not None if scores_outputs(task) else scored.classified)
        found = metrics(evaluation, scored, wanted) if wanted != "loss" or has_more else {}
    return found | {"loss": scored.loss} if wanted == "loss" else {"loss": scored.loss} | found, scored


def collect(evaluation: Evaluation, wanted: str, keep: Keep) -> Scored:
    """Run the examples. Outputs that are not kept are reduced to a class each, as they come."""
    task, count = evaluation.task, len(evaluation.dataset)
    records, folder = task.records(evaluation.dataset), evaluation.runtime.folder
    outputs, targets = OutputRows("outputs", count, folder), OutputRows("targets", count, folder)
    total = weight = 0.0
    keeps: bool | None = None
    classified, are_classes = None, True
    may_be_classes = target_of(task).kind == "class"
    for rows, loss in evaluation.run():
        if loss.weight:
            total, weight = total + float(loss.sum), weight + float(loss.weight)
        pair = (
            as_classes(loss.outputs, loss.targets, expected=wanted in Classes.directions)
            if may_be_classes
            else None
        )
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
            for part in blocks(pair[0]):  # An OOM here, outside the pass, would need a restart.
                classified.put(rows[part], pair[0][part], pair[1][part])
        del loss, pair  # They would otherwise stay in memory through the next micro-batch.
    if not weight:
        raise InputError("no example that is scored has any weight in the loss; are all its targets masked?")

    with evaluation.runtime.unlimited():
        filling, left = _padding_of(evaluation, outputs, targets)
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


def classify(scored: Scored, evaluation: Evaluation, wanted: str, *, with_auroc: bool) -> None:
    """Find the classes in outputs that were kept."""
    if scored.outputs is not None and target_of(evaluation.task).kind == "class":
        folder = evaluation.runtime.folder if with_auroc else None
        expected = wanted in Classes.directions
        scored.classified = classify_rows(
            scored.outputs, scored.targets, expected=expected, auroc_folder=folder
        )


def metrics(evaluation: Evaluation, scored: Scored, wanted: str) -> dict[str, float]:
    task, name = evaluation.task, type(evaluation.task).__name__
    found: Mapping[str, float]
    if scores_outputs(task) and scored.outputs is not None and scored.targets is not None:
        evaluation.runtime.seed(0)  # A metric that samples must not depend on the last micro-batch.
        found = task.metrics(evaluation.dataset, scored.outputs, scored.targets)
    elif scored.classified:
        found = scored.classified.metrics()
    else:
        shapes = "" if scores_outputs(task) else ", with a row of logits and a class for each example"
        raise InputError(
            f"metric {wanted!r} needs {name}.loss to return Loss(sum, weight, outputs, targets){shapes}; "
            f'or set metric = "loss"{", or write " + name + ".metrics" if shapes else ""}'
        )
    if wanted not in (*found, "loss"):
        raise InputError(f"unknown metric {wanted!r}; {nearest(wanted, [*found, 'loss'])}")
    if scored.more_padded and wanted in found:
        evaluation.runtime.seed(0)
        again = task.metrics(evaluation.dataset, *scored.more_padded())[wanted]  # type: ignore[arg-type]
        if not np.isclose(float(found[wanted]), float(again), rtol=1e-5, atol=0, equal_nan=True):
            raise InputError(
                f"{name}.metrics counts padded positions, so {wanted} would depend on how examples are "
                "batched; leave out the places where the targets are padding"
            )
    return {key: float(value) for key, value in found.items()}


def scores_outputs(task: Task) -> bool:
    """Return whether the task's metrics need the outputs themselves, not just each example's class."""
    return defines(task, "metrics") or target_of(task).kind != "class"


def _padding_of(evaluation: Evaluation, outputs: OutputRows, targets: OutputRows) -> tuple[float, bool]:
    """Return the task's padding value and whether it pads on the left, by batching unequal examples."""
    if not (outputs.is_ragged or targets.is_ragged):
        return 0, False
    parts = sorted((targets if targets.is_ragged else outputs).parts, key=lambda part: math.prod(part[1]))
    short = parts[0][0][-1:]

    def tensors_of(indices: Indices) -> list[Any]:
        if targets.is_ragged:
            return [evaluation.alone(indices).targets]
        return tree_leaves(evaluation.task.batch(evaluation.dataset, indices, indices))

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
