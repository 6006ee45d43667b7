"""What workers may count on, whichever the database."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import optuna
import pytest
from optuna.trial import TrialState

from hpsearch.errors import HpsearchError, InputError
from hpsearch.protocol.events import Report, Suggest
from hpsearch.search import claims
from hpsearch.search.claims import Idle, claim
from hpsearch.storage import management, schema, studies, workers
from hpsearch.storage.leases import Ending, Lease, Lost
from hpsearch.util.units import MB
from hpsearch.worker.assignment import StudyTracker
from tests.harness import finish, take


def test_racing_workers_run_exactly_the_budget_and_each_start_once(bench):
    starts = [{"width": 8, "rate": 0.5}, {"width": 64, "rate": 0.25}]
    bench.create(trials=20, sampler="tpe", start=starts)

    def work(member):
        numbers = []
        while isinstance(lease := claim(member), Lease):
            numbers.append(lease.number)
            finish(lease, lease.params["rate"])
        return numbers

    with ThreadPoolExecutor(8) as pool:
        claimed = [n for numbers in pool.map(work, [bench.worker() for _ in range(8)]) for n in numbers]
    trials = bench.trials()
    assert sorted(claimed) == list(range(20))
    assert [trial.state for trial in trials] == [TrialState.COMPLETE] * 20
    assert [trial.params for trial in trials[:2]] == starts
    assert len({tuple(sorted(trial.params.items())) for trial in trials}) == 20


def test_a_worker_waits_until_the_last_trial_has_finished(bench):
    bench.create(trials=1)
    lease, other = take(bench.worker()), bench.worker()
    assert claim(other) is Idle.WAITING
    finish(lease)
    assert claim(other) is Idle.FINISHED


def test_an_expired_lease_is_adopted_and_its_old_owner_can_write_nothing(bench):
    bench.create(trials=1)
    old = take(bench.worker(lease=0.2))
    old.history.checkpoint_step = 7
    claims.report(old, Report(step=1, value=0.5))
    new = take(bench.worker(lease=0.2))
    assert (new.number, new.generation, new.params) == (0, 2, old.params)
    assert new.history.checkpoint_step == 7

    old.history.attributes["zombie"] = True
    for write in [
        old.save,
        old.release,
        lambda: claims.report(old, Report(step=2, value=9)),
        lambda: claims.suggest(old, Suggest(name="x", kind="int", distribution={"low": 0, "high": 9})),
        lambda: old.finish(Ending("complete", 9), lambda *_: pytest.fail("replaced the model")),
    ]:
        with pytest.raises(Lost):
            write()
    assert not bench.database.run(old.renew)
    finish(new, 0.25)
    [trial] = bench.trials()
    assert (trial.value, trial.intermediate_values) == (0.25, {1: 0.5})
    assert "zombie" not in trial.user_attrs
    assert "x" not in trial.params


def test_a_late_renewal_keeps_a_trial_that_nobody_took(bench):
    bench.create(trials=1)
    member = bench.worker()
    lease = take(member)
    bench.database.run(
        lambda c: c.execute(schema.leases.update().filter_by(owner=member.worker).values(expires=0))
    )
    assert bench.database.run(lease.renew)
    assert claim(bench.worker(lease=0.01)) is Idle.WAITING


@pytest.mark.parametrize("how", ["released", "left", "died"])
def test_nobody_waits_for_the_lease_of_a_worker_known_to_be_gone(bench, how):
    bench.create(trials=1)
    member = bench.worker()
    lease = take(member)
    if how == "released":
        lease.release()
    elif how == "left":
        member.leave()
    else:
        with subprocess.Popen([sys.executable, "-S", "-c", ""]) as dead:
            change = schema.workers.update().filter_by(id=member.worker).values(pid=dead.pid)
        bench.database.run(lambda connection: connection.execute(change))
    lease = claim(bench.worker())
    assert (lease.number, lease.generation) == (0, 2)


def test_a_trial_too_big_for_one_device_is_kept_for_a_bigger_one_while_that_lives(bench):
    bench.create(trials=1)
    small, large = bench.worker(100), bench.worker(400)
    lease = take(small)
    assert [peer.capacity for peer in StudyTracker(lease).peers()] == [400 * MB]
    lease.release(needs=300 * MB)
    assert claim(small) is Idle.WAITING
    take(large).release(needs=300 * MB)
    large.leave()
    assert claim(small).generation == 3


def test_a_failed_finish_leaves_no_trace(bench):
    def disk_full(*_):
        raise OSError("No space left on device")

    bench.create(trials=1)
    lease = take(bench.worker())
    with pytest.raises(OSError, match="No space"):
        lease.finish(Ending("complete", 1.0), disk_full)
    lease.release()
    [trial] = bench.stored().study.trials
    assert trial.state == TrialState.RUNNING
    assert "outcome" not in trial.user_attrs


def test_stock_optuna_may_cancel_ask_and_enqueue(bench):
    bench.create(trials=3)
    url = bench.database.url.render_as_string(hide_password=False)
    stock, member = optuna.load_study(study_name=bench.name, storage=url), bench.worker()
    lease = take(member)
    stock.tell(0, state=TrialState.FAIL)
    with pytest.raises(Lost):
        lease.save()
    stock.ask()
    for width in (16, 32):
        stock.enqueue_trial({"width": width})
    trials = bench.search()
    assert [trial.state.name for trial in trials] == ["FAIL", "COMPLETE", "COMPLETE", "WAITING"]
    assert trials[2].params["width"] == 16


def test_retries_are_queued_once_and_lie_outside_the_budget(bench):
    bench.create(trials=3)
    member = bench.worker()
    take(member).finish(Ending("error", reason="a bug"), lambda *_: None)
    finish(take(member), None)
    finish(take(member))
    bench.stored().study.enqueue_trial({"width": 8})  # beyond the budget, and ahead in the queue
    assert management.enqueue_retries(bench.database, bench.name) == [0, 1]
    assert management.enqueue_retries(bench.database, bench.name) == []
    trials = bench.search()
    assert [t.state.name for t in trials] == ["FAIL", "PRUNED", "COMPLETE", "WAITING", "COMPLETE", "COMPLETE"]
    assert [trial.params for trial in trials[4:]] == [trial.params for trial in trials[:2]]


def test_a_running_worker_sees_the_study_extended(bench):
    bench.create(trials=1)
    member = bench.worker()
    finish(take(member))
    bench.create(trials=2, params={"rate": {"low": 5, "high": 6, "log": True}})
    assert 5 <= claim(member).params["rate"] <= 6


def test_stop_reaches_one_worker_or_all(bench):
    bench.create()
    ids = [bench.worker().worker for _ in range(2)]

    def stop(worker):
        bench.database.run(lambda c: workers.ask_to_stop(c, bench.definition, worker))
        return bench.database.run(lambda c: [workers.sign(bench.database, c, one, None, "") for one in ids])

    assert stop(ids[1]) == [False, True]
    assert stop(None) == [True, True]


def test_delete_spares_a_study_in_use_and_a_namesake_starts_clean(bench):
    bench.name += "'; DROP TABLE trials; -- {x} %s é"
    bench.create()
    member = bench.worker()
    take(member)
    folder = bench.stored().folder(bench.work).root
    folder.mkdir(parents=True)
    with pytest.raises(InputError, match="live workers"):
        management.delete(bench.database, bench.work, bench.name)
    member.leave()
    management.delete(bench.database, bench.work, bench.name)
    assert bench.name not in studies.names(bench.database)
    assert not folder.exists()

    bench.create()
    with pytest.raises(HpsearchError, match="deleted"):
        claim(member)
    lease = claim(bench.worker())
    assert (lease.number, lease.generation) == (0, 1)


def test_a_study_that_we_did_not_make_is_left_alone(bench):
    optuna.create_study(study_name=bench.name, storage=bench.database.optuna)
    with pytest.raises(InputError, match="began in Optuna, and cannot be continued by a task"):
        bench.create()
