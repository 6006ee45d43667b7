"""The ledger records the files that a study's code reads, so that a change to one is noticed.

Each has a small file of its own in the ledger's folder, which any process can write without a lock. A file
that the study writes, or that was changed after the ledger began, is no input.
"""

import hashlib
import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

VARIABLE = "HPSEARCH_LEDGER"  # This takes the ledger to the processes that a trial starts.
MOST_FILES, _MOST_OF_A_FOLDER = 1000, 100
_BLOCK, _MOST_BLOCKS = 2**18, 2**12  # Of a larger file, that many blocks are read, evenly spread.
_CODE = (".py", ".pyc", ".so", ".egg-info", ".dist-info")
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/run/", "/usr/lib", "/usr/share/", "/usr/local/lib")
_CACHES = ("site-packages", "dist-packages", "__pycache__", "torchinductor_")


class Ledger:
    def __init__(self, folder: Path, work: Path) -> None:
        """Paths beside the `work` folder are kept relative to it, so that a project can be moved."""
        self.folder, self._work = folder, work
        self._seen: set[str] = set()
        self._listed: set[str] = set()
        self._counts: Counter[Path] = Counter()

    def changed(self) -> list[str]:
        """Return the inputs that still exist and whose content has changed."""
        found = []
        for name, stamp, digest in self._entries():
            with suppress(OSError):
                if _stamp(path := self._work.parent / name) != stamp and _digest(path) != digest:
                    found.append(name)
        return sorted(found)

    def watch(self) -> None:
        """From now on, note what this process reads and writes through Python."""
        self._begin()
        os.environ[VARIABLE] = json.dumps([str(self.folder), str(self._work)])
        handlers: dict[str, Callable[..., None]] = {
            "open": self._on_open,
            "os.rename": lambda _, target, *__: self._on_write(target),
            "sqlite3.connect": self._on_write,
            "os.listdir": self._on_listing,
            "os.scandir": self._on_listing,
        }

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                with suppress(OSError, ValueError, TypeError):  # The code's own call will say what is wrong.
                    handlers[event](*arguments)

        sys.addaudithook(audit)

    def note_named(self, paths: Iterable[Path]) -> None:
        """Note files that native code may have read unseen. Call this after the code could write them."""
        since = self._begin()
        for files in map(files_of, paths):
            if all(file.stat().st_mtime_ns < since for file in files):
                for file in files:
                    self._on_read(str(file))

    def adopt(self, other: "Ledger") -> None:
        self._begin()
        for name, *known in other._entries():
            if not self._place(name).exists():
                self._write(name, known)

    def _on_open(self, path: Any, _: object, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._on_write(path)
        elif len(self._seen) < 10 * MOST_FILES and not isinstance(path, int):
            self._on_read(os.fsdecode(path))

    def _on_listing(self, path: Any) -> None:
        self._listed.add(os.path.abspath(os.fsdecode(path or ".")))  # noqa: PTH100

    def _on_read(self, given: str) -> None:
        if given in self._seen or given.endswith(_CODE) or not (path := self._candidate(given)):
            return
        self._seen.add(given)
        self._counts[path.parent] += 1
        if self._counts[path.parent] <= _MOST_OF_A_FOLDER and path.is_file() and self._note(path):  # noqa: SIM102
            # Python lists the folders from which it imports.
            if str(path.parent) in self._listed and str(path.parent) not in (*sys.path, str(Path.cwd())):
                self._note(_siblings(path))

    def _on_write(self, given: Any) -> None:
        if path := self._candidate(os.fsdecode(given)):
            for each in (path, _siblings(path)):
                if self._place(name := self._name(each)).exists() or (each is path and self._is_older(path)):
                    self._write(name, [])

    def _note(self, path: Path) -> bool:
        """Enter the file if it is an input and there is room. Return whether it is a new input."""
        if self._place(name := self._name(path)).exists() or not self._is_older(path):
            return False
        if len(os.listdir(self.folder)) <= MOST_FILES:  # noqa: PTH208
            self._write(name, [_stamp(path), _digest(path)])
        return True

    def _candidate(self, given: str) -> Path | None:
        """Return None if the file is ours, the system's, Python's or hidden, as credentials are."""
        if (text := os.path.abspath(given)).startswith((*_SYSTEM, f"{self._work}/")):  # noqa: PTH100
            return None
        parts = os.path.relpath(text, self._work.parent).split("/")
        if any(part.startswith(_CACHES) or part.endswith(_CODE) or _is_hidden(part) for part in parts):
            return None
        return Path(text)

    def _is_older(self, path: Path) -> bool:
        with suppress(FileNotFoundError):
            return _stamp(path)[1] < self._begin()
        return False

    def _begin(self) -> int:
        if not (mark := self.folder / ".began").exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            mark.touch()
        return mark.stat().st_mtime_ns

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self._work.parent) if path.is_relative_to(self._work.parent) else path)

    def _place(self, name: str) -> Path:
        return self.folder / f"{hashlib.sha256(os.fsencode(name)).hexdigest()[:24]}.json"

    def _write(self, name: str, known: list[Any]) -> None:
        scratch = self.folder / f".{os.urandom(8).hex()}"
        scratch.write_text(json.dumps([name, *known]))
        scratch.replace(self._place(name))

    def _entries(self) -> Iterator[list[Any]]:
        for place in self.folder.glob("*.json"):
            with suppress(OSError, ValueError):
                if len(entry := json.loads(place.read_text())) > 1:
                    yield entry


def join() -> None:
    """Watch the trial's ledger from a process that the trial started."""
    if VARIABLE in os.environ:
        with suppress(OSError):
            Ledger(*map(Path, json.loads(os.environ[VARIABLE]))).watch()


def files_of(path: Path) -> list[Path]:
    """Return the file itself, or the first files in the folder."""

    def inside() -> Iterator[Path]:
        for folder, folders, names in os.walk(path):
            folders.sort()
            yield from (Path(folder, name) for name in sorted(names)[:_MOST_OF_A_FOLDER])

    return [file for file in [path, *islice(inside(), MOST_FILES // 2)] if os.path.isfile(file)]  # noqa: PTH113


def digest_of(paths: Iterable[Path]) -> str:
    """Return a digest of the present sizes and times of these files, and of those in these folders."""
    stamps = [_stamp(file) for path in paths for file in files_of(path)]
    return hashlib.sha256(json.dumps(stamps).encode()).hexdigest()[:8]


def _siblings(path: Path) -> Path:
    """Return a pattern that stands for the names of all files with this suffix in the folder."""
    return path.with_name(f"*{path.suffix}")


def _is_hidden(name: str) -> bool:
    return name.startswith(".") and name != ".."


def _stamp(path: Path) -> list[int]:
    status = (path.parent if path.name.startswith("*") else path).stat()
    return [status.st_size, status.st_mtime_ns]


def _digest(path: Path) -> str:
    if path.name.startswith("*"):
        names = sorted(file.name for file in path.parent.glob(path.name) if not _is_hidden(file.name))
        return hashlib.sha256(json.dumps(names).encode()).hexdigest()
    digest = hashlib.sha256(str(size := path.stat().st_size).encode())
    with path.open("rb", buffering=0) as file:
        for start in range(0, size, max(_BLOCK, size // _MOST_BLOCKS)):
            file.seek(start)
            digest.update(file.read(_BLOCK))
    return digest.hexdigest()
