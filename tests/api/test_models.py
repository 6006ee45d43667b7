"""refit, evaluate, predict and export, from the command line and from Python."""

import csv
import json
import os
import random
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics

import hpsearch
from hpsearch.api import models
from hpsearch.api.model_choice import from_study
from hpsearch.errors import InputError
from hpsearch.scoring.figures import interval
from hpsearch.scoring.outputs import Classified
from tests.rig import POINTS
from tests.support import Project, wait_for

LABELS = {"alpha": "=1+1", "beta": "-1", "gamma": "007", "delta": "[red]\u00e9, <b>"}
SORTED = sorted(LABELS.values())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("trained"))
    _, *rows = csv.reader(project.reads(500).read_text().splitlines())
    project.rows = [(sequence, LABELS[label]) for sequence, label in rows]
    for name, part in (("reads.csv", project.rows[100:]), ("test.csv", project.rows[:100])):
        with (project.folder / name).open("w", newline="") as file:
            csv.writer(file).writerows([("sequence", "label"), *part])
    data = {"train": "reads.csv", "test": "test.csv"}
    project.run("run", project.study(data=data, trials=3, keep_best=2, metric="mcc", params={"filters": 16}))
    return project


@pytest.fixture
def result(trained):
    return hpsearch.load(workdir=trained.work)


def test_evaluate_equals_scikit_learn_on_what_predict_writes(trained):
    evaluated = trained.run("evaluate", "--json")
    found, truth = json.loads(evaluated.stdout), [label for _, label in trained.rows[:100]]
    table = list(
        csv.DictReader(trained.run("predict", "test.csv", "--probabilities", "--raw").stdout.splitlines())
    )
    said, scores = (
        [row["prediction"] for row in table],
        np.array([[row[f"p_{x}"] for x in SORTED] for row in table], float),
    )
    scores /= scores.sum(1, keepdims=True)
    expected = {
        "accuracy": metrics.accuracy_score(truth, said),
        "f1_macro": metrics.f1_score(truth, said, average="macro"),
        "mcc": metrics.matthews_corrcoef(truth, said),
        "auroc": metrics.roc_auc_score(truth, scores, multi_class="ovr"),
        "loss": metrics.log_loss(truth, scores),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert found["confusion_matrix"] == metrics.confusion_matrix(truth, said).tolist()
    per_class = np.array([list(found["per_class"][label].values()) for label in SORTED]).T
    np.testing.assert_allclose(
        per_class, metrics.precision_recall_fscore_support(truth, said, zero_division=0)
    )
    assert found["interval"][0] < found["mcc"] < found["interval"][1]
    assert (found["baseline"]["accuracy"], found["baseline"]["mcc"]) == (0.25, 0)
    assert f"Using trial {trained.optuna_study().best_trial.number} (the best" in evaluated.stderr


def test_the_kept_weights_give_the_trials_value(trained, result):
    second = result.stored.ranking()[1]
    text = trained.run("evaluate", "test", "--split", "validation", "--trial", second.number).stdout
    assert f"mcc       {second.value:.4f}" in text
    assert float(re.search(r"loss +(\S+)", text)[1]) < second.user_attrs["val_loss"]  # since it is calibrated
    assert "[red]\u00e9, <b>" in text
    with pytest.raises(InputError, match="only the best 2 keep theirs"):
        result.load_model(result.stored.ranking()[2].number)


@pytest.mark.slow
def test_an_exported_model_predicts_elsewhere_under_a_limit(trained, result, project):
    trained.run("export", project.folder / "model")
    assert sorted(path.name for path in (project.folder / "model").iterdir()) == [
        "model.json",
        "weights-0.safetensors",
    ]
    assert str(trained.folder) not in (project.folder / "model/model.json").read_text()
    sequences = [
        sequence * (500 if index < 80 else 1) for index, (sequence, _) in enumerate(trained.rows[:100])
    ]
    records = "".join(f">read{index}\n{sequence.lower()}\n" for index, sequence in enumerate(sequences))
    project.write("new.fasta", f">@empty\n\n{records}")
    project.run("predict", "--model", "model", "new.fasta", "--output", "out.csv", "--memory-limit", "40MB")
    header, empty, *rows = csv.reader((project.folder / "out.csv").read_text().splitlines())
    assert (header, empty) == (["id", "prediction", "confidence"], ["'@empty", "", ""])
    assert not project.work.exists()
    for model in (hpsearch.load_model(project.folder / "model"), result.load_model()):
        table = model.predict(sequences)
        assert [row[0] for row in rows] == [f"read{index}" for index in range(100)]
        assert [row[1] for row in rows] == [label.replace("=", "'=") for label in table.prediction]
        assert [float(row[2]) for row in rows] == pytest.approx(table.confidence.tolist(), abs=1e-5)
        assert model.labels == SORTED


def test_a_damaged_or_newer_model_is_refused(result, tmp_path):
    result.export(tmp_path / "model")
    with pytest.raises(InputError, match="already exists"):
        result.export(tmp_path / "model")
    weights, card = tmp_path / "model/weights-0.safetensors", tmp_path / "model/model.json"
    weights.write_bytes(weights.read_bytes()[:-4])
    with pytest.raises(InputError, match="weights are missing or damaged"):
        hpsearch.load_model(tmp_path / "model")
    card.write_text(card.read_text().replace('"format": 3', '"format": 4'))
    with pytest.raises(InputError, match="newer hpsearch"):
        hpsearch.load_model(tmp_path / "model")
    with pytest.raises(InputError, match="not an exported model"):
        hpsearch.load_model(tmp_path)


def test_damaged_weights_are_not_exported_and_a_refit_replaces_its_own(trained, rig):
    shutil.copytree(trained.work, rig.project.work)
    result, session = hpsearch.load(workdir=rig.project.work), rig.session()
    for model in (
        lambda: from_study(result.stored, result.work),
        lambda: models.refit(session, result.stored, 1, 1),
    ):
        weights = model().members[0].weights
        weights.write_bytes(weights.read_bytes()[:-4])
        with pytest.raises(InputError, match=r"missing or damaged.*refit trains anew"):
            result.export(rig.project.folder / "model")
        assert [path.name for path in rig.project.folder.iterdir()] == ["hpsearch-work"]
    models.refit(session, result.stored, 1, 1)
    result.export(rig.project.folder / "model")


@pytest.mark.slow
def test_a_project_is_used_after_a_move_and_when_it_is_read_only(tmp_path):
    (tmp_path / "old/data").mkdir(parents=True)
    old, new = Project(tmp_path / "old"), Project(tmp_path / "new")
    old.write("data/notes.txt", "its data")
    old.write("task.py", POINTS)
    value = hpsearch.run(
        old.study(task="task.py:Points", metric="loss", data={"train": "data/notes.txt"}),
        devices="cpu",
        workdir=old.work,
        quiet=True,
    ).best_value
    old.folder.rename(new.folder)
    subprocess.run(["chmod", "-R", "a-w", new.folder], check=True)
    before = sorted(new.folder.rglob("*"))
    script = f"""if True:
        import hpsearch
        result = hpsearch.load(workdir={str(new.work)!r})
        print(result.best_value, result.load_model().module is not None)
        result.export({str(tmp_path / "model")!r})
    """
    as_anyone = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    output = subprocess.check_output(
        [*as_anyone, sys.executable, "-c", script], env=new.environment, text=True
    )
    assert output.split() == [str(value), "True"] and (tmp_path / "model/code/task.py").exists()
    assert sorted(new.folder.rglob("*")) == before
    subprocess.run(["chmod", "-R", "u+w", new.folder], check=True)


@pytest.mark.slow
def test_a_killed_predict_leaves_nothing_once_it_is_run_again(trained, project):
    arguments = ["predict", trained.folder / "test.csv", "-o", "out.csv", "--workdir", trained.work]
    killed = project.start(*arguments)
    wait_for(lambda: list(trained.work.glob(".*/files")))
    killed.kill()
    killed.wait()
    assert list(project.folder.glob(".*"))
    project.run(*arguments)
    assert [path.name for path in project.folder.iterdir()] == ["out.csv"] and not list(
        trained.work.glob(".*")
    )


def test_a_loss_of_the_tasks_own_has_no_interval_of_another_loss(rig):
    own = """
        def loss(self, model, batch):
            total, *rest = super().loss(model, batch)
            return 3 * total, *rest
    """
    found = rig.train(task=rig.task(own), metric="loss").evaluate()
    assert found["interval"] is None and "loss" not in found["baseline"] and "accuracy" in found["baseline"]
    found = rig.train(task=rig.task("pass"), metric="loss").evaluate()
    assert found["interval"][0] < found["loss"] < found["interval"][1]


def test_predict_will_not_overwrite_its_input(trained):
    assert "is the input" in trained.run("predict", "test.csv", "-o", "test.csv", code=2).stderr


@pytest.mark.slow
def test_refit_trains_an_ensemble_on_both_splits(trained, project):
    shutil.copytree(trained.work, project.work)
    stdout = project.run("refit", "--top", 2, "--seeds", 2).stdout
    assert "standard deviation" in stdout and "an ensemble of 4" in stdout
    result = hpsearch.load(workdir=project.work)
    found, model = result.evaluate(), result.load_model()
    assert "refit" in found["model"] and len(set(found["members"])) > 1 and len(model.modules) == 4
    said = model.predict(trained.folder / "test.csv").prediction
    assert found["accuracy"] == metrics.accuracy_score([label for _, label in trained.rows[:100]], said)
    assert "Trained on 400 examples" in next(project.work.glob("studies/*/refit/*/trial.log")).read_text()


@pytest.mark.slow
def test_windows_are_pooled_into_one_row_for_each_record(project):
    project.reads(60, (100, 400))
    data = {"train": "reads.csv", "max_length": 64, "long_records": "windows"}
    result = hpsearch.run(project.study(data=data), devices="cpu", workdir=project.work, quiet=True)
    model, sequence = result.load_model(), "ACGT" * 16 + "GGCA" * 16
    table = model.predict([sequence, sequence[:64], sequence[64:]], probabilities=True)
    whole, first, second = np.log(table.filter(like="p_").to_numpy())
    assert np.ptp(whole - (first + second) / 2) < 1e-4
    assert len(model.predict(project.folder / "reads.csv")) == 60
    assert result.evaluate(project.folder / "reads.csv")["records"] == 60


def test_wilsons_interval():
    classified = Classified(2, np.array([0] * 81 + [1] * 182), np.zeros(263, int), np.zeros(263))
    assert interval(classified, "accuracy") == pytest.approx([0.2553, 0.3662], abs=1e-4)


@pytest.mark.slow
def test_the_best_trials_serve_together_only_if_validation_says_so(project, monkeypatch):
    scores, infer = [], models.infer

    def with_a_bonus_for_two(session, job, model, **keys):
        scores.append(infer(session, job, model, **keys) | keys)
        return scores[-1] | {"mcc": scores[-1]["mcc"] + (2 if len(model.members) == 2 else -2)}

    monkeypatch.setattr(models, "infer", with_a_bonus_for_two)
    study = project.study(trials=7, metric="mcc", params={"epochs": 1})
    result = hpsearch.run(study, devices="cpu", workdir=project.work, quiet=True)
    best = [trial.number for trial in result.stored.ranking()]
    assert [(len(found["members"]), found["split"]) for found in scores] == [
        (n, "validation") for n in (3, 2)
    ]
    assert from_study(result.stored, result.work).origin == f"an ensemble of trials {best[0]}, {best[1]}"
    assert [len(result.load_model(**keys).modules) for keys in ({}, {"top": 1}, {"trial": best[1]})] == [
        2,
        1,
        1,
    ]
    project.trial_files(f"{best[1]}/model.safetensors")[0].unlink()
    assert len(result.load_model().modules) == 1


def test_the_repeats_of_the_best_trials_are_the_members_of_the_default_model(project):
    study = project.study(trials=2, repeats=2, metric="mcc", params={"epochs": 2})
    result = hpsearch.run(study, devices="cpu", workdir=project.work, quiet=True)
    first, second = result.stored.ranked.contenders
    runs = [first.trial, second.trial, *first.repeats, *second.repeats]
    scores = json.loads(project.run("evaluate", "--split", "validation", "--json").stdout)
    assert scores["model"] == f"an ensemble of trials {', '.join(str(run.number) for run in runs)}"
    assert len(runs) == 4 and scores["members"] == pytest.approx([run.value for run in runs], abs=0.02)
    assert len(result.load_model(top=2).modules) == 2


@pytest.mark.slow
def test_a_refit_follows_its_trials_rates_and_gives_way_to_a_better_trial(project):
    body = """
    def learning_rate_scheduler(self, optimizer, params, steps):
        return torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, threshold=0.5)

    def on_update(self, run):
        self.log("undefined", float("nan"))

    def on_validation(self, run, metrics):
        with (HERE / f"rates-{run.is_refit}").open("a") as file:
            print(run.learning_rate, metrics["val_loss"], metrics["undefined"], file=file)
    """
    project.write("task.py", POINTS + body)
    keys = {"params": {"learning_rate": [1e-3, 0.1], "epochs": 4}, "metric": "loss"}
    study = project.study(task="task.py:Points", start=[{"learning_rate": 1e-3}], **keys)
    result = hpsearch.run(study, workdir=project.work, devices="cpu", quiet=True)
    result.refit(devices="cpu")
    trial, refit = ((project.folder / f"rates-{is_refit}").read_text() for is_refit in (False, True))
    assert trial == refit and len({line.split()[0] for line in refit.splitlines()}) == 3
    assert from_study(result.stored, result.work).is_refit
    result = hpsearch.run(study, trials=2, workdir=project.work, devices="cpu", quiet=True)
    assert from_study(result.stored, result.work).origin.startswith("trial 1 (the best")


def test_flanks_are_trimmed_only_from_sequences_that_have_them(project):
    rng, head, tail = random.Random(0), "TTGACAGCTAGCTCAGTCCT", "GGTATAATGCTAGCAAGGCA"
    inserts = ["".join(rng.choices("ACGT", k=rng.randint(50, 60))) for _ in range(60)]
    rows = "".join(f"{head}{insert}{tail},{'ab'[place % 2]}\n" for place, insert in enumerate(inserts))
    project.write("reads.csv", "sequence,label\n" + rows)
    hpsearch.run(project.study(), workdir=project.work, devices="cpu", quiet=True).export(
        project.folder / "model"
    )
    model, insert = hpsearch.load_model(project.folder / "model"), inserts[0]
    assert (model.params["trim_start"], model.params["trim_end"]) == (20, 20)
    alike = [head + insert + tail, insert, head + insert, insert + tail, "A" + head[1:] + insert + tail]
    confidences = model.predict([*alike, insert[20:-20]])["confidence"].round(5).tolist()
    assert len(set(confidences[:-1])) == 1 and confidences[-1] != confidences[0]


@pytest.mark.parametrize("method", ["datasets", "read"])
def test_trials_whose_data_differs_form_no_ensemble(project, method):
    body = f"""
class Scaled(Points):
    def examples(self, params, method):
        scale = params["width"] if method == "{method}" else 1
        return [[(x * scale, y) for x, y in part] for part in super().datasets(params)]

    def datasets(self, params):
        return self.examples(params, "datasets")

    def read(self, path, params, labelled):
        return hpsearch.Inputs(self.examples(params, "read")[0])
"""
    project.write("task.py", POINTS + body)
    study = project.study(task="task.py:Scaled", params={"width": [2, 3]}, trials=2)
    result = hpsearch.run(study, workdir=project.work, devices="cpu", quiet=True)
    assert len(result.load_model().predict(study)) == 64
    with pytest.raises(InputError, match="they differ in width"):
        result.load_model(top=2).predict(study)
    with pytest.raises(InputError, match="they differ in width"):
        result.evaluate(study, top=2, devices="cpu")
