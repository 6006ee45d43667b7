import csv
import io
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from hpsearch.cli import app
from hpsearch.errors import InputError
from tests.reports import made_up
from tests.reports.made_up import MARKUP, trial
from tests.support import HPSEARCH


@pytest.fixture(scope="module")
def eventful(tmp_path_factory):
    return made_up.eventful(tmp_path_factory.mktemp("study"))


def look(result, *arguments):
    """In this process, which saves a second for each command."""
    options = [*map(str, arguments), "--workdir", str(result.work.root)]
    ran = CliRunner().invoke(app, options, env={"HPSEARCH_STORAGE": None}, catch_exceptions=False)
    assert ran.exit_code == 0, ran.output
    return ran.stdout_bytes.decode()


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_status(eventful):
    lines = look(eventful, "status").splitlines()
    assert lines[0].startswith("Study test: 7 of 7 trials finished (3 complete, 1 pruned")
    assert lines[1:3] == ["Best trial: 1, validation accuracy 0.9", "  rate = 0.01"]
    assert lines[-2:] == [
        "The trials went through 2 out-of-memory errors and 1 restart.",
        "No worker is running.",
    ]
    best = strict_json(look(eventful, "status", "--json"))["best"]
    assert (best["number"], best["value"], best["params"]["epochs"]) == (1, 0.9, 3)


def test_status_says_how_to_go_on_or_why_nothing_completed(tmp_path):
    paused = made_up.study(tmp_path, [trial(outcome="running")], name="my study")
    assert "hpsearch worker 'my study'" in look(paused, "status", "my study")
    failed = made_up.study(tmp_path, [trial(outcome="error", reason="KeyError")], name="bad")
    assert "trial 0 failed (KeyError); see hpsearch logs bad 0" in look(failed, "status", "bad")


def test_watching_a_finished_study_ends_at_once(eventful):
    assert look(eventful, "status", "--watch") == look(eventful, "status") + "\n"


def test_watching_on_a_terminal_shows_markup_as_text_until_ctrl_c(project):
    made_up.study(project.folder, [trial(outcome="running")], name="[red]x[/red]")
    ours, theirs = pty.openpty()
    watcher = project.start("status", "--watch", stdout=theirs, env=project.environment | {"TERM": "xterm"})
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        screen = b""
        while b"outcome" not in screen:
            screen += terminal.read(4096)
        watcher.send_signal(signal.SIGINT)
        assert project.finish(watcher, code=130).stderr == ""
    assert b"Study [red]x[/red]: 0 of 1 trial finished" in screen


@pytest.mark.parametrize(
    ("options", "numbers"),
    [
        ([], [0, 1, 2, 3, 4, 5, 6]),
        (["--sort", "value"], [1, 6, 0, 2, 3, 4, 5]),
        (["--sort", "-accuracy", "--top", 2], [2, 0]),
        (["--sort", "-peak_memory_mb", "--top", 3], [1, 2, 0]),
        (["--where", "outcome=complete", "--where", "value >= 0.8"], [1, 6]),
        (["--where", "state==pruned"], [2, 3, 4]),
        (["--where", "kind!=plain", "--where", "rate<0.01"], [0]),
        (["--where", "OOMs>0"], [1]),
        (["--where", "value>1"], []),
    ],
)
def test_trials_are_sorted_and_filtered_alike_in_every_format(eventful, options, numbers):
    table, as_csv, as_json = (
        look(eventful, "trials", *options, "--format", f) for f in ("table", "csv", "json")
    )
    assert [int(line.split()[0]) for line in table.splitlines()[1:]] == numbers
    assert [int(row["number"]) for row in csv.DictReader(io.StringIO(as_csv))] == numbers
    assert [entry["number"] for entry in strict_json(as_json)] == numbers


def test_the_best_of_a_minimised_metric_comes_first(tmp_path):
    result = made_up.study(tmp_path, [trial(float("inf")), trial(-1.0), trial(2.0)], direction="minimize")
    entries = strict_json(look(result, "trials", "--sort", "value", "--format", "json"))
    assert [entry["value"] for entry in entries] == [-1, 2, None]


def test_users_text_stays_in_its_cell(tmp_path):
    kinds = ["=1+1", "a\rb\x1b[31m\n", MARKUP]
    result = made_up.study(tmp_path, [trial(-1.0, params={"kind": kind}) for kind in kinds])

    def cells(*options):
        rows = csv.DictReader(io.StringIO(look(result, "trials", "--format", "csv", *options), newline=""))
        return [(row["value"], row["kind"]) for row in rows]

    assert cells() == [("-1.0", kind) for kind in ["'=1+1", *kinds[1:]]]
    assert cells("--raw") == [("-1.0", kind) for kind in kinds]
    shown = [line.split("  ")[-1] for line in look(result, "trials").splitlines()[1:]]
    assert shown == ["=1+1", r"a\rb\x1b[31m\n", MARKUP]


def test_logs_come_from_the_file_or_else_the_database(eventful):
    log = eventful.stored.folder(eventful.work).trial(0).log
    log.parent.mkdir(parents=True)
    log.write_bytes(b"10%\r100%\n\x1b[2J\xff\n")
    assert look(eventful, "logs", 0) == "10%\n100%\n\\x1b[2J\ufffd\n"
    assert "work folder on node1.)\nProbe: 12 examples" in look(eventful, "logs", "test", 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trials", "--sort", "vaule"], "did you mean 'value'"),
        (["trials", "--where", "complete"], "write it like outcome=complete"),
        (["trials", "--where", "value>high"], "'high' is not a number"),
        (["logs", 7], "there is no trial 7; the study has 7 trials"),
        (["logs", "test"], "not a trial's number"),
        (["status", "tset"], "did you mean 'test'"),
    ],
)
def test_bad_input(eventful, arguments, message):
    with pytest.raises(InputError, match=message):
        look(eventful, *arguments)


def test_bash_completes_commands_options_and_plain_study_names(project):
    for name in ("ncrna", "nc $(date)"):
        made_up.study(project.folder, [], name=name)
    script = """
        eval "$(_HPSEARCH_COMPLETE=source_bash hpsearch)"
        tab() {
            COMP_WORDS=(hpsearch "$@"); COMP_CWORD=$#
            _hpsearch_completion hpsearch; echo "${COMPREPLY[*]}"
        }
        tab dash; tab trials --wh; tab status n; tab logs n; tab report --workdir nowhere n
    """
    path = {"PATH": f"{Path(HPSEARCH).parent}:{os.environ['PATH']}"}
    offers = subprocess.check_output(
        ["bash", "-c", script], cwd=project.folder, env=project.environment | path
    )
    assert offers.decode().splitlines() == ["dashboard", "--where", "ncrna", "ncrna", ""]
    assert not (project.folder / "nowhere").exists()


def test_help_loads_nothing_heavy():
    script = (
        "import sys, hpsearch.cli as cli; cli.app(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1].split()
    assert "hpsearch.cli.dashboard" in loaded
    assert not {"torch", "optuna", "sqlalchemy", "numpy", "pandas", "plotly", "jinja2", "bottle"} & set(
        loaded
    )
