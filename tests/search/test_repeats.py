"""Repeats, on made-up curves, on a real database, and through the three kinds of study."""

import json
import math
import statistics
import sys

import numpy as np
import pytest
from optuna.trial import TrialState

import hpsearch
from benchmarks.replay.contenders import Budget, Hpsearch
from benchmarks.replay.problems import Problem, Training
from hpsearch.errors import InputError
from hpsearch.protocol.events import Report, Verdict
from hpsearch.reports import gain, status
from hpsearch.reports.html import page
from hpsearch.search import claims
from hpsearch.search.claims import Idle, claim
from hpsearch.storage import management
from hpsearch.storage.definition import Definition
from hpsearch.storage.leases import Ending, Lease
from hpsearch.storage.ranking import Ranking
from hpsearch.storage.status import turn_of
from tests.harness import finish, take
from tests.search.test_halving import search


def noisy_search(seed, noise=0.3, workers=1, repeats=5, **budget):
    rng = np.random.default_rng(seed)

    def train(params):
        return Training(np.full(2, params["x"] + noise * rng.standard_normal()), expected=params["x"])

    problem = Problem({"x": {"low": 0.0, "high": 1.0}}, train, np.zeros((1, 2)))
    replay = Hpsearch(problem, Budget(**budget), seed, repeats=repeats, sampler="random", pruner="none")
    replay.search(workers)
    return replay


def run_all(bench, value):
    member = bench.worker()
    while isinstance(lease := claim(member), Lease):
        if (result := value(lease.params, turn_of(lease.trial).repeat)) in ("diverged", "error"):
            lease.finish(Ending(result), lambda *_: None)
        else:
            finish(lease, result)
    member.leave()
    return bench.stored()


def test_the_estimate_is_not_inflated_and_the_winner_is_better():
    def outcome(repeats):
        for seed in range(60):
            replay = noisy_search(seed, repeats=repeats, trials=20)
            yield replay.runs[replay.ranking.trials[0].number].training.expected, replay.ranking.estimate()

    single, repeated = list(outcome(1)), list(outcome(5))
    biases = [statistics.mean(truth - found.value for truth, found in runs) for runs in (single, repeated)]
    assert abs(biases[1]) < biases[0] / 5
    assert statistics.mean(truth for truth, _ in repeated) < statistics.mean(truth for truth, _ in single)
    assert statistics.mean(found.interval[0] < truth < found.interval[1] for truth, found in repeated) > 0.88


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("seed", range(4))
def test_the_winner_has_all_its_runs_and_the_best_mean_of_the_contenders(seed, workers):
    replay = noisy_search(seed, workers=workers, trials=12)
    best, *others = replay.ranking.contenders
    assert len(replay.ranking.trials) == 12 and sorted(best.losses) == [0, 1, 2, 3, 4]
    assert all(one.runs <= 5 and (one.mean > best.mean or one.runs == 5) for one in others)
    repeated = {turn_of(curve.trial).original for curve in replay.curves.values() if curve.is_repeat}
    assert repeated <= set(sorted(range(12), key=lambda number: replay.runs[number].best)[:5])


def test_a_contender_that_is_clearly_beaten_is_dropped():
    replay = noisy_search(0, noise=1e-4, trials=12)
    assert [one.runs for one in replay.ranking.contenders] == [5, 2, 1, 1, 1]


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("budget", [{"epochs": 60}, {"seconds": 60}])
def test_a_budget_leaves_room_for_the_winners_repeats(budget, workers):
    replay = noisy_search(1, workers=workers, **budget)
    assert len(replay.ranking.estimate().runs) >= (5 if workers == 1 else 3)  # the lead may change late
    assert replay.epochs >= 58 and replay.epochs <= budget.get("epochs", math.inf)
    assert sum(curve.is_repeat for curve in replay.curves.values()) < len(replay.curves) / 2


def test_folds_of_different_difficulty_give_their_plain_mean(lite):
    folds = [-1.0, 3.0, 0.5]
    stored = run_all(lite.create(trials=6, repeats=3), lambda params, repeat: params["rate"] + folds[repeat])
    lowest = min(trial.params["rate"] for trial in stored.trials)
    assert stored.ranking()[0].params["rate"] == lowest
    assert stored.ranked.estimate().value == pytest.approx(lowest + statistics.mean(folds))


def test_a_lucky_first_run_loses_and_every_summary_says_so(lite):
    values = {8: [0.1, 0.9, 0.8], 16: [0.3, 0.35, 0.25], 32: [5, 5, 5], 64: [6, 6, 6]}
    lite.create(trials=None, sampler="grid", repeats=3, params={"width": list(values), "rate": 0.1})
    stored = run_all(lite, lambda params, repeat: values[params["width"]][repeat])
    assert stored.ranking()[0].params["width"] == 16 and len(stored.ranking()) == 4
    found, text, best = (
        stored.ranked.estimate(),
        status.as_text(stored, lite.work),
        status.as_json(stored, lite.work)["best"],
    )
    assert found.interval[0] < 0.3 <= found.value < found.interval[1]
    assert "4 trials finished (4 complete), and " in text and "Its 3 runs gave 0.3, 0.35, 0.25." in text
    assert (best["value"], best["interval"], best["runs"]) == (found.value, list(found.interval), values[16])
    assert "Its 3 runs gave" in (html := page.render(stored)) and 'id="repeats-plot"' in html
    assert gain.over_first_guess(stored).noise_from in ("repeats", None)
    assert status.is_over(stored)


def test_a_repeat_that_diverges_speaks_against_its_trial(lite):
    values = {8: [0.1, "diverged", 0.1], 16: [0.2, 0.2, 0.2], 32: [0.9] * 3}
    lite.create(trials=None, sampler="grid", repeats=3, params={"width": list(values), "rate": 0.1})
    stored = run_all(lite, lambda params, repeat: values[params["width"]][repeat])
    assert stored.ranking()[0].params["width"] == 16


def test_a_repeat_that_failed_is_retried_as_that_repeat(lite):
    stored = run_all(lite.create(trials=1, repeats=3), lambda _, repeat: "error" if repeat == 1 else repeat)
    assert stored.ranked.estimate().runs == [0, 2]
    management.enqueue_retries(lite.database, lite.name)
    assert run_all(lite, lambda _, repeat: repeat).ranked.estimate().runs == [0, 1, 2]


def test_repeats_spread_over_workers_survive_them_and_are_never_pruned(lite):
    lite.create(trials=7, repeats=3, pruner="median")
    first, second = lite.worker(), lite.worker()
    for _ in range(7):
        lease = take(first)
        claims.report(lease, Report(step=5, value=lease.number, last_step=9))
        finish(lease, lease.number)
    one, other = take(first), take(second)
    assert [turn_of(lease.trial) for lease in (one, other)] == [(0, 1), (1, 1)]
    assert claims.report(one, Report(step=5, value=100, last_step=9)) == Verdict.CONTINUE
    first.leave()
    heir = take(lite.worker())
    assert (heir.number, heir.params) == (one.number, lite.stored().params(lite.trials()[0]))


def test_identical_starting_points_are_repeats(lite):
    start = {"width": 8, "rate": 0.5}
    stored = run_all(lite.create(trials=2, start=[start] * 3), lambda params, _: params["rate"])
    assert [turn_of(trial) for trial in stored.trials] == [(0, 0), (0, 1), (0, 2), (3, 0)]
    assert [trial.params == start for trial in stored.trials] == [True, True, True, False]
    assert claim(lite.worker()) is Idle.FINISHED


def test_several_values_cannot_be_repeated(tmp_path):
    with pytest.raises(InputError, match="repeats: with several values"):
        hpsearch.run(lambda _: (0, 0), direction=["minimize"] * 2, repeats=2, workdir=tmp_path)


OBJECTIVE = """
import torch

def objective(trial):
    trial.suggest_categorical("shape", [(1, 2), (3, 4)])
    trial.set_user_attr("draw", torch.rand(1).item())
    return trial.suggest_float("x", 0, 1) + trial.repeat
"""
TASK = """
import torch
import hpsearch

class Folded(hpsearch.Task):
    metric = "loss"

    def datasets(self, params):
        points = torch.linspace(-1, 1, 8 + 4 * params.repeat)[:, None]
        return [torch.utils.data.TensorDataset(points, (points[:, 0] > 0).long())] * 2

    def model(self, params):
        return torch.nn.Linear(1, 2)

    def on_end(self, run, outcome):
        (run.folder / "seen").write_text(f"{run.repeat} {run.steps}")
"""


def test_an_objective_gets_its_repeat_and_a_new_seed(project):
    project.write("mine.py", OBJECTIVE)
    project.run(
        "run", project.study(objective="mine.py:objective", direction="minimize", trials=1, repeats=3)
    )
    trials, result = project.trials(), hpsearch.load(workdir=project.work)
    assert [trial.value - trials[0].value for trial in trials] == pytest.approx([0, 1, 2])
    assert len({trial.user_attrs["draw"] for trial in trials}) == 3
    assert result.best_trial.number == 0 and list(result.table().repeat_of.dropna()) == [0, 0]
    assert result.best_interval[0] < result.best_value < result.best_interval[1]


def test_a_command_gets_its_repeat(project):
    command = [sys.executable, "-c", "print('loss', {x} + {repeat})"]
    keys = {"metric_pattern": r"loss (\S+)", "direction": "minimize", "params": {"x": [5, 7]}}
    project.run("run", project.study(command=command, trials=2, repeats=2, **keys))
    assert json.loads(project.run("status", "--json").stdout)["best"]["runs"] == [5, 6]


def test_a_task_can_choose_its_fold(project):
    project.write("mine.py", TASK)
    params = {"batch_size": 4, "epochs": 1}
    project.run("run", project.study(task="mine.py:Folded", trials=1, repeats=2, params=params))
    assert sorted(path.read_text() for path in project.work.rglob("seen")) == ["0 2", "1 3"]


@pytest.mark.parametrize(("seconds", "members"), [(135, 2), (900, 5)])
def test_an_ensembles_members_get_up_to_half_of_the_time(monkeypatch, seconds, members):
    monkeypatch.setattr(Definition, "forms_ensembles", True)
    replay = search(seconds=seconds)
    repeats = [curve for curve in replay.curves.values() if curve.is_repeat and curve.is_complete]
    assert members <= len(repeats) <= members + 2


def test_a_search_that_ends_before_its_timeout_repeats_nothing_unasked():
    assert not any(curve.is_repeat for curve in search(trials=12, seconds=10**5).curves.values())


def test_a_run_that_was_read_just_as_it_ended_is_not_ranked_yet():
    replay = noisy_search(0, trials=8)
    trials, best = [curve.trial for curve in replay.curves.values()], replay.ranking.contenders[0]
    rival = replay.ranking.contenders[1].trial
    for torn in (best.repeats[-1], rival):
        torn.state, torn.values = TrialState.RUNNING, None
    ranking = Ranking(trials, replay.definition)
    assert rival not in ranking.trials
    assert [len(one.losses) for one in ranking.contenders if one.trial is best.trial] == [4]
