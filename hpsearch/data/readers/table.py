"""Every reader gives a `Table`: named columns of text, a sample of the rows, and a stream of them all."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import pyarrow as pa

from hpsearch.data.readers import cells
from hpsearch.data.readers.files import CHUNK_BYTES, DataFile
from hpsearch.data_options import ReadOptions

SAMPLE_ROWS = 1000
SAMPLE_CELL = 200  # So many characters are enough to tell what a cell is.
CHUNK_ROWS = 20_000

NumberedRow = tuple[int, list[str]]
"""A row's cells come after the number of its line, or of its row in a sheet."""


class Locator(Protocol):
    def __call__(self, row: int, line_ends: int = 0, /) -> str:
        """It names the place in the file of a chunk's row, past so many line ends of its sequence."""


class Chunk(NamedTuple):
    columns: list[pa.Array]
    locate: Locator


@dataclass(frozen=True)
class Table:
    format: str
    names: list[str] | None
    """The columns have no names if the file has no header row."""
    sample: list[list[str]]
    """These first rows are all of one width."""
    read: Callable[[Sequence[int]], Iterator[Chunk]]
    """It streams the columns with these indices. No chunk is empty."""
    layout: dict[str, str] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return len(self.names if self.names is not None else self.sample[0])


class Reader(NamedTuple):
    format: str
    recognises: Callable[[bytes], object]
    """It gets the file's first bytes for a binary format, and its opening text for any other."""
    open: Callable[[DataFile, ReadOptions], Table]


def list_as_cell(items: Iterable[object]) -> str:
    return json.dumps(["NA" if item is None else str(item) for item in items], ensure_ascii=False)


def numbered(unit: str, numbers: Sequence[int], *, multiline: bool = False) -> Locator:
    def locate(row: int, line_ends: int = 0) -> str:
        return f"{unit} {numbers[row] + line_ends if multiline else numbers[row]}"

    return locate


def chunked(
    rows: Iterable[NumberedRow], columns: Sequence[int], unit: str, *, multiline: bool = False
) -> Iterator[Chunk]:
    """Rows that come one at a time are gathered into chunks of the chosen columns."""
    remaining = iter(rows)
    while True:
        numbers, kept, size = [], [], 0
        for number, row in remaining:
            numbers.append(number)
            kept.append([row[column] for column in columns])
            size += sum(map(len, kept[-1]))
            if size >= CHUNK_BYTES or len(kept) >= CHUNK_ROWS:
                break
        if not kept:
            return
        arrays = [cells.from_text(column) for column in zip(*kept, strict=True)]
        del kept, row
        yield Chunk(arrays, numbered(unit, numbers, multiline=multiline))
