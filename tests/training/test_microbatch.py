import math

import numpy as np
import pytest

from hpsearch.training.step.microbatch import Budget, MicroBatcher, MicroBatchShape, WorstCases


def cut(batcher, sizes, budget):
    sizes, shapes = np.sort(sizes)[::-1], []
    while len(sizes):
        shapes.append(batcher.first(sizes, budget))
        sizes = sizes[shapes[-1].examples :]
    return shapes


def test_one_long_read_costs_one_micro_batch():
    shapes = cut(MicroBatcher(False, 1000, 1024), [5000] + [100] * 30, budget=3000)
    assert shapes == [MicroBatchShape(1, 5000, 5000, lean=True), MicroBatchShape(30, 3000, 100)]


def test_padding_is_avoided_even_when_it_fits():
    assert [shape.examples for shape in cut(MicroBatcher(False, 1000, 1024), [5000] + [100] * 30, 10**9)] == [
        1,
        30,
    ]


@pytest.mark.parametrize("seed", range(40))
def test_no_step_is_worse_than_the_probes_worst_case(seed):
    rng = np.random.default_rng(seed)
    sizes = np.ceil(rng.lognormal(4, seed % 3, rng.integers(1, 300))).astype(np.int32)
    batch_size = int(rng.integers(1, min(len(sizes), 64) + 1))
    batcher = MicroBatcher(seed % 2 == 0, int(rng.choice([5, 1000])), rng.choice([100, math.inf]))
    cases = WorstCases(sizes, batch_size, batcher)
    budgets = cases.budgets()
    assert budgets[-1] == cases.ceiling
    for budget in budgets:
        worst = cases.within(budget)
        assert 0.9 * budget <= cases.positions(worst) <= budget
        assert len(worst) <= min(batch_size, batcher.most_examples)
    for step in (np.sort(sizes)[-batch_size:], rng.choice(sizes, batch_size, replace=False)):
        assert cut(batcher, step, cases.ceiling) == cut(batcher, step, cases.ceiling * 100)
        budget = rng.choice(budgets)
        shapes = cut(batcher, step, budget)
        assert sum(shape.examples for shape in shapes) == batch_size
        assert all(p.positions <= budget or (p.examples == 1 and p.lean) for p in shapes)


def test_below_goes_from_halving_to_running_lean_to_nothing():
    batcher = MicroBatcher(True, 1000, 0)
    shapes = [
        MicroBatchShape(8, 800, 100),
        MicroBatchShape(2, 150, 100),
        MicroBatchShape(1, 100, 100),
        MicroBatchShape(1, 100, 100, True),
    ]
    assert [batcher.below(shape) for shape in shapes] == [400, 100, 99, None]


def test_a_whole_step_is_never_cut_and_runs_lean_above_the_budget():
    batcher, sizes = MicroBatcher(False, 4, math.inf, whole=True), [500, 100, 100, 100]
    (plain,), (lean,) = cut(batcher, sizes, 2000), cut(batcher, sizes, 1999)
    assert (plain, lean) == (MicroBatchShape(4, 2000, 500), MicroBatchShape(4, 2000, 500, lean=True))
    assert (batcher.below(plain), batcher.below(lean)) == (1999, None)
    assert WorstCases(np.array(sizes), 4, batcher).budgets() == [400, 2000]


def test_a_budget_grows_back_and_learns_patience():
    budget, seen = Budget(100, top=100, regrow_after=2), []
    budget.shrink(25)
    for event in "ssXssssssss":
        budget.shrink(25) if event == "X" else budget.succeed()
        seen.append(budget.positions)
    assert seen == [25, 50, 25, 25, 25, 25, 50, 50, 50, 50, 100]
