"""Parameters that the user's code asks for, and samplers and pruners that are the user's own."""

import itertools
import statistics

import optuna
import pytest

from hpsearch.config import references
from hpsearch.config.space import Parameter
from hpsearch.config.study import BY_NAME
from hpsearch.errors import InputError
from hpsearch.protocol.events import Report, Suggest, Verdict
from hpsearch.search import claims
from hpsearch.search.sampling.samplers import SAMPLERS, seeded
from hpsearch.storage.leases import DRAWN, Ending, Lease
from tests.harness import take


class Asker:
    """A trial's end of `claims.suggest`."""

    def __init__(self, lease):
        self.lease = lease

    def __getattr__(self, method):
        def suggest(name, *bounds):
            kind = method.removeprefix("suggest_")
            keys = ["choices"] if kind == "categorical" else ["low", "high"]
            request = Suggest(name=name, kind=kind, distribution=dict(zip(keys, bounds, strict=True)))
            return claims.suggest(self.lease, request)

        return suggest


def objective_study(bench, directions="minimize", **keys):
    described = {"parameters": {}, "training_parameters": [], "size_parameters": []}
    described |= {"further_goals": {"second": directions[1]}} if isinstance(directions, list) else {}
    return bench.create(described=described, task=None, objective="a:b", direction=directions, **keys)


def search(bench, objective):
    member = bench.worker()
    while isinstance(lease := claims.claim(member), Lease):
        claims.finish(lease, Ending("complete", objective(Asker(lease))), lambda: None)
    member.leave()
    return bench.trials()


def nine_points(trial):
    return trial.suggest_int("a", 0, 2) + trial.suggest_int("b", 0, 2)


def branches(trial):
    """Seven points."""
    if trial.suggest_categorical("kind", ["deep", "flat"]) == "flat":
        return trial.suggest_categorical("bias", [False, True])
    return trial.suggest_int("depth", 1, 5)


def sphere(trial):
    return sum(trial.suggest_float(name, -5, 5) ** 2 for name in "xy")


def own(monkeypatch, thing):
    monkeypatch.setitem(references.handed_over, "own:thing", thing)
    return "own:thing"


@pytest.mark.parametrize("sampler", ["auto", "random"])
@pytest.mark.parametrize(("objective", "points"), [(nine_points, 9), (branches, 7)])
def test_no_point_repeats_until_all_are_used(lite, sampler, objective, points):
    trials = search(objective_study(lite, sampler=sampler, trials=points + 1), objective)
    assert len({str(sorted(trial.params.items())) for trial in trials[:points]}) == points < len(trials)


def test_trials_that_run_at_once_do_not_share_a_point(lite):
    objective_study(lite, trials=9)
    claims.finish(first := take(lite.worker()), Ending("complete", nine_points(Asker(first))), lambda: None)
    running = [Asker(take(lite.worker())) for _ in range(8)]
    for name in "ab":
        for trial in running:
            trial.suggest_int(name, 0, 2)
    assert {(one.params["a"], one.params["b"]) for one in lite.trials()} == set(
        itertools.product(range(3), repeat=2)
    )


def test_all_come_from_one_joint_draw_and_only_those_asked_for_are_stored(lite):
    first, second = search(
        objective_study(lite, trials=2),
        lambda t: sphere(t) if t.lease.number == 0 else t.suggest_float("y", -5, 5),
    )
    assert second.system_attrs[DRAWN].keys() == {"x", "y"}
    assert second.params == {"y": second.system_attrs[DRAWN]["y"]} != {"y": first.params["y"]}


@pytest.mark.parametrize(
    ("sampler", "trials", "bound"), [("gp", 12, 0.2), ("cmaes", 60, 0.2), ("tpe", 40, 1)]
)
@pytest.mark.slow
def test_a_sampler_finds_the_middle_of_a_sphere(lite, sampler, trials, bound):
    values = [trial.value for trial in search(objective_study(lite, sampler=sampler, trials=trials), sphere)]
    assert min(values) < bound and statistics.median(values[-trials // 3 :]) < 8  # by chance it is 16


def test_qmc_puts_one_point_into_each_eighth(lite):
    trials = search(
        objective_study(lite, sampler="qmc", trials=9), lambda trial: trial.suggest_float("x", 0, 8)
    )
    assert sorted(int(trial.value) for trial in trials[1:]) == list(range(8))


@pytest.mark.parametrize("sampler", ["tpe", "gp", "optuna.samplers:NSGAIISampler"])
def test_several_values(lite, sampler):
    def objective(trial):
        return [x := trial.suggest_float("x", 0, 1), x - trial.suggest_int("waste", 0, 1)]

    search(objective_study(lite, ["minimize", "maximize"], sampler=sampler, trials=8), objective)
    stored = lite.stored()
    assert {one.number for one in stored.front()} == {one.number for one in stored.study.best_trials}


@pytest.mark.parametrize(
    "make", [optuna.samplers.TPESampler, optuna.samplers.CmaEsSampler, optuna.samplers.BruteForceSampler]
)
def test_the_users_sampler_draws_what_it_would_in_optuna(lite, monkeypatch, make):
    objective = branches if make is optuna.samplers.BruteForceSampler else sphere
    plain = optuna.create_study(sampler=make(seed=3))
    plain.optimize(objective, n_trials=14)
    ours = search(objective_study(lite, sampler=own(monkeypatch, make(seed=3)), trials=14), objective)
    assert [trial.params for trial in ours] == [trial.params for trial in plain.trials]


def test_a_seeded_sampler_does_not_repeat_itself_in_another_run(lite, monkeypatch):
    for trials in (2, 4):
        monkeypatch.setattr(claims.own_objects, "_made", {})
        sampler = own(monkeypatch, optuna.samplers.RandomSampler(seed=1))
        found = search(objective_study(lite, sampler=sampler, trials=trials), sphere)
    assert len({trial.value for trial in found}) == 4


def test_a_task_takes_the_users_sampler_and_pruner(lite, monkeypatch):
    class Odd(optuna.pruners.BasePruner):
        def prune(self, study, trial):
            return trial.params["width"] == 64 and study.best_value == 1

    monkeypatch.setitem(references.handed_over, "own:pruner", Odd)
    sampler = own(monkeypatch, optuna.samplers.GridSampler({"width": [8, 64], "rate": [0.5]}, seed=0))
    member = lite.create(
        sampler=sampler, pruner="own:pruner", start=[{"width": 16, "rate": 0.1}], trials=9
    ).worker()
    verdicts = {}
    while isinstance(lease := claims.claim(member), Lease):
        verdicts[lease.params["width"]] = claims.report(lease, Report(step=1, value=1, last_step=9))
        claims.finish(lease, Ending("complete", 1), lambda: None)
    assert (
        verdicts == {16: Verdict.CONTINUE, 8: Verdict.CONTINUE, 64: Verdict.STOP} and len(lite.trials()) == 3
    )


@pytest.mark.slow
def test_an_error_in_the_users_sampler_is_shown_and_begins_no_trial(lite, monkeypatch):
    class Broken(optuna.samplers.RandomSampler):
        def sample_independent(self, *_):
            raise KeyError("oops")

    member = lite.create(sampler=own(monkeypatch, Broken())).worker()
    with pytest.raises(InputError, match=r"(?s)the sampler raised an error.*sample_independent.*oops"):
        claims.claim(member)
    assert lite.trials() == []


@pytest.mark.slow
def test_a_list_is_a_choice_like_any_other(lite):
    parameters = {"layers": Parameter.of([[32], [64, 32], []]), "epochs": Parameter.of(1)}
    lite.create(described={"parameters": parameters}, start=[{"layers": [64, 32]}], sampler="tpe")
    trials = lite.search(lambda params: sum(params["layers"]))
    assert [trial.value for trial in trials[:1]] == [96] and {trial.value for trial in trials} == {0, 32, 96}
    assert lite.stored().params(trials[0]) == {"layers": [64, 32], "epochs": 1}


def test_each_sampler_that_a_study_file_can_name_can_be_made():
    assert set(BY_NAME["sampler"]) == SAMPLERS.keys()


@pytest.mark.parametrize(("number", "good"), [(140, 14), (200, 20), (5000, 25)])
def test_tpe_takes_as_many_for_good_as_if_it_saw_the_whole_study(lite, number, good):
    definition = lite.create(sampler="tpe").stored().definition
    assert seeded(definition, number)._gamma(140) == good
