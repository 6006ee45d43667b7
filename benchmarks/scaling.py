"""What more workers bring, and where the study's lock becomes the limit.

    python benchmarks/scaling.py

The first table needs two idle cores. In the second, simulated workers do all that real ones do to
PostgreSQL, heartbeats included, and sleep instead of training.
"""

import argparse
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from hpsearch.api import search
from hpsearch.cli.demo import simulated_reads
from hpsearch.config.space import Parameter
from hpsearch.config.study import StudyConfig
from hpsearch.paths import WorkFolder
from hpsearch.protocol.events import Report
from hpsearch.protocol.jobs import Description, Device
from hpsearch.search import claims
from hpsearch.search.claims import claim
from hpsearch.storage import creation, workers
from hpsearch.storage.database import Database
from hpsearch.storage.definition import Definition
from hpsearch.storage.leases import Ending, Lease
from hpsearch.storage.postgres import Server
from hpsearch.storage.workers import Enrolment
from hpsearch.util.text import aligned

# Trials of equal cost: only the learning rate and the weight decay are searched.
STUDY = """
name = "scaling"
sampler = "random"
pruner = "none"
precision = "fp32"
data = { train = "reads.csv" }
[params]
filters = 32
kernel_size = 9
num_layers = 2
pooling = "max"
reverse_complement = false
positions = 0
dropout = 0.1
batch_size = 32
epochs = 2
"""
PARAMETERS, REPORTS, ATTRIBUTES = 8, 5, 6  # of a simulated trial; the attributes change with every report
Timings = dict[str, list[float]]


def trials_finished(folder: Path, devices: str, seconds: float) -> int:
    work = folder / devices
    command = [
        sys.executable,
        "-m",
        "hpsearch",
        "run",
        "study.toml",
        "--devices",
        devices,
        "--workdir",
        str(work),
    ]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run(
        [*command, f"--timeout={seconds}"], cwd=folder, env=environment, capture_output=True, check=True
    )
    return len(search.load(workdir=work).stored.ranking())


def throughput(folder: Path, seconds: float) -> str:
    (folder / "study.toml").write_text(STUDY)
    (folder / "reads.csv").write_text(simulated_reads([150] * 4000))
    finished = {devices: trials_finished(folder, devices, seconds) for devices in ("cpu", "cpu,cpu")}
    rows = [[devices, str(trials), f"{trials / finished['cpu']:.2f}"] for devices, trials in finished.items()]
    return aligned([["--devices", f"trials in {seconds:g} s", "ratio"], *rows])


class TimedDatabase(Database):
    locked_at = 0.0

    def run(self, work: Callable[[sql.Connection], Any], **options: Any) -> Any:
        def noting(connection: sql.Connection) -> Any:
            if options.get("lock"):
                self.locked_at = time.monotonic()
            return work(connection)

        return super().run(noting, **options)


class SimulatedWorker:
    def __init__(self, url: sql.URL, definition: Definition) -> None:
        self.database = TimedDatabase(url)
        device = Device(kind="cpu", label="cpu", name="cpu", capacity=2**30)
        self.member = Enrolment(self.database, definition, str(os.getpid()), device, threading.Event())
        self.lease: Lease | None = None
        self.timings: Timings = defaultdict(list)

    def run(self, trial_seconds: float, trials: int) -> Timings:
        self.member.join()
        threading.Thread(target=self._beat, daemon=True).start()
        for _ in range(trials):
            lease = self._timed("claim", lambda: claim(self.member))
            assert isinstance(lease, Lease)
            self.lease = lease
            for step in range(1, REPORTS + 1):
                time.sleep(trial_seconds / REPORTS)
                lease.history.attributes |= {
                    f"measure {index}": random.random() for index in range(ATTRIBUTES)
                }
                self._timed(
                    "report",
                    claims.report,
                    lease,
                    Report(step=step, value=random.random(), last_step=REPORTS),
                )
            self._timed("tell", claims.finish, lease, Ending("complete", random.random()), lambda: None)
        return self.timings

    def _timed(self, what: str, call: Callable[..., Any], *arguments: Any) -> Any:
        began = time.monotonic()
        result = call(*arguments)
        ended, locked_at = time.monotonic(), self.database.locked_at
        self.timings[what].append(ended - began)
        self.timings[f"{what} lock"].append(ended - locked_at if locked_at > began else 0)
        return result

    def _beat(self) -> None:
        def beat(connection: sql.Connection) -> None:
            if self.lease:
                self.lease.renew(connection)
            workers.sign(self.database, connection, self.member.worker, None, "sleeping")

        while True:
            time.sleep(2)
            self.database.run(beat)


def simulate(url: sql.URL, definition: Definition, delay: float, trial_seconds: float) -> Timings:
    time.sleep(delay)
    return SimulatedWorker(url, definition).run(trial_seconds, trials=2)


def latency(folder: Path, workers: int, trial_seconds: float) -> str:
    work = WorkFolder(folder)
    server = Server(work)
    parameters = {f"x{index}": Parameter.of({"low": 0.0, "high": 1.0}) for index in range(PARAMETERS)}
    description = Description(parameters=parameters, size_parameters=[], metric="loss", direction="minimize")
    config = StudyConfig(name="latency", task="simulated:Task", trials=10**6)
    try:
        url = server.start("127.0.0.1")
        with closing(Database(url, create=True)) as database:
            definition, _ = creation.create_or_continue(database, work, config, description, None)
        jobs = [(url, definition, trial_seconds * index / workers, trial_seconds) for index in range(workers)]
        with multiprocessing.get_context("fork").Pool(workers) as pool:
            results = pool.starmap(simulate, jobs, chunksize=1)
    finally:
        server.stop("immediate")

    timings = {key: [seconds for result in results for seconds in result[key]] for key in results[0]}
    rows = [[f"{workers} workers", "calls", "median ms", "95th percentile ms", "mean ms holding the lock"]]
    for what in ("claim", "report", "tell"):
        cuts = statistics.quantiles(timings[what], n=20, method="inclusive")
        figures = [cuts[9], cuts[18], statistics.mean(timings[f"{what} lock"])]
        rows.append([what, str(len(timings[what])), *(f"{1000 * seconds:.0f}" for seconds in figures)])
    held = statistics.mean(timings["claim lock"]) + statistics.mean(timings["tell lock"])
    limit = f"{60 / held:,.0f} workers with trials of one minute, {600 / held:,.0f} with trials of ten"
    return (
        f"{aligned(rows)}\n\nA trial holds the lock for {1000 * held:.0f} ms, which would fill it at {limit}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=60, help="of each real search; 0 skips them")
    parser.add_argument("--workers", type=int, default=64, help="simulated ones")
    parser.add_argument("--trial-seconds", type=float, default=40, help="of a simulated trial")
    options = parser.parse_args()
    os.environ.pop("HPSEARCH_STORAGE", None)
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)  # for PostgreSQL's user, when this is root
        if options.seconds:
            print(throughput(Path(name), options.seconds), end="\n\n", flush=True)
        print(latency(Path(name), options.workers, options.trial_seconds))


if __name__ == "__main__":
    main()
