import itertools
import math
import statistics

import pytest
from optuna.trial import TrialState

from hpsearch.errors import InputError
from hpsearch.protocol.events import Report, Suggest, Verdict
from hpsearch.search import claims
from hpsearch.search.claims import Idle, claim
from tests.harness import Bench, finish, take

RATES = [0.001, 0.01, 0.1, 0.2, 0.5, 1.0]


@pytest.mark.parametrize("sampler", ["auto", "tpe", "random", "gp", "grid"])
def test_no_sampler_returns_to_a_size_known_not_to_fit(lite, sampler):
    lite.create(sampler=sampler, trials=12, params={"width": [8, 16, 32, 64], "rate": RATES})
    trials = lite.search(lambda params: params["rate"] / params["width"] if params["width"] < 32 else None)
    unfit = [trial for trial in trials if trial.state == TrialState.PRUNED]
    assert [trial.params["width"] for trial in unfit] in ([32], [64], [64, 32])
    assert all(trial.constraints == {"does_not_fit": 1} for trial in unfit)
    assert len({(trial.params["width"], trial.params["rate"]) for trial in trials}) == 12


def test_a_larger_worker_brings_large_sizes_back(lite):
    lite.create(sampler="grid", trials=None, params={"width": [8, 64], "rate": RATES[:2]})
    assert len(lite.search(lambda params: None if params["width"] == 64 else 1)) == 3
    assert claim(lite.worker(megabytes=1000)).params["width"] == 64


@pytest.mark.parametrize("sampler", ["auto", "tpe", "gp"])
def test_model_samplers_begin_with_the_tasks_guess_and_then_learn(lite, sampler):
    def distance(params):
        return abs(math.log10(params["rate"] / 0.3))

    trials = lite.create(sampler=sampler, trials=24, params={"width": 8}).search(distance)
    assert trials[0].params["rate"] == 0.1
    assert statistics.median(trial.value for trial in trials[12:]) < 0.5  # at random, about 1


def test_the_seed_decides_the_draws(lite):
    def draws(seed):
        return [trial.params for trial in Bench(lite.database, lite.work).create(seed=seed).search()]

    assert draws(1) == draws(1) != draws(2)


@pytest.mark.parametrize("trials", [None, 50])
def test_a_grid_runs_each_point_once_and_ends(lite, trials):
    rate = {"low": 0.1, "high": 0.3, "step": 0.1}
    lite.create(
        sampler="grid",
        trials=trials,
        params={"width": [8, 16], "rate": rate},
        start=[{"width": 8, "rate": 0.3}],
    )
    ledgers = [lite.worker() for _ in range(6)]
    leases = [take(member) for member in ledgers]
    late = lite.worker()
    assert claim(late) is Idle.WAITING
    for lease in leases:
        finish(lease)
    assert claim(late) is Idle.FINISHED
    points = sorted((trial.params["width"], trial.params["rate"]) for trial in lite.trials())
    assert points == list(itertools.product([8, 16], [0.1, 0.2, 0.3]))


def test_a_grid_refuses_a_continuous_range(lite):
    with pytest.raises(InputError, match=r"params\.rate: a grid needs"):
        lite.create(sampler="grid", params={"rate": {"low": 0.1, "high": 1}})


def test_a_small_space_repeats_only_once_it_is_used_up(lite):
    trials = lite.create(trials=5, params={"rate": 0.1}).search()
    assert sorted(trial.params["width"] for trial in trials[:4]) == [8, 16, 32, 64]
    assert len(trials) == 5


def test_a_conditional_parameter_keeps_its_value_with_the_next_owner(lite):
    request = Suggest(name="depth", kind="float", distribution={"low": 0, "high": 1})
    lite.create(sampler="tpe")
    first, other = take(lite.worker()), take(lite.worker())
    value = claims.suggest(first, request)
    assert claims.suggest(other, request) != value
    first.release()
    assert claims.suggest(take(lite.worker()), request) == value


def test_the_median_spares_a_slow_starter_only_while_it_is_catching_up(lite):
    member = lite.create(trials=7, pruner="median").worker()

    def pruned_at(losses):
        lease = take(member)
        reports = (Report(step=step, value=loss, last_step=9) for step, loss in enumerate(losses, 1))
        step = next((report.step for report in reports if claims.report(lease, report) == Verdict.STOP), None)
        finish(lease, losses[-1])
        return step

    assert [pruned_at([5.0] * 9) for _ in range(4)] == [None] * 4
    assert pruned_at([12, 10, 8, 6.5, 5.5, 4.5, 4, 3.5, 3]) is None
    assert pruned_at([12, 10, 8, 6.5, 6.4, 6.3, 6.2, 6.1, 6]) == 6


@pytest.mark.parametrize(("pruner", "steps"), [("median", {3}), ("hyperband", {1, 3}), ("none", set())])
def test_pruners_stop_ever_worse_trials(lite, pruner, steps):
    lite.name = f"pruned by {pruner}"  # Hyperband's brackets follow from the name
    member = lite.create(pruner=pruner, trials=10).worker()
    pruned_at = {}
    for number in range(10):
        lease = take(member)
        for step in range(1, 10):
            if claims.report(lease, Report(step=step, value=number, last_step=9)) == Verdict.STOP:
                pruned_at[number] = step
                break
        finish(lease, number)
    assert set(pruned_at.values()) == steps
    assert 0 not in pruned_at
