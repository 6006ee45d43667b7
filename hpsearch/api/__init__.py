"""What scripts and notebooks call. The commands are made of the same functions."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpsearch.api.search import (
        Result,
        create,
        given,
        load,
        open_database,
        run,
        study_config,
        work,
        work_folder,
        working,
    )

__all__ = [
    "Result",
    "create",
    "given",
    "load",
    "open_database",
    "run",
    "study_config",
    "work",
    "work_folder",
    "working",
]


def __getattr__(name: str) -> Any:
    """On first use, since `load_model` must not wait for Optuna."""
    if name not in __all__:
        raise AttributeError(f"module 'hpsearch.api' has no attribute {name!r}")
    return getattr(importlib.import_module("hpsearch.api.search"), name)
