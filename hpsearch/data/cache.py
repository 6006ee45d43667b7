"""A folder in the cache is built once, and is named after the content that it was built from."""

import json
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from stat import S_ISDIR, S_ISREG

import xxhash

from hpsearch.errors import InputError
from hpsearch.util.files import locked, replacing, sync

ProgressCallback = Callable[[str, int, int], None]
"""It is called with what is being done, how much is done, and how much there is."""

LAYOUT_VERSION = 3  # It must rise when the same file and options should give another store or split.
_CLOCK_TICK_NS = 2 * 10**9  # No common file system has coarser time stamps.


def no_progress(what: str, done: int, total: int) -> None:
    """It shows nothing, for callers that give no callback."""


def key_of(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps([LAYOUT_VERSION, *parts], sort_keys=True).encode())


def stamp(path: Path) -> list[int]:
    """These numbers change whenever the file does."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if not S_ISREG(status.st_mode):
        kind = "a folder" if S_ISDIR(status.st_mode) else "a pipe or a device"
        raise InputError(f"{path}: is {kind}, and a file is needed")
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


def content_hash(path: Path, cache: Path) -> str:
    """The hash is remembered for as long as the file stays as it is."""
    current = stamp(path)
    memo = cache / "hashes" / key_of(str(path.absolute()), current)
    if memo.exists() and (remembered := memo.read_text()):
        return remembered
    # A file written within the last tick could be written again and keep its stamp.
    # Both times count, since on Windows the second is that of the file's creation.
    settled = all(abs(time.time_ns() - moment) > _CLOCK_TICK_NS for moment in current[-2:])
    digest = xxhash.xxh3_128()
    try:
        with path.open("rb") as file:
            while chunk := file.read(2**18):
                digest.update(chunk)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if settled:
        with suppress(OSError), replacing(memo) as scratch:  # The work folder may be read-only.
            scratch.write_text(digest.hexdigest())
    return digest.hexdigest()


def built_once(folder: Path, build: Callable[[Path], object], *, sealed: bool = True) -> Path:
    """`build` fills the folder, unless a process has already done so.

    A file beside the folder says that it is whole. A `sealed` one is built again if it loses any part, as
    to a cleaner of scratch space. Any other is its user's to change.
    """
    done = folder.with_name(f"{folder.name}.done")
    if _is_whole(folder, done):
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with locked(folder.with_name(f"{folder.name}.lock")):
        if _is_whole(folder, done):
            return folder
        done.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)  # A killed attempt may have left files.
        folder.mkdir()
        try:
            build(folder)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        with replacing(done) as scratch:
            scratch.write_text(json.dumps(_synced_sizes(folder)) if sealed else "")
    return folder


def _synced_sizes(folder: Path) -> dict[str, int]:
    files = [path for path in folder.rglob("*") if path.is_file()]
    for path in files:
        sync(path)
    return {str(path.relative_to(folder)): path.stat().st_size for path in files}


def _is_whole(folder: Path, done: Path) -> bool:
    try:
        sizes = json.loads(done.read_text() or "{}")
        return folder.is_dir() and all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False
