"""Classification metrics, as fractions. They equal scikit-learn's, which takes a second to import."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpsearch.config.study import Direction

Array = NDArray[Any]

BLOCK = 2**18  # numbers that are worked on at once, where there is one for each example and class

DIRECTIONS: dict[str, Direction] = {
    "loss": "minimize",
    "accuracy": "maximize",
    "mcc": "maximize",
    "f1_macro": "maximize",
    "auroc": "maximize",
}


def classification_metrics(probabilities: Array, targets: Array) -> dict[str, float]:
    metrics = prediction_metrics(probabilities.argmax(1), targets, probabilities.shape[1])
    return metrics | {"auroc": auroc(probabilities, targets)}


def prediction_metrics(predictions: Array, targets: Array, classes: int) -> dict[str, float]:
    right, predicted, true = class_counts(predictions, targets, classes)
    total = float(len(targets))
    spread = np.sqrt((total**2 - predicted @ predicted) * (total**2 - true @ true))
    seen = predicted + true > 0
    return {
        "accuracy": float(right.sum() / total),
        "f1_macro": float(np.mean(2 * right[seen] / (predicted + true)[seen])),
        "mcc": float((right.sum() * total - predicted @ true) / spread) if spread else 0.0,
    }


def class_counts(predictions: Array, targets: Array, classes: int) -> tuple[Array, Array, Array]:
    """For each class: how many were rightly predicted, how many predicted, how many there are."""
    right, predicted, true = (
        np.bincount(values, minlength=classes).astype(float)
        for values in (targets[predictions == targets], predictions, targets)
    )
    return right, predicted, true


def auroc(probabilities: Array, targets: Array, rows: Array | slice = slice(None)) -> float:
    """Of these rows: one class against the rest, averaged over the classes present; 0.5 if there is one."""
    targets = targets[rows]
    present = np.unique(targets)
    if len(present) < 2:
        return 0.5
    scored = np.array([1]) if probabilities.shape[1] == 2 else present
    areas = []
    for labels in np.array_split(scored, min(len(scored) * len(targets) // BLOCK + 1, len(scored))):
        columns = probabilities[:, labels][rows].T
        areas += [_area(scores, targets == label) for scores, label in zip(columns, labels, strict=True)]
    return float(np.mean(areas))


def _area(scores: Array, positive: Array) -> float:
    """The chance that a positive scores above a negative, ties counting half."""
    negatives = np.sort(scores[~positive])
    beaten = sum(np.searchsorted(negatives, scores[positive], side).sum() for side in ("left", "right"))
    return float(beaten / (2 * positive.sum() * len(negatives)))
