"""FASTA, wrapped or not, with comment lines."""

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa

from hpsearch.data.readers import cells, recognise
from hpsearch.data.readers.faults import Misread
from hpsearch.data.readers.table import Chunk, Place, Table
from hpsearch.data.readers.text import DataFile, blocks

COLUMNS = ["sequence", "header"]

_HEADER = re.compile(rb"\n[ \t]*>([^\n]*)")
_COMMENT = re.compile(rb"\n[;#!][^\n]*")
_START = re.compile(
    rb"\A[ \t\n]*>.*+(?!\n>)|^[ \t]*>[^\n]*\n(?:[;#!][^\n]*\n|\n)*[A-Za-z*. -]+$", re.MULTILINE
)


def is_fasta(head: bytes) -> bool:
    return _START.search(head, 0, 2**16) is not None


def open_fasta(file: DataFile) -> Table:
    def read(columns: Sequence[int]) -> Iterator[Chunk]:
        return _chunks(file, columns)

    headers = _HEADER.findall(b"\n" + file.opening())
    return Table("FASTA", COLUMNS, [["", header.decode()] for header in headers[:1]], read)


def _chunks(file: DataFile, columns: Sequence[int]) -> Iterator[Chunk]:
    line = 0  # the line feeds before the block, less the one that is put in front of it
    for block in blocks(file.text(), b"\n>"):
        block = b"\n" + block
        if any(mark in block for mark in (b";", b"#", b"!")):
            block = _COMMENT.sub(b"\n", block)
        line_feeds = cells.line_feeds(block) - 1
        # A sequence keeps the line feed that ends its header, which gives every letter's line.
        parts = _HEADER.split(block)
        del block
        _refuse_headless(parts[0], line)
        headers, sequences = parts[1::2], parts[2::2]
        if headers:
            arrays = cells.from_bytes(sequences), cells.from_bytes(headers)
            place = _place(line + parts[0].count(b"\n") + 1, arrays[0])
            del parts, sequences
            yield Chunk([arrays[column] for column in columns], place)
        line += line_feeds


def _refuse_headless(preamble: bytes, line: int) -> None:
    for number, text in enumerate(preamble.decode().split("\n"), line):
        if recognise.is_surely_sequence(text):
            raise Misread("a sequence comes before the first header, which starts with '>'", f"line {number}")


def _place(first_line: int, sequences: pa.Array) -> Place:
    def place(row: int, line_ends: int) -> str:
        text, offsets = cells.to_buffers(sequences)
        return f"line {first_line + row + cells.line_feeds(text[: offsets[row]]) + line_ends}"

    return place
