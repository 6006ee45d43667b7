"""A study notices that its data has changed, wherever the code finds it, and keeps its users' files."""

import logging
import subprocess
import sys
import tempfile

import numpy as np
import optuna
import pyarrow
import pytest
import torch
from torch.utils.data import DataLoader, Subset, TensorDataset

import hpsearch
from hpsearch.api import handing_over
from hpsearch.config.references import Header, file_of
from hpsearch.errors import InputError
from hpsearch.storage import management
from hpsearch.util.ledger import Ledger
from tests.rig import POINTS


@pytest.fixture
def run(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.delenv("HPSEARCH_STORAGE", raising=False)
    return lambda **keys: hpsearch.run("study.toml", devices="cpu", workdir=project.work, quiet=True, **keys)


def after(project, code, edits):
    """What has changed, once the code has run under a ledger and these files were edited."""
    for name in ("a.csv", "data/1.csv", "out.log", ".token", "old.pt", "helper.py"):
        (project.folder / name).parent.mkdir(exist_ok=True)
        project.write(name, "1")
    start = "from hpsearch.util.ledger import *\n"
    start += "Ledger(Path.cwd() / 'work/inputs', Path.cwd() / 'work').watch()\n"
    subprocess.run([sys.executable, "-c", start + code], cwd=project.folder, check=True)
    for name, text in edits.items():
        project.write(name, text)
    return Ledger(project.folder / "work/inputs", project.folder / "work").changed()


@pytest.mark.parametrize(
    ("code", "edits", "changed"),
    [
        ("open('a.csv').read()", {"a.csv": "2", "data/1.csv": "2"}, ["a.csv"]),
        ("open('a.csv').read()", {"a.csv": "1", "b.csv": "2"}, []),
        (
            "[f.read_text() for f in Path('data').glob('*')]",
            {"data/2.csv": "", "data/x.md": ""},
            ["data/*.csv"],
        ),
        ("open('out.log').read(); open('out.log', 'a').write('2')", {}, []),
        ("open('old.pt').read(); Path('x').write_text('2'); os.replace('x', 'old.pt')", {}, []),
        ("os.system('sleep 0.1; echo 1 > made'); open('made').read()", {"made": "2"}, []),
        ("open('.token').read(); import helper", {".token": "2", "helper.py": "1 # A comment."}, []),
    ],
)
def test_an_input_is_what_is_read_and_never_written(project, code, edits, changed):
    assert after(project, code, edits) == changed


@pytest.mark.slow
def test_what_prepare_reads_and_what_options_name_are_part_of_the_study(project, run):
    body = """
    def prepare(self):
        times_here("prepared")
        (self.cache / "scale").write_text((HERE / "raw.txt").read_text())

    def on_end(self, run, outcome):
        os.system(f"cat {self.study.options['table']} {self.cache}/scale > {self.study.options['out']}")
    """
    project.write("task.py", POINTS + body)
    for name in ("raw.txt", "table.bin", "out.txt"):
        project.write(name, "1")
    project.study(task="task.py:Points", options={"table": "table.bin", "out": "out.txt"})
    run()
    for name in ("raw.txt", "table.bin"):
        project.write(name, "2")
        with pytest.raises(InputError, match=f"{name}, which its code reads, has changed"):
            run(trials=2)
        project.write(name, "1")
    assert len(run(trials=2).study.trials) == 2
    project.write("raw.txt", "3")
    second = run(name="second")
    assert (project.folder / "out.txt").read_text() == "13"
    for name in ("test", "second"):
        management.delete(second.database, second.work, name)
    assert not list(project.work.glob("cache/tasks/*/scale"))


def test_a_commands_configuration_is_part_of_the_study(project, run):
    project.write("train.py", "print('loss=' + open('config.yaml').read())")
    project.write("config.yaml", "1")
    project.study(command=["python", "train.py"], metric_pattern=r"loss=(\S+)", direction="minimize")
    run()
    project.write("config.yaml", "2")
    with pytest.raises(InputError, match=r"config\.yaml, which its code reads, has changed"):
        run(trials=2)


HOLDERS = {
    "a loader": lambda n: DataLoader(TensorDataset(torch.full((8,), n, dtype=torch.bfloat16)), 4),
    "its batch size": lambda n: DataLoader(list("abc"), n),
    "a subset's indices": lambda n: Subset(TensorDataset(torch.ones(8)), [0, n]),
    "a table": lambda n: pyarrow.table({"text": ["a", "b" * n]}),
    "a frozen model": lambda n: torch.nn.Embedding.from_pretrained(torch.full((2, 2), float(n))),
}


def contents(thing, folder):
    header = Header.read(file_of(handing_over.reference_to("objective", lambda trial: thing, folder)))
    return header.digests, header.contents


@pytest.mark.parametrize("make", HOLDERS.values(), ids=HOLDERS)
def test_the_data_in_a_librarys_object_counts(tmp_path, make):
    assert contents(make(1), tmp_path) == contents(make(1), tmp_path) != contents(make(2), tmp_path)


def test_what_differs_in_every_run_does_not_count(tmp_path):
    def make():
        record = logging.makeLogRecord({"msg": tempfile.mktemp()})
        return [
            record,
            torch.nn.Linear(2, 2),
            np.random.default_rng(),
            torch.Generator(),
            logging.getLogger("a"),
        ]

    assert contents(make(), tmp_path) == contents(make(), tmp_path)


@pytest.mark.slow
def test_starting_anew_keeps_what_trials_saved_until_the_study_is_deleted(project, run):
    project.write("own.py", "def train(trial):\n    (trial.folder / 'hours.pt').touch()\n    raise KeyError")
    project.study(objective="own.py:train", direction="minimize")
    run()
    project.write("own.py", "def train(trial):\n    return 1")
    result = run()
    assert result.best_trial.number == 0 and len(project.trial_files("0/files/hours.pt")) == 1
    management.delete(result.database, result.work, "test")
    assert not project.trial_files("*")


@pytest.mark.slow
def test_a_copy_keeps_the_weights_of_its_own_best_trial(project, run):
    project.write("task.py", POINTS)
    rates = [1e-4, 1e-3, 1e-2]
    keys = {"params": {"learning_rate": rates}, "start": [{"learning_rate": rate} for rate in rates]}
    project.study(task="task.py:Points", keep_best=1, metric="loss", **keys)
    run()
    storages = {"from_storage": project.storage, "to_storage": project.storage}
    optuna.copy_study(from_study_name="test", to_study_name="copy", **storages)
    best = run(trials=3).best_trial.number
    assert best and {path.parent.name for path in project.trial_files("*/model.*")} == {"0", str(best)}
    assert hpsearch.load("copy", workdir=project.work).load_model().params["learning_rate"] == 1e-4
