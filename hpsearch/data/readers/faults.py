"""A reader says what is wrong and where, and `naming_the_file` adds the file's name."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hpsearch.errors import InputError


class FileFault(InputError):
    def __init__(self, cause: str, place: str | None = None) -> None:
        super().__init__(cause)
        self.place = place


class NotInFile(FileFault):
    """The option `key` names a column or a sheet that the file lacks."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(f"data.{key}: {cause}")
        self.key = key


@contextmanager
def naming_the_file(path: Path) -> Iterator[None]:
    try:
        yield
    except FileFault as error:
        raise InputError(f"{path}, {error.place}: {error}" if error.place else f"{path}: {error}") from error
