"""CSV and its relatives are parsed by the csv module, and their regular stretches by Arrow.

Neither would do alone. With the csv module alone a load takes three to five times as long. Arrow takes no
ragged rows, and lets a quote that is never closed swallow the rest of the file without a word.
"""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hpsearch.data.readers import cells, recognise
from hpsearch.data.readers.faults import FileFault
from hpsearch.data.readers.files import MAX_BLOCK, DataFile, at_least, line_feeds, lines_of
from hpsearch.data.readers.table import SAMPLE_ROWS, Chunk, NumberedRow, Table, chunked
from hpsearch.data.readers.tables.outline import Outline, find_outline, is_blank, usual_width
from hpsearch.data_options import ReadOptions
from hpsearch.util.text import GUARDED_FORMULA

_SEPARATORS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar", " ": "space"}
_LONG_RUN = re.compile(rb'(?<![^\s,;|"])([^\s,;|"]{1000}[\x80-\xbf]*+)[^\s,;|"]+')
_QUOTED = re.compile(r' *"(?:[^"]|"")*+" *')
_UNCLOSED = re.compile(r' *"(?:[^"]|"")*+')
_QUOTE, _LINE_FEED = ord('"'), ord("\n")


def open_delimited(file: DataFile, options: ReadOptions, header: Collection[str] = ()) -> Table:
    """A caller that knows the header row gives its cells."""
    csv.field_size_limit(MAX_BLOCK)
    known_names = [*options.column_names(), *header]
    head = _LONG_RUN.sub(rb"\1", at_least(2**18, file.blocks()))
    separator = max(_SEPARATORS, key=lambda separator: _merit(head, separator, known_names))
    outline = find_outline(_first_rows(head, separator, SAMPLE_ROWS), known_names, "line")
    layout = {"separator": _SEPARATORS[separator] if outline.width > 1 else "none", **outline.layout}
    kind = "TSV" if layout["separator"] == "tab" else "CSV"
    table = Table(kind, outline.names, outline.sample, partial(_chunks, file, separator, outline), layout)
    return table if "apostrophes" in options.as_written else _without_apostrophes(table)


def _without_apostrophes(table: Table) -> Table:
    """The files that we write have one before each cell that a spreadsheet would run as a formula."""

    def bare_row(row: list[str]) -> list[str]:
        return [re.sub(GUARDED_FORMULA, r"\1", cell) if cell.startswith("'") else cell for cell in row]

    def bare_column(column: pa.Array) -> pa.Array:
        has_any = pc.any(pc.starts_with(column, "'")).as_py()
        return pc.replace_substring_regex(column, GUARDED_FORMULA, r"\1") if has_any else column

    def read(columns: Sequence[int]) -> Iterator[Chunk]:
        return (Chunk([*map(bare_column, found)], locate) for found, locate in table.read(columns))

    names = table.names and bare_row(table.names)
    return replace(table, names=names, sample=[*map(bare_row, table.sample)], read=read)


def _first_rows(head: bytes, separator: str, count: int) -> list[NumberedRow]:
    rows = _CsvRows(separator, strict=False).parse(io.BytesIO(head), 1)
    return list(islice(((n, row) for n, row in rows if not is_blank(row) and row[0] != "sep="), count))


def _merit(head: bytes, separator: str, known_names: Collection[str]) -> tuple[float, ...]:
    """The merit is higher the more the text, cut at `separator`, is like a table of sequences."""
    rows = [row for _, row in _first_rows(head, separator, 200)]
    width = usual_width(rows) if rows else 0
    regular = [row for row in rows if len(row) == width]
    familiar = {*recognise.SEQUENCE_NAMES, *recognise.LABEL_NAMES, *map(recognise.plain, known_names)}
    is_named = any(recognise.plain(cell[:100]) in familiar for row in rows if len(row) > 1 for cell in row)
    columns = recognise.sequence_columns(regular)
    last = regular[-1] if regular else []
    if separator == " " and not is_named and (len(columns) > 1 or all(map(recognise.is_nucleotides, last))):
        return (-1,)  # Each line is one sequence, written in blocks.
    is_table = width > 1 and bool(columns or is_named)
    has_letters = any(recognise.letters_of(row[column]) for row in regular[-9:] for column in columns)
    is_clean = has_letters and not any(cell.endswith((",", ";")) for cell in last)
    regularity = round(len(regular) / max(1, len(rows)), 1)
    return is_table and is_clean, is_table, width > 1 and separator != " ", width > 1, regularity


def _chunks(file: DataFile, separator: str, outline: Outline, columns: Sequence[int]) -> Iterator[Chunk]:
    def by_csv_module(blocks: Iterable[bytes], first_line: int) -> Iterator[Chunk]:
        rows = _CsvRows(separator, strict=True, width=outline.width).parse(lines_of(blocks), first_line)
        return chunked(outline.data_rows(rows, file.notes), columns, "line", multiline=True)

    line, pending = 1, b""
    blocks = file.blocks()
    for block in blocks:
        while line < outline.first_number and block:  # Titles need not be valid CSV.
            line, block = line + 1, block[block.index(b"\n") + 1 :]
        block = pending + block
        end = _end_of_rows(block, separator)
        if end is None or (block and not end):
            pending = block
            break
        block, pending = block[:end], block[end:]
        if block:
            chunk = _by_arrow(block, line, separator, outline, columns)
            yield from [chunk] if chunk else by_csv_module([block], line)
            line += line_feeds(block)
            del chunk
        del block
    yield from by_csv_module(chain([pending], blocks), line)


def _end_of_rows(block: bytes, separator: str) -> int | None:
    """It finds where the last whole row ends, unless a stray quote keeps their count from telling."""
    if b'"' not in block:
        return len(block)
    text = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(text == _QUOTE)
    # The block ends with a line feed, so index -1 is right for a quote at its very start.
    neighbours = np.concatenate([text[quotes[::2] - 1], text[quotes[1::2] + 1]])
    if not np.isin(neighbours, [_QUOTE, _LINE_FEED, ord(separator)]).all():
        return None
    end = len(block)
    while (before := int(np.searchsorted(quotes, end))) % 2:
        end = block.rfind(b"\n", 0, quotes[before - 1]) + 1
    return end


def _by_arrow(
    block: bytes, first_line: int, separator: str, outline: Outline, columns: Sequence[int]
) -> Chunk | None:
    """It gives None if any of the block's rows needs a closer look."""
    if separator == " ":  # Arrow cannot take a run of spaces as one separator.
        return None
    names, has_quotes = [str(column) for column in range(outline.width)], b'"' in block
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=separator, quote_char='"' if has_quotes else False, newlines_in_values=has_quotes
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, cells.CELLS), include_columns=[names[c] for c in columns]
            ),
            memory_pool=pa.system_memory_pool(),
        )
    except pa.ArrowInvalid:
        return None
    if not table.num_rows or (has_quotes and table.num_rows != line_feeds(block)):
        return None
    arrays = [one.chunk(0) if one.num_chunks == 1 else one.combine_chunks() for one in table.columns]
    text, offsets = cells.to_buffers(arrays[0])
    if np.diff(offsets).min() == 0 or text[offsets[:-1]].min() <= ord(" "):  # A row may be blank.
        return None
    if outline.header and len(outline.header) == outline.width:  # The header may come again.
        name = cells.from_text([outline.header[columns[0]]])[0]
        if pc.any(pc.equal(arrays[0], name)).as_py():
            return None

    def locate(row: int, line_ends: int = 0) -> str:
        if b"\n\n" not in block and not block.startswith(b"\n"):
            return f"line {first_line + row}"
        numbers = (number for number, text in enumerate(io.BytesIO(block), first_line) if text != b"\n")
        return f"line {next(islice(numbers, row, None))}"

    return Chunk(arrays, locate)


class _CsvRows:
    """It feeds the csv module, and keeps a stray quote from swallowing the records up to the next one."""

    def __init__(self, separator: str, *, strict: bool, width: int = 0) -> None:
        self._separator, self._strict = separator, strict
        self._latest_width = width
        self._starts_a_row = True

    def parse(self, lines: Iterable[bytes], first_line: int) -> Iterator[NumberedRow]:
        text = self._prepared(map(bytes.decode, lines), first_line)
        reader = csv.reader(text, delimiter=self._separator, skipinitialspace=True, strict=self._strict)
        number = first_line
        try:
            for row in reader:
                self._starts_a_row = True
                if len(row) > 1:
                    self._latest_width = len(row)
                yield number, row
                number = first_line + reader.line_num
        except csv.Error as error:
            raise FileFault(f"a quote is misplaced or never closed ({error})", f"line {number}") from None

    def _prepared(self, lines: Iterable[str], first_line: int) -> Iterator[str]:
        padding = re.compile(rf'(?<=[^"{self._separator}]") +(?=[{self._separator}\n])')
        for number, (line, following) in enumerate(pairwise(chain(lines, [""])), first_line):
            if self._starts_a_row and '"' in line:
                line = self._with_strays_as_text(line, following, number)
            if self._strict and '" ' in line:  # The strict reader refuses a space after a closing quote.
                line = padding.sub("", line)
            self._starts_a_row = False
            yield line.strip(" \n") + "\n" if self._separator == " " else line

    def _with_strays_as_text(self, line: str, following: str, number: int) -> str:
        """Most programs that write TSV leave a cell's own quotes as they are."""
        row, next_row = line.removesuffix("\n").split(self._separator), following.split(self._separator)
        strays = [cell for cell in row if cell.lstrip(" ").startswith('"') and not _QUOTED.fullmatch(cell)]
        if not strays or len(row) < 2 or len(row) != (self._latest_width or len(next_row)):
            return line
        if any(map(_UNCLOSED.fullmatch, strays)) and following and len(next_row) != len(row):
            return line  # The cell has several lines.
        if self._separator == "\t":
            return "\t".join(_enclosed(cell) if cell in strays else cell for cell in row) + "\n"
        if self._strict and _UNCLOSED.fullmatch(row[-1]) and any(map(recognise.is_surely_sequence, next_row)):
            raise FileFault("a quote is never closed, and would swallow the next records", f"line {number}")
        return line


def _enclosed(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'
