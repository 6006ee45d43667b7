import numpy as np
import pytest
from sklearn import metrics

from hpsearch.tasks.metrics import classification_metrics


@pytest.mark.parametrize("seed", range(12))
def test_they_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    classes = 2 + seed % 4
    targets = np.append(rng.integers(classes, size=60), np.arange(classes))
    scores = rng.integers(1, 4, size=(len(targets), classes)) + np.eye(classes)[targets]  # with ties
    scores /= scores.sum(1, keepdims=True)
    predictions = scores.argmax(1)
    assert classification_metrics(scores, targets) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(targets, predictions),
            "f1_macro": metrics.f1_score(targets, predictions, average="macro"),
            "mcc": metrics.matthews_corrcoef(targets, predictions),
            "auroc": metrics.roc_auc_score(
                targets, scores[:, 1] if classes == 2 else scores, multi_class="ovr"
            ),
        }
    )


def test_one_class_alone_gives_numbers_not_nan():
    found = classification_metrics(np.array([[0.9, 0.1, 0], [0.8, 0.2, 0]]), np.array([0, 0]))
    assert found == {"accuracy": 1, "f1_macro": 1, "mcc": 0, "auroc": 0.5}
