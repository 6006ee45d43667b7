"""FASTA, wrapped or not, with comment lines and lines of annotation."""

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa

from hpsearch.data.readers import cells, recognise
from hpsearch.data.readers.faults import Misread
from hpsearch.data.readers.files import DataFile, blocks, line_feeds
from hpsearch.data.readers.sequences import annotations
from hpsearch.data.readers.table import SAMPLE_ROWS, Chunk, Place, Table

COLUMNS = ["sequence", "header"]
MAX_HEADER = 2**24

_HEADER = re.compile(rb"\n[ \t]*>([^\n]*)")
_LATER_TITLES = re.compile(rb"\x01[^\n]*")  # NCBI joins the titles of equal sequences into one header
_COMMENT = re.compile(rb"\n[;#!][^\n]*")
_START = re.compile(
    rb"\A[ \t\n]*>.*+(?!\n>)|^[ \t]*>[^\n]*\n(?:[;#!][^\n]*\n|\n)*[A-Za-z*. -]+$", re.MULTILINE
)


def is_fasta(head: bytes) -> bool:
    return _START.search(head, 0, 2**16) is not None


def open_fasta(file: DataFile) -> Table:
    def read(columns: Sequence[int]) -> Iterator[Chunk]:
        return _chunks(file, columns)

    headers = _HEADER.findall(b"\n" + _LATER_TITLES.sub(b"", file.opening()))
    whole = headers[: min(len(headers) - 1, SAMPLE_ROWS) or 1]  # the last may be cut off
    return Table("FASTA", COLUMNS, [["", header.decode()] for header in whole], read)


def _chunks(file: DataFile, columns: Sequence[int]) -> Iterator[Chunk]:
    line = 0  # the line feeds before the block, less the one that is put in front of it
    layers = 1 if file.rules == 1 else None
    for block in blocks(file.short_lines(MAX_HEADER, b">"), b"\n>"):
        block = b"\n" + block
        if any(mark in block for mark in (b";", b"#", b"!")):
            block = _COMMENT.sub(b"\n", block)
        lines = line_feeds(block) - 1
        # A sequence keeps the line feed that ends its header, which gives every letter's line.
        parts = _HEADER.split(block)
        del block
        _refuse_headless(parts[0], line)
        headers, sequences = parts[1::2], parts[2::2]
        if headers:
            if file.rules > 1 and b"\1" in b"".join(headers):
                headers = [_LATER_TITLES.sub(b"", header) for header in headers]
            arrays = [cells.from_bytes(sequences), cells.from_bytes(headers)]
            place = _place(line + parts[0].count(b"\n") + 1, arrays[0])
            layers = layers or annotations.count_layers(sequences, place, file.notes)
            if layers > 1:
                arrays[0] = cells.from_bytes([*annotations.first_layers(sequences, layers, place)])
            del parts, sequences
            yield Chunk([arrays[column] for column in columns], place)
        line += lines


def _refuse_headless(preamble: bytes, line: int) -> None:
    for number, text in enumerate(preamble.decode().split("\n"), line):
        if recognise.is_surely_sequence(text):
            raise Misread("a sequence comes before the first header, which starts with '>'", f"line {number}")


def _place(first_line: int, sequences: pa.Array) -> Place:
    def place(row: int, line_ends: int) -> str:
        text, offsets = cells.to_buffers(sequences)
        return f"line {first_line + row + line_feeds(text[: offsets[row]]) + line_ends}"

    return place
