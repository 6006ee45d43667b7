"""An Excel workbook is read from the one sheet that has sequences."""

import datetime
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from hpsearch.data.readers import recognise
from hpsearch.data.readers.faults import FileFault, NotInFile
from hpsearch.data.readers.files import DataFile
from hpsearch.data.readers.table import SAMPLE_ROWS, Chunk, NumberedRow, Table, chunked
from hpsearch.data.readers.tables.outline import Outline, find_outline
from hpsearch.data_options import ReadOptions
from hpsearch.errors import InputError
from hpsearch.util.text import listed, quoted

_CELL_LIMIT = 32_767


def is_xlsx(first_bytes: bytes) -> bool:
    return first_bytes.startswith(b"PK\3\4")


def open_xlsx(file: DataFile, options: ReadOptions) -> Table:
    import openpyxl

    with _refusing_damage():
        workbook = openpyxl.load_workbook(file.seekable(), read_only=True, data_only=True)
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    if options.sheet is not None and options.sheet not in sheets:
        raise NotInFile("sheet", f"none is named {quoted(options.sheet)}, only {listed([*sheets])}")
    outlines: dict[str, Outline] = {}
    for title in sheets if options.sheet is None else [options.sheet]:
        rows = list(islice(_rows(sheets[title], {}), SAMPLE_ROWS))
        width = max((len(row) for _, row in rows), default=0)
        with suppress(FileFault):  # The sheet is empty.
            outlines[title] = find_outline([*_padded(rows, width)], options.column_names(), "row")
    if not outlines:
        raise FileFault("has no records")
    titles = [title for title, outline in outlines.items() if _has_sequences(outline)] or [*outlines]
    if len(titles) > 1:
        raise FileFault(f"the records could be in any of the sheets {listed(titles)}; set data.sheet")
    sheet, outline = sheets[titles[0]], outlines[titles[0]]

    def read(columns: Sequence[int]) -> Iterator[Chunk]:
        done, total = 0, sheet.max_row or 0
        rows = outline.data_rows(_padded(_rows(sheet, file.notes), outline.width), file.notes)
        for chunk in chunked(rows, columns, "row"):
            done += len(chunk.columns[0])
            file.report_progress(done, max(done, total))
            yield chunk

    return Table("xlsx", outline.names, outline.sample, read, {"sheet": quoted(titles[0]), **outline.layout})


def _has_sequences(outline: Outline) -> bool:
    is_named = not recognise.SEQUENCE_NAMES.isdisjoint(map(recognise.plain, outline.names or []))
    return is_named or any(recognise.is_surely_sequence(cell) for row in outline.sample for cell in row)


def _padded(rows: Iterable[NumberedRow], width: int) -> Iterator[NumberedRow]:
    """A sheet leaves out the empty cells at the end of a row."""
    return ((number, row + [""] * (width - len(row))) for number, row in rows)


def _rows(sheet: Any, notes: dict[str, str]) -> Iterator[NumberedRow]:
    sheet.reset_dimensions()  # Some programs state a wrong size, and the rest would be cut off.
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
    """The text is what Excel shows, as far as that matters to a label."""
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    return str(value).replace("_x000D_", "")  # Excel stores a carriage return so.


@contextmanager
def _refusing_damage() -> Iterator[None]:
    # Its warnings are about styles, which we do not read.
    warnings.filterwarnings("ignore", module="openpyxl")
    try:
        yield
    except (MemoryError, InputError):
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl each have errors of their own.
        raise FileFault(f"is a damaged workbook or zip archive: {error}") from None
