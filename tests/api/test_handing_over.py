"""Functions, classes and objects from a script or a notebook."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import hpsearch
from hpsearch.api import handing_over
from hpsearch.config.references import Header, file_of
from hpsearch.errors import InputError
from hpsearch.tasks import user_code
from tests.rig import POINTS

SCRIPT = """
import optuna
import hpsearch
import helper

SHIFT, WORDS = {shift}, {{"a", "b", "c"}}

class Counting(optuna.samplers.RandomSampler):
    draws = 0

    def sample_independent(self, *arguments):
        self.draws += 1
        return super().sample_independent(*arguments)

def objective(trial, low):
    return helper.square(trial.suggest_float("x", low, 1)) + SHIFT + len(WORDS)

sampler, seen = Counting(), []
try:
    own = {{"sampler": sampler, "callbacks": [lambda study, trial: seen.append(trial.number)]}}
    result = hpsearch.run(lambda trial: objective(trial, 0), trials={trials}, **own)
    print(seen, sampler.draws, result.best_value == result.best_params["x"] ** 2 + SHIFT + 3)
except hpsearch.InputError as error:
    print(error)
"""


@pytest.mark.slow
def test_a_script_needs_no_guard_resumes_and_has_its_changes_noticed(project):
    project.write("helper.py", "def square(x): return x**2")
    assert project.python(SCRIPT.format(shift=1, trials=2)) == "[0, 1] 2 True\n"
    assert project.python("# A new line.\n" + SCRIPT.format(shift=1, trials=3)) == "[2] 1 True\n"
    project.write("helper.py", "def square(x): return x**3")
    assert "SHIFT has changed; the code in helper.py has changed" in project.python(
        SCRIPT.format(shift=2, trials=4)
    )


@pytest.mark.slow
def test_a_task_from_a_notebook_cell_is_searched_and_exported(project):
    cell = POINTS.replace("Path(__file__).parent", "None") + (
        "result = hpsearch.run(Points, trials=1, overrides={'precision': 'fp32'})\n"
        "result.export('exported')\n"
        "print(result.stored.name, result.best_value)"
    )
    options = {"cwd": project.folder, "env": project.environment, "capture_output": True, "text": True}
    ran = subprocess.run([sys.executable, "-c", cell], **options)
    assert ran.stdout.startswith("Points 0."), ran.stderr
    (project.folder / "hpsearch-work/code").rename(project.folder / "gone")
    model = hpsearch.load_model(project.folder / "exported", trust_code=True)
    assert type(model.task).__name__ == "Points" and model.modules[0][0].out_features == 16


def digests(tmp_path, source):
    exec(source, cell := {"__name__": "__main__"})
    return Header.read(file_of(handing_over.reference_to("objective", cell["objective"], tmp_path))).digests


@pytest.mark.parametrize(
    ("source", "changed"),
    [
        ("import numpy\ndata = numpy.arange(3) * {}\ndef objective(trial): return data", "data"),
        ("import torch\ndata = torch.ones(3) * {}\ndef objective(trial): return [data for _ in 'a']", "data"),
        (
            "import pandas\ndata = pandas.DataFrame(dict(a=['x'], b={}))\nobjective = lambda trial: data",
            "data",
        ),
        ("import argparse\nargs = argparse.Namespace(a={})\ndef objective(trial): return args", "args"),
        ("class Net:\n def __init__(self): self.a = Net, {}\ndef objective(trial): return Net()", "Net"),
        ("class Net:\n @property\n def a(self): return {}\ndef objective(trial): return Net()", "Net"),
        ("import functools\nobjective = functools.partial(max, {})", "max"),
        ("def make(a):\n return lambda trial: a\nobjective = make({})", "objective"),
    ],
)
def test_what_an_objective_uses_has_a_digest_that_only_a_real_change_alters(tmp_path, source, changed):
    first, again, other = (
        digests(tmp_path, "\n" * line + source.format(value)) for line, value in enumerate((2, 2, 3))
    )
    assert first == again and [name for name in first if first[name] != other[name]] == [changed]


def test_what_a_task_cannot_take_along_is_named(tmp_path):
    exec(
        "import threading\nlock = threading.Lock()\nclass T:\n def f(_): lock",
        cell := {"__name__": "__main__"},
    )
    with pytest.raises(InputError, match="since lock, which it uses, cannot be pickled"):
        handing_over.reference_to("task", cell["T"], tmp_path)


@pytest.mark.parametrize(
    ("edit", "is_the_same"),
    [
        (("-1, high=2.5", "0.5, high=1"), True),
        (("False", "True"), False),
        (("'x'", "'y'"), False),
        (("* 3", "* 4"), False),
    ],
)
def test_only_the_bounds_of_a_range_may_change_in_a_script_or_a_file(tmp_path, edit, is_the_same):
    def both(source):
        exec(source, cell := {"__name__": "__main__"})
        (file := tmp_path / "code.py").write_text(source)
        references = handing_over.reference_to("objective", cell["objective"], tmp_path), f"{file}:objective"
        return [user_code.digests(reference) for reference in references]

    source = "def objective(trial): return trial.suggest_float('x', -1, high=2.5, log=False) * 3"
    assert [a == b for a, b in zip(both(source), both(source.replace(*edit)), strict=True)] == [
        is_the_same
    ] * 2


PRIVATE = """
import argparse, os, torch, hpsearch
import helper

TOKEN, HUB_KEY = os.environ["MADE_UP_TOKEN"], os.environ["MADE_UP_KEY"]
ROWS = torch.tensor([list(b"private-row-" + bytes([n])) for n in range(8)], dtype=torch.uint8)
ARGS = argparse.Namespace(width=4, folder=os.getcwd())

class Mine(hpsearch.Task):
    note = "private-note"

    def prepare(self):
        assert TOKEN and self.note and self.study.options["source"] and ARGS.folder

    def datasets(self, params):
        return [list(zip(ROWS.float(), [0, 1] * 4))] * 2

    def model(self, params):
        print("key:", HUB_KEY)
        return helper.network(ROWS.shape[1], self.hidden(), self.study.options["classes"])

    def hidden(self):
        return ARGS.width

    def read(self, path, params, labelled):
        return hpsearch.Inputs(torch.ones(3, 13))

options = {"source": "private-source", "classes": 2}
result = hpsearch.run(Mine, trials=1, overrides={"options": options, "params.epochs": 1})
result.export("exported")
print(result.load_model().predict("script.py").to_csv())
"""


def test_an_export_holds_only_what_predicting_needs(project):
    project.environment |= {"MADE_UP_TOKEN": "private-token", "MADE_UP_KEY": "private-key"}
    layers = "nn.Sequential(nn.Linear(inputs, width), nn.Linear(width, classes))"
    helper = project.write(
        "helper.py", f"from torch import nn\ndef network(inputs, width, classes): return {layers}"
    )
    expected = project.python(PRIVATE)
    for file in filter(Path.is_file, (project.folder / "exported").rglob("*")):
        assert not re.search(b"private-|" + re.escape(bytes(project.folder)), file.read_bytes()), file
    helper.unlink()
    project.environment["MADE_UP_KEY"] = "another"
    model = "hpsearch.load_model('exported', trust_code=True)"
    found = project.python(f"import hpsearch\nprint({model}.predict('script.py').to_csv())")
    assert found == expected.replace("private-key", "another")
