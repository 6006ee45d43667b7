"""In a command that uses W&B, this passes the trial's parameters in, and prints the metric that it logs."""

import atexit
import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

VARIABLE = "HPSEARCH_TRACKING"  # It has the names of the metrics, and the parameters.
BEGINNING, LOGGED = "hpsearch: W&B has started.", "hpsearch: logged "


def join() -> None:
    """Wrap `wandb.init`, in a process that has just imported it."""
    if VARIABLE not in os.environ:
        return
    (names, params), wandb = json.loads(os.environ[VARIABLE]), sys.modules["wandb"]
    usual_init, seen = wandb.init, set[str]()

    def tell(values: Mapping[str, Any], prefix: str = "") -> None:
        for key, value in values.items():
            if isinstance(value, Mapping):
                tell(value, f"{prefix}{key}.")
            elif (name := f"{prefix}{key}") in names:
                seen.add(name)
                os.write(1, f"\n{LOGGED}{name}={float(value)!r}\n".encode())

    def init(*arguments: Any, **options: Any) -> Any:
        run = usual_init(*arguments, **options | {"mode": os.environ["WANDB_MODE"]})
        run.config.update_locked(params, user="sweep", _allow_val_change=True)
        usual_log = run.log

        def log(data: Mapping[str, Any], *more: Any, **given: Any) -> Any:
            tell(data)
            return usual_log(data, *more, **given)

        def tell_the_summary() -> None:
            with suppress(Exception):
                tell({name: run.summary[name] for name in names if name not in seen})

        run.log = vars(wandb)["log"] = log
        atexit.register(tell_the_summary)
        os.write(1, f"\n{BEGINNING}\n".encode())
        return run

    vars(wandb)["init"] = init
