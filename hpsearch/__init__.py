"""Hyperparameter search that survives running out of memory."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpsearch.api import Result, load, run, work
    from hpsearch.errors import HpsearchError, InputError
    from hpsearch.inference.model import Model, load_model
    from hpsearch.space import Parameter
    from hpsearch.tasks.randomness import example_dropout, uniform
    from hpsearch.tasks.task import Facts, Inputs, Loss, Task
    from hpsearch.trial.objective import Trial

__all__ = [
    "Facts",
    "HpsearchError",
    "InputError",
    "Inputs",
    "Loss",
    "Model",
    "Parameter",
    "Result",
    "Task",
    "Trial",
    "example_dropout",
    "load",
    "load_model",
    "run",
    "uniform",
    "work",
]

# Imported on first use: a command must not wait for torch, nor a trial process for Optuna.
_MODULES = {
    "api": ["Result", "load", "run", "work"],
    "errors": ["HpsearchError", "InputError"],
    "inference.model": ["Model", "load_model"],
    "space": ["Parameter"],
    "tasks.randomness": ["example_dropout", "uniform"],
    "tasks.task": ["Facts", "Inputs", "Loss", "Task"],
    "trial.objective": ["Trial"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"hpsearch.{module}"), name)
    raise AttributeError(f"module 'hpsearch' has no attribute {name!r}")
