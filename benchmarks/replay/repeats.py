"""How far `best_value` is from the truth, and how good the best trial truly is, with and without repeats.

    python -m benchmarks.replay.repeats FOLDER [--trainings 50] [--repeats 1 5] [--seeds 20]

FOLDER has .npz tables with `seeds`, as ARLBench's. A configuration's truth is its mean over all of them.
"""

import argparse
import itertools
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # before NumPy is imported: there is a process for each core

import numpy as np
import optuna

from benchmarks.replay import problems
from benchmarks.replay.contenders import Budget, Hpsearch
from hpsearch.util.seeds import derive


def replay(trainings: int, repeats: int, run: tuple[Path, int]) -> list[float]:
    """The true regret, by how much the stated value is too good, and whether its interval has the truth."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seed = derive(run[0].stem, run[1]) % 2**31
    problem = problems.with_seeds(run[0], np.random.default_rng(seed))
    search = Hpsearch(problem, Budget(epochs=trainings * problem.epochs), seed, repeats=repeats)
    search.search(1)
    truth, stated = search.runs[search.ranking.trials[0].number].training.expected, search.ranking.estimate()
    unit = np.median(problem.table) - problem.table.min()
    is_covered = stated.interval is not None and stated.interval[0] <= truth <= stated.interval[1]
    return [problem.regret(truth), (truth - stated.value) / unit, is_covered]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trainings", type=int, nargs="+", default=[50], help="budgets of compute")
    parser.add_argument("--repeats", type=int, nargs="+", default=[1, 5])
    parser.add_argument("--seeds", type=int, default=20, help="for each table")
    options = parser.parse_args()
    runs = list(itertools.product(sorted(options.folder.glob("*.npz")), range(options.seeds)))
    print("Means, with their standard errors. 0 is a table's best, and 1 its median.")
    with ProcessPoolExecutor() as pool:
        for trainings, repeats in itertools.product(options.trainings, options.repeats):
            found = np.array(list(pool.map(partial(replay, trainings, repeats), runs)))
            figures = zip(("regret", "bias", "covered"), found.mean(0), found.std(0), strict=True)
            cells = (f"{name} {mean:.3f} ({spread / len(runs) ** 0.5:.3f})" for name, mean, spread in figures)
            print(f"{trainings} trainings, repeats = {repeats}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
