"""Hyperparameter search that survives running out of memory."""

import importlib
from typing import TYPE_CHECKING, Any

from hpsearch.util.moved import keep_released_names

if TYPE_CHECKING:
    from hpsearch.api.search import Result, load, run, work
    from hpsearch.api.trained_model import Model, load_model
    from hpsearch.callbacks.lightning import LightningCallback as LightningCallback
    from hpsearch.callbacks.transformers import TrainerCallback as TrainerCallback
    from hpsearch.config.space import Parameter
    from hpsearch.errors import HpsearchError, InputError
    from hpsearch.tasks.randomness import example_dropout, uniform
    from hpsearch.tasks.task import Facts, Inputs, Loss, Run, Task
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
    "Run",
    "Task",
    "Trial",
    "example_dropout",
    "load",
    "load_model",
    "run",
    "uniform",
    "work",
]

keep_released_names()

# Imported on first use: a command must not wait for torch, nor a trial process for Optuna.
_MODULES = {
    "api.search": ["Result", "load", "run", "work"],
    "callbacks.lightning": ["LightningCallback"],  # these two need extras, so `import *` leaves them out
    "callbacks.transformers": ["TrainerCallback"],
    "errors": ["HpsearchError", "InputError"],
    "api.trained_model": ["Model", "load_model"],
    "config.space": ["Parameter"],
    "tasks.randomness": ["example_dropout", "uniform"],
    "tasks.task": ["Facts", "Inputs", "Loss", "Run", "Task"],
    "trial.objective": ["Trial"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"hpsearch.{module}"), name)
    raise AttributeError(f"module 'hpsearch' has no attribute {name!r}")
