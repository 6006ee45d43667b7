"""hpsearch is a hyperparameter search that survives running out of memory."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpsearch.api.result import Result
    from hpsearch.api.search import load, run, work
    from hpsearch.api.trained_model import Model, load_model
    from hpsearch.api.trainer_search import hyperparameter_search as hyperparameter_search
    from hpsearch.config.space import Parameter
    from hpsearch.errors import HpsearchError, InputError
    from hpsearch.tasks.randomness import example_dropout, uniform
    from hpsearch.tasks.task import Facts, Inputs, Loss, Run, Task
    from hpsearch.trial.user_loops.lightning import LightningCallback as LightningCallback
    from hpsearch.trial.user_loops.transformers import TrainerCallback as TrainerCallback
    from hpsearch.trial.user_loops.trial import Trial

# With this, `torch.cuda.is_available()` does not start CUDA, so a script that asks can still be forked.
os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")

# The two callbacks and `hyperparameter_search` need extras, so `import *` leaves them out.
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


# These are imported on first use: a command must not wait for torch, nor a trial process for Optuna.
_MODULES = {
    "api.search": ["load", "run", "work"],
    "api.result": ["Result"],
    "api.trainer_search": ["hyperparameter_search"],
    "trial.user_loops.lightning": ["LightningCallback"],
    "trial.user_loops.transformers": ["TrainerCallback"],
    "errors": ["HpsearchError", "InputError"],
    "api.trained_model": ["Model", "load_model"],
    "config.space": ["Parameter"],
    "tasks.randomness": ["example_dropout", "uniform"],
    "tasks.task": ["Facts", "Inputs", "Loss", "Run", "Task"],
    "trial.user_loops.trial": ["Trial"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"hpsearch.{module}"), name)
    raise AttributeError(f"module 'hpsearch' has no attribute {name!r}")
