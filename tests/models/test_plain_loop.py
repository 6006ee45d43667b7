"""What a plain PyTorch loop trains, we train; and mistakes are caught before they waste a search."""

import re
import shutil

import pytest
import torch

import hpsearch
from hpsearch.errors import InputError
from tests.rig import distance


@pytest.mark.parametrize(
    "name",
    [
        *("SparseEmbedding", "SparseWithOurOptimizer", "SparseBuffer", "ExtraState", "GrowingBuffer"),
        *(
            "FrozenBackbone",
            "ExpandedBuffer",
            "OptimizerWithModes",
            "OneLogit",
            "DefaultLossOfOneLogit",
            "Squeezed",
            "Adapter",
        ),
    ],
)
def test_it_completes_resumes_and_evaluates(train, name):
    killed = train(name, options={"kill": True}, max_micro_batch=5)  # which leaves a lone example
    calm = train(name)
    assert killed["resumed_from_step"] > 0 and killed.said == []
    assert killed["val_loss"] == pytest.approx(calm["val_loss"], rel=1e-5)
    assert killed.evaluate()["loss"] == pytest.approx(killed["val_loss"], rel=1e-5)


def test_one_logit_is_the_second_class_of_two(train):
    trial = train("OneLogit", params={"learning_rate": 0.3})
    found = trial.evaluate()
    assert found["accuracy"] == trial.ending.value > 0.8 and found["labels"] == ["0", "1"]


def test_an_optimizers_weights_for_use_are_the_ones_validated_and_kept(rig, train):
    still = {"optimizer": "sgd", "learning_rate": 0}
    rig.project.write(
        "cases.py", (rig.project.folder / "cases.py").read_text().replace("0.1, momentum", "0, momentum")
    )
    assert distance(train("OptimizerWithModes").weights(), train("Base", params=still).weights()) == 0


@pytest.mark.parametrize("name", ["Pretrained", "SoftLabels"])
def test_what_only_looks_like_a_mistake_trains(train, name):
    trial = train(name)
    assert (trial.ending.outcome, trial.said) == ("complete", [])


def test_a_metric_may_be_undefined_at_first(train):
    trial = train("UndefinedMetric", params={"epochs": 10})
    assert trial.ending.value > 0.8 and "Report 1:" not in trial.folder.log.read_text()
    assert train("NeverDefined").ending.reason == "precision had no value in any epoch"


@pytest.mark.slow
def test_frozen_weights_are_stored_once_and_an_export_is_complete(project, study):
    path = study("Adapter", {"weight_decay": {"low": 0.01, "high": 0.1}}, trials=3, keep_best=2)
    result = hpsearch.run(path, workdir=project.work, devices="cpu", quiet=True)
    result.refit(devices="cpu")
    sizes = sorted(path.stat().st_size for path in project.work.rglob("*.safetensors"))
    assert len(sizes) == 5 and sizes[-2] < 40_000 and sizes[-1] > 4 * 2**20
    inputs = torch.randn(3, 8)
    outputs = result.load_model().module(inputs)
    result.export(project.folder / "model")

    shutil.rmtree(next(project.work.glob("studies/*/frozen")))
    with pytest.raises(InputError, match=r"frozen/\w+.safetensors is missing"):
        result.load_model()
    assert torch.equal(hpsearch.load_model(project.folder / "model", trust_code=True).module(inputs), outputs)


@pytest.mark.slow
def test_frozen_weights_go_with_the_last_trial_that_uses_them(project, study):
    project.write(
        "cases.py", (project.folder / "cases.py").read_text().replace("torch.manual_seed(0)", "pass")
    )
    path = study("Adapter", {"weight_decay": {"low": 0.01, "high": 0.1}}, trials=3, keep_best=1)
    result = hpsearch.run(path, workdir=project.work, devices="cpu", quiet=True)
    assert len(list(project.work.glob("studies/*/frozen/*"))) == 2  # one trial's two matrices
    assert result.evaluate(devices="cpu")["loss"] == pytest.approx(result.best_trial.value, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("FloatTargets", "the targets are not classes"),
        ("SeveralNumbers", "the targets are not classes"),
        ("Streamed", r"\(Stream\) cannot be indexed.*Give it __len__ and __getitem__"),
        ("UnsavableState", "_extra_state/source is a PosixPath, which a checkpoint cannot hold"),
    ],
)
def test_a_mistake_is_refused_before_training(rig, train, name, message):
    assert re.search(message, train(name).ending.reason)
    assert "Probe:" not in (rig.project.folder / "trial-0/trial.log").read_text()


def test_a_mean_loss_and_an_unread_parameter_are_warned_of(train):
    assert "MeanLoss.loss must return a sum" in train("MeanLoss").said[0]
    (warning,) = train("UnreadParameter").said
    assert "not read in a trial: lr." in warning and "did you mean learning_rate?" in warning


@pytest.mark.parametrize(
    "use", ["dict(params)['depth']", "(lambda depth, **_: 0)(**params)", "params.get('depth')"]
)
def test_any_way_of_reading_a_parameter_counts(rig, use):
    task = rig.task(f"""
    def space(self):
        return super().space() | {{"depth": [1, 2]}}

    def model(self, params):
        {use}
        return super().model(params)
    """)
    assert rig.train(task=task).said == []
