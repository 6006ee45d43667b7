"""Pausing and promoting on real databases, and then with real trials."""

import json
import time
from datetime import timedelta

import pytest
import sqlalchemy as sql
from optuna.trial import TrialState

import hpsearch
from hpsearch.errors import InputError
from hpsearch.optuna_adapter import tables
from hpsearch.protocol.events import PACE, Report, Verdict
from hpsearch.reports import status, wording
from hpsearch.search import claims
from hpsearch.search.claims import Idle, claim
from hpsearch.storage import schema
from hpsearch.storage.leases import START_SECONDS, Lease
from hpsearch.storage.status import is_shelved, status_of
from hpsearch.storage.workers import Deadline
from tests.harness import finish, invoke, take
from tests.rig import POINTS


def advance(lease, pace=None):
    """As a trial of 9 epochs would, until it is paused or complete."""
    for step in range(max(lease.trial.intermediate_values, default=0) + 1, 10):
        lease.history.attributes[PACE] = {"done": step, "length": 9, "step_seconds": pace or 0}
        value = lease.params["rate"] + 1 / step
        if claims.report(lease, Report(step=step, value=value, last_step=9)) == Verdict.PAUSE:
            return lease.release()
    finish(lease, value)


def run(bench, **options):
    member = bench.worker()
    while isinstance(lease := claim(member, **options), Lease):
        advance(lease)
    member.leave()
    assert member.transact(member.read) == bench.trials()  # its copy has missed no change
    return bench.trials()


def epochs(trials):
    return [len(trial.intermediate_values) for trial in trials]


@pytest.mark.slow
def test_a_finished_study_leaves_nothing_running_and_goes_on_with_more_epochs(bench):
    first = run(bench.create(trials=None, total_epochs=30))
    assert 21 < sum(epochs(first)) <= 30
    assert {status_of(trial) for trial in first} == {"complete", "pruned"}
    assert all(trial.value == min(trial.intermediate_values.values()) for trial in first)
    assert status.is_over(bench.stored())
    assert run(bench.create(trials=None)) == first

    bench.create(trials=None, total_epochs=90)
    assert not status.is_over(bench.stored())
    later = run(bench)
    assert 81 < sum(epochs(later)) <= 90
    assert any(now > before for before, now in zip(epochs(first), epochs(later), strict=False))
    assert all(trial.state.is_finished() for trial in later)


def test_a_pause_shows_as_one_and_is_no_running_time(bench):
    member = bench.create(trials=7).worker()
    advance(take(member))
    (trial,) = bench.trials()
    assert wording.trial_line(bench.definition, trial).startswith("Trial 0 paused after 1 of 9 epochs: loss")
    assert "1 paused" in wording.tally(bench.stored())
    with bench.database.optuna.engine.begin() as connection:  # as if that were an hour ago
        ours = schema.leases.update().filter_by(study=bench.definition.uuid)
        connection.execute(ours.values(expires=schema.leases.c.expires - 3600))
        tables.postpone(connection, trial._trial_id, "start", -3600)
    claims.shelve(member)
    assert abs(bench.trials()[0].duration) < timedelta(minutes=5)
    promoted = run(bench)[0]
    assert len(promoted.intermediate_values) > 1
    assert timedelta(0) < promoted.duration < timedelta(minutes=5)


def test_when_time_is_up_the_paused_are_shelved_and_a_later_run_takes_them_up(lite):
    member = lite.create(trials=None, timeout=100).worker()
    while not any(trial.state == TrialState.COMPLETE for trial in member.trials):
        advance(take(member), pace=1)
    member.deadline = Deadline(time.monotonic(), 100)
    assert claim(member) is Idle.FINISHED
    member.leave()
    shelved = {trial.number for trial in lite.trials() if status_of(trial) == "paused"}
    assert {lite.trials()[number].state for number in shelved} == {TrialState.PRUNED}
    assert "more time" in status.as_text(lite.stored(), lite.work)

    member = lite.worker()
    lease = take(member)
    assert lease.number in shelved
    assert (lease.trial.state, lease.trial.value, status_of(lease.trial)) == (
        TrialState.RUNNING,
        None,
        "running",
    )


def test_a_trial_that_is_slow_to_start_trains_for_longer_before_a_pause(lite):
    member = lite.create(trials=None, timeout=1000).worker()
    for start_seconds in (0.1, 2, 5):
        lease = take(member)
        lease.history.attributes[START_SECONDS] = start_seconds
        lease.params["rate"] = start_seconds
        advance(lease, pace=1)
    assert epochs(lite.trials()) == [1, 3, 9]


def test_no_more_trials_are_kept_than_there_is_room_for(lite):
    trials = run(lite.create(trials=None, total_epochs=60), most_paused=2)
    assert 0 < sum(map(is_shelved, trials)) <= 2 < sum(trial.state == TrialState.PRUNED for trial in trials)


def test_a_trial_that_lost_its_checkpoint_is_not_paused_on_its_way_back(lite):
    lease = take(lite.create(trials=None, total_epochs=100).worker())
    lease.trial.intermediate_values.update({1: 5, 2: 4, 3: 3})
    verdicts = [claims.report(lease, Report(step=step, value=3, last_step=9)) for step in (1, 2, 3)]
    assert verdicts == [Verdict.CONTINUE, Verdict.CONTINUE, Verdict.PAUSE]


@pytest.mark.parametrize("pruner", ["auto", "median", "hyperband", "none"])
def test_a_report_reads_neither_its_trials_earlier_ones_nor_other_trials(lite, pruner):
    member = lite.create(trials=20, pruner=pruner, params={"epochs": 1000}).worker()
    for _ in range(5):
        finish(take(member))
    lease, statements = take(member), []
    for step in range(1, 5):
        claims.report(lease, Report(step=step, value=0, last_step=1000))

    def note(connection, cursor, statement, *_):
        statements.append(" ".join(statement.split()))

    sql.event.listen(engine := lite.database.optuna.engine, "before_cursor_execute", note)
    claims.report(lease, Report(step=5, value=0, last_step=1000))
    sql.event.remove(engine, "before_cursor_execute", note)
    reads = [
        one for one in statements if "FROM trial_intermediate_values" in one or "FROM trial_params" in one
    ]
    assert len(reads) == 1
    assert "step = ?" in reads[0]


def test_a_stored_study_keeps_its_pruner_and_sampler_unless_told(lite):
    lite.create(pruner="hyperband", sampler="gp")
    table = {"name": lite.name, "task": "toy.py:Toy"}
    kept = lite.definition.continued(
        type(lite.definition.config)(**table), lite.definition.description
    ).config
    assert (kept.pruner, kept.sampler) == ("hyperband", "gp")
    assert lite.create(pruner="auto").definition.config.pruner == "auto"


def test_total_epochs_must_hold_one_trial(lite):
    with pytest.raises(InputError, match="total_epochs: 8 is less than one trial's 9 epochs"):
        lite.create(total_epochs=8)


def test_promoted_trials_end_as_if_never_paused(project):
    project.write("task.py", POINTS)
    params = {"epochs": 9, "learning_rate": {"low": 1e-4, "high": 0.1, "log": True}}
    keys = {"task": "task.py:Points", "params": params, "metric": "loss", "sampler": "random", "trials": 10}
    project.study("whole.toml", name="whole", pruner="none", **keys)
    project.study(**keys)
    whole = project.start("run", "whole.toml", "--devices", "cpu")
    said = project.run("run", "study.toml", "--devices", "cpu").stderr
    project.finish(whole)

    trials, references = project.trials(), project.trials("whole")
    promoted = [
        one for one in trials if one.state == TrialState.COMPLETE and one.user_attrs["resumed_from_step"]
    ]
    assert promoted
    for trial in promoted:
        assert f"Trial {trial.number} is promoted." in said
        assert trial.value == references[trial.number].value
        assert trial.intermediate_values == references[trial.number].intermediate_values
        assert trial.user_attrs["restarts"] == 0
    assert min(trial.value for trial in trials) == min(trial.value for trial in references)
    cut = [trial.number for trial in trials if trial.state == TrialState.PRUNED]
    assert len(cut) >= 2
    kept = [path.name.partition("-")[0] for path in project.trial_files("*/checkpoints/*/*")]
    assert kept == ["best", "step"] * len(cut)
    assert status.is_over(hpsearch.load("test", workdir=project.work).stored)


@pytest.mark.slow
@pytest.mark.parametrize(("rates", "beyond"), [((1e-6, 0.05), True), ((0.05, 0.0500001), False)])
def test_the_summary_tells_a_gain_from_noise(project, rates, beyond):
    project.write("task.py", POINTS.replace("96", "400"))
    params = {"learning_rate": list(rates), "epochs": 4}
    starts = [{"learning_rate": rate} for rate in rates]
    project.study(task="task.py:Points", params=params, trials=2, start=starts)
    summary = project.run("run", "study.toml", "--devices", "cpu").stdout
    gain = json.loads(invoke("status", "--json", "--workdir", project.work))["gain"]
    first, best = project.trials()[0].value, project.optuna_study().best_value
    assert (gain["first_value"], gain["gain"], bool(gain["beyond_noise"])) == (first, best - first, beyond)
    assert ("beyond the validation set's noise" in summary) == beyond
    assert "first guess" in summary
