"""Record what a release stores and prints, for the tests beside this file.

git worktree add /tmp/release b9d08cc
PYTHONPATH=/tmp/release python tests/compatibility/record.py tests/compatibility/release_b9d08cc
"""

import json
import os
import random
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import public_face

import hpsearch
from hpsearch.cli.demo import simulated_reads

LIMIT = ["--devices", "cpu", "--memory-limit", "200MB"]
PRINTS_JSON = [
    "status task --json",
    "status objective --json",
    "trials task --format json",
    "trials objective --format json",
    "evaluate task --json",
    "evaluate cnn --json",
    "inspect reads.csv --json",
    "probe cnn.toml --json",
]
PREDICTS = [
    "predict task points.csv --probabilities",
    "predict cnn new.fasta --probabilities",
    "predict --model exported-task --trust-code points.csv --probabilities",
    "predict --model exported-cnn new.fasta --probabilities",
    "predict signs points.csv --probabilities",
    "predict --model exported-signs --trust-code points.csv --probabilities",
]


def command(*words):
    return [sys.executable, "-P", "-m", "hpsearch", *words]


def run(*words):
    return subprocess.check_output(command(*words), text=True)


def run_and_pause_the_last_trial(study):
    """Returns the status while that trial runs."""
    run("run", f"{study}.toml", "--trials", "6", *LIMIT)
    mark = Path("standing")
    environment = os.environ | {"STAND_STILL": str(mark.absolute())}
    with subprocess.Popen(command("run", f"{study}.toml", *LIMIT), env=environment) as process:
        while not mark.exists():
            time.sleep(0.1)
        status = json.loads(run("status", study, "--json"))
        process.send_signal(signal.SIGTERM)
    mark.unlink()
    return status


def store(output):
    """The project, with the database as SQL in which a test can put its own folder."""
    ignored = shutil.ignore_patterns(
        "cache", "studies.db*", "lock", "__pycache__", "*.toml", "*.py", "points.csv"
    )
    shutil.copytree(Path.cwd(), output, ignore=ignored)
    shutil.copytree(
        "exported-task",
        output / "exported-task",
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    with closing(sqlite3.connect("hpsearch-work/studies.db")) as database:
        (output / "studies.sql").write_text("\n".join(database.iterdump()) + "\n")
    for path in output.rglob("*.pickle"):
        first_line, _, pickled = path.read_bytes().partition(b"\n")
        header = json.loads(first_line)
        header["path"] = ["/PROJECT"] if header["path"] else []
        path.write_bytes(json.dumps(header).encode() + b"\n" + pickled)
    for path in [output / "studies.sql", *output.rglob("database.txt"), *output.rglob("*.log")]:
        text = path.read_text().replace(str(Path.cwd()), "/PROJECT")
        path.write_text(
            text.replace(f'"{socket.gethostname()}"', '"localhost"').replace(
                f" {socket.gethostname()}.", " localhost."
            )
        )


def main(output):
    rng = random.Random(0)
    Path("reads.csv").write_text(simulated_reads([rng.randint(20, 40) for _ in range(160)]))
    new = simulated_reads([30] * 4, seed=1).split()[1:]
    Path("new.fasta").write_text("".join(f">read{n}\n{line.split(',')[0]}\n" for n, line in enumerate(new)))
    running = run_and_pause_the_last_trial("task")
    run_and_pause_the_last_trial("objective")
    run("run", "cnn.toml", *LIMIT)
    run("refit", "cnn", "--top", "2")
    subprocess.check_call([sys.executable, "script.py", "0"])
    for study in ("task", "cnn", "signs"):
        run("export", study, f"exported-{study}")
    store(output)

    printed = {line: json.loads(run(*line.split())) for line in PRINTS_JSON}
    expected = {
        "json_keys": {line: sorted(public_face.json_keys(value)) for line, value in printed.items()},
        "worker_keys": sorted(running["workers"][0]),
        "evaluations": {study: printed[f"evaluate {study} --json"] for study in ("task", "cnn")},
        "predictions": {line: run(*line.split()).splitlines() for line in PREDICTS},
        "resumed": {},
    }
    for study in ("task", "objective"):
        outcomes = [trial.user_attrs.get("outcome") for trial in hpsearch.load(study).study.trials]
        run("run", f"{study}.toml", *LIMIT)
        last = hpsearch.load(study).study.trials[-1]
        expected["resumed"][study] = {
            "outcomes": outcomes,
            "pruner": hpsearch.load(study).stored.definition.config.pruner,
            "value": last.value,
            "curve": [*last.intermediate_values.values()],
            "val_loss": last.user_attrs.get("val_loss"),
        }
    manual = "".join(page.read_text() for page in Path(hpsearch.__file__).parents[1].glob("docs/*.md"))
    names = public_face.python_names()
    face = {
        "python": {name: public_face.documented(thing, manual) for name, thing in names.items()},
        "commands": public_face.commands(),
    }
    for name, content in {"expected": expected, "public_face": face}.items():
        (output / f"{name}.json").write_text(one_entry_a_line(content) + "\n")


def one_entry_a_line(value, depth=0):
    if not isinstance(value, dict) or len(json.dumps(value)) < 160:
        return json.dumps(value)
    indent = "\n" + " " * (depth + 1)
    entries = (
        f"{indent}{json.dumps(key)}: {one_entry_a_line(item, depth + 1)}" for key, item in value.items()
    )
    return "{" + ",".join(entries) + indent[:-1] + "}"


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(shutil.copytree(Path(__file__).with_name("project"), Path(folder) / "project"))
        main(target)
