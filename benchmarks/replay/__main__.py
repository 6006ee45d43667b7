"""Regret of hpsearch's scheduler and of its peers, replayed on recorded learning curves.

    python -m benchmarks.replay FOLDER [--trainings 5 10 30] [--trials 30] [--timeouts 8] [--workers 1 8]

Each subfolder of FOLDER is a family of problems. It holds YAHPO Gym's LCBench surrogate, or .npz tables with
`names`, `params` (a row for each configuration) and `validation` (its loss after each epoch).

PriorBand needs `pip install neural-pipeline-search`, which wants older versions of some of our requirements.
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
from benchmarks.replay.contenders import Budget, Hpsearch, Optuna, PriorBand, SyneTune
from hpsearch.util.seeds import derive

CONTENDERS = {
    "hpsearch": Hpsearch,
    "optuna": Optuna,
    "hyperband": partial(Optuna, hyperband=True),
    "asha": SyneTune,
    "asha-cqr": partial(SyneTune, method="ASHACQR"),
    "priorband": PriorBand,
    "hpsearch-tpe": partial(Hpsearch, sampler="tpe"),
    "hpsearch-random": partial(Hpsearch, sampler="random"),
    "hpsearch-median": partial(Hpsearch, pruner="median"),
    "hpsearch-none": partial(Hpsearch, pruner="none"),
}


def replay(
    family: Path, contender: str, budget: tuple[int, str], workers: int, run: tuple[str, int]
) -> list[float]:
    """The regret of what a search hands over, that of the best epoch it saw, and its full trainings."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    problem, (amount, unit) = problems.load(family, run[0]), budget
    seed = derive(*run) % 2**31
    if unit == "timeouts":
        problem = problems.with_times(problem, np.random.default_rng(seed))
    totals = {
        "trainings": Budget(epochs=amount * problem.epochs),
        "trials": Budget(trials=amount),
        "timeouts": Budget(seconds=amount, start_seconds=0.03),
    }
    search = CONTENDERS[contender](problem, totals[unit], seed)
    search.search(workers)
    return [problem.regret(search.handed), problem.regret(search.seen), search.epochs / problem.epochs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trainings", type=int, nargs="*", default=[5, 10, 30], help="budgets of compute")
    parser.add_argument("--trials", type=int, nargs="*", default=[30], help="budgets of trials")
    parser.add_argument("--timeouts", type=int, nargs="*", default=[], help="budgets of time, in trainings")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--seeds", type=int, default=10, help="for each problem")
    parser.add_argument("--families", nargs="+", help="by default all")
    parser.add_argument("--problems", type=int, default=6, help="of each family, evenly spaced")
    parser.add_argument("--contenders", nargs="+", default=list(CONTENDERS)[:4], choices=CONTENDERS)
    parser.add_argument("--processes", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    units = ("trainings", "trials", "timeouts")
    budgets = [(amount, unit) for unit in units for amount in getattr(options, unit)]

    print(
        "Mean regret of what each tool hands over (its standard error) [and of its best epoch of any trial]."
    )
    print("0 is a table's best, and 1 its median.")
    with ProcessPoolExecutor(options.processes) as pool:
        found = problems.names(options.folder)
        families = [(family, found[family]) for family in options.families or found]
        for budget, workers, (family, names) in itertools.product(budgets, options.workers, families):
            chosen = names[:: -(-len(names) // options.problems)]
            runs, cells = list(itertools.product(chosen, range(options.seeds))), []
            for contender in options.contenders:
                one = partial(replay, options.folder / family, contender, budget, workers)
                regrets, seen, trainings = np.array(list(pool.map(one, runs))).T
                spent = f" in {trainings.mean():.1f} trainings" * (budget[1] == "trials")
                error = regrets.std() / len(runs) ** 0.5
                cells.append(f"{contender} {regrets.mean():.3f} ({error:.3f}) [{seen.mean():.3f}]{spent}")
            print(f"{family}, {budget[0]} {budget[1]}, {workers} at once: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
