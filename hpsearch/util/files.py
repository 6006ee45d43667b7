"""This module writes files so that a kill or a full disk leaves the old content or the new, never a part."""

import errno
import os
import re
import shutil
import socket
import tempfile
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hpsearch.errors import HpsearchError

_SCRATCH = ".hpsearch-"
_DAY = 86400
_FAILED_SAVE = r"inline_container.*(unexpected pos |file write failed)|^basic_ios::clear: iostream error"


class LockRefused(HpsearchError):
    pass


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        sync(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, seconds: float = -1) -> Iterator[None]:
    """Hold the lock on this file, after waiting at most `seconds` for it (by default, for ever)."""
    from filelock import FileLock  # It imports asyncio, which a trial need not pay for.

    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path, timeout=seconds))
        except (OSError, NotImplementedError) as error:
            if getattr(error, "filename", None) or isinstance(error, TimeoutError):  # flock did not refuse.
                raise
            raise LockRefused(
                f"the file system of {path.parent} refuses to lock files ({error}); "
                "choose a --workdir on another, such as a scratch or a local disk"
            ) from None
        yield


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield an empty, hidden folder, after removing those that killed processes have left."""
    parent = parent or Path(tempfile.gettempdir())
    parent.mkdir(parents=True, exist_ok=True)
    prefix = f"{_SCRATCH}{zlib.crc32(os.fsencode(socket.gethostname())):08x}-"
    for other in parent.glob(f"{_SCRATCH}*"):
        with suppress(OSError, LockRefused):
            age = time.time() - (other / "files").stat().st_mtime  # "files" is made once the lock is held.
            if other.name.startswith(prefix) or age > _DAY:  # Another host's lock may not show here.
                with locked(other / "lock", seconds=0):
                    shutil.rmtree(other)
    # Once the lock is released, another process may be removing the folder too.
    own = tempfile.TemporaryDirectory(dir=parent, prefix=prefix, ignore_cleanup_errors=True)
    with own as name, ExitStack() as stack:
        with suppress(LockRefused):
            stack.enter_context(locked(Path(name, "lock")))
        Path(name, "files").mkdir()
        yield Path(name, "files")


def is_writable(folder: Path) -> bool:
    return folder.is_dir() and os.access(folder, os.W_OK)


def sync(path: Path) -> None:
    with path.open("r+b") as file:  # Windows flushes only what is open for writing.
        os.fsync(file.fileno())


def write_secret(path: Path, text: str) -> None:
    """Write a file that only its owner can read, even while it is being written."""
    with replacing(path) as scratch:
        scratch.touch(0o600)
        scratch.write_text(text, encoding="utf-8")


def duplicate(source: Path, target: Path) -> None:
    """Give `source`, which is never changed in place, a second name; copy it where links are refused."""
    with replacing(target) as scratch:
        try:
            os.link(source, scratch)
        except OSError:
            shutil.copyfile(source, scratch)


def is_disk_full(error: BaseException) -> bool:
    """Go by the error's text, since libraries pass the system's error on in types of their own."""
    causes = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)] + ["disk is full"]
    text = str(error)
    # These are torch.save's words, which do not say why.
    is_from_saving = isinstance(error, RuntimeError) and re.search(_FAILED_SAVE, text) is not None
    return is_from_saving or any(cause in text for cause in causes)
