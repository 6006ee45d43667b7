"""A database that only Optuna has used."""

import json
import sqlite3
from contextlib import closing

import optuna
import pytest

import hpsearch
from hpsearch.errors import InputError
from tests.harness import invoke

CODE = """
def objective(trial):
    layers = trial.suggest_categorical("layers", [[1], [1, 1]])
    trial.set_user_attr("restarts", "theirs")
    return trial.suggest_float("x", 0, 1) + len(layers)
"""
pytestmark = pytest.mark.filterwarnings("ignore:Choices for a categorical")


@pytest.fixture
def old(project):
    project.write("train.py", CODE)
    exec(CODE, code := {})
    storage = f"sqlite:///{project.folder}/old.db"
    study = optuna.create_study(study_name="test", storage=storage, sampler=optuna.samplers.RandomSampler(0))
    study.set_user_attr("metric", "theirs")
    study.optimize(code["objective"], n_trials=4)
    study.ask().suggest_float("x", 0, 1)  # its process died
    project.storage = storage
    return study


def files(project):
    return {path.name: path.read_bytes() for path in project.folder.rglob("old.db*")}


def test_it_is_listed_and_shown_and_looking_changes_nothing(project, old):
    before, place = files(project), ["--storage", project.storage, "--workdir", project.work]
    assert "4/-" in invoke("list", *place)
    assert f"Best trial: {old.best_trial.number}," in invoke("status", *place)
    assert json.loads(invoke("status", "--json", *place))["best"]["params"] == old.best_params
    rows = json.loads(invoke("trials", "--format", "json", *place))
    assert [row["value"] for row in rows] == [trial.value for trial in old.trials]
    assert "not run by hpsearch" in invoke("logs", 0, *place)
    invoke("report", "-o", project.folder / "report.html", *place)
    for command in ("delete", "stop", "evaluate"):
        with pytest.raises(InputError, match="is Optuna's own"):
            invoke(command, *place)
    assert files(project) == before and not project.work.exists()


@pytest.mark.slow
def test_a_refusal_changes_nothing_and_then_it_is_continued(project, old):
    before, keys = files(project), {"objective": "train.py:objective", "trials": 7}
    refused = project.run(
        "run", project.study(**keys, direction="maximize"), "--storage", project.storage, code=2
    )
    assert "its direction is minimize" in refused.stderr and files(project) == before

    result = project.run("run", project.study(**keys, direction="minimize"), "--storage", project.storage)
    study = project.optuna_study()
    assert [trial.state.name for trial in study.trials] == ["COMPLETE"] * 7
    assert study.trials[:4] == old.trials[:4] and study.user_attrs["metric"] == "theirs"
    assert all(trial.value == trial.params["x"] + len(trial.params["layers"]) for trial in study.trials)
    assert "began in Optuna" in result.stderr and f"Best trial: {study.best_trial.number}," in result.stdout


@pytest.mark.slow
def test_another_study_starts_from_its_best_trials(project, old):
    study = project.study(objective="train.py:objective", direction="minimize", name="new")
    project.run("run", study, "--from", "test", "--storage", project.storage)
    assert project.trials("new")[0].params["x"] == old.best_params["x"] and len(project.trials()) == 5
    assert project.trials("new")[0].value == old.best_value


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            "UPDATE alembic_version SET version_num = 'v2.6.0.a'",
            "older Optuna; make a copy.*optuna storage upgrade",
        ),
        ("DROP TABLE alembic_version", "older Optuna"),
        ("UPDATE alembic_version SET version_num = 'v99.0.0.a'", "newer Optuna"),
    ],
)
def test_another_schema_gets_a_clear_message(project, old, change, message):
    with closing(sqlite3.connect(project.folder / "old.db", isolation_level=None)) as connection:
        connection.execute(change)
    before = files(project)
    with pytest.raises(InputError, match=message):
        hpsearch.load(storage=project.storage)
    assert files(project) == before
