"""Each example in studies/ runs, and does what its comment says."""

import math
import re
import runpy
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import torch

from hpsearch.config.load import read_study
from hpsearch.training.saving import tensors
from hpsearch.util.seeds import derive
from tests.rig import distance
from tests.support import ROOT, wait_for


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples") / "studies"
    shutil.copytree(ROOT / "studies", folder, ignore=shutil.ignore_patterns("simulated"))
    subprocess.run([sys.executable, folder / "simulate.py"], check=True)
    return folder


def test_classifier(rig, studies):
    assert rig.train(studies / "classifier/study.toml").ending.value > 0.9


def test_reads(project, studies):
    settings = ["--set", f"data.train={project.reads(60).name}", "--set", "epochs=1"]
    project.run("run", studies / "reads.toml", "--trials", 1, *settings)
    assert project.trials("reads")[0].user_attrs["outcome"] == "complete"


def test_ncrna_names_its_data(studies, real_data):
    (studies / "ncrna").symlink_to(real_data / "ncrna")
    assert read_study(studies / "ncrna.toml").data.test.samefile(real_data / "ncrna/test.csv.gz")


def test_integer_pairs_fit_one_at_a_time(rig, studies):
    trial = rig.train(studies / "integer_pairs/study.toml", limit_mb=90)
    assert (trial["micro_batch"], trial["optimizer_steps"]) == (1, 12)
    assert trial.ending.value > 0.8


def test_a_full_batch_update_is_the_true_gradient(rig, studies):
    study = studies / "full_batch/one_step.toml"
    exact = "epochs = 1\nweight_decay = 0\nmax_grad_norm = 0\n"
    text = (studies / "full_batch/study.toml").read_text().replace("epochs = 30\n", exact)
    study.write_text(text.replace("{ low = 0.003, high = 0.1, log = true }", "1.0"))
    trial = rig.train(study, limit_mb=40)
    assert trial["optimizer_steps"] == 1 and 10_007 % trial["micro_batch"] and trial["micro_batch"] < 5000

    task = runpy.run_path(str(studies / "full_batch/task.py"))["Regression"]()
    torch.manual_seed(derive(0, 0))
    model, (inputs, targets) = task.model({}), task.datasets({})[0].tensors
    torch.nn.functional.mse_loss(model(inputs), targets).backward()
    after = tensors.load(trial.ending.model)
    update = torch.cat([(before - after[name]).flatten() for name, before in model.state_dict().items()])
    assert distance(update, torch.cat([parameter.grad.flatten() for parameter in model.parameters()])) < 1e-5


def test_long_documents(rig, studies):
    trial = rig.train(studies / "long_documents/study.toml", limit_mb=100)
    assert trial["micro_batch"] < 8 and trial["micro_batch_positions"] % 4096 == 0
    assert trial.ending.value < 5  # a guess among 256 bytes scores 5.5


@pytest.mark.slow
def test_a_transformer_at_batch_32_succeeds_after_a_trial_that_ran_out_of_memory(project, studies):
    study = studies / "transformer/study.toml"
    settings = ["--set", "batch_size=32", "--set", "epochs=1"]
    project.run("run", study, "--trials", 1, "--memory-limit", "30MB", *settings, code=1)
    project.run("run", study, "--trials", 2, "--memory-limit", "700MB", *settings)
    too_small, enough = (trial.user_attrs for trial in project.trials("transformer"))
    assert too_small["outcome"] == "does_not_fit" and too_small["needed_memory_mb"] > 30
    assert (enough["outcome"], enough["optimizer_steps"]) == ("complete", 3)
    assert enough["micro_batch"] == 32 and enough["val_loss"] < math.log(3)  # better than a guess


def killed_once(project, name, arguments, after):
    """Its one trial, whose process gets SIGKILL as soon as `after` holds."""
    run = project.start("run", *arguments, "--trials", 1)
    wait_for(lambda: after() or run.poll() is not None, seconds=600)
    for process in project.trial_processes():
        process.kill()
    project.finish(run)
    (trial,) = project.trials(name)
    assert trial.user_attrs["oom_recoveries"] >= 1 and "was killed" in project.log(name=name)
    assert not project.trial_files("0/files/hpsearch-resume", name)
    return trial, [int(step) for step in re.findall(r"Report (\d+)", project.log(name=name))]


@pytest.mark.slow
def test_the_trainer_objective_survives_an_oom_and_a_kill(project, studies):
    arguments = [studies / "trainer_objective/study.toml", "--set", "batch_size=32", "--set", "epochs=2"]
    trial, steps = killed_once(
        project,
        "trainer",
        [*arguments, "--memory-limit", "550MB"],
        lambda: project.trial_files("0/files/*/step-*", "trainer"),
    )
    assert steps == [3, 6] and trial.user_attrs["resumed_from_step"] == 3
    assert trial.user_attrs["paged_mb"] and trial.value < math.log(3)


@pytest.mark.slow
def test_the_lightning_objective_survives_both_with_the_same_answer(project, rig, studies):
    study = studies / "lightning_objective/fixed.toml"
    fixed = "[params]\nwidth = 64\nlearning_rate = 0.01\n"
    study.write_text((studies / "lightning_objective/study.toml").read_text() + fixed)
    trial, steps = killed_once(
        project,
        "lightning",
        [study, "--memory-limit", "150MB"],
        lambda: "Report 4" in project.log(name="lightning"),
    )
    assert (
        sorted(set(steps)) == list(range(9))
        and len(steps) <= 10
        and trial.user_attrs["resumed_from_step"] >= 16
    )
    assert trial.value == pytest.approx(rig.train(study).ending.value, rel=1e-3)


def test_the_command_survives_both(project, studies):
    arguments = [studies / "command/study.toml", "--set", "layers=[64, 16]", "--set", "lr=0.01"]
    arguments += ["--set", "batch_size=64"]
    trial, steps = killed_once(
        project,
        "command",
        [*arguments, "--memory-limit", "100MB"],
        lambda: "Report 1" in project.log(name="command"),
    )
    assert sorted(set(steps)) == list(range(6)) and len(steps) <= 7 and trial.user_attrs["micro_batch"] < 64
    assert trial.value < trial.intermediate_values[0]


@pytest.mark.slow
def test_mlflow_gets_the_curves_through_the_hooks(project, studies):
    project.run("run", studies / "mlflow/study.toml", "--trials", 1, "--set", "epochs=2")
    with closing(sqlite3.connect(project.folder / "mlflow.db")) as tracked:
        assert tracked.execute("SELECT status FROM runs").fetchall() == [("FINISHED",)]
        found = tracked.execute("SELECT value FROM metrics WHERE key = 'accuracy' ORDER BY step").fetchall()
    assert [value for (value,) in found] == list(project.trials("mlflow")[0].intermediate_values.values())


@pytest.mark.slow
def test_a_pretrained_resnet_has_the_same_loss_in_a_third_of_the_memory(rig, studies):
    study = studies / "resnet/small.toml"
    text = (studies / "resnet/study.toml").read_text().replace("pictures = 288", "pictures = 48")
    study.write_text(
        'precision = "fp32"\n' + text.replace("side = 224", "side = 96").replace("epochs = 2", "epochs = 1")
    )
    free = rig.train(study)
    tight = rig.train(study, limit_mb=int(free["peak_memory_mb"] / 3))
    assert "fits whole" in tight.story and tight["paged_mb"]
    assert tight.ending.value == pytest.approx(free.ending.value, rel=1e-5)
