"""A worker's CPU time for each trial, as its study grows.

    python -m benchmarks.long_study [--sizes 20 500 2000 10000] [--trials 40]

A study of each size is filled with copies of real trials that have other parameters and values. A worker then
runs more of an objective that does nothing but report, and that either resumes or does not.
"""

import argparse
import copy
import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from optuna.trial import FrozenTrial

import hpsearch
from hpsearch.api import search
from hpsearch.util.text import aligned
from hpsearch.worker.listener import Activity, Listener
from hpsearch.worker.pool import run_workers
from hpsearch.worker.session import Hardware, open_session

OBJECTIVE = """
def plain(trial):
    loss = sum((trial.suggest_float(name, 0, 1) - 0.3) ** 2 for name in "abcd")
    for step in range(3):
        trial.report(loss + 1 / (step + 1), step)
    return loss


def resuming(trial):
    loss, done = sum((trial.suggest_float(name, 0, 1) - 0.3) ** 2 for name in "abcd"), trial.folder / "done"
    first = int(done.read_text()) if done.exists() else 0
    trial.resume(first, reports=3)
    for step in range(first, 3):
        trial.report(loss + 1 / (step + 1), step)
        done.write_text(str(step + 1))
        trial.saved(step + 1)
    return loss + 1 / 3
"""
_REAL = 12


def another(real: FrozenTrial, rng: random.Random) -> FrozenTrial:
    trial = copy.deepcopy(real)
    trial.params = {name: rng.random() for name in real.params}
    loss = sum((value - 0.3) ** 2 for value in trial.params.values())
    trial.intermediate_values = {step: loss + 1 / (step + 1) for step in real.intermediate_values}
    trial.values = [min(trial.intermediate_values.values())]
    trial.system_attrs.pop("hpsearch:shelved", None)
    return trial


class Stopwatch(Listener):
    """It notes this process's CPU time whenever a trial first gets a worker. Trials have other processes."""

    def __init__(self) -> None:
        self.times: dict[int, float] = {}

    def working(self, worker: str, activity: Activity | None) -> None:
        if activity and activity.trial is not None and activity.trial > max(self.times, default=-1):
            self.times[activity.trial] = time.process_time()


def measure(folder: Path, objective: str, sizes: list[int], more: int) -> Iterator[str]:
    study = {"name": objective, "objective": f"{folder}/objective.py:{objective}", "direction": "minimize"}
    first = hpsearch.run(study, trials=_REAL, workdir=folder, devices="cpu", quiet=True)
    real, count, rng = first.study.trials, _REAL, random.Random(0)
    for size in sizes:
        first.study.add_trials(another(rng.choice(real), rng) for _ in range(size - count))
        begun, stopwatch = max(size, count), Stopwatch()
        count = begun + more
        with open_session(first.work, Hardware("cpu"), stopwatch) as session:
            config = search.study_config(study, {"trials": count})
            run_workers(session, *search.create(session, config, None, None))
        # The first few wait for imports, and for the study to be read.
        seconds = (stopwatch.times[count - 1] - stopwatch.times[begun + 4]) / (more - 5)
        yield f"{1000 * seconds:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 500, 2000, 10_000])
    parser.add_argument("--trials", type=int, default=40, help="to time at each size")
    options = parser.parse_args()
    rows = [["ms of CPU for a trial", *(f"at {size:,}" for size in options.sizes)]]
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "objective.py").write_text(OBJECTIVE)
        for objective in ("plain", "resuming"):
            rows.append([objective, *measure(Path(scratch), objective, options.sizes, options.trials)])
    print(aligned(rows))


if __name__ == "__main__":
    main()
