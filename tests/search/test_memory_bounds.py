from datetime import timedelta
from types import SimpleNamespace

import pytest

from hpsearch.config.space import TRAINING
from hpsearch.protocol.jobs import MemoryFindings, Paging
from hpsearch.search import memory_bounds
from hpsearch.search.sampling import costs
from hpsearch.storage.leases import PAGING, PROBED
from tests.rig import CPU

SMALL = {"filters": 32, "layers": 2, "norm": "layer", "optimizer": "adamw", "learning_rate": 0.1}


def definition(size_parameters=("filters", "layers", "norm")):
    config = SimpleNamespace(precision="auto", paging="auto")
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
        taught = memory_bounds.lesson(MemoryFindings(fits=fits, fails=fails), device, "auto")
        return SimpleNamespace(
            params=SMALL | {"filters": filters}, system_attrs={PROBED: taught}, user_attrs={}
        )

    other = CPU.model_copy(update={"capacity": 1})
    trials = [trial(16, 800, 900), trial(64, 200, 220), trial(8, 5000, None), trial(32, 1, 2, other)]
    assert memory_bounds.bounds(trials, SMALL, definition(), CPU) == MemoryFindings(
        fits=200, failed_elsewhere=900
    )


GIANT = SimpleNamespace(
    params=SMALL | {"epochs": 9},
    user_attrs={"paged_mb": 900, "paging_seconds": 75, "memory_limit_mb": 4000},
    system_attrs={PAGING: {"patience": 7}},
    duration=timedelta(seconds=100),
)


@pytest.mark.parametrize(
    ("changes", "is_as_large"),
    [
        ({"learning_rate": 1e-3, "epochs": 1}, True),
        ({"filters": 64}, True),
        ({"layers": 1}, False),
        ({"norm": "none"}, False),
    ],
)
@pytest.mark.parametrize("declared", [("filters", "layers", "norm"), ()])
def test_a_trial_as_large_as_one_that_was_paged_starts_paged_and_is_drawn_less(
    declared, changes, is_as_large
):
    study, params = definition(declared), SMALL | changes
    assert memory_bounds.bounds([GIANT], params, study, CPU).paging == (
        Paging(patience=7) if is_as_large else None
    )
    chance = costs.worth([], study, float("inf"), memory_bounds.slowdown([GIANT], study, CPU.capacity))
    assert chance(params) == (0.5 if is_as_large else 1)
    larger = CPU.model_copy(update={"capacity": 2 * CPU.capacity})
    assert memory_bounds.bounds([GIANT], params, study, larger).paging is None
