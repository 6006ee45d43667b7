"""A reader says what is wrong and where, and `naming_the_file` adds the file's name."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hpsearch.errors import InputError
from hpsearch.util.text import aligned

_MOST_CHOICES = 8
SPLIT_ANEW = "split the records anew"
PER_POSITION = (
    "has a label for each position of the sequence, and hpsearch predicts for whole records; give each "
    "record one label, or tag positions in a task of your own"
)


class FileFault(InputError):
    def __init__(self, cause: str, place: str | None = None) -> None:
        super().__init__(cause)
        self.place = place


class NotInFile(FileFault):
    """The option `key` names a column or a sheet that the file lacks."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(f"data.{key}: {cause}")
        self.key = key


class Choice(NamedTuple):
    key: str
    value: object
    meaning: str

    def __str__(self) -> str:
        return f"--set {shlex.quote(f'data.{self.key}={self.value}')}"


class Ambiguous(FileFault):
    """The file allows several readings. Each is listed with the line that selects it."""

    def __init__(self, doubt: str, choices: Sequence[Choice]) -> None:
        lines = aligned([["", str(choice), f"# {choice.meaning}"] for choice in choices[:_MOST_CHOICES]])
        super().__init__(f"{doubt}:\n{lines}")


@contextmanager
def naming_the_file(path: Path) -> Iterator[None]:
    try:
        yield
    except FileFault as error:
        raise InputError(f"{path}, {error.place}: {error}" if error.place else f"{path}: {error}") from error
