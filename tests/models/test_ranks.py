"""Every model gives the same answer on one, two and three devices, or says why it uses one."""

import pytest
import torch
from torch.utils._pytree import tree_leaves

from hpsearch.training.saving import tensors
from tests.rig import distance

SHARED = [
    *("Base", "SparseEmbedding", "SparseWithOurOptimizer", "SparseBuffer", "ExpandedBuffer", "OneHugeTable"),
    *("OptimizerWithModes", "FrozenBackbone", "OneLogit", "DefaultLossOfOneLogit", "Squeezed"),
    *(
        "GrowingBuffer",
        "ExtraState",
        "SoftLabels",
        "UndefinedMetric",
        "LongText",
        "UnknownSizes",
        "Tagger",
        "PaddedWithZeros",
    ),
    *("PaddedOnTheLeft", "ManyClasses", "OwnMetricOfManyClasses", "HeavyWeights", "HeavyWithOwnOptimizer"),
    *("LargeBuffer", "MappedWeights", "MappedData", "MaskedTokens", "Compiled", "UnreadParameter"),
]
DRAWING = ["ManyDraws", "MaskedInCollate", "Pretrained"]
ALONE = [
    *("Contrastive", "Ranking", "Triplet", "HardestHalf", "Teacher", "MeanLoss", "MovingAverage", "Mixup"),
    *("BatchNormNet", "UnmaskedPadding", "MixupAtTimes", "NumpyNoise", "CannotBeRecomputed", "Adapter"),
]
KEYS = {"UndefinedMetric": {"params": {"epochs": 10}}}
QUICK = ("SparseEmbedding", "Squeezed", "Contrastive", "ManyDraws")


def each(names):
    return [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in names]


def weights(trial):
    assert trial.ending.outcome == "complete", trial.story
    saved = [one for one in tree_leaves(tensors.load(trial.ending.model)) if isinstance(one, torch.Tensor)]
    return torch.cat([one.to_dense().flatten().float() for one in saved])


def compare(train, name, numbers=(2, 3), one=None, **keys):
    keys |= {"options": {"classes": 50, "optimizer": "RMSprop"}} | KEYS.get(name, {})
    one, others = one or train(name, **keys), [train(name, devices_per_trial=n, **keys) for n in numbers]
    for other in others:
        difference = distance(weights(other), weights(one))
        print(f"{name} on {other['devices']}: weights differ by {difference:.1e}")
        assert difference < 1e-4 and other["val_loss"] == pytest.approx(one["val_loss"], rel=1e-4)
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
def test_a_coupled_one_says_that_it_uses_one_device(rig, monkeypatch, train, name):
    with monkeypatch.context() as patch:  # It takes the other's core, and threads change the rounding.
        patch.setattr(rig.launcher, "device", rig.launcher.device.model_copy(update={"threads": 2}))
        one = train(name)
    (trial,) = compare(train, name, [2], one)
    assert trial["devices"] == 1 and any("uses one device of 2, since" in line for line in trial.said)
