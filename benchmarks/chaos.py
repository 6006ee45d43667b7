"""A study under abuse, on SQLite and on PostgreSQL: workers are killed and frozen, the server is crashed.

    python benchmarks/chaos.py [--workers 8] [--trials 100] [--pruner auto]

Each worker is a real `hpsearch run`, and all start at once on an empty database. Exits with 1 unless
every trial finished exactly once.
"""

import argparse
import os
import random
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil
import sqlalchemy as sql
from optuna.trial import FrozenTrial

from hpsearch.api import places, search
from hpsearch.errors import InputError
from hpsearch.paths import WorkFolder
from hpsearch.storage import schema
from hpsearch.storage.postgres import Server
from hpsearch.util.files import write_secret
from hpsearch.util.text import aligned

EPOCHS, STEPS = 9, 18
STUDY = """
name = "chaos"
task = "task.py:Line"
trials = {trials}
lease = {lease}
pruner = "{pruner}"
params = {{ batch_size = 16, epochs = 9 }}
"""
TASK = """
import time
import torch
import hpsearch

class Line(hpsearch.Task):
    metric = "loss"

    def datasets(self, params):
        points = torch.linspace(-1, 1, 32)[:, None]
        return [torch.utils.data.TensorDataset(points, (points[:, 0] > 0).long())] * 2

    def model(self, params):
        return torch.nn.Linear(1, 2)

    def collate(self, examples):
        time.sleep(0.05)  # so that a trial lasts long enough to be hit
        return super().collate(examples)
"""


class Chaos:
    def __init__(self, folder: Path, server: Server | None, outage: float) -> None:
        self.folder, self.server, self.outage = folder, server, outage
        self.work = WorkFolder(folder / "hpsearch-work")
        self.commands: list[psutil.Popen] = []
        self.killed: list[psutil.Popen] = []
        self.frozen: list[psutil.Popen] = []
        self.done: Counter[str] = Counter()

    def start_worker(self) -> None:
        command = [sys.executable, "-m", "hpsearch", "run", "study.toml", "--devices", "cpu"]
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HPSEARCH_")}
        with (self.folder / f"worker-{len(self.commands)}.log").open("w") as log:
            options = {"cwd": self.folder, "stdout": log, "stderr": subprocess.STDOUT}
            self.commands.append(psutil.Popen(command, env=environment | {"OMP_NUM_THREADS": "1"}, **options))

    def run(self, events: list[tuple[int, str]]) -> None:
        """Each event happens once so many trials have reported a value."""
        while not self._study_exists():
            time.sleep(0.2)
        with closing(places.open_database(self.work, None)) as self.database:
            while self._running():
                busy = self._busy()
                for command in [command for command in self.frozen if command.pid not in busy]:
                    command.resume()  # its trial was adopted, and now it will try to go on with it
                    self.frozen.remove(command)
                if events and self._reported() >= events[0][0] and self._strike(events[0][1], busy):
                    self.done[events.pop(0)[1]] += 1
                time.sleep(0.1)

    def close(self) -> None:
        for command in self._running():
            command.kill()
            command.wait()

    def _strike(self, event: str, busy: set[int]) -> bool:
        if event == "crash":
            assert self.server
            self.server.stop("immediate")
            time.sleep(self.outage)
            self.server.start()
            return True
        awake = [command for command in self._running() if command not in self.frozen]
        targets = [command for command in awake if command.pid in busy]
        if not targets or (event == "freeze" and len(awake) < 2):
            return False
        victim = random.choice(targets)
        if event == "kill":
            victim.kill()
            self.killed.append(victim)
            self.start_worker()
        else:
            self._freeze(victim)
        return True

    def _freeze(self, victim: psutil.Popen) -> None:
        with ExitStack() as stack:
            if not self.server:  # hold SQLite's lock, so that the victim does not
                lock = stack.enter_context(closing(sqlite3.connect(self.work.sqlite, timeout=600)))
                lock.execute("BEGIN IMMEDIATE")
            victim.suspend()
            os.waitid(os.P_PID, victim.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        self.frozen.append(victim)

    def _running(self) -> list[psutil.Popen]:
        return [command for command in self.commands if command.poll() is None]

    def _study_exists(self) -> bool:
        assert self._running(), self.logs()
        with suppress(InputError):
            search.load(workdir=self.work.root).database.close()
            return True
        return False

    def _busy(self) -> set[int]:
        """The processes that hold a lease."""
        query = sql.select(schema.workers.c.pid).where(schema.workers.c.id == schema.leases.c.owner)
        return self.database.read(lambda connection: set(connection.scalars(query)))

    def _reported(self) -> int:
        query = sql.text("SELECT count(DISTINCT trial_id) FROM trial_intermediate_values")
        return int(self.database.read(lambda connection: connection.scalar(query)))

    def logs(self) -> str:
        return "".join(path.read_text() for path in sorted(self.folder.glob("worker-*.log")))

    def findings(self) -> dict[str, int]:
        result = search.load(workdir=self.work.root)
        result.database.close()
        trials = result.stored.trials
        told = Counter(re.findall(r"^Trial (\d+) complete", self.logs(), re.MULTILINE))
        return {
            "workers killed": self.done["kill"],
            "workers frozen": self.done["freeze"],
            "server crashes": self.done["crash"],
            "trials": len(trials),
            "complete": sum(trial.state.name == "COMPLETE" for trial in trials),
            "promotions": len(re.findall(r"^Trial \d+ is promoted", self.logs(), re.MULTILINE)),
            "distinct parameters": len({tuple(sorted(trial.params.items())) for trial in trials}),
            "with all their steps": sum(map(_is_whole, trials)),
            "adopted": len(set(re.findall(r"^Taking up trial (\d+)", self.logs(), re.MULTILINE))),
            "left running": sum(not trial.state.is_finished() for trial in trials),
            "told twice": sum(times > 1 for times in told.values()),
            "workers that failed": sum(
                bool(one.returncode) for one in self.commands if one not in self.killed
            ),
        }


def _is_whole(trial: FrozenTrial) -> bool:
    """It has a value for each epoch up to its end, or up to the rung where it was cut."""
    epochs, outcome = len(trial.intermediate_values), trial.user_attrs.get("outcome")
    return (
        sorted(trial.intermediate_values) == list(range(1, epochs + 1))
        and trial.user_attrs.get("optimizer_steps") == epochs * STEPS // EPOCHS
        and (outcome, epochs) in [("complete", EPOCHS), ("pruned", 1), ("pruned", 3)]
    )


@contextmanager
def own_server(work: WorkFolder) -> Iterator[Server]:
    """As after `hpsearch db start`, but with the database still empty."""
    server = Server(work)
    try:
        write_secret(work.postgres_url, server.start("127.0.0.1").render_as_string(hide_password=False))
        yield server
    finally:
        server.stop("immediate")


def measure(
    kind: str, workers: int, trials: int, strikes: int, lease: float, outage: float, pruner: str = "auto"
) -> dict[str, int]:
    events = ["kill", "freeze"] * strikes
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, server, began = Path(name), None, time.monotonic()
        folder.chmod(0o755)  # for PostgreSQL's user, when this is root
        (folder / "study.toml").write_text(STUDY.format(trials=trials, lease=lease, pruner=pruner))
        (folder / "task.py").write_text(TASK)
        if kind == "PostgreSQL":
            server = stack.enter_context(own_server(WorkFolder(folder / "hpsearch-work")))
            events.insert(strikes, "crash")
        chaos = stack.enter_context(closing(Chaos(folder, server, outage)))
        for _ in range(workers):
            chaos.start_worker()
        chaos.run([(1 + index * trials * 2 // 3 // len(events), event) for index, event in enumerate(events)])
        findings = chaos.findings() | {"seconds": round(time.monotonic() - began)}
        if faults(findings, trials):
            print(chaos.logs(), file=sys.stderr)
        return findings


def faults(findings: dict[str, int], trials: int) -> dict[str, int]:
    expected = dict.fromkeys(["trials", "distinct parameters", "with all their steps"], trials)
    expected |= dict.fromkeys(["left running", "told twice", "workers that failed"], 0)
    return {key: findings[key] for key, value in expected.items() if findings[key] != value}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--strikes", type=int, default=4, help="kills, and as many freezes")
    parser.add_argument("--lease", type=float, default=8, help="seconds")
    parser.add_argument("--outage", type=float, default=12, help="seconds without PostgreSQL")
    parser.add_argument("--pruner", default="auto", choices=["auto", "none"])
    options = parser.parse_args()
    results = {kind: measure(kind, **vars(options)) for kind in ("SQLite", "PostgreSQL")}
    rows = [[key, *(str(result[key]) for result in results.values())] for key in results["SQLite"]]
    print(aligned([[f"{options.workers} workers", *results], *rows]))
    sys.exit(any(faults(result, options.trials) for result in results.values()))


if __name__ == "__main__":
    main()
