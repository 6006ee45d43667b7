"""Importing the user's task or objective."""

import importlib
import importlib.util
import sys
import traceback
from functools import cache
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from hpsearch.errors import InputError, SearchInsideTrial, nearest


def import_object(reference: str) -> Any:
    """The thing named by "FILE.py:NAME" or "MODULE:NAME"."""
    source, _, name = reference.rpartition(":")
    module = _import_file(Path(source)) if source.endswith(".py") else _import_module(source)
    if not hasattr(module, name):
        own = [
            key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__
        ]
        raise InputError(f"{source} has no {name}; {nearest(name, own)}")
    return getattr(module, name)


def import_guarded(reference: str) -> None:
    """Import it, refusing a file that starts a search, ours or Optuna's, when it is imported."""

    def watch_calls(frame: FrameType, *_: object) -> None:
        if frame.f_code.co_qualname in ("Study.optimize", "Study.ask"):
            raise SearchInsideTrial

    sys.settrace(watch_calls)
    try:
        import_object(reference)
    except SearchInsideTrial as error:
        line = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"][-1]
        raise InputError(
            f"{line.filename}, line {line.lineno}, starts a search whenever the file is imported: "
            f'put `{line.line}` under if __name__ == "__main__":'
        ) from None
    finally:
        sys.settrace(None)


@cache
def _import_file(path: Path) -> ModuleType:
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))  # as when it is run as a script
    name = path.stem if path.stem not in sys.modules else f"_user_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # From source: cached bytecode can miss an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name and f"{name}.".startswith(f"{error.name}."):
            raise InputError(f"no module {name} is installed; for a file, write {name}.py") from None
        raise
