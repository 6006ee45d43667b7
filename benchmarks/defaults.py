"""What the default space reaches on real data: a search, and only then the test files.

    python benchmarks/defaults.py FOLDER [SET ...] [--timeout 20m] [--devices 0]

FOLDER has a folder for each set, with train.csv.gz, test.csv.gz and perhaps val.csv.gz.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import hpsearch
from hpsearch.config.space import show_params

METRICS = {"ncrna": "accuracy", "promoters_tata": "mcc", "promoters_all": "mcc", "tf_binding": "mcc"}
METRICS |= {"sgrna": "spearman", "gb1": "spearman", "peptide_functions": "jaccard"}


def measure(folder: Path, timeout: str, devices: str, workdir: str) -> str:
    metric = METRICS.get(folder.name, "accuracy")
    files = {"train": "train.csv.gz", "validation": "val.csv.gz", "test": "test.csv.gz"}
    data = {role: str(folder / name) for role, name in files.items() if (folder / name).exists()}
    study = {"name": folder.name, "metric": metric, "timeout": timeout, "data": data}
    began = time.monotonic()
    result = hpsearch.run(study, devices=devices, workdir=workdir)
    outcomes = Counter(trial.user_attrs.get("outcome", "cut off") for trial in result.study.trials)
    lines = [
        f"{folder.name}: {', '.join(f'{count} {outcome}' for outcome, count in outcomes.items())}",
        f"  best: trial {result.best_trial.number}, {show_params(result.best_params)}",
        f"  validation {metric} {100 * result.best_value:.1f}, after {time.monotonic() - began:.0f} s",
    ]
    for test in sorted(folder.glob("test*.csv.gz")):
        scores = result.evaluate(test, devices=devices)
        interval = " to ".join(f"{100 * bound:.1f}" for bound in scores["interval"])
        lines += [
            f"  {test.name}: {metric} {100 * scores[metric]:.2f} (95% interval {interval})",
            f"    by {scores['model']}; alone {[round(100 * one, 2) for one in scores.get('members', [])]}",
        ]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", default=list(METRICS))
    parser.add_argument("--timeout", default="20m")
    parser.add_argument("--devices", default="auto")
    parser.add_argument("--workdir", help="to keep the studies")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.sets:
            print(
                measure(options.folder / name, options.timeout, options.devices, options.workdir or scratch),
                flush=True,
            )


if __name__ == "__main__":
    main()
