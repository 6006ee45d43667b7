"""Hyperparameter search that survives running out of memory."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpsearch.api import Result, load, run, work
    from hpsearch.errors import HpsearchError, InputError
    from hpsearch.space import Parameter
    from hpsearch.tasks.randomness import example_dropout, uniform
    from hpsearch.tasks.task import Facts, Loss, Task

__all__ = [
    "Facts",
    "HpsearchError",
    "InputError",
    "Loss",
    "Parameter",
    "Result",
    "Task",
    "example_dropout",
    "load",
    "run",
    "uniform",
    "work",
]

# Imported on first use: a command must not wait for torch, nor a trial process for Optuna.
_MODULES = {
    "api": ["Result", "load", "run", "work"],
    "errors": ["HpsearchError", "InputError"],
    "space": ["Parameter"],
    "tasks.randomness": ["example_dropout", "uniform"],
    "tasks.task": ["Facts", "Loss", "Task"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"hpsearch.{module}"), name)
    raise AttributeError(f"module 'hpsearch' has no attribute {name!r}")
