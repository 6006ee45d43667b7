"""Importing the user's code, and fingerprinting it so that an edit in mid-study is noticed."""

import ast
import hashlib
import importlib
import importlib.metadata
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from hpsearch.errors import InputError, nearest


def import_object(reference: str) -> Any:
    """The thing named by "FILE.py:NAME" or "MODULE:NAME"."""
    source, _, name = reference.rpartition(":")
    module = _import_file(Path(source)) if source.endswith(".py") else _import_module(source)
    if not hasattr(module, name):
        own = [
            key
            for key, value in vars(module).items()
            if getattr(value, "__module__", None) == module.__name__
        ]
        raise InputError(f"{source} has no {name}; {nearest(name, own)}")
    return getattr(module, name)


def code_root(reference: str) -> Path:
    """The folder that the user's own modules are imported from."""
    source = reference.rpartition(":")[0]
    if source.endswith(".py"):
        return Path(source).parent
    top = sys.modules[source.partition(".")[0]]
    return Path(top.__path__[0] if hasattr(top, "__path__") else top.__file__ or ".").parent


def fingerprint(reference: str) -> dict[str, str]:
    """A digest of each of the user's own modules that has been imported, by path from `code_root`."""
    source, root = reference.rpartition(":")[0], code_root(reference)
    package = None if source.endswith(".py") else source.partition(".")[0]
    digests = {}
    for name, module in list(sys.modules.items()):
        path = Path(vars(module).get("__file__") or "") if isinstance(module, ModuleType) else Path()
        if path.suffix != ".py" or not path.is_relative_to(root) or not path.is_file():
            continue
        top, relative = name.partition(".")[0], path.relative_to(root)
        # A virtual environment may lie in the same folder, but its modules are not named from there.
        named_from_root = relative.parts[0] in (top, f"{top}.py") or path == Path(source)
        if named_from_root and top != "hpsearch" and package in (None, top):
            digests[relative.as_posix()] = digest(path)
    return dict(sorted(digests.items()))


def changed_files(reference: str, digests: dict[str, str]) -> list[str]:
    root = code_root(reference)
    return [
        name for name, known in digests.items() if not (root / name).is_file() or digest(root / name) != known
    ]


def digest(path: Path) -> str:
    """Of the code alone: comments, layout and line ends may change."""
    return hashlib.sha256(ast.unparse(ast.parse(path.read_bytes())).encode()).hexdigest()[:16]


def package_versions(known: set[str]) -> dict[str, str]:
    """Versions of PyTorch, NumPy and the installed packages imported since `known` was `sys.modules`."""
    imported = (
        {name.partition(".")[0] for name in sys.modules.keys() - known} - known - sys.stdlib_module_names
    )
    versions = {}
    for name in sorted(imported | {"hpsearch", "numpy", "torch"}):
        try:
            versions[name] = importlib.metadata.version(name)
        except (importlib.metadata.PackageNotFoundError, ValueError):
            continue
    return versions


def _import_file(path: Path) -> ModuleType:
    sys.path.insert(0, str(path.parent))  # as when it is run as a script
    name = path.stem if path.stem not in sys.modules else f"_user_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name and f"{name}.".startswith(f"{error.name}."):
            raise InputError(f"no module {name} is installed; for a file, write {name}.py") from None
        raise
