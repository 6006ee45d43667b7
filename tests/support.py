"""Driving hpsearch from outside, as a user does."""

import os
import random
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import optuna
import psutil
import pytest
import tomlkit

from hpsearch.cli.demo import simulated_reads
from tests import warm

ROOT = Path(__file__).parents[1]
HPSEARCH = str(Path(sys.executable).with_name("hpsearch"))
TINY_CNN = {
    "filters": 8,
    "kernel_size": 5,
    "num_layers": 1,
    "pooling": "max",
    "reverse_complement": False,
    "dropout": 0.1,
    "mutation_rate": 0.02,
    "weight_decay": 0.01,
    "learning_rate": {"low": 1e-3, "high": 1e-2, "log": True},
    "batch_size": 16,
    "epochs": 2,
}

tomlkit.register_encoder(lambda path: tomlkit.string(os.fspath(path)))


def wait_for(condition, seconds=120):
    """The condition's first true value. The limit only keeps a broken test from hanging."""
    deadline, spent = time.monotonic() + seconds, time.thread_time()
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(min(0.05 + 5 * (time.thread_time() - spent), 0.3))  # leave the cores to what is awaited
        spent = time.thread_time()
    return value


def require(present, what):
    """Skip without a real part, except in CI, which installs them all."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


class Project:
    """A user's folder, with its own work folder and database."""

    def __init__(self, folder):
        self.folder = folder
        self.work = folder / "hpsearch-work"
        self.storage = f"sqlite:///{self.work}/studies.db"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("HPSEARCH_")}
        # The mark finds every process that a command started, even an orphan. A fork does not show it.
        self.environment = inherited | {
            "CUDA_VISIBLE_DEVICES": "",
            "OMP_NUM_THREADS": "1",
            "TEST_MARK": str(folder),
        }

    def write(self, name, text):
        (self.folder / name).write_text(textwrap.dedent(text))
        return self.folder / name

    def reads(self, count=200, length=(30, 60), long=()):
        rng = random.Random(0)
        return self.write(
            "reads.csv", simulated_reads([rng.randint(*length) for _ in range(count)] + list(long))
        )

    def study(self, file="study.toml", params=None, **keys):
        """Write a study file. Without a task or an objective, it is of a tiny CNN on `reads`."""
        table = {"name": "test", "trials": 1, "precision": "fp32", "params": params or {}}
        if not keys.keys() & {"task", "objective", "command"}:
            if "data" not in keys and not (self.folder / "reads.csv").exists():
                self.reads()
            table |= {"data": {"train": "reads.csv"}, "params": TINY_CNN | table["params"]}
        items = tomlkit.inline_table()  # a line for each key, so that a test can append others
        items.update({key: value for key, value in (table | keys).items() if value is not None})
        return self.write(file, "".join(f"{key} = {tomlkit.item(items[key]).as_string()}\n" for key in items))

    def start(self, *arguments, **options):
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
        }
        defaults = pipes | {"cwd": self.folder, "env": self.environment}
        return warm.start([HPSEARCH, *map(str, arguments)], **defaults | options)

    def finish(self, process, code=0):
        stdout, stderr = process.communicate(timeout=600)
        assert process.returncode == code, f"exit {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(process.args, code, stdout, stderr)

    def run(self, *arguments, code=0, **options):
        return self.finish(self.start(*arguments, **options), code)

    def python(self, code):
        """The output of a script that is run as the commands are."""
        script = self.write("script.py", code)
        options = {"cwd": self.folder, "env": self.environment, "capture_output": True, "text": True}
        result = subprocess.run([sys.executable, script], **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def optuna_study(self, name="test"):
        """Through stock Optuna."""
        return optuna.load_study(study_name=name, storage=self.storage)

    def trials(self, name="test"):
        return self.optuna_study(name).trials

    def trial_files(self, pattern, name="test"):
        return sorted(self.work.glob(f"studies/{name}-*/trials/{pattern}"))

    def log(self, number=0, name="test"):
        return "".join(path.read_text() for path in self.trial_files(f"{number}/trial.log", name))

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                is_marked = process.environ().get("TEST_MARK") == str(self.folder)
                if is_marked or (warm.__file__ in process.cmdline() and self.folder.samefile(process.cwd())):
                    found.append(process)
        return found

    def trial_processes(self):
        """The children of fork servers."""
        found, ours = [], self.processes()
        for process in ours:
            with suppress(psutil.Error):
                if all(one in ours and warm.SERVER in one.cmdline() for one in (process, process.parent())):
                    found.append(process)
        return found

    def close(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
