"""Writing files so that a kill or a full disk leaves the old content or the new, never a part."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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


def sync(path: Path) -> None:
    with path.open("r+b") as file:  # Windows flushes only what is open for writing
        os.fsync(file.fileno())


def write_secret(path: Path, text: str) -> None:
    """Readable by its owner alone, from the first byte."""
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
    """By its text, since libraries pass the system's error on in types of their own."""
    causes = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)] + ["disk is full"]
    return any(cause in str(error) for cause in causes)
