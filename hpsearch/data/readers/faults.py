"""Faults in a file. Readers say what and where; the file's name is added in one place."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hpsearch.errors import InputError


class Misread(InputError):
    def __init__(self, cause: str, place: str | None = None) -> None:
        super().__init__(cause)
        self.place = place


class NotInFile(Misread):
    """The option `key` names a column or a sheet that the file lacks."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(f"data.{key}: {cause}")
        self.key = key


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except Misread as error:
        raise InputError(f"{path}, {error.place}: {error}" if error.place else f"{path}: {error}") from error
