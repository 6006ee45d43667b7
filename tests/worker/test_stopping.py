"""Real signals, and a disk that refuses."""

import os
import resource
import signal
import threading

import pytest

from hpsearch.config.load import read_study
from hpsearch.errors import HpsearchError
from hpsearch.worker.launcher import Interrupted, Launcher
from tests.rig import CPU, POINTS, Rig
from tests.support import wait_for

# Step 7 never ends while the file "slow" exists.
SLOW = """
    calls = 0

    def model(self, params):
        self.calls = 0
        return nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.Linear(16, 2))

    def loss(self, model, batch):
        self.calls += torch.is_grad_enabled() and len(batch[1]) == 16
        loss = super().loss(model, batch)
        if self.calls == 7 and (HERE / "slow").exists():
            import subprocess
            subprocess.Popen(["sleep", "1000"], start_new_session=True)
            (HERE / "stuck").touch()
            STUCK
        return loss
"""


def stuck_run(project, how="time.sleep(1000)", **options):
    project.write("task.py", POINTS + SLOW.replace("STUCK", how))
    project.write("slow", "")
    run = project.start("run", project.study(task="task.py:Points", metric="loss"), **options)
    wait_for((project.folder / "stuck").exists)
    (project.folder / "slow").unlink()
    return run


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_checkpoints_in_the_middle_of_a_step(project, number):
    run = stuck_run(project, start_new_session=True)
    os.killpg(run.pid, number)
    assert "Traceback" not in project.finish(run, 128 + number).stderr
    assert project.processes() == []
    assert [path.name[:15] for path in project.trial_files("0/checkpoints/*/step-*")][-1] == "step-0000000006"
    if number != signal.SIGINT:
        return
    project.run("run", "study.toml")
    project.run("run", "study.toml", "--name", "calm")
    (trial,), (calm,) = project.trials(), project.trials("calm")
    assert (trial.user_attrs["resumed_from_step"], trial.user_attrs["optimizer_steps"]) == (6, 8)
    assert trial.intermediate_values == calm.intermediate_values  # so batch norm's buffers were put back


def test_a_second_ctrl_c_leaves_without_waiting(project):
    run = stuck_run(project, "os.kill(os.getpid(), signal.SIGSTOP)")
    run.send_signal(signal.SIGINT)
    assert any("Ctrl-C again" in line for line in run.stderr)
    run.send_signal(signal.SIGINT)
    assert "Interrupted" not in project.finish(run, 130).stderr
    wait_for(lambda: not project.processes())


def test_everything_dies_with_its_worker_and_the_next_run_goes_on(project):
    run = stuck_run(project)
    (trial,) = project.trial_processes()
    with open(f"/proc/{trial.pid}/oom_score_adj") as score:  # noqa: PTH123
        assert score.read().strip() == "1000"
    assert not [file for file in trial.open_files() if "studies.db" in file.path]
    run.kill()
    wait_for(lambda: not project.processes())
    project.run("run", "study.toml")
    attributes = project.trials()[0].user_attrs
    assert (attributes["outcome"], attributes["resumed_from_step"], attributes["restarts"]) == (
        "complete",
        4,
        1,
    )


@pytest.mark.slow
def test_a_killed_fork_server_is_replaced(project):
    run = stuck_run(project, "time.sleep(1000)")
    (trial,) = project.trial_processes()
    trial.parent().kill()
    project.finish(run)
    assert project.trials()[0].user_attrs["resumed_from_step"] == 4


def test_a_frozen_fork_server_is_replaced_and_does_not_hold_up_a_stop(project):
    with Launcher(CPU, "spawn") as launcher:
        rig = Rig(project, launcher)
        config = read_study(project.study(task=rig.task("pass"), hang_timeout=1))
        os.kill(launcher._server.pid, signal.SIGSTOP)
        assert rig.session().describe(config).metric == "accuracy"
        os.kill(launcher._server.pid, signal.SIGSTOP)
        threading.Timer(0.2, rig.stopping.requested.set).start()
        with pytest.raises(Interrupted):
            rig.session().describe(config.model_copy(update={"hang_timeout": 10**6}))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_process_that_is_ended_while_the_data_is_first_read_is_replaced(rig, number):
    task = rig.task(f"""
        def prepare(self):
            if times_here("prepare") == 1:
                os.kill(os.getpid(), {number})
                time.sleep(1000)
    """)
    assert rig.train(task=task).ending.outcome == "complete"


def test_one_that_is_always_killed_is_given_up(rig):
    with pytest.raises(HpsearchError, match="OOM killer"):
        rig.train(task=rig.task("def prepare(self): os.kill(os.getpid(), 9)"))


@pytest.mark.parametrize("harm", ["path.write_bytes(path.read_bytes()[:-9])", "path.unlink()"])
@pytest.mark.parametrize("then", ["pass", "os.kill(os.getpid(), 9)"])
def test_a_trial_whose_best_weights_are_lost_ends_with_its_last_and_their_value(rig, harm, then):
    task = rig.task(f"""
        metric = "loss"

        def on_update(self, run):
            if run.step == 5 and times_here("harm") == 1:
                for path in HERE.rglob("best-*"):
                    {harm}
                {then}
            if run.step > 4:  # so that the first epoch stays the best
                run.model[2].bias.data[0] = 9
    """)
    trial = rig.train(task=task)
    assert "best epoch are missing or damaged" in trial.said[0]
    assert (trial["best_epoch"], trial["resumed_from_step"]) == (2, 0 if then == "pass" else 4)
    assert trial.evaluate()["loss"] == pytest.approx(trial.ending.value)


def test_the_timeout_checkpoints_and_with_no_result_exits_1(project):
    project.write("task.py", POINTS)
    study = project.study(task="task.py:Points", params={"epochs": 10**6})
    assert "run the same command again" in project.run("run", study, "--timeout", "1s", code=1).stderr
    assert project.processes() == []


@pytest.mark.slow
def test_a_disk_that_refuses_stops_the_run_and_damages_nothing(project):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3 * 2**20, 3 * 2**20))

    project.write("task.py", POINTS)
    study = project.study(
        task="task.py:Points", params={"width": 60_000}
    )  # weights fit, a checkpoint does not
    result = project.run("run", study, code=1, preexec_fn=limit_files)
    assert "the disk is full" in result.stderr and "Traceback" not in result.stderr
    assert project.trial_files("0/checkpoints/*/.*") == []
    project.run("run", study)
    assert [trial.user_attrs["outcome"] for trial in project.trials()] == ["complete"]
