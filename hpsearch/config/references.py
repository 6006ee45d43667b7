"""This module imports what a study names as "FILE.py:NAME" or "MODULE:NAME", or a script handed over."""

import importlib
import importlib.util
import os
import pickle
import sys
import traceback
from contextlib import suppress
from functools import cache, reduce
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, Self

from pydantic import BaseModel

from hpsearch.errors import InputError, SearchInsideTrial, nearest

PICKLED = ".pickle"
_PUBLIC_MODULES = ("hpsearch", "hpsearch.data", "hpsearch.data_options")
INSIDE_TRIAL = "HPSEARCH_INSIDE_TRIAL"
handed_over: dict[str, Any] = {}  # The process that handed these over, or its fork, needs no copy of them.


class Header(BaseModel):
    """This is the first line of a pickled object's file."""

    python: str  # The version matters, since functions are pickled as bytecode.
    path: list[str]  # The object's modules were imported from here; the first is the script's folder.
    modules: list[str]  # The object uses these.
    digests: dict[str, str]  # Each function, class and value of the script that it uses has one.
    boundless: dict[str, str] = {}  # These digests ignore the bounds of `suggest_*`.
    contents: dict[str, str] = {}  # These are the digests of the data inside libraries' objects.
    why_no_copy: str = ""  # If this is set, the file has only its header.

    @classmethod
    def read(cls, file: Path) -> Self:
        """Read the header. An exported model's has no path, since its modules lie beside the file."""
        with file.open("rb") as content:
            header = cls.model_validate_json(content.readline())
        return header.model_copy(update={"path": header.path or [str(file.parent)]})


def is_reference(text: str) -> bool:
    source, _, name = text.rpartition(":")
    return bool(source) and all(part.isidentifier() for part in name.split("."))


def file_of(reference: str | None) -> Path | None:
    """Return the file that the reference names, or None for an installed module."""
    source = (reference or "").rpartition(":")[0]
    return Path(source) if source.endswith((".py", PICKLED)) else None


def import_object(reference: str) -> Any:
    if reference in handed_over:
        return handed_over[reference]
    (source, _, name), file = reference.rpartition(":"), file_of(reference)
    if file and file.suffix == PICKLED:
        return _unpickled(file)
    module = _import_file(file) if file else _import_module(source)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        own = [
            key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__
        ]
        raise InputError(f"{source} has no {name}; {nearest(name, own)}") from None


def import_guarded(reference: str) -> None:
    """Import the object, but refuse a file that starts a search, ours or Optuna's, when it is imported."""

    def watch_calls(frame: FrameType, *_: object) -> None:
        if frame.f_code.co_qualname in ("Study.optimize", "Study.ask"):
            raise SearchInsideTrial

    tracing = sys.gettrace()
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
        sys.settrace(tracing)


@cache
def _import_file(path: Path) -> ModuleType:
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))  # Python does the same when the file is run as a script.
    name = path.stem if path.stem not in sys.modules else f"_user_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # The source is compiled, since cached bytecode can miss an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name and f"{name}.".startswith(f"{error.name}."):
            raise InputError(f"no module {name} is installed; for a file, write {name}.py") from None
        raise


@cache
def _unpickled(file: Path) -> Any:
    header = Header.read(file)
    if header.why_no_copy:
        raise InputError(f"{header.why_no_copy}; only its own script can run this study")
    if header.python != sys.implementation.cache_tag:
        raise InputError(
            f"this code was handed to hpsearch.run under {header.python}, and this is "
            f"{sys.implementation.cache_tag}; use that Python, or put the code in a file and name it"
        )
    sys.path[:0] = [folder for folder in header.path[:1] if folder not in sys.path]
    sys.path += [folder for folder in header.path if folder not in sys.path]
    with file.open("rb") as content:
        content.readline()
        thing = (pickles := _PublicNames(content)).load()
        for call in pickles.load() if INSIDE_TRIAL in os.environ and content.peek() else ():
            call()
        return thing


def pose_as_script(values: dict[str, Any], modules: list[str]) -> None:
    """Import what the script had, and be its `__main__`, where `pickle` and pools look for its functions."""
    for name in modules:
        with suppress(ImportError):  # This host may lack what only the script needed.
            importlib.import_module(name)
    script = sys.modules["__main__"] = ModuleType("__main__")
    vars(script).update(values)


class _PublicNames(pickle.Unpickler):
    """This finds our public classes by name, since a stored pickle may name modules that they have left."""

    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError):
            for public in _PUBLIC_MODULES if module.startswith("hpsearch.") else ():
                with suppress(AttributeError):
                    return super().find_class(public, name)
            raise
