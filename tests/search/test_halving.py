"""The scheduler and the samplers, replayed on made-up curves."""

import math
import statistics

import numpy as np
import pytest

from benchmarks.replay.contenders import Budget, Hpsearch
from benchmarks.replay.problems import Problem, Training
from hpsearch.search.rungs import Rungs
from hpsearch.search.scheduling.scheduler import MOST_PAUSED

EPOCHS = 27
UNIT = {"low": 0.0, "high": 1.0}
FALLING = 1 / np.arange(1, EPOCHS + 1)


def bowl(params):
    return Training(abs(params["x"] - 0.8) + abs(params["y"] - 0.3) + FALLING)


def search(train=bowl, workers=1, seed=0, guess=None, keys=None, **budget):
    problem = Problem({"x": UNIT, "y": UNIT}, train, np.zeros((1, EPOCHS)), guess or {})
    replay = Hpsearch(problem, Budget(**budget), seed, **keys or {})
    replay.search(workers)
    return replay


def complete(replay):
    return [number for number, curve in replay.curves.items() if curve.is_complete]


def drawn(replay, name="x"):
    return np.array([curve.trial.params[name] for curve in replay.curves.values()])


@pytest.mark.parametrize("workers", [1, 3, 8])
@pytest.mark.parametrize("epochs", [27, 40, 100, 270])
@pytest.mark.parametrize("pruner", ["auto", "median", "none"])
def test_total_epochs_are_used_but_not_exceeded_and_cut_no_trial_short(pruner, epochs, workers):
    replay = search(workers=workers, epochs=epochs, keys={"pruner": pruner, "sampler": "random"})
    assert epochs - EPOCHS < replay.epochs <= epochs
    assert complete(replay)
    assert not any(curve.is_running for curve in replay.curves.values())


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_a_search_uses_its_whole_timeout_and_ends_with_a_leader_complete(seed, workers):
    def costly(params):
        return bowl(params)._replace(epoch_seconds=0.5 + params["y"])

    replay = search(costly, workers, seed, seconds=120)
    assert 118 < replay.now <= 120
    cut_off = [curve for curve in replay.curves.values() if curve.is_running]
    assert sum(curve.done for curve in cut_off) < 0.15 * replay.epochs
    ends = sorted(run.training.losses[-1] for run in replay.runs.values())
    assert replay.handed <= ends[len(ends) // 5]


def test_a_timeout_shorter_than_a_trial_is_only_a_pause():
    replay = search(seconds=20)
    assert replay.now == 20
    assert any(curve.is_running for curve in replay.curves.values())


def test_it_finds_more_than_the_median_pruner_with_half_of_the_epochs():
    def mean_best(epochs, pruner):
        return statistics.mean(
            search(seed=s, epochs=epochs, keys={"pruner": pruner}).handed for s in range(6)
        )

    assert mean_best(135, "auto") < mean_best(270, "median")


@pytest.mark.parametrize("workers", [1, 4])
def test_with_few_trials_none_is_cut_and_with_more_the_best_few_complete(workers):
    assert len(complete(search(workers=workers, trials=6))) == 6
    for trials in (7, 30):
        replay = search(workers=workers, trials=trials)
        best = min(replay.runs, key=lambda number: replay.runs[number].training.losses[-1])
        assert best in complete(replay)
        assert 6 <= len(complete(replay)) <= max(trials // 2, 6)


@pytest.mark.parametrize("keys", [{}, {"start": [{"x": 0.0, "y": 1.0}, {"x": 0.1}]}])
def test_the_first_guess_and_starting_points_complete_however_they_begin(keys):
    replay = search(epochs=150, guess={"x": 0.0, "y": 1.0}, keys=keys)
    assert set(range(len(keys.get("start", [0])))) < set(complete(replay))


def test_a_search_trusts_a_rung_as_far_as_its_order_lasts():
    def misleading(params):
        losses = bowl(params).losses
        losses[:2] = 5 + np.random.default_rng(int(params["x"] * 1e9)).random()
        return Training(losses)

    def promoted(train):
        curves = search(train, epochs=500, keys={"sampler": "random"}).curves.values()
        return Rungs(list(curves)).first_trust(), statistics.mean(curve.done > 1 for curve in curves)

    assert promoted(bowl) == (1, pytest.approx(0.3, abs=0.05))
    assert promoted(misleading) == (pytest.approx(0, abs=0.1), pytest.approx(0.5, abs=0.05))


def test_the_sampler_does_not_follow_early_values_that_mislead():
    def quick_starters_end_no_better(params):
        losses = np.random.default_rng(int(params["x"] * 1e9)).random() + FALLING
        losses[:2] = 5 + params["x"]
        return Training(losses)

    def quick_starters_win(params):
        return Training(params["x"] + FALLING)

    def late_draws(train):
        return statistics.mean(np.median(drawn(search(train, seed=s, epochs=300))[25:]) for s in range(2))

    assert 2 * late_draws(quick_starters_win) < late_draws(quick_starters_end_no_better)


def test_trials_that_tie_at_a_rung_are_cut_gently():
    def flat_at_first(params):
        return Training(np.append([9.0] * 9, bowl(params).losses[9:]))

    curves = search(flat_at_first, epochs=270).curves.values()
    assert 0.6 < statistics.mean(curve.done > 1 for curve in curves) < 0.9


@pytest.mark.parametrize("seconds", [30, 40, 60])
@pytest.mark.parametrize("workers", [1, 3])
def test_a_timeout_that_one_trial_fits_in_gives_a_result(seconds, workers):
    assert complete(search(workers=workers, seconds=seconds))


def test_time_that_no_new_trial_can_use_goes_to_repeats_of_the_leaders():
    def the_best_are_quick(params):
        return Training(params["x"] + FALLING, 0.1 if params["x"] < 0.1 else 2)

    replay = search(the_best_are_quick, seconds=200, keys={"sampler": "random", "start": [{"x": 0.0}]})
    assert len(replay.ranking.estimate().runs) > 1


def test_only_the_most_promising_paused_trials_are_kept():
    replay = search(epochs=400, keys={"sampler": "random"})
    at_first_rung = [curve for curve in replay.curves.values() if curve.done == 1]
    kept, dropped = ([one.loss_by(1) for one in at_first_rung if one.is_paused == it] for it in (True, False))
    assert MOST_PAUSED / 2 < sum(curve.is_paused for curve in replay.curves.values()) <= MOST_PAUSED
    assert statistics.mean(kept) < statistics.mean(dropped)


@pytest.mark.parametrize("sampler", ["auto", "tpe", "gp"])
def test_samplers_learn_from_paused_and_diverged_trials(sampler):
    def cliff(params):
        return Training(np.full(EPOCHS, math.nan)) if params["x"] < 0.5 else bowl(params)

    replay = search(cliff, trials=24, keys={"sampler": sampler})
    assert len(complete(replay)) < 12
    assert np.mean(drawn(replay)[12:] < 0.5) <= 0.25  # at random, half


@pytest.mark.parametrize("sampler", ["auto", "tpe"])
def test_samplers_begin_near_the_first_guess_and_leave_a_bad_one(sampler):
    guess, keys = {"x": 0.1, "y": 0.9}, {"sampler": sampler}
    replays = [search(seed=seed, trials=30, guess=guess, keys=keys) for seed in range(5)]
    assert statistics.mean(np.abs(drawn(one)[1:6] - 0.1).mean() for one in replays) < 0.33  # at random, 0.41
    assert statistics.mean(drawn(one)[20:].mean() for one in replays) > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["auto", "tpe"])
def test_against_the_clock_samplers_prefer_the_cheaper_of_equals(sampler):
    def costly(params):
        return Training(abs(params["x"] - 0.8) + FALLING, 50 ** params["y"])

    replays = [search(costly, seed=seed, seconds=1200, keys={"sampler": sampler}) for seed in range(4)]
    assert np.concatenate([drawn(one, "y")[6:] for one in replays]).mean() < 0.42  # otherwise 0.5
