"""The main job, from the command line."""

import json
import re
import subprocess
import sys

import pytest

from tests.rig import POINTS
from tests.support import Project

ATTRIBUTES = """outcome val_loss optimizer_steps oom_recoveries restarts resumed_from_step micro_batch
micro_batch_positions peak_memory_mb examples_per_second device host precision train_seconds"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("finished"))
    project.reads(400)
    project.study(trials=3, precision="auto", params={"filters": [16, 24], "kernel_size": 9, "epochs": 4})
    project.result = project.run("run", "study.toml")
    return project


def test_it_learns_and_stock_optuna_opens_the_study(finished):
    study = finished.optuna_study()
    assert [trial.state.name for trial in study.trials] == ["COMPLETE"] * 3
    assert study.best_value > 0.7  # of four classes
    assert study.user_attrs["labels"] == ["alpha", "beta", "delta", "gamma"]
    for trial in study.trials:
        assert set(ATTRIBUTES.split()) <= trial.user_attrs.keys()
        assert list(trial.intermediate_values) == [1, 2, 3, 4]
        assert trial.value == max(trial.intermediate_values.values())
        assert (trial.user_attrs["optimizer_steps"], trial.user_attrs["micro_batch"]) == (4 * 18, 16)


def test_results_go_to_standard_output_and_plain_progress_to_standard_error(finished):
    stdout, stderr = finished.result.stdout, finished.result.stderr
    assert f"Best trial: {finished.optuna_study().best_trial.number}, validation accuracy" in stdout
    assert stdout.endswith("Next: hpsearch evaluate test\n")
    assert "filters = [16, 24]" in stderr and "schedule=cosine" in stderr
    assert "Trial 2 complete" in stderr and "\x1b" not in stderr


def test_no_process_and_no_checkpoint_is_left(finished):
    assert finished.processes() == []
    assert {path.name for path in finished.trial_files("*/*")} == {"model.safetensors", "trial.log"}


@pytest.mark.slow
def test_a_data_file_alone_and_without_a_fork_server(project):
    project.reads(60)
    settings = ["--set", "params.epochs=1", "--set", "filters=8"]
    project.run("run", "reads.csv", "--trials", 1, "--start-method", "spawn", *settings)
    assert project.trials("reads")[0].user_attrs["outcome"] == "complete"


@pytest.mark.parametrize(
    ("keys", "arguments", "message"),
    [
        ({"trails": 3}, [], "trails: unknown key; did you mean 'trials'?"),
        ({"params": {"filter": 8}}, [], "params.filter: unknown parameter; did you mean 'filters'?"),
        ({"params": {"epochs": {"low": 6, "high": 2}}}, [], "params.epochs: low (6) is above high (2)"),
        ({"data": {"train": "absent.csv"}}, [], "no such file"),
        ({}, ["--memory-limit", "lots"], "like 300MB"),
    ],
)
def test_a_mistake_exits_2_with_one_line_before_any_trial(project, keys, arguments, message):
    result = project.run("run", project.study(**keys), *arguments, code=2)
    assert message in result.stderr and len(result.stderr.splitlines()) == 1
    assert not (project.work / "studies.db").exists()


def test_a_bug_is_fail_with_the_users_traceback_once_and_several_stop_the_run(project):
    project.write("task.py", POINTS + "\n    def loss(self, model, batch):\n        return 1 / 0\n")
    result = project.run("run", project.study(task="task.py:Points", trials=20), code=1)
    assert "5 trials in a row" in result.stderr and "Traceback" not in result.stderr
    assert [trial.state.name for trial in project.trials()] == ["FAIL"] * 5
    assert "return 1 / 0" in project.trials()[0].user_attrs["traceback"]
    assert project.log().count("Traceback") == 1 and "hpsearch/trial" not in project.log()


def test_if_nothing_fits_the_run_says_what_to_change(project):
    result = project.run("run", project.study(params={"filters": 4096}), "--memory-limit", "50MB", code=1)
    assert "nothing fits in 50 MB" in result.stderr and "lower filters" in result.stderr
    (trial,) = project.trials()
    assert (trial.state.name, trial.user_attrs["outcome"]) == ("PRUNED", "does_not_fit")
    assert trial.constraints == {"does_not_fit": 1}


@pytest.mark.slow
def test_one_trials_probe_shortens_the_next(project):
    project.reads(200, (900, 1000))
    study = project.study(trials=2, params={"filters": 32, "batch_size": 128, "epochs": 1})
    project.run("run", study, "--memory-limit", "40MB")
    first, second = (int(re.search(r"not fit in 40 MB \((\d+) att", project.log(n))[1]) for n in (0, 1))
    assert second <= 2 and first >= 4  # the first one's answer may lie at the very edge, and not fit again


@pytest.mark.slow
def test_an_edit_in_mid_study_stops_the_run_and_loses_nothing(project):
    edit = "\n    def metrics(self, *a):\n        (HERE / 'extra.py').write_text('X = 2')\n"
    project.write("task.py", "import extra\n" + POINTS + edit + "        return super().metrics(*a)\n")
    project.write("extra.py", "X = 1")
    result = project.run("run", project.study(task="task.py:Points", trials=2), code=2)
    assert "extra.py changed after the study began" in result.stderr
    assert [trial.state.name for trial in project.trials()] == ["COMPLETE", "RUNNING"]


@pytest.mark.slow
def test_probe_says_where_the_memory_goes_and_what_is_wrong(project):
    project.reads(100, long=[9000] * 16)
    study = project.study(params={"filters": [8, 64], "norm": "batch"})
    (found,) = json.loads(project.run("probe", study, "--memory-limit", "50MB", "--json").stdout)
    activations, state = found["activations_mb"], found["state_mb"]
    assert found["params"]["filters"] == 64 and "(9,000 letters)" in found["longest"]
    assert activations["worst batch"] > 50 > activations["longest example"] > 2
    assert 0 < state["weights"] < state["optimizer"] == 2 * state["gradients"]
    assert found["micro_batch"] == 16 and found["micro_batch_positions"] > 72_000  # It stays whole.
    assert [passed for passed, _ in found["checks"]] == [True, True, True, True, False, True]
    assert "batch norm" in found["checks"][4][1]
    assert not (project.work / "studies.db").exists()


def test_probe_finds_a_tasks_mistakes(project):
    mistakes = """
    def model(self, params):
        self.shift = 0
        return nn.Sequential(nn.Linear(4, 2), nn.Linear(2, 2))

    def loss(self, model, batch):
        self.shift += model.training
        return nn.functional.cross_entropy(model[0](batch[0]), batch[1]) * (1 + self.shift), 1
    """
    project.write("task.py", POINTS + mistakes)
    lines = project.run("probe", project.study(task="task.py:Points", metric="loss")).stdout.splitlines()
    unused, reloaded, split = (line for line in lines if "LOOK" in line)
    assert (
        "1.weight, 1.bias" in unused and "not in state_dict" in reloaded and "split gradient differs" in split
    )


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "hpsearch", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported and "probe" in result.stdout
    assert not imported & {"torch", "optuna", "numpy", "pandas", "sqlalchemy", "pydantic"}


@pytest.mark.slow
def test_real_sequences(project, real_data):
    folder = real_data / "promoters_tata"
    data = {"train": folder / "train.csv.gz", "validation": folder / "val.csv.gz"}
    params = {"filters": 24, "num_layers": 4, "kernel_size": 9, "batch_size": 32, "learning_rate": 5e-3}
    project.run("run", project.study(data=data, metric="mcc", params=params))
    assert project.trials()[0].value > 0.4
