"""CSV and its relatives. Arrow parses regular stretches; the csv module parses the rest and finds lines."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hpsearch.data.readers import cells, recognise
from hpsearch.data.readers.faults import Misread
from hpsearch.data.readers.files import MAX_BLOCK, DataFile, blocks, line_feeds
from hpsearch.data.readers.table import SAMPLE_ROWS, Chunk, Table, chunked
from hpsearch.data.readers.tables.header_row import is_blank
from hpsearch.data.readers.tables.outline import Grid, Row, find_grid, usual_width
from hpsearch.data.readers.tables.quotes import StrayQuotes
from hpsearch.util.text import FORMULA, from_spreadsheet

_SEPARATORS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar", " ": "space"}
_LONG_RUN = re.compile(rb'(?<![^\s,;|"])([^\s,;|"]{1000}[\x80-\xbf]*+)[^\s,;|"]+')
_QUOTE, _LINE_FEED = ord('"'), ord("\n")


def open_delimited(file: DataFile, wanted: Collection[str]) -> Table:
    csv.field_size_limit(MAX_BLOCK)
    head = _LONG_RUN.sub(rb"\1", file.head())
    separator = max(_SEPARATORS, key=lambda separator: _merit(head, separator, wanted, file.rules))
    grid = find_grid(_first_rows(head, separator, SAMPLE_ROWS, file.rules), wanted, "line")
    layout = {"separator": _SEPARATORS[separator] if grid.width > 1 else "none", **grid.layout}
    kind = "TSV" if separator == "\t" and grid.width > 1 else "CSV"
    table = Table(kind, grid.names, grid.sample, _Parser(file, separator, grid).read, layout)
    return _unguarded(table) if file.rules > 2 else table


def _unguarded(table: Table) -> Table:
    """Without the apostrophes that keep a spreadsheet from running a cell, as in the files that we write."""

    def column(texts: pa.Array) -> pa.Array:
        if not pc.any(pc.starts_with(texts, "'")).as_py():
            return texts
        return pc.replace_substring_regex(texts, f"^'({FORMULA})", r"\1")

    def read(columns: Sequence[int]) -> Iterator[Chunk]:
        return (chunk._replace(columns=list(map(column, chunk.columns))) for chunk in table.read(columns))

    names = table.names and list(map(from_spreadsheet, table.names))
    return replace(
        table, names=names, sample=[list(map(from_spreadsheet, row)) for row in table.sample], read=read
    )


def _first_rows(head: bytes, separator: str, count: int, rules: int) -> list[Row]:
    strays = StrayQuotes(separator) if rules > 1 and separator == "\t" else None
    rows = _rows(io.BytesIO(head), separator, 1, strays, strict=False)
    return list(islice(((n, row) for n, row in rows if not is_blank(row) and row[0] != "sep="), count))


def _merit(head: bytes, separator: str, wanted: Collection[str], rules: int) -> tuple[float, ...]:
    """How much like a table of sequences the text is when cut at `separator`."""
    rows = [row for _, row in _first_rows(head, separator, 200, rules)]
    width = usual_width(rows) if rows else 0
    regular = [row for row in rows if len(row) == width]
    names = {recognise.plain(cell[:100]) for row in rows for cell in row if len(row) > 1}
    named = bool(names & (recognise.SEQUENCE_NAMES | recognise.LABEL_NAMES | {*map(recognise.plain, wanted)}))
    columns = recognise.sequence_columns(regular)
    last = regular[-1] if regular else []
    if separator == " " and not named and (len(columns) > 1 or all(map(recognise.is_nucleotides, last))):
        return (-1,)  # one sequence, written in blocks
    is_table = width > 1 and bool(columns or named)
    is_clean = any(recognise.letters_of(row[column]) for row in regular[-9:] for column in columns)
    is_clean &= not any(cell.endswith((",", ";")) for cell in last)
    regularity = round(len(regular) / max(1, len(rows)), 1)
    return is_table and is_clean, is_table, width > 1 and separator != " ", width > 1, regularity


def _rows(
    lines: Iterable[bytes],
    separator: str,
    first_line: int,
    strays: StrayQuotes | None,
    *,
    strict: bool = True,
) -> Iterator[Row]:
    text: Iterator[str] = (line.decode() for line in lines)
    if strays:
        text = strays.mended(text, first_line)
    if strict:  # which would refuse a space after a closing quote
        padding = re.compile(rf'(?<=[^"{separator}]") +(?=[{separator}\n])')
        text = (padding.sub("", line) if '" ' in line else line for line in text)
    if separator == " ":
        text = (line.strip(" \n") + "\n" for line in text)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
    number = first_line
    try:
        for row in reader:
            if strays:
                strays.row_ended(row)
            yield number, row
            number = first_line + reader.line_num
    except csv.Error as error:
        raise Misread(f"a quote is misplaced or never closed ({error})", f"line {number}") from None


class _Parser:
    def __init__(self, file: DataFile, separator: str, grid: Grid) -> None:
        self._file, self._separator, self._grid = file, separator, grid

    def read(self, columns: Sequence[int]) -> Iterator[Chunk]:
        line, pending = 1, b""
        stream = blocks(self._file.short_lines())
        for block in stream:
            while line < self._grid.first and block:  # titles need not be valid CSV
                line, block = line + 1, block[block.index(b"\n") + 1 :]
            block = pending + block
            end = self._end_of_rows(block)
            if end is None or (block and not end):
                pending = block
                break
            block, pending = block[:end], block[end:]
            if block:
                yield from self._quickly(block, line, columns) or self._carefully([block], line, columns)
                line += line_feeds(block)
            del block
        yield from self._carefully(chain([pending], stream), line, columns)

    def _end_of_rows(self, block: bytes) -> int | None:
        """Where the last whole row ends, or None if counting quotes cannot tell."""
        if b'"' not in block:
            return len(block)
        text = np.frombuffer(block, np.uint8)
        quotes = np.flatnonzero(text == _QUOTE)
        # The block ends with a line feed, so index -1 is right for a quote at its very start.
        neighbours = np.concatenate([text[quotes[::2] - 1], text[quotes[1::2] + 1]])
        if not np.isin(neighbours, [_QUOTE, _LINE_FEED, ord(self._separator)]).all():
            return None
        end = len(block)
        while (before := int(np.searchsorted(quotes, end))) % 2:
            end = block.rfind(b"\n", 0, quotes[before - 1]) + 1
        return end

    def _quickly(self, block: bytes, line: int, columns: Sequence[int]) -> list[Chunk] | None:
        """The block's rows, or None if any of them needs a closer look."""
        if self._separator == " ":  # Arrow cannot take a run of spaces as one separator
            return None
        names, quoted = [str(column) for column in range(self._grid.width)], b'"' in block
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator, quote_char=quoted and '"', newlines_in_values=quoted
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, cells.CELLS),
                    include_columns=[names[c] for c in columns],
                ),
                memory_pool=pa.system_memory_pool(),
            )
        except pa.ArrowInvalid:
            return None
        if not table.num_rows or (quoted and table.num_rows != line_feeds(block)):
            return None
        arrays = [
            column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns
        ]
        if self._is_doubtful(arrays[0], columns[0]):
            return None

        def place(row: int, line_ends: int) -> str:
            if b"\n\n" not in block and not block.startswith(b"\n"):
                return f"line {line + row}"
            numbers = (number for number, text in enumerate(io.BytesIO(block), line) if text != b"\n")
            return f"line {next(islice(numbers, row, None))}"

        return [Chunk(arrays, place)]

    def _is_doubtful(self, column: pa.Array, index: int) -> bool:
        """Whether a row may be blank, or the header again."""
        text, offsets = cells.to_buffers(column)
        if np.diff(offsets).min() == 0 or text[offsets[:-1]].min() <= ord(" "):
            return True
        header = self._grid.header
        if header is None or len(header) != self._grid.width:
            return False
        return bool(pc.any(pc.equal(column, cells.from_text([header[index]])[0])).as_py())

    def _carefully(self, text: Iterable[bytes], line: int, columns: Sequence[int]) -> Iterator[Chunk]:
        strays = StrayQuotes(self._separator, self._grid.width) if self._file.rules > 1 else None
        rows = _rows(chain.from_iterable(map(io.BytesIO, text)), self._separator, line, strays)
        return chunked(self._grid.body(rows, "line", self._file.notes), columns, "line", multiline=True)
