"""FASTA may be wrapped or not, and may have comment lines and lines of annotation."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice, pairwise

import pyarrow as pa

from hpsearch.data.readers import cells, recognise
from hpsearch.data.readers.faults import FileFault
from hpsearch.data.readers.files import DataFile, line_feeds
from hpsearch.data.readers.sequences.headers import SequenceTable
from hpsearch.data.readers.table import SAMPLE_ROWS, Chunk, Locator, Table
from hpsearch.data_options import ReadOptions
from hpsearch.util.text import quoted

_MAX_HEADER = 2**24
_HEADER = re.compile(rb"\n[ \t]*>([^\n]*)")
_LATER_TITLES = re.compile(rb"\x01[^\n]*")  # NCBI joins the titles of equal sequences into one header.
_COMMENT = re.compile(rb"\n[;#!][^\n]*")
_START = re.compile(
    rb"\A[ \t\n]*>.*+(?!\n>)|^[ \t]*>[^\n]*\n(?:[;#!][^\n]*\n|\n)*[A-Za-z*. -]+$", re.MULTILINE
)
_MOST_LAYERS = 4
_LONGEST_ANNOTATED = 2**20  # Such a record is a protein or an RNA, and a longer one is slow to look through.
_FILLER = re.compile(rb"[NnXx.-]")  # A sequence has runs of these too.


def is_fasta(opening: bytes) -> bool:
    return _START.search(opening, 0, 2**16) is not None


def open_fasta(file: DataFile, options: ReadOptions) -> Table:
    headers = _HEADER.findall(b"\n" + _LATER_TITLES.sub(b"", file.opening))
    whole = headers[: min(len(headers) - 1, SAMPLE_ROWS) or 1]  # The last one may be cut off.
    layers = 1 if "annotations" in options.as_written else None
    return SequenceTable.of("FASTA", whole, partial(_chunks, file, layers))


def _chunks(file: DataFile, layers: int | None) -> Iterator[Chunk]:
    """A *body* is all that follows a header. Its *layers* are the sequence and each annotation."""
    lines_before = 0
    for block in file.blocks(b"\n>", _MAX_HEADER):
        lines = line_feeds(block)
        block = b"\n" + block
        if any(mark in block for mark in (b";", b"#", b"!")):
            block = _COMMENT.sub(b"\n", block)
        # A body keeps the line feed that ends its header, which gives every letter's line.
        parts = _HEADER.split(block)
        del block
        _refuse_headless(parts[0], lines_before)
        headers, bodies = parts[1::2], parts[2::2]
        if headers:
            if b"\1" in b"".join(headers):
                headers = [_LATER_TITLES.sub(b"", header) for header in headers]
            sequences = cells.from_bytes(bodies)
            locate = _locator(lines_before + parts[0].count(b"\n") + 1, sequences)
            layers = layers or _count_layers(bodies, locate, file.notes)
            if layers > 1:
                sequences = cells.from_bytes([*_first_layers(bodies, layers, locate)])
            del parts, bodies
            yield Chunk([sequences, cells.from_bytes(headers)], locate)
        lines_before += lines


def _refuse_headless(preamble: bytes, first_line: int) -> None:
    for line, text in enumerate(preamble.decode().split("\n"), first_line):
        if recognise.is_surely_sequence(text):
            raise FileFault("a sequence comes before the first header, which starts with '>'", f"line {line}")


def _locator(first_line: int, bodies: pa.Array) -> Locator:
    def locate(row: int, line_ends: int = 0) -> str:
        text, offsets = cells.to_buffers(bodies)
        return f"line {first_line + row + line_feeds(text[: offsets[row]]) + line_ends}"

    return locate


def _count_layers(bodies: Sequence[bytes], locate: Locator, notes: dict[str, str]) -> int:
    """An annotation's marks are often letters. Read as a wrapped sequence, they would give the label away."""
    short = (body for body in bodies if len(body) < _LONGEST_ANNOTATED and body.strip())
    records = [_lines(body) for body in islice(short, SAMPLE_ROWS)]
    for layers in range(2, _MOST_LAYERS + 1):
        layered = [lines for lines in records if _has_equal_layers(lines, layers)]
        if layered and len(layered) >= 0.9 * len(records) and _is_unlike_wrapping(layered, layers):
            row = next(row for row, body in enumerate(bodies) if _lines(body) == layered[0])
            first = locate(row, 1 + len(layered[0]) // layers)
            notes["annotation"] = f"the annotation under each sequence, as at {first}, was left out"
            return layers
    if _end_in_labels(records):
        raise FileFault(
            f"the last line of each record, like {quoted(records[0][-1].decode())}, looks like a label and "
            "not like a part of the sequence; move it into the header",
            locate(0, len(records[0])),
        )
    return 1


def _first_layers(bodies: Sequence[bytes], layers: int, locate: Locator) -> Iterator[bytes]:
    for row, body in enumerate(bodies):
        if not _has_equal_layers(lines := _lines(body), layers):
            cause = "the other records have an annotation as long as their sequence, and this one has not"
            raise FileFault(cause, locate(row))
        yield b"\n".join([b"", *lines[: len(lines) // layers]])


def _lines(body: bytes) -> list[bytes]:
    return list(filter(None, map(bytes.strip, body.split(b"\n"))))


def _has_equal_layers(lines: list[bytes], layers: int) -> bool:
    widths = list(map(len, lines))
    return widths == widths[: len(widths) // layers] * layers


def _is_unlike_wrapping(records: list[list[bytes]], layers: int) -> bool:
    """Wrapping gives all lines but the last one width. With one width, only the marks can tell."""
    widths = [{len(line) for line in lines} for lines in records]
    if len(set(chain(*widths))) > 2 or any(len(own) > 1 for own in widths):
        return True
    first, later = [lines[0] for lines in records], [lines[len(lines) // layers] for lines in records]
    return _has_few_marks(first, later) or _share_in_runs(later) > max(0.5, _share_in_runs(first) + 0.3)


def _has_few_marks(first: list[bytes], later: list[bytes]) -> bool:
    """An annotation has far fewer kinds of mark than a sequence. A run of one common letter is a tail."""
    letters, marks = (Counter(b"".join(line[:200] for line in lines).upper()) for lines in (first, later))
    common = {letter for letter, count in letters.items() if count >= letters.total() / 100}
    is_tail = len(marks) == 1 and marks.keys() <= common
    return marks.total() >= 100 and len(marks) <= len(common) / 2 and not is_tail


def _share_in_runs(lines: list[bytes]) -> float:
    """The share is 0 where it says nothing: among few letters, or among one letter alone, as in a tail."""
    pairs = [pair for line in lines for pair in pairwise(_FILLER.sub(b"", line[:200]))]
    is_telling = len(pairs) >= 50 and len({first for first, _ in pairs}) > 1
    return sum(first == second for first, second in pairs) / len(pairs) if is_telling else 0.0


def _end_in_labels(records: list[list[bytes]]) -> bool:
    """Labels show as the same few last lines, which no wrapping explains."""
    if any(len(lines) < 2 for lines in records) or not 1 < len({r[-1] for r in records}) <= len(records) / 4:
        return False
    is_ragged = len({len(lines[-2]) for lines in records}) > 2
    return is_ragged or all(lines[0].isupper() and not lines[-1].isupper() for lines in records)
