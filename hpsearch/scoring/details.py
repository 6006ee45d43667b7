"""A trial records these details of its best validation, for the report, the summary and predictions."""

import math
from typing import Any

import numpy as np

from hpsearch.protocol.events import BY_LABEL, CONFUSION, FOLDS, SCATTER, TEMPERATURE
from hpsearch.scoring.outputs import Classified
from hpsearch.scoring.validation import Scored
from hpsearch.targets.metrics import Array, auroc, prediction_metrics
from hpsearch.targets.target import Target
from hpsearch.tasks.task import Task, defines, target_of

_FOLDS = 20
_MOST_CELLS = 5000
_MOST_LABELS = 100
_MOST_COLUMNS, _MOST_POINTS = 4, 400


def details(task: Task, scored: Scored, metric: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if classified := scored.classified:
        found[CONFUSION] = _confusion_cells(classified)
        found[FOLDS] = _class_folds(task, classified, scored.loss, metric)
        # If the metric is the loss, a calibrated model would not give its trial's value.
        if not task.study.task and metric != "loss":
            found[TEMPERATURE] = classified.calibration.temperature()
    elif columns := scored.in_columns(task):
        target = target_of(task)
        if metric != "loss" and not defines(task, "metrics"):
            values = [
                target.score(metric, *(part[rows] for part in columns)) for rows in _folds(len(columns[0]))
            ]
            if all(map(math.isfinite, values)):
                found[FOLDS] = values
        if target.kind == "number":
            found[SCATTER] = _scatter(target, *columns)
        elif columns[0].shape[1] <= _MOST_LABELS:
            found[BY_LABEL] = target.by_label(*columns)
    return {key: value for key, value in found.items() if value}


def _folds(count: int) -> list[Array]:
    """Cut the examples into equal parts. The metric's noise follows from its values on them."""
    return np.array_split(np.random.default_rng(0).permutation(count), _FOLDS) if count >= 2 * _FOLDS else []


def _class_folds(task: Task, found: Classified, loss: float, metric: str) -> list[float]:
    folds = _folds(len(found.targets))
    if metric == "loss":
        is_cross_entropy = math.isclose(found.losses.mean(), loss, rel_tol=0.01)
        return [float(found.losses[rows].mean()) for rows in folds if is_cross_entropy]
    if defines(task, "metrics"):
        return []
    if metric == "auroc" and found.probabilities is not None:
        return [auroc(found.probabilities, found.targets, rows) for rows in folds]
    return [
        prediction_metrics(found.predictions[rows], found.targets[rows], found.classes)[metric]
        for rows in folds
    ]


def _confusion_cells(classified: Classified) -> list[list[int]]:
    """Return [true class, predicted class, count] for each nonzero cell, or nothing if there are too many."""
    cells, counts = np.unique(
        classified.targets * classified.classes + classified.predictions, return_counts=True
    )
    rows: list[list[int]] = np.column_stack([*np.divmod(cells, classified.classes), counts]).tolist()
    return rows if len(rows) <= _MOST_CELLS else []


def _scatter(target: Target, outputs: Array, targets: Array) -> dict[str, list[list[float]]]:
    found = {}
    for name, predicted, measured in zip(
        target.names(outputs.shape[1])[:_MOST_COLUMNS], outputs.T, targets.T, strict=False
    ):
        known = np.flatnonzero(np.isfinite(measured) & np.isfinite(predicted))
        rows = np.random.default_rng(0).permutation(known)[:_MOST_POINTS]
        found[str(name)] = [[float(f"{column[row]:.5g}") for column in (measured, predicted)] for row in rows]
    return found
