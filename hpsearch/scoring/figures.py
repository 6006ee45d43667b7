"""This module works out a model's figures, label by label, with their uncertainty and a baseline."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hpsearch.scoring.outputs import Classified
from hpsearch.targets.metrics import Array, auroc, class_counts, prediction_metrics
from hpsearch.targets.target import Target

_MOST_CLASSES_IN_MATRIX = 1000


def for_classes(
    classified: Classified, labels: Sequence[str], metric: str, figures: Mapping[str, float]
) -> dict[str, Any]:
    """Describe a classifier. A task's own figure gets an interval and a baseline only if it matches ours."""
    classes, predictions, targets = len(labels), classified.predictions, classified.targets
    right, predicted, true = class_counts(predictions, targets, classes)
    entropy = float(-np.log(true[targets] / len(targets)).mean())
    majority = prediction_metrics(np.full(len(targets), true.argmax()), targets, classes)
    by_class = {
        label: {
            "precision": _ratio(right[index], predicted[index]),
            "recall": _ratio(right[index], true[index]),
            "f1": _ratio(2 * right[index], predicted[index] + true[index]),
            "support": int(true[index]),
        }
        for index, label in enumerate(labels)
    }
    ours = prediction_metrics(predictions, targets, classes) | {"loss": float(classified.losses.mean())}
    if classified.probabilities is not None and "auroc" in figures:
        ours["auroc"] = auroc(classified.probabilities, targets)
    differing = {
        name
        for name in ours.keys() & figures
        if not math.isclose(ours[name], figures[name], rel_tol=1e-3, abs_tol=1e-6)
    }
    baseline = majority | {"auroc": 0.5, "loss": entropy}
    found: dict[str, Any] = {
        "interval": None if metric in differing else _around(figures[metric], interval(classified, metric)),
        "majority_class": labels[int(true.argmax())],
        "baseline": {name: value for name, value in baseline.items() if name not in differing},
        "labels": list(labels),
        "per_class": by_class,
    }
    if classes <= _MOST_CLASSES_IN_MATRIX:
        cells = np.bincount(targets * classes + predictions, minlength=classes**2)
        found["confusion_matrix"] = cells.reshape(classes, classes).tolist()
    return found


def for_columns(target: Target, outputs: Array, targets: Array, metric: str) -> dict[str, Any]:
    """Describe a model of numbers or several labels. The baseline is the best guess that ignores input."""
    constant = target.baseline(targets)
    assert constant is not None
    found: dict[str, Any] = {
        "baseline": target.metrics(constant, targets),
        "labels": list(target.labels),
        "interval": None,
    }
    if metric != "loss":
        bounds = _bootstrap(lambda rows: target.score(metric, outputs[rows], targets[rows]), len(targets))
        found["interval"] = _around(target.score(metric, outputs, targets), bounds)
    return found | {"per_label": target.by_label(outputs, targets)}


def interval(classified: Classified, metric: str) -> list[float] | None:
    """Return a 95% interval: Wilson's for accuracy, and a bootstrap over records for our other metrics."""
    predictions, targets, total = classified.predictions, classified.targets, len(classified.targets)
    if metric == "accuracy":
        # At the top, this import would burden every trial. `evaluate` has lifted the memory limit by now.
        from scipy.stats import binomtest

        right = int(np.sum(predictions == targets))
        return [float(bound) for bound in binomtest(right, total).proportion_ci(method="wilson")]
    if metric not in ("loss", "auroc", "mcc", "f1_macro"):
        return None

    def score(rows: Array) -> float:
        if metric == "loss":
            return float(classified.losses[rows].mean())
        if metric == "auroc":
            assert classified.probabilities is not None
            return auroc(classified.probabilities, targets, rows)
        return prediction_metrics(predictions[rows], targets[rows], classified.classes)[metric]

    return _bootstrap(score, total)


def _around(estimate: float, bounds: list[float] | None) -> list[float] | None:
    """Widen the bounds to hold the estimate, since resamples that lack rare classes bias a macro average."""
    return None if bounds is None else [min(bounds[0], estimate), max(bounds[1], estimate)]


def _bootstrap(score: Callable[[Array], float], total: int) -> list[float] | None:
    rng = np.random.default_rng(0)
    scores = [score(rng.integers(total, size=total)) for _ in range(1000 if total < 10_000 else 200)]
    defined = [value for value in scores if not math.isnan(value)]
    return [float(bound) for bound in np.percentile(defined, [2.5, 97.5])] if defined else None


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0
