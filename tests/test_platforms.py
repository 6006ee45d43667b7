"""What only reads works on macOS and Windows, and the rest says that it needs Linux. Both are imitated."""

import json
import shutil
import subprocess
import sys
import urllib.request
from contextlib import closing
from pathlib import Path

import pytest

import hpsearch
from tests.compatibility.test_stored_work import HERE, assert_same_rows, unpack
from tests.support import ROOT

RELEASE = "release_0.1"
EXPECTED = json.loads((HERE / RELEASE / "expected.json").read_text())
NEED_LINUX = [
    *("run cnn.toml", "worker task", "retry task", "probe cnn.toml", "refit cnn", "evaluate cnn"),
    *("predict --model exported-cnn new.fasta", "export task model", "submit cnn.toml"),
    *("db start", "db status", "db stop", "demo"),
]
# Each with something that it must print.
WORK_ANYWHERE = {
    "--help": "dashboard",
    "list": "objective",
    "status task": "6 of 7 trials",
    "trials task --format csv": "does_not_fit",
    "logs task 0": "Report 3",
    "report cnn": "cnn-report.html",
    "inspect reads.csv": "alpha",
    "init reads.csv": "Wrote reads.toml",
    "export cnn model": "Wrote model",
    "stop task": "No worker is running",
    "delete objective --yes": "Deleted",
}
# One process for all of them, since each would spend seconds on imports.
COMMANDS = """
import contextlib, io, json, sys
from hpsearch.cli import main

for line in json.load(sys.stdin):
    sys.argv = ["hpsearch", *line.split()]
    out, err = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True), io.StringIO()
    try:
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            main()
    except SystemExit as ending:
        print(json.dumps([ending.code, out.buffer.getvalue().decode(errors="replace"), err.getvalue()]))
"""
MODELS = """
import json, pathlib, tempfile
from hpsearch import *

tempfile.tempdir = "scratch"
models = {
    "predict cnn new.fasta": load("cnn").load_model(),
    "predict task points.csv": load("task").load_model(),
    "predict --model exported-cnn new.fasta": load_model("exported-cnn"),
    "predict --model exported-task --trust-code points.csv": load_model("exported-task", trust_code=True),
}
tables = {line: model.predict(line.split()[-1], probabilities=True) for line, model in models.items()}
print(json.dumps({line: table.to_csv(index=False).splitlines() for line, table in tables.items()}))

# Outputs that would go to a file on Linux.
import torch
from hpsearch.devices import mapped
assert not mapped.zeros([2**16], torch.float32, pathlib.Path("scratch")).any()
"""


@pytest.fixture
def released(tmp_path):
    with closing(unpack(RELEASE, tmp_path)) as project:
        yield project


def start(project, platform, code):
    """In a locale that is not UTF-8, like a code page."""
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    return subprocess.Popen(
        [sys.executable, "-m", "tests.elsewhere", platform, code],
        cwd=project.folder,
        env=project.environment | ascii_only | {"PYTHONPATH": str(ROOT)},
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        text=True,
    )


def commands(project, platform, lines):
    """Each one's exit code, output and errors."""
    process = start(project, platform, COMMANDS)
    out, err = process.communicate(json.dumps([*lines]), timeout=300)
    assert process.returncode == 0, err
    return dict(zip(lines, map(json.loads, out.splitlines()), strict=True))


def contents(folder):
    """Without the files that SQLite keeps beside a database that is being read."""
    paths = [path for path in folder.rglob("*") if not path.name.endswith(("-wal", "-shm"))]
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_the_other_commands_say_what_they_need_and_change_nothing(released, platform):
    before = contents(released.folder)
    for line, (code, out, err) in commands(released, platform, NEED_LINUX).items():
        (message,) = [said for said in err.splitlines() if not said.startswith("Using trial")]
        assert (code, out) == (1, ""), line
        assert message.startswith("error: ") and "Linux; on Windows use WSL, on macOS a container" in message
    assert contents(released.folder) == before


def test_the_doctor_lists_what_it_can_and_says_what_is_needed(released):
    ((code, out, _),) = commands(released, "win32", ["doctor"]).values()
    assert code == 1 and "SQLite, with 3 studies" in out and "on Windows use WSL" in out


# Windows lacks all that macOS lacks.
def test_commands_that_run_no_trial_work(released):
    released.optuna_study("task").ask().set_user_attr("note", "\u03b2-lactamase")
    found = commands(released, "win32", WORK_ANYWHERE)
    for line, (code, out, err) in found.items():
        assert code == 0 and WORK_ANYWHERE[line] in out, (line, out, err)
    assert "\u03b2-lactamase" in found["trials task --format csv"][1]


def test_the_dashboard_is_served(released):
    with start(released, "win32", "from hpsearch.cli import app; app(['dashboard', '--port=0'])") as server:
        try:
            url = server.stdout.readline().strip().replace("/dashboard", "/api/studies")
            assert url, server.stderr.read()
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
                assert "objective" in page.read().decode()
        finally:
            server.kill()


def test_models_predict_what_they_do_on_linux_and_leave_no_files(released):
    (scratch := released.folder / "scratch").mkdir()
    tables = json.loads(released.finish(start(released, "win32", MODELS)).stdout)
    for line, expected in EXPECTED["predictions"].items():
        assert_same_rows(tables[line.removesuffix(" --probabilities")], expected)
    assert [path for path in scratch.rglob("*") if path.is_file()] == []


def test_a_task_that_stayed_on_another_machine_must_be_exported(released, tmp_path_factory):
    work = shutil.move(released.work, tmp_path_factory.mktemp("laptop"))
    for name in "user.py", "reads.csv":
        Path(released.folder, name).unlink()
    assert len(hpsearch.load("cnn", workdir=work).load_model().predict(["ACGT"])) == 1
    with pytest.raises(
        hpsearch.InputError, match=r"user.py:Points, is not on this machine; run result.export"
    ):
        hpsearch.load("task", workdir=work).load_model()


@pytest.mark.slow
def test_a_python_that_was_built_for_an_old_linux_runs_trials_as_condas_is(project):
    (site := project.folder / "site").mkdir()
    (site / "sitecustomize.py").write_text("import fcntl, os; del os.memfd_create, fcntl.F_GET_SEALS")
    project.environment["PYTHONPATH"] = str(site)
    assert "All is well" in project.run("doctor").stderr
    project.write("own.py", "import os\ndef objective(trial): return hasattr(os, 'memfd_create') + 1.0")
    project.run("run", project.study(objective="own.py:objective", direction="minimize"))
    assert project.trials()[0].value == 1
