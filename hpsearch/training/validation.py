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
from hpsearch.targets import Classes
from hpsearch.targets.metrics import Array
from hpsearch.tasks.task import Indices, Task, target_of
from hpsearch.training.examples import Examples
from hpsearch.training.network import Network
from hpsearch.training.outputs import Classified, OutputRows, as_classes, blocks, classify_rows, pool_windows
from hpsearch.training.passes import EvaluationPass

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

    def in_columns(self, task: Task) -> tuple[Array, Array] | None:
        """Outputs and targets as [record, column], if they are numbers or several labels that match."""
        if (
            self.outputs is None
            or self.targets is None
            or target_of(task).kind == "class"
            or self.more_padded
        ):
            return None
        outputs, targets = (part.reshape(len(part), -1).numpy() for part in (self.outputs, self.targets))
        return (outputs, targets.astype(np.float32, copy=False)) if outputs.shape == targets.shape else None


def score(
    evaluation: EvaluationPass, examples: Examples, wanted: str, *, every: bool = False
) -> tuple[dict[str, float], Scored]:
    """The loss and the `wanted` metric by name, or `every` one at hand, and what they were made from."""
    task = evaluation.network.task
    needs_outputs = wanted == "auroc" or ((every or wanted != "loss") and scores_outputs(task))
    scored = collect(evaluation, examples, wanted, "all" if needs_outputs else "nothing")
    if not math.isfinite(scored.loss):
        return {"loss": scored.loss}, scored
    with evaluation.runtime.unlimited():
        classify(scored, evaluation.network, wanted, with_auroc=wanted == "auroc")
        has_more = every and (scored.targets is not None if scores_outputs(task) else scored.classified)
        found = metrics(task, examples, scored, wanted) if wanted != "loss" or has_more else {}
    return found | {"loss": scored.loss} if wanted == "loss" else {"loss": scored.loss} | found, scored


def collect(evaluation: EvaluationPass, examples: Examples, wanted: str, keep: Keep) -> Scored:
    """Run the examples. Outputs that are not kept are reduced to a class each, as they come."""
    network, count = evaluation.network, len(examples.sizes)
    records, folder = network.task.records(examples.dataset), evaluation.runtime.folder
    outputs, targets = OutputRows("outputs", count, folder), OutputRows("targets", count, folder)
    total = weight = 0.0
    keeps: bool | None = None
    classified, are_classes = None, True
    may_be_classes = target_of(network.task).kind == "class"
    for rows, loss in evaluation.run(examples):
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
            for part in blocks(pair[0]):  # an OOM here, outside the pass, would take a restart
                classified.put(rows[part], pair[0][part], pair[1][part])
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
    if scored.outputs is not None and target_of(network.task).kind == "class":
        folder = network.runtime.folder if with_auroc else None
        expected = wanted in Classes.directions
        scored.classified = classify_rows(
            scored.outputs, scored.targets, expected=expected, auroc_folder=folder
        )


def metrics(task: Task, examples: Examples, scored: Scored, wanted: str) -> dict[str, float]:
    name = type(task).__name__
    found: Mapping[str, float]
    if scores_outputs(task) and scored.outputs is not None and scored.targets is not None:
        found = task.metrics(examples.dataset, scored.outputs, scored.targets)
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
        again = task.metrics(examples.dataset, *scored.more_padded())[wanted]  # type: ignore[arg-type]
        if not np.isclose(float(found[wanted]), float(again), rtol=1e-5, atol=0, equal_nan=True):
            raise InputError(
                f"{name}.metrics counts padded positions, so {wanted} would depend on how examples are "
                "batched; leave out the places where the targets are padding"
            )
    return {key: float(value) for key, value in found.items()}


def has_own_metrics(task: Task) -> bool:
    return type(task).metrics is not Task.metrics


def scores_outputs(task: Task) -> bool:
    """Whether its metrics need the outputs themselves, and not just a class for each example."""
    return has_own_metrics(task) or target_of(task).kind != "class"


def _padding_of(
    network: Network, examples: Examples, outputs: OutputRows, targets: OutputRows
) -> tuple[float, bool]:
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
