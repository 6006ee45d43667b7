"""These metrics equal scikit-learn's and SciPy's. One that has no meaning for its targets is NaN.

Importing scikit-learn would cost each trial about as long as importing PyTorch. Its MCC also builds a
confusion matrix, which takes 1.6 GB for 10,000 classes.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

BLOCK = 2**18  # So many numbers are worked on at once, where there is one for each example and class.


# These score classes.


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
    """It counts for each class the right predictions, all predictions, and the records."""
    right, predicted, true = (
        np.bincount(values, minlength=classes).astype(float)
        for values in (targets[predictions == targets], predictions, targets)
    )
    return right, predicted, true


def auroc(probabilities: Array, targets: Array, rows: Array | slice = slice(None)) -> float:
    """Each class in these rows is scored against the rest, and averaged. One alone gives 0.5."""
    targets = targets[rows]
    present = np.unique(targets)
    if len(present) < 2:
        return 0.5
    scored = np.array([1]) if probabilities.shape[1] == 2 else present
    areas = []
    for labels in np.array_split(scored, min(len(scored) * len(targets) // BLOCK + 1, len(scored))):
        columns = probabilities[:, labels][rows].T
        areas += [roc_area(scores, targets == label) for scores, label in zip(columns, labels, strict=True)]
    return float(np.mean(areas))


# These score one label, given which records are positive.


def roc_area(scores: Array, positive: Array) -> float:
    """The area is the chance that a positive scores above a negative, with ties counting half."""
    negatives = np.sort(scores[~positive])
    beaten = sum(np.searchsorted(negatives, scores[positive], side).sum() for side in ("left", "right"))
    return _share(beaten, 2 * positive.sum() * len(negatives))


def average_precision(scores: Array, positive: Array) -> float:
    """The precision at a positive is the share of positives among the records that score as high."""
    hits = np.sort(scores[positive])
    right, called = (len(among) - np.searchsorted(among, hits) for among in (hits, np.sort(scores)))
    return _share((right / called).sum(), len(hits))


def precision(predicted: Array, positive: Array) -> float:
    return _share((predicted & positive).sum(), predicted.sum())


def recall(predicted: Array, positive: Array) -> float:
    return _share((predicted & positive).sum(), positive.sum())


def f1(predicted: Array, positive: Array) -> float:
    return _share(2 * (predicted & positive).sum(), predicted.sum() + positive.sum())


# This scores several labels together.


def jaccard(predicted: Array, targets: Array) -> float:
    """The index is averaged over the records. One that rightly has no label scores 1."""
    both, either = (predicted & (targets == 1)).sum(1), ((predicted & (targets == 0)) | (targets == 1)).sum(1)
    return float(np.where(either, both / np.maximum(either, 1), 1).mean())


# These score one column of numbers.


def pearson(found: Array, true: Array) -> float:
    """A constant prediction scores 0."""
    if not np.ptp(true) or not np.ptp(found):
        return 0.0 if np.ptp(true) else math.nan
    return float(np.corrcoef(found, true)[0, 1])


def spearman(found: Array, true: Array) -> float:
    return pearson(_ranks(found), _ranks(true)) if np.isfinite(found).all() else math.nan


def r2(found: Array, true: Array) -> float:
    return 1 - _share(np.square(found - true).mean(), true.var())


def rmse(found: Array, true: Array) -> float:
    return math.sqrt(np.square(found - true).mean())


def mae(found: Array, true: Array) -> float:
    return float(np.abs(found - true).mean())


def _ranks(values: Array) -> Array:
    """Ties get their mean rank."""
    _, places, sizes = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Array = (sizes.cumsum() - (sizes - 1) / 2)[places]
    return ranks


# These gather the scores of several columns.


def mean_of_defined(values: Sequence[float]) -> float:
    defined = [value for value in values if not math.isnan(value)]
    return _share(sum(defined), len(defined))


def by_name(names: Sequence[Any], scores: Mapping[str, Sequence[float]]) -> dict[str, dict[str, float]]:
    """`scores` has a list of the columns' scores for each metric. Those that are NaN are left out."""
    return {
        str(name): {
            metric: values[column] for metric, values in scores.items() if not math.isnan(values[column])
        }
        for column, name in enumerate(names)
    }


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan
