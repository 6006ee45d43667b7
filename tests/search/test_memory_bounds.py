from types import SimpleNamespace

import pytest

from hpsearch.config.space import TRAINING
from hpsearch.protocol.jobs import Knowledge
from hpsearch.search import memory_bounds
from hpsearch.storage.leases import PROBED
from tests.rig import CPU

SMALL = {"filters": 32, "layers": 2, "norm": "layer", "optimizer": "adamw", "learning_rate": 0.1}


def definition(size_parameters=("filters", "layers", "norm")):
    config = SimpleNamespace(precision="auto")
    return SimpleNamespace(
        description=SimpleNamespace(size_parameters=size_parameters, training_parameters=list(TRAINING)),
        config=config,
        space={},
    )


@pytest.mark.parametrize(
    ("changes", "declared", "undeclared"),
    [
        ({"learning_rate": 1}, True, True),
        ({"filters": 64}, True, False),
        ({"filters": 64, "layers": 1}, False, False),
        ({"norm": "batch"}, False, False),
        ({"optimizer": "sgd"}, False, False),
    ],
)
def test_what_is_surely_as_large(changes, declared, undeclared):
    assert memory_bounds.at_least_as_large(SMALL | changes, SMALL, definition()) is declared
    assert memory_bounds.at_least_as_large(SMALL | changes, SMALL, definition(())) is undeclared


def test_bounds_come_from_larger_and_smaller_models_on_the_same_device():
    def trial(filters, fits, fails, device=CPU):
        taught = memory_bounds.lesson(Knowledge(fits=fits, fails=fails), device, "auto")
        return SimpleNamespace(params=SMALL | {"filters": filters}, system_attrs={PROBED: taught})

    other = CPU.model_copy(update={"capacity": 1})
    trials = [trial(16, 800, 900), trial(64, 200, 220), trial(8, 5000, None), trial(32, 1, 2, other)]
    assert memory_bounds.bounds(trials, SMALL, definition(), CPU) == Knowledge(fits=200, fails=900)
