"""This module finds which code is the user's own, so that an edit in mid-study is noticed."""

import ast
import importlib.metadata
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from hpsearch.config.references import PICKLED, Header, file_of
from hpsearch.config.study import StudyConfig
from hpsearch.tasks.code_digest import code_digest

_SCRIPTS = (".py", ".sh", ".r", ".jl", ".js", ".lua", ".m", ".pl", ".rb")


def source_files(reference: str) -> dict[str, Path]:
    """Return the file that `reference` names, and the user's files that it imports, even inside functions.

    For a file, these are the modules beside it; for an installed module, the rest of its package.
    """
    source, file = reference.rpartition(":")[0], file_of(reference)
    if file is None:
        root = _import_root(package := source.partition(".")[0])
        return _with_imports(list(_module_files(root, source)), root, package)
    if file.suffix != PICKLED:
        return _with_imports([file], file.parent)
    header = Header.read(file)
    root = Path(header.path[0])
    used = [path for name in header.modules for path in _module_files(root, name)]
    return {file.name: file} | _with_imports(used, root)


def digests(reference: str, known: Mapping[str, str] | None = None) -> dict[str, str]:
    """Digest each file's code, ignoring comments, layout and line ends. Keep a `known` digest that holds."""
    found: dict[str, str] = {}
    for name, path in source_files(reference).items():
        if path.suffix == PICKLED:
            header = Header.read(path)
            found |= header.digests | header.boundless | dict(header.digests.items() & (known or {}).items())
        else:
            found[name] = code_digest(path, (known or {}).get(name))
    return found


def study_digests(study: StudyConfig, known: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return the digests of the study's task or objective, or of the first script that its command names."""
    if study.code:
        return digests(study.code, known)
    for word in study.command or []:
        path = Path(study.command_folder or "", word)
        if path.suffix.lower() in _SCRIPTS and path.is_file():
            return digests(f"{path}:", known) if path.suffix == ".py" else {path.name: code_digest(path)}
    return {}


def content_digests(study: StudyConfig) -> dict[str, str]:
    file = study.code_file
    return Header.read(file).contents if file and file.suffix == PICKLED else {}


def changed_files(study: StudyConfig, known: dict[str, str]) -> list[str]:
    try:
        now = study_digests(study, known)
    except (SyntaxError, FileNotFoundError) as error:  # The user may be in the middle of an edit.
        return [str(error.filename)]
    return [name for name in known | now if known.get(name) != now.get(name)]


def package_versions(before: set[str]) -> dict[str, str]:
    """Return the versions of hpsearch, PyTorch, NumPy and imported packages that are not in `before`."""
    imported = {name.partition(".")[0] for name in sys.modules.keys() - before} - before
    versions = {}
    for name in sorted((imported - sys.stdlib_module_names) | {"hpsearch", "numpy", "torch"}):
        with suppress(importlib.metadata.PackageNotFoundError, ValueError):
            versions[name] = importlib.metadata.version(name)
    return versions


def _with_imports(pending: list[Path], root: Path, package: str | None = None) -> dict[str, Path]:
    found: dict[str, Path] = {}
    while pending:
        path = pending.pop()
        if found.setdefault(path.relative_to(root).as_posix(), path) is path:
            for name in _imported_names(path, root):
                if (top := name.partition(".")[0]) != "hpsearch" and package in (None, top):
                    pending += _module_files(root, name)
    return dict(sorted(found.items()))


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
