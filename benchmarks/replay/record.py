"""Write a study's curves as a table that the replay reads.

    python -m benchmarks.replay.record WORKDIR FOLDER/FAMILY/NAME.npz

Run the study with sampler = "random", pruner = "none" and a fixed number of epochs.
"""

import argparse
from pathlib import Path

import numpy as np

import hpsearch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workdir")
    parser.add_argument("table", type=Path)
    options = parser.parse_args()
    stored = hpsearch.load(workdir=options.workdir).stored
    trials, sign = stored.ranking(), stored.definition.description.sign
    kinds = trials[0].distributions
    params = [[kind.to_internal_repr(trial.params[name]) for name, kind in kinds.items()] for trial in trials]
    losses = [[sign * value for _, value in sorted(trial.intermediate_values.items())] for trial in trials]
    options.table.parent.mkdir(parents=True, exist_ok=True)
    np.savez(options.table, names=list(kinds), params=params, validation=losses)


if __name__ == "__main__":
    main()
