"""Importing the user's task or objective, and noticing when its code is edited in mid-study."""

import ast
import hashlib
import importlib
import importlib.metadata
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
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


def source_files(reference: str) -> dict[str, Path]:
    """The file that `reference` names and those of the user's own that it imports, even inside functions.

    For a file, these are the modules beside it; for an installed module, the rest of its package.
    """
    source = reference.rpartition(":")[0]
    package = None if source.endswith(".py") else source.partition(".")[0]
    root = _import_root(package) if package else Path(source).parent
    pending = list(_module_files(root, source)) if package else [Path(source)]
    found: dict[str, Path] = {}
    while pending:
        path = pending.pop()
        if found.setdefault(path.relative_to(root).as_posix(), path) is path:
            for name in _imported_names(path, root):
                if (top := name.partition(".")[0]) != "hpsearch" and package in (None, top):
                    pending += _module_files(root, name)
    return dict(sorted(found.items()))


def digests(reference: str) -> dict[str, str]:
    """Of the code alone: comments, layout and line ends may change."""
    return {
        name: hashlib.sha256(ast.unparse(ast.parse(path.read_bytes())).encode()).hexdigest()[:16]
        for name, path in source_files(reference).items()
    }


def changed_files(reference: str, known: dict[str, str]) -> list[str]:
    try:
        now = digests(reference)
    except (SyntaxError, FileNotFoundError) as error:  # in the middle of an edit
        return [str(error.filename)]
    return [name for name in known | now if known.get(name) != now.get(name)]


def package_versions(before: set[str]) -> dict[str, str]:
    """Of PyTorch, NumPy, and the installed packages imported since `before` was `sys.modules`."""
    imported = {name.partition(".")[0] for name in sys.modules.keys() - before} - before
    versions = {}
    for name in sorted((imported - sys.stdlib_module_names) | {"hpsearch", "numpy", "torch"}):
        with suppress(importlib.metadata.PackageNotFoundError, ValueError):
            versions[name] = importlib.metadata.version(name)
    return versions


def _import_root(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    assert spec
    return Path(next(iter(spec.submodule_search_locations or [spec.origin or "."]))).parent


def _module_files(root: Path, name: str) -> Iterator[Path]:
    folder = root
    for part in filter(None, name.split(".")):
        yield from (path for path in (folder / f"{part}.py", folder / part / "__init__.py") if path.is_file())
        folder /= part


def _imported_names(path: Path, root: Path) -> Iterator[str]:
    parents = path.relative_to(root).parts[:-1]
    for node in ast.walk(ast.parse(path.read_bytes(), path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = parents[: len(parents) - node.level + 1] if node.level else ()
            yield from (".".join(filter(None, (*base, node.module, alias.name))) for alias in node.names)
