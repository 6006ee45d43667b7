"""Objectives as Optuna's users write them, with no edit."""

import json
import signal

import optuna
import pytest

from tests.harness import invoke
from tests.support import wait_for

OBJECTIVE = {"objective": "train.py:objective", "direction": "minimize"}


def test_the_trial_is_optunas_and_its_study_is_the_real_one(project):
    project.write(
        "train.py",
        """
        import copy, os, pickle
        import optuna

        class Objective:
            def __init__(self, low, high):
                self.low, self.high = low, high

            def __call__(self, trial):
                study = trial.study
                assert isinstance(trial, optuna.Trial) and isinstance(study, optuna.Study)
                assert trial.datetime_start
                assert (study.study_name, study.direction.name) == ("test", "MINIMIZE")
                assert "HPSEARCH_STORAGE" not in os.environ
                x = trial.suggest_float("x", self.low, self.high)
                assert trial.distributions == {"x": optuna.distributions.FloatDistribution(-10, 10)}
                assert copy.deepcopy(trial) is trial and pickle.loads(pickle.dumps(trial)).params == {"x": x}
                assert [one.number for one in study.trials] == list(range(trial.number + 1))
                trial.set_user_attr("nothing", None)
                trial.set_user_attr("outcome", trial.user_attrs.get("memo"))
                trial.set_constraint("positive", -x)
                if trial.number == 0:
                    study.set_user_attr("who", "first")
                    study.enqueue_trial({"x": -9.5}, user_attrs={"memo": "queued"})
                    try:
                        study.tell(trial, 0)
                    except RuntimeError as refusal:
                        trial.set_user_attr("refusal", str(refusal))
                else:
                    assert study.user_attrs["who"] == "first"
                    assert study.get_trials(states=[optuna.trial.TrialState.COMPLETE])[0].number == 0
                if trial.number == 3:
                    trial.set_user_attr("best", study.best_value)
                    study.stop()
                return x

        objective = Objective(-10, 10)
        """,
    )
    project.environment["HPSEARCH_STORAGE"] = project.storage
    project.work.mkdir()
    result = project.run("run", project.study(**OBJECTIVE, trials=9))
    first, queued, _, last = trials = project.trials()
    assert [trial.user_attrs["outcome"] for trial in trials] == ["complete"] * 4
    assert "only the worker" in first.user_attrs["refusal"] and first.user_attrs["nothing"] is None
    assert (queued.value, queued.user_attrs["user_outcome"]) == (-9.5, "queued")
    assert last.user_attrs["best"] == min(trial.value for trial in trials[:3] if trial.value >= 0)
    assert f"Best trial: {project.optuna_study().best_trial.number}," in result.stdout
    assert project.optuna_study().best_trial.number != 1  # which breaks its constraint


@pytest.mark.slow
def test_scikit_learn_with_several_values_has_its_front_everywhere(project):
    project.write(
        "train.py",
        """
        import functools
        from sklearn import datasets, model_selection, tree

        def score(trial, folds):
            depth = trial.suggest_int("depth", 1, 3)
            model = tree.DecisionTreeClassifier(max_depth=depth, random_state=0)
            if trial.suggest_categorical("careless", [False, True]):
                model.set_params(min_samples_leaf=49)
            scores = model_selection.cross_val_score(model, *datasets.load_iris(return_X_y=True), cv=folds)
            return depth, scores.mean()

        objective = functools.partial(score, folds=3)
        """,
    )
    keys = OBJECTIVE | {"direction": ["minimize", "maximize"], "metric": ["size", "accuracy"]}
    result = project.run("run", project.study(**keys, trials=6))
    study, place = project.optuna_study(), ["--workdir", project.work]
    front = {trial.number: trial.values for trial in study.best_trials}
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 6 and 1 < len(front) < 6
    assert study.metric_names == ["size", "accuracy"]
    assert f"The Pareto front has {len(front)} trials" in result.stdout
    status = json.loads(invoke("status", "--json", *place))
    assert {one["number"]: one["values"] for one in status["pareto_front"]} == front and status[
        "best"
    ] is None
    rows = json.loads(invoke("trials", "--format", "json", "--sort", "accuracy", *place))
    assert [row["values.accuracy"] for row in rows] == sorted(
        (one.values[1] for one in study.trials), reverse=True
    )
    assert "Pareto front" in invoke("list", *place) and "accuracy" in invoke("trials", *place)


@pytest.mark.slow
def test_an_objective_that_checkpoints_in_optunas_way_finds_its_own_after_a_kill(project):
    project.write(
        "train.py",
        """
        import os, signal
        from pathlib import Path
        import optuna
        from optuna.artifacts import FileSystemArtifactStore, download_artifact, upload_artifact
        from optuna.storages import RetryHeartbeatStaleTrialCallback as Retry

        store = FileSystemArtifactStore(".")

        def objective(trial):
            first, file = 0, Path("epoch")
            for number in Retry.retry_history(trial):
                file.unlink()
                artifact = trial.study.trials[number].user_attrs["artifact_id"]
                download_artifact(artifact_store=store, artifact_id=artifact, file_path=str(file))
                first = int(file.read_text())
            for epoch in range(first, 4):
                print("epoch", epoch)
                file.write_text(str(epoch + 1))
                artifact = upload_artifact(artifact_store=store, file_path=str(file), study_or_trial=trial)
                trial.set_user_attr("artifact_id", artifact)
                if epoch == 1:
                    os.kill(os.getpid(), signal.SIGKILL)
            return first
        """,
    )
    project.run("run", project.study(**OBJECTIVE))
    assert project.trials()[0].value == 2
    assert [line for line in project.log().splitlines() if line.startswith("epoch")] == [
        f"epoch {epoch}" for epoch in range(4)
    ]


@pytest.mark.slow
def test_optuna_integrations_lightning_callback_prunes_with_the_users_own_objects(project):
    project.write(
        "train.py",
        """
        import lightning as L
        import torch
        from optuna_integration import PyTorchLightningPruningCallback

        class Line(L.LightningModule):
            def __init__(self, trial):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.tensor(trial.suggest_float("start", 0, 10)))

            def training_step(self, batch):
                return self.weight

            def validation_step(self, batch):
                self.log("val", self.weight.item(), batch_size=1)

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)

        def objective(trial):
            callback = PyTorchLightningPruningCallback(trial, monitor="val")
            trainer = L.Trainer(max_epochs=3, callbacks=[callback], logger=False, enable_checkpointing=False)
            trainer.fit(Line(trial), *[torch.utils.data.DataLoader([0])] * 2)
            callback.check_pruned()
            return trainer.callback_metrics["val"].item()
        """,
    )
    project.write(
        "choosing.py",
        """
        import optuna

        pruner = optuna.pruners.ThresholdPruner(upper=5)

        def sampler():
            return optuna.samplers.GridSampler({"start": [1, 9]})
        """,
    )
    own = {"sampler": "choosing.py:sampler", "pruner": "choosing.py:pruner"}
    project.run("run", project.study(**OBJECTIVE, **own, trials=5))
    found = {one.params["start"]: (one.state.name, len(one.intermediate_values)) for one in project.trials()}
    assert found == {1: ("COMPLETE", 3), 9: ("PRUNED", 1)} and len(project.trials()) == 2


def test_an_operation_that_cannot_fit_names_the_batch_and_the_line_to_add(rig):
    rig.project.write(
        "train.py",
        """
        import torch

        def objective(trial):
            return float(torch.ones(trial.suggest_categorical("batch", [32]), 2**20).mean())
        """,
    )
    trial = rig.train(**OBJECTIVE, limit_mb=100)
    assert trial.ending.outcome == "does_not_fit" and "one example" not in trial.ending.reason
    assert trial["restarts"] == 0 and "asks for 128 MB at once" in (text := trial.ending.reason)
    assert "batch = 32" in text and "micro_batch, accumulation_steps = trial.split_batch(batch)" in text


@pytest.mark.parametrize(
    "start",
    [
        "subprocess.run(words, check=True)",
        "subprocess.run(words, check=True, capture_output=True)",
        "assert os.system(shlex.join(words)) == 0",
    ],
)
def test_an_oom_in_a_process_that_it_started_is_survived(rig, start):
    rig.project.write(
        "train.py",
        f"""
        import os, shlex, subprocess, sys

        def objective(trial):
            micro_batch, _ = trial.split_batch(64)
            words = [sys.executable, "-c", f"bytearray({{micro_batch}} * 2**25)"]
            {start}
            return micro_batch
        """,
    )
    trial = rig.train(**OBJECTIVE, limit_mb=300)
    assert trial.ending.outcome == "complete" and trial.ending.value <= 16 and trial["oom_recoveries"] >= 2


def test_another_error_of_such_a_process_is_an_error(rig):
    code = "print('CUDA out of memory, so skipping a batch'); raise KeyError('x')"
    rig.project.write(
        "train.py",
        f"""
        import subprocess, sys

        def objective(trial):
            subprocess.run([sys.executable, "-uc", {code!r}], check=True)
        """,
    )
    trial = rig.train(**OBJECTIVE)
    assert (trial.ending.outcome, trial["restarts"]) == ("error", 0)


def test_a_trial_that_used_joblib_ends_by_itself(rig):
    rig.project.write(
        "train.py",
        """
        import atexit
        import joblib

        def objective(trial):
            return sum(joblib.Parallel(n_jobs=2)(joblib.delayed(abs)(i) for i in range(4)))

        atexit.register(print, "flushed")
        """,
    )
    codes, end = [], rig.launcher.end
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rig.launcher, "end", lambda grace: codes.append(end(60)))
        trial = rig.train(**OBJECTIVE)
    assert (trial.ending.value, codes) == (6, [0, 0]) and "flushed" in trial.folder.log.read_text()


@pytest.mark.parametrize(
    "body",
    [
        """
        try:
            wait()
        except KeyboardInterrupt:
            save()
        return 1  # as scikit-learn does
        """,
        """
        signal.signal(signal.SIGTERM, lambda *_: (save(), sys.exit()))
        wait()
        """,
    ],
)
def test_on_a_stop_it_gets_the_chance_to_save(project, body):
    project.write(
        "train.py",
        f"""
        import signal, sys, time
        from pathlib import Path

        def objective(trial):
            def wait():
                Path("waiting").touch()
                time.sleep(600)

            def save():
                time.sleep(0.5)
                trial.set_user_attr("saved", True)
            {body.replace(chr(10), chr(10) + "    ")}
        """,
    )
    run = project.start("run", project.study(**OBJECTIVE))
    wait_for((project.folder / "waiting").exists)
    run.send_signal(signal.SIGINT)
    project.finish(run, 130)
    (trial,) = project.trials()
    assert trial.state == optuna.trial.TrialState.RUNNING and trial.user_attrs["saved"]


def test_hang_timeout_applies_if_it_is_set_and_printing_is_a_sign_of_life(rig):
    rig.project.write(
        "train.py",
        """
        import time

        def objective(trial):
            if not (trial.folder / "hung").exists():
                (trial.folder / "hung").touch()
                time.sleep(600)
            for _ in range(50):
                print(time.sleep(0.1))
            return 1
        """,
    )
    trial = rig.train(**OBJECTIVE, hang_timeout="2s")
    assert (trial.ending.value, trial["restarts"]) == (1, 1) and "stopped responding" in trial.story


@pytest.mark.slow
def test_a_loop_that_says_how_it_resumes_is_paused_and_promoted(project):
    project.write(
        "train.py",
        """
        def objective(trial):
            x, file = trial.suggest_float("x", 0, 1), trial.resume_folder / "epoch"
            first = int(file.read_text()) if file.exists() else 0
            trial.resume(first, reports=9)
            for epoch in range(first, 9):
                print("epoch", epoch)
                trial.report(x + 1 / (epoch + 1), epoch)
                if trial.should_save():
                    file.parent.mkdir(exist_ok=True)
                    file.write_text(str(epoch + 1))
                    trial.saved(epoch + 1)
            return x + 1 / 9
        """,
    )
    result = project.run("run", project.study(**OBJECTIVE, trials=12))
    trials = project.trials()
    assert "is promoted" in result.stderr and {len(trial.intermediate_values) for trial in trials} == {
        1,
        3,
        9,
    }
    for trial in trials:
        epochs = [line for line in project.log(trial.number).splitlines() if line.startswith("epoch")]
        assert epochs == [f"epoch {epoch}" for epoch in trial.intermediate_values]
        assert trial.user_attrs["restarts"] == 0
    assert min(trials, key=lambda trial: trial.params["x"]).state.name == "COMPLETE"
    may_go_on = {str(trial.number) for trial in trials if trial.state.name == "PRUNED"}
    assert {path.parts[-3] for path in project.trial_files("*/files/hpsearch-resume")} == may_go_on


def test_debug_stops_at_a_breakpoint_and_records_nothing(project):
    project.write(
        "train.py",
        """
        def objective(trial):
            x = trial.suggest_int("x", 21, 30)
            breakpoint()
            trial.report(x, 0)
            return len(trial.study.trials)
        """,
    )
    with project.write("typed", "p x * 2\ncontinue\n").open() as typed:
        result = project.run("run", project.study(**OBJECTIVE), "--debug", stdin=typed)
    assert "(Pdb) 42" in result.stdout and "ended as complete: 1.0" in result.stdout
    assert [path for path in project.work.rglob("*") if path.is_file()] == []
