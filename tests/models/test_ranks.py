"""Every model gives the same answer on one, two and three devices, or says why it uses one."""

import pytest

from tests.rig import distance

SHARED = [
    *("Base", "SparseEmbedding", "SparseWithOurOptimizer", "SparseBuffer", "ExpandedBuffer", "OneHugeTable"),
    *("OptimizerWithModes", "Adapter", "FrozenBackbone", "OneLogit", "DefaultLossOfOneLogit", "Squeezed"),
    *("Pretrained", "SoftLabels", "UndefinedMetric", "LongText", "UnknownSizes", "Tagger", "PaddedWithZeros"),
    *("PaddedOnTheLeft", "ManyClasses", "OwnMetricOfManyClasses", "HeavyWeights", "HeavyWithOwnOptimizer"),
    *("LargeBuffer", "MappedWeights", "MappedData", "MaskedTokens", "Compiled", "UnreadParameter"),
]
DRAWING = ["ManyDraws", "MaskedInCollate"]
ALONE = [
    *("Contrastive", "Ranking", "Triplet", "HardestHalf", "Teacher", "MeanLoss", "MovingAverage", "Mixup"),
    *("BatchNormNet", "UnmaskedPadding", "MixupAtTimes", "NumpyNoise", "CannotBeRecomputed"),
    *("ExtraState", "GrowingBuffer"),
]
QUICK = ("SparseEmbedding", "Squeezed", "Contrastive", "ManyDraws")


def each(names):
    return [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in names]


def compare(train, name, numbers=(2, 3), **keys):
    one, *others = (train(name, devices_per_trial=number, **keys) for number in (1, *numbers))
    for other in others:
        print(
            f"{name} on {other['devices']}: weights differ by {distance(other.weights(), one.weights()):.1e}"
        )
        assert distance(other.weights(), one.weights()) < 1e-4
        assert other["val_loss"] == pytest.approx(one["val_loss"], rel=1e-4)
        assert other.ending.value == pytest.approx(one.ending.value, rel=1e-4)
        assert not other["restarts"] and "answer_may_differ" not in other.history.attributes
    return others


@pytest.mark.parametrize("name", each(SHARED))
def test_its_steps_are_shared(train, name):
    assert [trial["devices"] for trial in compare(train, name)] == [2, 3]


@pytest.mark.parametrize("name", each(DRAWING))
def test_one_that_draws_is_shared_once_its_micro_batches_are_fixed(train, name):
    assert [trial["devices"] for trial in compare(train, name, max_micro_batch=3)] == [2, 3]
    (whole,) = compare(train, name, [2])
    assert whole["devices"] == 1 and "set max_micro_batch" in whole.said[0]


@pytest.mark.parametrize("name", each(ALONE))
def test_a_coupled_one_says_that_it_uses_one_device(train, name):
    (trial,) = compare(train, name, [2])
    assert trial["devices"] == 1 and any("uses one device of 2, since" in line for line in trial.said)
