"""Every Python that a trial starts runs this first. What it reads is noted, and PyTorch gets an escort."""

import importlib
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from typing import Any

_HERE = Path(__file__).parent
_OLDEST_PYTHON, _OLDEST_TORCH = (3, 11), (2, 6)


class _After:
    """This finder calls an action once a package has been imported."""

    def __init__(self, package: str, action: Any) -> None:
        self._package, self._action = package, action

    def find_spec(self, name: str, *_: Any) -> Any:
        if name != self._package:
            return None
        others = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_act(module: Any) -> None:
                execute(module)
                if self in sys.meta_path:
                    sys.meta_path.remove(self)
                    self._action(module)

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


def _escort(torch: Any) -> None:
    if torch.__version__ >= _OLDEST_TORCH:
        _join("trial.user_loops.escort.escort")


def _join(module: str) -> None:
    """This Python may not have hpsearch, and must get nothing else from the folder that holds ours."""
    if "hpsearch" not in sys.modules:
        spec: Any = importlib.machinery.PathFinder.find_spec("hpsearch", [str(_HERE.parents[4])])
        sys.modules["hpsearch"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["hpsearch"])
    importlib.import_module(f"hpsearch.{module}").join()


# The environment may have a module of this name itself, which then takes our place.
sys.path[:] = [entry for entry in sys.path if Path(entry) != _HERE]
if importlib.machinery.PathFinder.find_spec("sitecustomize"):
    del sys.modules["sitecustomize"]
    importlib.import_module("sitecustomize")
if sys.version_info >= _OLDEST_PYTHON:
    sys.meta_path[:0] = [
        _After("torch", _escort),
        _After("wandb", lambda _: _join("trial.user_loops.escort.tracking")),
    ]
    _join("util.ledger")
