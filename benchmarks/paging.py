"""A pretrained ResNet, fine-tuned with no limit and then in a sixth of the memory that this took.

python benchmarks/spilling.py [--devices 0] [--rounds 3] [--set KEY=VALUE ...]
"""

import argparse
import tempfile
import uuid
from pathlib import Path
from statistics import median

from optuna.trial import FrozenTrial

import hpsearch
from hpsearch.config.load import parse_settings
from hpsearch.util.text import aligned

STUDY = Path(__file__).parents[1] / "studies/resnet/study.toml"
SHARE = 6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--devices", default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], dest="settings")
    options = parser.parse_args()
    overrides = {"precision": "fp32", "params.learning_rate": 3e-4} | parse_settings(options.settings)

    # Not in the system's folder for temporary files, which may lie in memory.
    with tempfile.TemporaryDirectory(dir=".") as folder:

        def train(limit: str | None) -> FrozenTrial:
            where = {"devices": options.devices, "memory_limit": limit, "workdir": folder}
            result = hpsearch.run(
                STUDY, trials=1, name=uuid.uuid4().hex, overrides=overrides, quiet=True, **where
            )
            return result.best_trial

        free, tight = [], []
        for _ in range(options.rounds):
            free.append(train(None))
            tight.append(train(f"{int(free[0].user_attrs['peak_memory_mb'] / SHARE)}MB"))

    rows = [["", "limit MB", "peak MB", "seconds", "of which in steps", "validation loss", "marked"]]
    for name, trials in {"no limit": free, "a sixth": tight}.items():
        attributes = trials[0].user_attrs
        memory = (f"{attributes[key]:,.0f}" for key in ("memory_limit_mb", "peak_memory_mb"))
        seconds = median(trial.duration.total_seconds() for trial in trials)
        in_steps = median(trial.user_attrs["train_seconds"] for trial in trials)
        marked = any("answer_may_differ" in trial.user_attrs for trial in trials)
        rows.append(
            [name, *memory, f"{seconds:.0f}", f"{in_steps:.0f}", f"{trials[0].value:.7f}", str(marked)]
        )
    print(aligned(rows), *tight[0].system_attrs["hpsearch:story"], sep="\n")


if __name__ == "__main__":
    main()
