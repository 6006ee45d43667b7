"""FASTQ as Cock et al. (2010) define it, wrapped records included. Qualities are measured, not read."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hpsearch.data.readers import cells
from hpsearch.data.readers.faults import Misread
from hpsearch.data.readers.files import CHUNK, DataFile, blocks
from hpsearch.data.readers.sequences.fasta import COLUMNS
from hpsearch.data.readers.table import SAMPLE_ROWS, Chunk, Table, numbered

_Record = tuple[int, bytes, bytes]
"""The line on which the sequence starts, the sequence, and its header."""

# A table's header may start with "@" too, but its next line has a separator.
_START = re.compile(rb"\s*@[^\n]*\n(?:[^\n,;\t|]*(?:\n|\Z)|[^\n]*\n\+)")


def is_fastq(head: bytes) -> bool:
    return _START.match(head) is not None


def open_fastq(file: DataFile) -> Table:
    def read(columns: Sequence[int]) -> Iterator[Chunk]:
        for arrays, place in _chunks(file):
            yield Chunk([arrays[column] for column in columns], place)

    with closing(file.short_lines(quiet=True)) as text:
        first = _some(islice(_records(blocks(text), 1), SAMPLE_ROWS))
    return Table("FASTQ", COLUMNS, [["", header.decode()] for _, _, header in first], read)


def _chunks(file: DataFile) -> Iterator[Chunk]:
    """Quickly for as long as records have the usual four lines, and line by line from there on."""
    line, pending = 1, b""
    stream = blocks(file.short_lines())
    for block in stream:
        pending += block
        del block
        text = np.frombuffer(pending, np.uint8)
        ends = np.flatnonzero(text == ord("\n"))
        if not (lines := len(ends) // 4 * 4):
            continue
        if (arrays := _four_line_records(text, ends[:lines])) is None:
            break
        line, pending = line + lines, pending[ends[lines - 1] + 1 :]
        del text
        yield Chunk(arrays, numbered("line", range(line - lines + 1, line, 4)))
    records = _records(chain([pending], stream), line)
    while batch := _some(records):
        numbers, *fields = zip(*batch, strict=True)
        yield Chunk([cells.from_bytes(field) for field in fields], numbered("line", numbers, multiline=True))


def _four_line_records(text: NDArray[np.uint8], ends: NDArray[np.int64]) -> list[pa.Array] | None:
    """The sequences and headers, or None if anything is unusual."""
    starts = np.append(0, ends[:-1] + 1)
    lengths = ends - starts
    if (text[starts[::4]] != ord("@")).any() or (text[starts[2::4]] != ord("+")).any():
        return None
    if (lengths[1::4] != lengths[3::4]).any():
        return None
    sequences = cells.slices(text, starts[1::4], ends[1::4])
    headers = cells.slices(text, starts[::4] + 1, ends[::4])
    repeated = cells.slices(text, starts[2::4] + 1, ends[2::4])
    if len(cells.to_buffers(repeated)[0]) and not repeated.equals(headers):
        return None
    return [sequences, headers] if cells.to_buffers(sequences)[0].min(initial=255) > ord(" ") else None


def _some(records: Iterator[_Record]) -> list[_Record]:
    batch, size = [], 0
    for record in records:
        batch.append(record)
        if (size := size + len(record[1]) + len(record[2])) >= CHUNK or len(batch) >= 20_000:
            break
    return batch


def _records(text: Iterable[bytes], first_line: int) -> Iterator[_Record]:
    lines = enumerate(map(bytes.strip, chain.from_iterable(map(io.BytesIO, text))), first_line)
    for start, title in lines:
        if not title:
            continue
        if not title.startswith(b"@"):
            raise Misread(
                "a record should start here, with '@'; is the quality above too long?", f"line {start}"
            )
        parts = []
        for number, line in lines:
            if line.startswith(b"+"):
                break
            if not line.isalpha() and (line.startswith(b"@") or len(line.split()) > 1):
                raise Misread("should be a sequence without white space, or a '+' line", f"line {number}")
            parts.append(line)
        else:
            raise Misread("the file ends inside this record", f"line {start}")
        if len(line) > 1 and line[1:] != title[1:]:
            raise Misread("the '+' line names another record than its '@' line", f"line {number}")
        # A quality line may start with "@" or "+", so only its length tells where it ends.
        length, quality = sum(map(len, parts)), 0
        while quality < length and (following := next(lines, None)):
            quality += len(following[1])
        if quality != length:
            raise Misread(f"this record has {length:,} letters, and not as many qualities", f"line {start}")
        yield start + 1, b"\n".join(parts), title[1:]
