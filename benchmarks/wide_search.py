"""Real training with no good first guess: the median pruner, and `auto` with half of its time.

    python benchmarks/wide_search.py ncrna/train.csv.gz [--seconds 240] [--seeds 0 1 2]

The task is a user's own: a perceptron on the 5-mers of each sequence, in a very wide space. Each search has
one worker with one thread. The script then times the 200th and the 1,900th report of one trial.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

import hpsearch

_K = 5
_REPORTS = 2000


class Kmers(hpsearch.Task):
    def space(self):
        return {
            "epochs": 40,
            "batch_size": [32, 64, 128, 256],
            "optimizer": ["adamw", "sgd"],
            "learning_rate": {"low": 1e-5, "high": 1.0, "log": True},
            "weight_decay": {"low": 1e-6, "high": 1.0, "log": True},
            "width": {"low": 16, "high": 512, "log": True},
            "depth": {"low": 1, "high": 4},
            "dropout": {"low": 0.0, "high": 0.8},
            "input_dropout": {"low": 0.0, "high": 0.8},
        }

    def datasets(self, params):
        counts, labels = (torch.from_numpy(np.load(path)) for path in self.study.options["arrays"])
        cut = len(labels) * 3 // 4
        return [
            torch.utils.data.TensorDataset(counts[part], labels[part])
            for part in (slice(cut), slice(cut, None))
        ]

    def model(self, params):
        layers, size = [nn.Dropout(params["input_dropout"])], 4**_K
        for _ in range(params["depth"]):
            layers += [nn.Linear(size, params["width"]), nn.ReLU(), nn.Dropout(params["dropout"])]
            size = params["width"]
        return nn.Sequential(*layers, nn.Linear(size, self.study.options["classes"]))


def reporting(trial):
    seconds = []
    for step in range(_REPORTS):
        began = time.perf_counter()
        trial.report(trial.number, step)
        seconds.append(time.perf_counter() - began)
    trial.set_user_attr(
        "milliseconds", [1000 * statistics.median(seconds[at - 50 : at + 50]) for at in (200, 1900)]
    )
    return 0


def prepare(table: Path, folder: Path) -> dict:
    import pandas

    records = pandas.read_csv(table).sample(frac=1, random_state=0)
    counts = np.zeros((len(records), 4**_K), np.float32)
    for row, sequence in zip(counts, records["sequence"], strict=True):
        codes = [max("ACGT".find(letter), 0) for letter in sequence.upper().replace("U", "T")]
        np.add.at(row, np.convolve(codes, 4 ** np.arange(_K), "valid"), 1)
    labels, classes = pandas.factorize(records["label"])
    arrays = [str(folder / name) for name in ("counts.npy", "labels.npy")]
    np.save(arrays[0], np.log1p(counts))
    np.save(arrays[1], labels)
    return {"arrays": arrays, "classes": len(classes)}


def search(options: dict, pruner: str, seconds: float, seed: int, folder: Path) -> str:
    study = {"name": f"{pruner}-{seed}", "task": f"{__file__}:Kmers", "options": options, "seed": seed}
    began = time.monotonic()
    result = hpsearch.run(
        study | {"pruner": pruner}, timeout=seconds, devices="cpu", workdir=folder, quiet=True
    )
    wall, trials = time.monotonic() - began, result.study.trials
    paces = [trial.system_attrs.get("hpsearch:pace", {"done": 0, "step_seconds": 0}) for trial in trials]
    resumes = sum("Resumed" in line for trial in trials for line in trial.system_attrs["hpsearch:story"])
    # Time outside epochs is shared equally among the processes, though a trial's first takes longest.
    outside = wall - sum(pace["done"] * pace["step_seconds"] for pace in paces)
    return (
        f"seed {seed}, {pruner} in {wall:.0f} s: accuracy {result.best_trial.value:.4f}; "
        f"{len(trials)} trials, {len(result.stored.ranking())} complete; {resumes} resumes, which took "
        f"{resumes * outside / (len(trials) + resumes) / wall:.1%} of the time"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--seconds", type=float, default=240, help="for the median pruner")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--no-reports", action="store_true")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as name:
        options = prepare(arguments.table, folder := Path(name))
        for seed in arguments.seeds:
            for pruner, share in (("median", 1), ("auto", 0.5)):
                print(search(options, pruner, share * arguments.seconds, seed, folder), flush=True)
        if not arguments.no_reports:
            study = {"name": "reports", "objective": f"{__file__}:reporting", "direction": "minimize"}
            last = hpsearch.run(
                study | {"pruner": "median"}, trials=5, workdir=folder, quiet=True
            ).study.trials[-1]
            print(
                "The 200th report takes {:.1f} ms, and the 1,900th {:.1f}.".format(
                    *last.user_attrs["milliseconds"]
                )
            )


if __name__ == "__main__":
    main()
