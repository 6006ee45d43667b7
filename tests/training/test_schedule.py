import numpy as np
import pytest

from hpsearch.config.study import StudyConfig
from hpsearch.training.schedule import Schedule


def schedule(examples=10, study=None, seed=1, **params):
    defaults = {"batch_size": 4, "epochs": 2, "warmup_fraction": 0, "schedule": "constant", "decay_rate": 0.5}
    return Schedule(examples, defaults | params, StudyConfig(name="s", task="a:B", **study or {}), seed)


def test_each_epoch_has_every_example_once_in_a_new_order():
    steps = [schedule().examples(step) for step in range(6)]  # a new one each time, as after a restart
    assert [len(indices) for indices, _ in steps] == [4, 4, 2] * 2
    indices, seeds = (np.concatenate(part).tolist() for part in zip(*steps, strict=True))
    assert sorted(indices[:10]) == sorted(indices[10:]) == list(range(10))
    assert indices[:10] != indices[10:]
    assert len(set(seeds)) == 20


def test_short_epochs_go_on_through_the_same_shuffle():
    short = schedule(study={"examples_per_epoch": 7}, epochs=3)
    indices = np.concatenate([short.examples(step)[0] for step in range(short.steps)])
    assert (short.steps, len(indices)) == (6, 21)
    assert sorted(indices[:10]) == sorted(indices[10:20]) == list(range(10))


def test_a_full_batch_is_one_update_per_epoch():
    assert (schedule(batch_size="full").steps, schedule(batch_size=1000).batch_size) == (2, 10)


def test_learning_rates():
    cosine = schedule(schedule="cosine", warmup_fraction=1 / 3)
    assert [cosine.rate(step) for step in range(6)] == pytest.approx(
        [0.5, 1, 1, 0.853553, 0.5, 0.146447], abs=1e-6
    )
    assert [schedule(schedule="exponential").rate(step) for step in (0, 3, 6)] == [1, 0.5, 0.25]
    assert schedule(warmup_fraction=1, schedule="cosine").rate(5) == 1


def test_several_validations_an_epoch_include_its_end():
    often = schedule(20, {"validations_per_epoch": 2})
    assert [often.validations_by(step) for step in range(1, 11)] == [0, 0, 1, 1, 2, 2, 2, 3, 3, 4]
