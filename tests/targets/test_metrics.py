import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics

from hpsearch.targets.metrics import classification_metrics
from hpsearch.targets.multilabel import Multilabel
from hpsearch.targets.numbers import Numbers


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


@pytest.mark.parametrize("seed", range(6))
def test_those_of_numbers_equal_scipys_and_scikit_learns_on_the_known_values(seed):
    rng = np.random.default_rng(seed)
    targets = rng.normal(1000, 5, (80, 1 + seed % 3)).round()  # with ties
    outputs = (targets + rng.normal(1, 4, targets.shape)).round()
    targets[rng.random(targets.shape) < 0.2 * (seed % 2)] = np.nan
    columns = [
        (true[true == true], found[true == true]) for true, found in zip(targets.T, outputs.T, strict=True)
    ]
    references = {
        "spearman": lambda *pair: stats.spearmanr(*pair).statistic,
        "pearson": lambda *pair: stats.pearsonr(*pair).statistic,
        "r2": metrics.r2_score,
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
    }
    expected = {name: np.mean([score(*pair) for pair in columns]) for name, score in references.items()}
    assert Numbers().metrics(outputs, targets) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(6))
def test_those_of_several_labels_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    targets = (rng.random((90, 2 + seed)) < 0.3).astype(float)
    logits = (2 * targets - 1 + rng.normal(0, 1.5, targets.shape)).round(1)
    said = [cell.split(";") for cell in Multilabel().columns(logits, False)["prediction"]]
    said = np.array([[str(label) in row for label in range(2 + seed)] for row in said])
    assert Multilabel().metrics(logits, targets) == pytest.approx(
        {
            "jaccard": metrics.jaccard_score(targets, said, average="samples", zero_division=1),
            "f1_macro": metrics.f1_score(targets, said, average="macro"),
            "auroc": metrics.roc_auc_score(targets, logits),
            "auprc": metrics.average_precision_score(targets, logits),
        }
    )


@pytest.mark.parametrize(
    ("chances", "never_empty", "labels"),
    [
        ([0.9, 0.2, 0.01], False, "a"),
        ([0.45, 0.01, 0.45], False, "a;c"),
        ([0.3, 0.01, 0.02], False, ""),
        ([0.01, 0.3, 0.02], True, "b"),
    ],
)
def test_the_predicted_labels_are_the_best_bet(chances, never_empty, labels):
    logits = torch.tensor([chances]).logit().numpy()
    assert Multilabel([*"abc"], never_empty=never_empty).columns(logits, False) == {"prediction": [labels]}


def test_an_unknown_label_counts_neither_way():
    targets = np.array([[1, np.nan], [0, 1], [1, 0], [0, np.nan]])
    for guess in -5, 5:
        logits = np.where(targets == targets, 10 * targets - 5, guess)
        assert set(Multilabel().metrics(logits, targets).values()) == {1}


def test_a_constant_prediction_scores_zero_and_a_constant_column_is_left_out():
    targets = np.array([[1.0, 7], [2, 7], [3, 7]])
    assert Numbers().score("spearman", np.ones((3, 2)), targets) == 0
    assert Numbers().score("r2", targets, targets) == 1


@pytest.mark.parametrize("target", [Numbers(centres=[0, 9], spreads=[1, 3]), Multilabel()])
def test_a_missing_target_gives_no_loss_and_no_gradient(target):
    outputs = torch.tensor([[0.5, 2], [1, 3]], requires_grad=True)
    total, weight = target.loss(outputs, torch.tensor([[1, np.nan], [0, 1]]))
    total.backward()
    assert weight == 3 and total.isfinite()
    assert (outputs.grad != 0).tolist() == [[True, False], [True, True]]
