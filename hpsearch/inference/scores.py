"""A classifier's figures, class by class, with their uncertainty and a baseline."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpsearch.tasks.metrics import Array, auroc, class_counts, classification_metrics, prediction_metrics

_MOST_CLASSES_IN_MATRIX = 1000


def details(log_probabilities: Array, targets: Array, labels: Sequence[str], metric: str) -> dict[str, Any]:
    classes, predictions = len(labels), log_probabilities.argmax(1)
    right, predicted, true = class_counts(predictions, targets, classes)
    shares = np.broadcast_to(true / len(targets), log_probabilities.shape)
    entropy = float(-np.log(shares[0, targets]).mean())
    by_class = {
        label: {
            "precision": _ratio(right[index], predicted[index]),
            "recall": _ratio(right[index], true[index]),
            "f1": _ratio(2 * right[index], predicted[index] + true[index]),
            "support": int(true[index]),
        }
        for index, label in enumerate(labels)
    }
    found: dict[str, Any] = {
        "interval": interval(log_probabilities, targets, metric),
        "majority_class": labels[int(true.argmax())],
        "baseline": classification_metrics(shares, targets) | {"loss": entropy},
        "labels": list(labels),
        "per_class": by_class,
    }
    if classes <= _MOST_CLASSES_IN_MATRIX:
        cells = np.bincount(targets * classes + predictions, minlength=classes**2)
        found["confusion_matrix"] = cells.reshape(classes, classes).tolist()
    return found


def interval(log_probabilities: Array, targets: Array, metric: str) -> list[float] | None:
    """95%: Wilson's for accuracy, a bootstrap over records for our other metrics."""
    total, predictions = len(targets), log_probabilities.argmax(1)
    if metric == "accuracy":
        # Not at the top, where every trial would carry it. `evaluate` has lifted the memory limit by now.
        from scipy.stats import binomtest

        right = int(np.sum(predictions == targets))
        return [float(bound) for bound in binomtest(right, total).proportion_ci(method="wilson")]
    if metric not in ("loss", "auroc", "mcc", "f1_macro"):
        return None

    def score(rows: Array) -> float:
        if metric == "loss":
            return float(-log_probabilities[rows, targets[rows]].mean())
        if metric == "auroc":
            return auroc(log_probabilities[rows], targets[rows])
        return prediction_metrics(predictions[rows], targets[rows], log_probabilities.shape[1])[metric]

    rng = np.random.default_rng(0)
    scores = [score(rng.integers(total, size=total)) for _ in range(1000 if total < 10_000 else 200)]
    return [float(bound) for bound in np.percentile(scores, [2.5, 97.5])]


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0
