"""Numbers, several labels and pairs, from a file to an exported model; and in a user's own task."""

import json
import random

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import hpsearch
from hpsearch.api import models
from hpsearch.api.model_choice import ChosenModel
from hpsearch.errors import InputError
from hpsearch.inference.jobs import Member
from hpsearch.protocol.events import BY_LABEL, FOLDS, SCATTER, TEMPERATURE
from hpsearch.reports.findings import evaluation_text
from tests.harness import invoke

RNG = random.Random(0)
SEQUENCES = pd.Series(
    ["".join(RNG.choices("ACGT", [RNG.random() + 0.1 for _ in range(4)], k=24)) for _ in range(400)]
)
SMALL = {"filters": 16, "epochs": 5, "learning_rate": 0.01, "pooling": "both", "mutation_rate": 0}


def trained(rig, frame, data=None, **keys):
    """The trial, and its model as `export` writes it and `load_model` opens it."""
    frame.to_csv(rig.project.folder / "reads.csv", index=False)
    trial = rig.train(
        data={"train": "reads.csv", **(data or {})}, params=SMALL | keys.pop("params", {}), **keys
    )
    job, temperature = trial.assignment.job, trial.history.attributes.get(TEMPERATURE, 1)
    member = Member(params=job.params, weights=trial.ending.model, temperature=temperature)
    models.export(
        ChosenModel(job.config, job.description, [member], "a test"), trial.folder.root / "model", None
    )
    return trial, hpsearch.load_model(trial.folder.root / "model")


@pytest.mark.slow
def test_a_number_goes_all_the_way_in_the_users_units(project):
    frame = pd.DataFrame({"sequence": SEQUENCES, "melting": 300 + 2.5 * SEQUENCES.str.count("[GC]")})
    frame["set"] = ["train"] * 320 + ["test"] * 80
    frame.to_csv(project.folder / "reads.csv", index=False)
    project.run("run", project.study(params=SMALL, trials=2, sampler="random"))
    found = json.loads(project.run("evaluate", "--top", 2, "--json").stdout)
    result = hpsearch.load(workdir=project.work)
    result.export(project.folder / "model", top=2)
    table = hpsearch.load_model(project.folder / "model").predict(SEQUENCES[320:])
    truth, said = frame.melting[320:], table.prediction
    assert (
        list(table) == ["id", "prediction"] and found["metric"] == "spearman" and len(found["members"]) == 2
    )
    assert [found[name] for name in ("spearman", "r2", "mae")] == pytest.approx(
        [
            stats.spearmanr(truth, said).statistic,
            metrics.r2_score(truth, said),
            metrics.mean_absolute_error(truth, said),
        ],
        abs=1e-3,
    )
    assert found["r2"] > 0.8 and found["interval"][0] < found["spearman"] < found["interval"][1]
    assert found["baseline"]["rmse"] == pytest.approx(truth.std(ddof=0)) and "the mean" in evaluation_text(
        found
    )

    result.refit(devices="cpu")
    assert metrics.r2_score(truth, result.load_model().predict(SEQUENCES[320:]).prediction) > 0.8
    invoke("report", "--workdir", project.work, "--output", project.folder / "report.html")
    page = (project.folder / "report.html").read_text()
    assert (
        "Predicted against measured" in page and "measured melting" in page and "Confusion matrix" not in page
    )


def test_several_numbers_with_gaps_have_the_same_answer_when_split(rig):
    frame = pd.DataFrame(
        {"sequence": SEQUENCES, "a": SEQUENCES.str.count("A") / 1e3, "c": SEQUENCES.str.count("C") * 1e3}
    )
    frame.loc[::3, "a"] = frame.loc[1::2, "c"] = None
    keys = {
        "data": {"label_column": ["a", "c"]},
        "metric": "r2",
        "params": {"epochs": 3, "optimizer": "adamw"},
    }
    trial, model = trained(rig, frame, **keys)
    split, _ = trained(rig, frame, **keys, max_micro_batch=3)
    assert (
        split.ending.value == pytest.approx(trial.ending.value, abs=1e-3)
        and "answer_may_differ" not in split.history.attributes
    )
    table = model.predict(SEQUENCES)
    assert min(frame[name].corr(table[f"prediction_{name}"]) for name in "ac") > 0.8
    assert list(trial[SCATTER]) == list(trial.evaluate()["per_label"]) == ["a", "c"]


def test_several_labels(rig):
    flags = pd.DataFrame({base: SEQUENCES.str.count(base) > 7 for base in "ACG"})
    frame = pd.DataFrame(
        {"sequence": SEQUENCES, "rich in": [";".join(flags.columns[row]) for row in flags.values]}
    )
    trial, model = trained(rig, frame)
    table = model.predict(SEQUENCES, probabilities=True)
    chosen = table.prediction.str.get_dummies(";")[["A", "C", "G"]].values
    chances = table[["p_A", "p_C", "p_G"]].values
    assert chosen[chances > 0.7].all() and not chosen[chances < 0.1].any()
    assert metrics.jaccard_score(flags, chosen, average="samples", zero_division=1) > 0.7
    found = trial.evaluate()
    assert found["jaccard"] == pytest.approx(trial.ending.value) == pytest.approx(np.mean(trial[FOLDS]))
    assert found["per_label"].keys() == trial[BY_LABEL].keys() == set("ACG")


def test_a_pair_is_learned_from_both_and_confidence_is_calibrated(rig):
    pairs = list(zip(SEQUENCES, [RNG.choice(["AAAAAA", "ACACAC"]) for _ in SEQUENCES], strict=True))
    frame = pd.DataFrame(pairs, columns=["long", "short"])
    frame["label"] = frame.short == "AAAAAA"
    trial, model = trained(
        rig, frame, {"sequence_column": ["long", "short"]}, params={"epochs": 8, "pooling": "max"}
    )
    table = model.predict(pairs)
    assert (table.prediction == frame.label.astype(str)).mean() > 0.97
    assert trial[TEMPERATURE] < 1 and table.confidence.median() > 0.96  # smoothing alone allows 0.95
    with pytest.raises(InputError, match="takes pairs"):
        model.predict(["ACGT"])


def test_a_metric_of_another_kind_is_refused(rig):
    with pytest.raises(InputError, match="unknown metric 'spearman' for 4 classes; choose from accuracy"):
        rig.train(metric="spearman")


OWN = """
def datasets(self, params):
    inputs = torch.randn(192, 4, generator=torch.Generator().manual_seed(0))
    data = list(zip(inputs, {targets}))
    return data[:128], data[128:]

def model(self, params):
    return nn.Linear(4, {outputs})
"""
FAST = {"learning_rate": 0.1, "epochs": 6}


@pytest.mark.parametrize(("line", "keys"), [('target = "number"', {}), ("", {"metric": "spearman"})])
def test_an_own_task_gets_the_defaults_for_numbers(rig, line, keys):
    task = rig.task(line + OWN.format(targets="5000 + 100 * inputs[:, 0]", outputs=1))
    found = rig.train(task=task, params=FAST, **keys).evaluate()
    assert found["metric"] == "spearman" and found["rmse"] < 10 < found["baseline"]["rmse"]


def test_an_own_task_gets_the_defaults_for_several_labels(rig):
    task = rig.task('target = "multilabel"' + OWN.format(targets="inputs[:, :3] > 0", outputs=3))
    trial = rig.train(task=task, params=FAST)
    assert trial.evaluate()["jaccard"] == trial.ending.value > 0.8


def test_an_own_loss_is_not_scaled_and_an_own_metric_keeps_its_direction(rig):
    loss = """
def loss(self, model, batch):
    found = model(batch[0])[:, 0]
    return hpsearch.Loss((found - batch[1]).square().sum(), len(found), found, batch[1])
"""
    body = OWN.format(targets="2 * inputs[:, 0]", outputs=1) + loss
    trial = rig.train(task=rig.task(body), params=FAST, metric="rmse")
    assert trial.ending.value == pytest.approx(trial["val_loss"] ** 0.5, rel=1e-4)
    own = '\nmetric, direction = "r2", "minimize"\ndef metrics(self, *_): return {"r2": 1}\n'
    assert rig.train(task=rig.task(body + own)).assignment.job.description.direction == "minimize"
