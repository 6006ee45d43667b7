"""A user's own task, from a script."""

import pytest
import torch

import hpsearch
from tests.rig import POINTS

OWN = """
    metric, direction = "misses", "minimize"

    def optimizer(self, model, params):
        if params.suggest_categorical("kind", ["rmsprop", "adagrad"]) == "adagrad":
            return torch.optim.Adagrad(model.parameters(), 0.1)
        return torch.optim.RMSprop(model.parameters(), 0.01, alpha=params.suggest_float("alpha", 0.8, 0.99))

    def metrics(self, dataset, outputs, targets):
        return {"misses": (outputs.argmax(1) != targets).sum()}

    def facts(self):
        return hpsearch.Facts(labels=["left", "right"])

    def test_set(self, params):
        return self.datasets(params)[1]

    def read(self, path, params, labelled):
        return hpsearch.Inputs([torch.tensor([float(x), 0, 0, 0]) for x in path.read_text().split()])

    def export(self, model, folder):
        (folder / "note.txt").write_text("kept")
"""


@pytest.mark.slow
def test_from_a_dict_to_a_table_and_a_portable_model(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("own_task.py", POINTS + OWN)
    study = {"name": "own", "task": "own_task.py:Points", "precision": "fp32", "validations_per_epoch": 2}
    result = hpsearch.run(study, trials=5, overrides={"pruner": "none"}, devices="cpu", quiet=True)

    table = result.table()
    assert table.value.min() == result.study.best_value == result.evaluate()["misses"] < 8
    assert set(table.kind) == {"rmsprop", "adagrad"}
    assert (table.alpha.isna() == (table.kind == "adagrad")).all()
    assert list(result.best_trial.intermediate_values) == [1, 2, 3, 4]
    assert result.best_params["width"] == 16
    assert result.load_model().module(torch.tensor([[3.0, 0, 0, 0]])).argmax() == 1

    result.refit(devices="cpu")
    result.export("model")
    (project.folder / "own_task.py").unlink()
    points = project.write("points.txt", "-3 3")
    with pytest.raises(hpsearch.InputError, match="trust_code=True"):
        hpsearch.load_model("model")
    model = hpsearch.load_model("model", trust_code=True)
    assert model.predict(points).prediction.tolist() == ["left", "right"]
    assert (model.task.cache / "note.txt").read_text() == "kept"
    lines = project.run("predict", "--model", "model", "--trust-code", points).stdout.splitlines()
    assert [line.split(",")[:2] for line in lines[1:]] == [["1", "left"], ["2", "right"]]


SPLIT = """
    def datasets(self, params):
        points = [(torch.ones(4), index % 2) for index in range(64)]
        train, validation, self.test = torch.utils.data.random_split(points, [48, 8, 8])
        with (HERE / "splits").open("a") as file:
            print(self.test.indices, file=file)
        return train, validation

    def test_set(self, params):
        return self.test

torch.manual_seed(42)
"""


@pytest.mark.slow
def test_a_random_split_is_the_same_everywhere_and_the_callers_generators_are_left_alone(project):
    project.write("splitting.py", POINTS + SPLIT)
    result = hpsearch.run(project.study(task="splitting.py:Points"), devices="cpu", workdir=project.work)
    result.evaluate(devices="cpu")
    state = torch.manual_seed(7).get_state()
    result.load_model()
    assert torch.equal(torch.get_rng_state(), state)
    trial, evaluated, loaded = (project.folder / "splits").read_text().splitlines()
    assert trial == evaluated == loaded


def test_every_public_name_resolves():
    assert [name for name in hpsearch.__all__ if getattr(hpsearch, name).__name__ != name] == []
