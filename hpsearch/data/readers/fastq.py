"""FASTQ as Cock et al. (2010) define it, wrapped records included. Qualities are measured, not read."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain

from hpsearch.data import cells
from hpsearch.data.faults import Misread
from hpsearch.data.readers.fasta import COLUMNS
from hpsearch.data.readers.table import Chunk, Table, numbered
from hpsearch.data.readers.text import CHUNK, DataFile, blocks

# A table's header may start with "@" too, but its next line has a separator.
_START = re.compile(rb"\s*@[^\n]*\n(?:[^\n,;\t|]*(?:\n|\Z)|[^\n]*\n\+)")


def is_fastq(head: bytes) -> bool:
    return _START.match(head) is not None


def open_fastq(file: DataFile) -> Table:
    def read(columns: Sequence[int]) -> Iterator[Chunk]:
        records = _records(file.text())
        while True:
            batch, size = [], 0
            for record in records:
                batch.append(record)
                size += len(record[1]) + 100
                if size >= CHUNK:
                    break
            if not batch:
                return
            numbers, *fields = zip(*batch, strict=True)
            arrays = [cells.from_bytes(fields[column]) for column in columns]
            yield Chunk(arrays, numbered("line", numbers, multiline=True))

    with closing(file.text(quiet=True)) as text:
        _, _, header = next(_records(text))
    return Table("FASTQ", COLUMNS, [["", header.decode()]], read)


def _records(text: Iterable[bytes]) -> Iterator[tuple[int, bytes, bytes]]:
    """The line on which each sequence starts, the sequence, and its header."""
    lines = enumerate(map(bytes.strip, chain.from_iterable(map(io.BytesIO, blocks(text)))), 1)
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
