"""Each example in studies/ runs, and does what its comment says."""

import math
import runpy
import shutil
import subprocess
import sys

import pytest
import torch

from hpsearch.config.load import read_study
from hpsearch.training import tensors
from hpsearch.util.seeds import derive
from tests.rig import distance
from tests.support import ROOT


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


def test_a_transformer_at_batch_32_succeeds_after_a_trial_that_ran_out_of_memory(project, studies):
    study = studies / "transformer/study.toml"
    settings = ["--set", "batch_size=32", "--set", "epochs=1"]
    project.run("run", study, "--trials", 1, "--memory-limit", "200MB", *settings, code=1)
    project.run("run", study, "--trials", 2, "--memory-limit", "700MB", *settings)
    too_small, enough = (trial.user_attrs for trial in project.trials("transformer"))
    assert too_small["outcome"] == "does_not_fit" and too_small["needed_memory_mb"] > 200
    assert (enough["outcome"], enough["optimizer_steps"]) == ("complete", 3)
    assert enough["micro_batch"] < 32 and enough["val_loss"] < math.log(3)  # better than a guess


def test_the_trainer_objective_is_rerun_smaller(project, studies):
    study = studies / "trainer_objective/study.toml"
    project.run("run", study, "--trials", 1, "--set", "batch_size=32", "--memory-limit", "550MB")
    (trial,) = project.trials("trainer")
    assert trial.user_attrs["oom_recoveries"] >= 1 and trial.user_attrs["micro_batch"] < 32
    assert trial.value < math.log(3)


def test_a_pretrained_resnet_has_the_same_loss_in_a_third_of_the_memory(rig, studies):
    study = studies / "resnet/small.toml"
    text = (studies / "resnet/study.toml").read_text().replace("pictures = 288", "pictures = 48")
    study.write_text(
        'precision = "fp32"\n' + text.replace("side = 224", "side = 96").replace("epochs = 2", "epochs = 1")
    )
    free = rig.train(study)
    tight = rig.train(study, limit_mb=int(free["peak_memory_mb"] / 3))
    assert "fits whole" in tight.story and tight.said == []
    assert tight.ending.value == pytest.approx(free.ending.value, rel=1e-5)
