"""What each release stored opens whole, and gives what it gave there. record.py made the files."""

import csv
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import hpsearch
from hpsearch.config.references import import_object
from tests.compatibility.public_face import json_keys
from tests.data.samples import reads
from tests.harness import invoke, open_folder
from tests.support import ROOT, Project, wait_for

HERE = Path(__file__).parent
COMMITS = {"release_0.1": "7a495b6", "release_b9d08cc": "b9d08cc"}
LIMIT = ["--devices", "cpu", "--memory-limit", "200MB"]
ROUNDING = {"rel": 1e-4, "abs": 1e-5}  # between two processors


def unpack(release, folder):
    for part in ("project", release):
        shutil.copytree(HERE / part, folder, dirs_exist_ok=True)
    with closing(sqlite3.connect(folder / "hpsearch-work/studies.db")) as database:
        database.executescript((folder / "studies.sql").read_text().replace("/PROJECT", str(folder)))
    return Project(folder)


@pytest.fixture(params=COMMITS)
def release(request):
    return request.param


@pytest.fixture
def recorded(release):
    return json.loads((HERE / release / "expected.json").read_text())


@pytest.fixture
def released(release, tmp_path):
    with closing(unpack(release, tmp_path)) as project:
        yield project


@pytest.fixture(params=["sqlite", "postgresql"])
def on_each_database(request, release):
    if request.param == "sqlite":
        yield request.getfixturevalue("released")
        return
    with open_folder() as folder, closing(unpack(release, folder)) as project:
        try:
            assert "cnn, objective" in project.run("db", "start", "--listen=127.0.0.1").stdout
            (project.work / "studies.db").unlink()
            yield project
        finally:
            project.run("db", "stop")


def assert_same_rows(lines, expected):
    for row, expected_row in zip(csv.reader(lines), csv.reader(expected), strict=True):
        assert row[:2] == expected_row[:2]
        if row != expected_row:
            assert list(map(float, row[2:])) == pytest.approx(list(map(float, expected_row[2:])), **ROUNDING)


def test_studies_evaluate_and_predict(released, recorded):
    project = released
    for name, expected in recorded["evaluations"].items():
        found = hpsearch.load(name, workdir=project.work).evaluate(devices="cpu")
        for key in (*expected["metrics"], "interval", "baseline"):
            assert found[key] == pytest.approx(expected[key], **ROUNDING)
        assert (found["model"], found["confusion_matrix"]) == (
            expected["model"],
            expected["confusion_matrix"],
        )
    for line, expected in recorded["predictions"].items():
        if "--model" not in line:
            assert_same_rows(project.run(*line.split()).stdout.splitlines(), expected)


def test_studies_resume(on_each_database, recorded):
    """One through its study file, and the other from its definition in the database."""
    project = on_each_database
    for name, command in {"task": ["worker", "task"], "objective": ["run", "objective.toml"]}.items():
        before = hpsearch.load(name, workdir=project.work).study.trials
        assert [trial.user_attrs.get("outcome") for trial in before] == recorded["resumed"][name]["outcomes"]
        project.run(*command, *LIMIT)
        result = hpsearch.load(name, workdir=project.work)
        assert result.stored.definition.config.pruner == recorded["resumed"][name]["pruner"]
        *others, resumed = result.study.trials
        expected, attributes = recorded["resumed"][name], resumed.user_attrs
        assert others == before[:-1]
        assert [resumed.value, attributes.get("val_loss", 0), *resumed.intermediate_values.values()] == (
            pytest.approx([expected["value"], expected["val_loss"] or 0, *expected["curve"]], **ROUNDING)
        )
        assert attributes["resumed_from_step" if name == "task" else "last_process_began_at"] > 0


def test_exported_models_predict_what_they_did(released, recorded):
    shutil.rmtree(released.work)
    for line, expected in recorded["predictions"].items():
        if "--model" in line:
            *_, folder, data = [word for word in line.split() if not word.startswith("--")]
            model = hpsearch.load_model(released.folder / folder, trust_code=True)
            table = model.predict(released.folder / data, probabilities=True)
            assert_same_rows(table.to_csv(index=False).splitlines(), expected)
            assert_same_rows(released.run(*line.split()).stdout.splitlines(), expected)


@pytest.mark.parametrize("release", ["release_b9d08cc"])
def test_code_that_a_script_handed_over_opens_and_its_studies_go_on(released):
    """Its pickle names `Trial` by a module that is gone."""
    stored = hpsearch.load("square", workdir=released.work).stored
    square = import_object(stored.definition.config.objective)
    assert square.__annotations__ == {"trial": hpsearch.Trial}
    before = [trial.user_attrs["outcome"] for trial in released.trials("signs")]
    subprocess.run(
        [sys.executable, "script.py", "2"], cwd=released.folder, env=released.environment, check=True
    )
    assert "pruned" in before and (len(released.trials("signs")), len(released.trials("square"))) == (9, 3)


def with_the_release(project, release="release_0.1"):
    """An environment in which commands run its code."""
    archive = subprocess.run(["git", "archive", COMMITS[release], "hpsearch"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(
        ["tar", "--extract", "--one-top-level=old"], cwd=project.folder, input=archive.stdout, check=True
    )
    return project.environment | {"PYTHONPATH": str(project.folder / "old")}


@pytest.mark.slow
def test_the_release_refuses_a_study_only_once_it_has_been_continued(release, released):
    old = with_the_release(released, release)
    released.run("status", "task")
    assert "6 of 7 trials" in released.run("status", "task", env=old).stdout
    for name, command in {"task": ["worker", "task"], "cnn": ["run", "cnn.toml"]}.items():
        released.run(*command, *LIMIT)
        refusal = released.run("status", name, env=old, code=2).stderr
        assert refusal == "error: this study has format 5, from a newer hpsearch; upgrade to open it\n"


def test_json_keeps_its_keys(released, recorded):
    for line, keys in recorded["json_keys"].items():
        # Only outcomes that occur are counted, and the release called a dead worker's trial running.
        expected = {key.replace("outcomes.running", "outcomes.paused") for key in keys}
        assert expected - json_keys(json.loads(released.run(*line.split()).stdout)) == set(), line


@pytest.mark.slow
@pytest.mark.parametrize("release", ["release_0.1"])
@pytest.mark.parametrize("name", ["task", "objective"])
def test_new_trials_keep_their_attributes_and_workers_their_keys(released, recorded, name):
    def attributes(trial):
        return {(key, type(value)) for key, value in (trial.user_attrs | trial.system_attrs).items()}

    released.run("run", f"{name}.toml", "--name", "new", "--trials", 6, "--set", "pruner=median", *LIMIT)
    mark = released.folder / "standing"
    environment = released.environment | {"STAND_STILL": str(mark)}
    run = released.start("run", f"{name}.toml", "--name", "new", *LIMIT, env=environment)
    wait_for(mark.exists)
    (worker,) = json.loads(released.run("status", "new", "--json").stdout)["workers"]
    run.terminate()
    released.finish(run, 128 + signal.SIGTERM)

    assert set(recorded["worker_keys"]) <= worker.keys()
    old, new = released.optuna_study(name), released.optuna_study("new")
    assert old.user_attrs.keys() <= new.user_attrs.keys()
    for was, now in zip(old.trials, new.trials, strict=True):
        assert (now.state, now.user_attrs.get("outcome")) == (was.state, was.user_attrs.get("outcome"))
        assert attributes(was) - attributes(now) == set()


@pytest.mark.parametrize("release", ["release_b9d08cc"])
@pytest.mark.parametrize(
    ("line", "code"),
    [("list", 0), ("db status", 1), ("status nothing", 2), ("run nothing.toml", 2), ("run --nothing", 2)],
)
def test_exit_codes(released, line, code):
    """Those of signals are in test_stopping.py."""
    assert "Traceback" not in released.run(*line.split(), code=code).stderr


def test_an_older_study_reads_its_file_as_it_did(project):
    """Today its numbers would be amounts, its own split would hold, and the CNN has more parameters."""
    rows = [f"{s},{n % 12}.5,{'test' if n % 2 else 'train'}" for n, (s, _) in enumerate(reads(120))]
    project.write("reads.csv", "\n".join(["sequence,label,split", *rows]))
    project.run("run", project.study(), env=with_the_release(project))
    said = project.run("run", project.study(trials=2)).stderr
    assert "84 train, 24 validation, 12 test records; 12 classes" in said and len(project.trials()) == 2
    assert "own split; a number" in invoke("inspect", project.folder / "reads.csv", "--workdir", project.work)
