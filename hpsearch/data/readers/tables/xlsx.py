"""Excel workbooks."""

import datetime
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import openpyxl

from hpsearch.data.readers import recognise
from hpsearch.data.readers.faults import Misread, NotInFile
from hpsearch.data.readers.files import DataFile
from hpsearch.data.readers.table import SAMPLE_ROWS, Chunk, Table, chunked
from hpsearch.data.readers.tables.outline import Grid, Row, find_grid
from hpsearch.errors import InputError
from hpsearch.util.text import listed, quoted

_CELL_LIMIT = 32_767


def open_xlsx(file: DataFile, wanted: Collection[str], sheet_name: str | None) -> Table:
    with _refusing_damage():
        workbook = openpyxl.load_workbook(file.seekable(), read_only=True, data_only=True)
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    if sheet_name is not None and sheet_name not in sheets:
        raise NotInFile("sheet", f"none is named {quoted(sheet_name)}, only {listed([*sheets])}")
    grids: dict[str, Grid] = {}
    for title in sheets if sheet_name is None else [sheet_name]:
        rows = list(islice(_rows(sheets[title], {}), SAMPLE_ROWS))
        with suppress(Misread):  # an empty sheet
            grids[title] = find_grid(_rectangular(rows), wanted, "row")
    if not grids:
        raise Misread("has no records")
    titles = [title for title, grid in grids.items() if _has_sequences(grid)] or [*grids]
    if len(titles) > 1:
        raise Misread(f"the records could be in any of the sheets {listed(titles)}; set data.sheet")
    sheet, grid = sheets[titles[0]], grids[titles[0]]

    def read(columns: Sequence[int]) -> Iterator[Chunk]:
        total = sheet.max_row or 0
        padded = ((n, row + [""] * (grid.width - len(row))) for n, row in _rows(sheet, file.notes))
        done = 0
        for chunk in chunked(grid.body(padded, "row", file.notes), columns, "row"):
            done += len(chunk.columns[0])
            file.report(done, max(done, total))
            yield chunk

    return Table("xlsx", grid.names, grid.sample, read, {"sheet": quoted(titles[0]), **grid.layout})


def _has_sequences(grid: Grid) -> bool:
    named = recognise.SEQUENCE_NAMES.intersection(map(recognise.plain, grid.names or []))
    return bool(named) or any(recognise.is_surely_sequence(cell) for row in grid.sample for cell in row)


def _rectangular(rows: list[Row]) -> list[Row]:
    """A sheet leaves out the empty cells at the end of a row."""
    width = max((len(row) for _, row in rows), default=0)
    return [(number, row + [""] * (width - len(row))) for number, row in rows]


def _rows(sheet: Any, notes: dict[str, str]) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state a wrong size, and the rest would be cut off
    with _refusing_damage():
        for number, found in enumerate(sheet.iter_rows(), 1):
            row = [_text(cell) for cell in found]
            if _CELL_LIMIT in map(len, row):
                notes.setdefault(
                    "limit",
                    f"row {number} has a cell of Excel's full {_CELL_LIMIT:,} characters, "
                    "so it was probably cut short",
                )
            yield number, row


def _text(cell: Any) -> str:
    """The cell as Excel shows it, as far as that matters to a label."""
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    return str(value).replace("_x000D_", "")  # how a carriage return is stored


@contextmanager
def _refusing_damage() -> Iterator[None]:
    warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which we do not read
    try:
        yield
    except (MemoryError, InputError):
        raise
    except Exception as error:  # whatever zipfile, the XML parser or openpyxl's own checks raise
        raise Misread(f"is a damaged workbook or zip archive: {error}") from None
