"""Fifty trials on long-tailed reads under a tight limit, undisturbed and with random kills.

python benchmarks/memory.py [--trials 50] [--devices cpu,cpu] [--memory-limit 40MB]
"""

import argparse
import random
import statistics
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import hpsearch
from hpsearch.cli.demo import simulated_reads
from hpsearch.util.text import aligned

SECONDS_BETWEEN_KILLS = 6  # on average


def study(folder: Path, trials: int) -> dict:
    lengths = np.random.default_rng(0).lognormal(np.log(250), 0.8, 800).clip(20, 4000).astype(int)
    (folder / "reads.csv").write_text(simulated_reads(lengths.tolist()))
    return {
        "trials": trials,
        "metric": "loss",
        "precision": "fp32",
        "sampler": "random",  # so that both runs have the same trials
        "pruner": "none",
        "checkpoint_interval": "2s",
        "data": {"train": str(folder / "reads.csv")},
        "params": {"filters": [24, 32, 48], "num_layers": [2, 3], "batch_size": 64, "epochs": 3}
        | {"reverse_complement": False},
    }


def kill_trials(done: threading.Event, kills: list[int]) -> None:
    rng = random.Random(0)
    while not done.wait(rng.expovariate(1 / SECONDS_BETWEEN_KILLS)):
        with suppress(psutil.Error, IndexError):
            victim = rng.choice(
                [trial for server in psutil.Process().children() for trial in server.children()]
            )
            victim.kill()
            kills.append(victim.pid)


def figures(trials: list, kills: int) -> dict[str, str]:
    def total(attribute: str) -> float:
        return sum(trial.user_attrs.get(attribute, 0) for trial in trials)

    seconds = sum(trial.duration.total_seconds() for trial in trials)
    outcomes = Counter(trial.user_attrs["outcome"] for trial in trials)
    return {
        "trials complete": str(outcomes["complete"]),
        "trials lost": str(len(trials) - outcomes["complete"]),
        "trials whose steps were split": str(sum(trial.user_attrs["micro_batch"] < 64 for trial in trials)),
        "kills": str(kills),
        "restarts": f"{total('restarts'):.0f}",
        "OOMs after the probe": f"{total('oom_recoveries'):.0f}",
        "seconds a trial": f"{seconds / len(trials):.1f}",
        "starting and probing": f"{total('probe_seconds') / seconds:.1%}",
        "redoing steps after an OOM": f"{total('recovery_seconds') / seconds:.1%}",
        "in steps that were kept": f"{total('train_seconds') / seconds:.1%}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--devices", default="cpu,cpu")
    parser.add_argument("--memory-limit", default="40MB")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        definition = study(Path(folder), arguments.trials)
        options = {"devices": arguments.devices, "memory_limit": arguments.memory_limit, "workdir": folder}
        calm = hpsearch.run(definition, name="calm", **options).study.trials

        done, kills = threading.Event(), []
        killer = threading.Timer(10, kill_trials, (done, kills))  # once the study exists
        killer.start()
        try:
            killed = hpsearch.run(definition, name="killed", **options).study.trials
        finally:
            done.set()

    left, right = figures(calm, 0), figures(killed, len(kills))
    print(aligned([["", "undisturbed", "with kills"], *([name, left[name], right[name]] for name in left)]))
    gaps = [abs(b.value / a.value - 1) for a, b in zip(calm, killed, strict=True) if a.value and b.value]
    print(f"A trial's two losses differ by {statistics.median(gaps):.1e} (median), {max(gaps):.1e} at most")


if __name__ == "__main__":
    main()
