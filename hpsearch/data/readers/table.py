"""What every reader gives: named columns of text, a sample of them, and a stream of all rows."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from hpsearch.data.readers import cells

SAMPLE_ROWS = 1000
SAMPLE_CELL = 200  # enough of a cell to tell what it is
_CHUNK_ROWS, _CHUNK_CHARACTERS = 20_000, 2**21

Place = Callable[[int, int], str]
"""Names where a chunk's row is in the file, given how many line ends of its sequence to pass."""


class Chunk(NamedTuple):
    columns: list[pa.Array]
    place: Place


@dataclass(frozen=True)
class Table:
    format: str
    names: list[str] | None
    """None without a header."""
    sample: list[list[str]]
    """The first rows, all of one width."""
    read: Callable[[Sequence[int]], Iterator[Chunk]]
    """Streams the columns with these indices. No chunk is empty."""
    layout: dict[str, str] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return len(self.names if self.names is not None else self.sample[0])


def list_text(items: Iterable[object]) -> str:
    """A list as one cell."""
    return json.dumps(["NA" if item is None else str(item) for item in items], ensure_ascii=False)


def numbered(unit: str, numbers: Sequence[int], *, multiline: bool = False) -> Place:
    return lambda row, line_ends: f"{unit} {numbers[row] + line_ends * multiline}"


def chunked(
    rows: Iterable[tuple[int, Sequence[str]]], columns: Sequence[int], unit: str, *, multiline: bool = False
) -> Iterator[Chunk]:
    """Chunks of the chosen columns, from rows that come one at a time with their numbers."""
    remaining = iter(rows)
    while True:
        numbers, kept, size = [], [], 0
        for number, row in remaining:
            numbers.append(number)
            kept.append([row[column] for column in columns])
            size += sum(map(len, kept[-1]))
            if size >= _CHUNK_CHARACTERS or len(kept) >= _CHUNK_ROWS:
                break
        if not kept:
            return
        arrays = [cells.from_text(column) for column in zip(*kept, strict=True)]
        del kept, row
        yield Chunk(arrays, numbered(unit, numbers, multiline=multiline))
