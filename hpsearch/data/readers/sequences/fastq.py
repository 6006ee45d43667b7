"""FASTQ is read as Cock et al. (2010) define it, wrapped or not. Qualities are measured, and not read."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hpsearch.data.readers import cells
from hpsearch.data.readers.faults import FileFault
from hpsearch.data.readers.files import DataFile, lines_of
from hpsearch.data.readers.sequences.headers import HEADER, SEQUENCE, SequenceTable
from hpsearch.data.readers.table import SAMPLE_ROWS, Chunk, NumberedRow, Table, chunked, numbered
from hpsearch.data_options import ReadOptions

# A table's header may start with "@" too, but its next line has a separator.
_START = re.compile(rb"\s*@[^\n]*\n(?:[^\n,;\t|]*(?:\n|\Z)|[^\n]*\n\+)")


def is_fastq(opening: bytes) -> bool:
    return _START.match(opening) is not None


def open_fastq(file: DataFile, options: ReadOptions) -> Table:
    first = next(chunked(islice(_records(file.blocks(), 1), SAMPLE_ROWS), [HEADER, SEQUENCE], "line"))
    return SequenceTable.of("FASTQ", first.columns[0].to_pylist(), partial(_chunks, file))


def _chunks(file: DataFile) -> Iterator[Chunk]:
    """NumPy cuts the records for as long as they have the usual four lines, and Python from there on."""
    line, pending = 1, b""
    blocks = file.blocks()
    for block in blocks:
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
    yield from chunked(_records(chain([pending], blocks), line), [SEQUENCE, HEADER], "line", multiline=True)


def _four_line_records(text: NDArray[np.uint8], ends: NDArray[np.int64]) -> list[pa.Array] | None:
    """It gives the sequences and the headers, or None if anything is unusual."""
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


def _records(blocks: Iterable[bytes], first_line: int) -> Iterator[NumberedRow]:
    """Each record has the number of the line on which its sequence starts."""
    lines = enumerate(map(bytes.strip, lines_of(blocks)), first_line)
    for start, title in lines:
        if not title:
            continue
        if not title.startswith(b"@"):
            cause = "a record should start here, with '@'; is the quality above too long?"
            raise FileFault(cause, f"line {start}")
        parts = []
        for number, line in lines:
            if line.startswith(b"+"):
                break
            if not line.isalpha() and (line.startswith(b"@") or len(line.split()) > 1):
                raise FileFault("should be a sequence without white space, or a '+' line", f"line {number}")
            parts.append(line)
        else:
            raise FileFault("the file ends inside this record", f"line {start}")
        if len(line) > 1 and line[1:] != title[1:]:
            raise FileFault("the '+' line names another record than its '@' line", f"line {number}")
        # A quality line may start with "@" or "+", so only its length tells where it ends.
        length, quality = sum(map(len, parts)), 0
        while quality < length and (following := next(lines, None)):
            quality += len(following[1])
        if quality != length:
            raise FileFault(f"this record has {length:,} letters, and not as many qualities", f"line {start}")
        yield start + 1, [b"\n".join(parts).decode(), title[1:].decode()]
