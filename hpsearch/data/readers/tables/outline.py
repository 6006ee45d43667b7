"""In a CSV file or a sheet, the table must be found among titles, comments and empty rows."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from statistics import median_low, multimode

from hpsearch.data.readers import recognise
from hpsearch.data.readers.faults import FileFault
from hpsearch.data.readers.table import NumberedRow

_MAX_TITLE_ROWS = 200
_HEADER_NAMES = recognise.SEQUENCE_NAMES | recognise.LABEL_NAMES | {"id"}

_Rows = list[list[str]]


@dataclass(frozen=True)
class Outline:
    """The outline says where a table's data begins, and what its columns are called."""

    unit: str
    """Messages count a text's rows as "line", and a sheet's as "row"."""
    names: list[str] | None
    header: list[str] | None
    """The header row is as it was written, so it may lack a cell for the index."""
    first_number: int
    width: int
    sample: _Rows
    layout: dict[str, str]

    def data_rows(self, rows: Iterable[NumberedRow], notes: dict[str, str]) -> Iterator[NumberedRow]:
        """Each of them is made as wide as the table."""
        unit, width = self.unit, self.width
        if self.header is None and "title rows" in self.layout:
            above = f"{unit} {self.first_number}"
            notes["titles"] = f"there is no header, and what is above {above} was taken for a title"
        for number, row in rows:
            if number < self.first_number or is_blank(row) or (len(row) != width and _is_comment(row)):
                continue
            if row == self.header:
                notes.setdefault("header", f"the header is repeated at {unit} {number}, and was passed over")
                continue
            if len(row) > width and not is_blank(row[width:]):
                cause = f"has {len(row)} cells, and the table has {width} columns"
                raise FileFault(cause, f"{unit} {number}")
            if len(row) < width and "short" not in notes:
                notes["short"] = f"{unit} {number} has too few cells; the last ones were taken as empty"
            yield number, _fitted(row, width)


def find_outline(first_rows: Sequence[NumberedRow], known_names: Collection[str], unit: str) -> Outline:
    """A row that has one of `known_names` is likely to be the header."""
    numbers = [number for number, row in first_rows if not is_blank(row)]
    rows = [row for _, row in first_rows if not is_blank(row)]
    if not rows:
        raise FileFault("is empty")
    width = usual_width(rows)
    at, start = _find_header(rows, width, known_names)
    if start == len(rows):
        raise FileFault("has a header, and no records below it")
    names = header = None if at is None else rows[at]
    body = [row for row in rows[start:] if row != header and not (len(row) != width and _is_comment(row))]
    width = usual_width(body or rows)
    if header is not None:
        names = [name.strip() for name in header]
        if width == len(names) + 1 and _has_row_names(body):
            names.insert(0, "")
        width = len(names)
    layout = {"header": "none" if at is None else f"{unit} {numbers[at]}"}
    if titles := (start if at is None else at):
        layout["title rows"] = str(titles)
    return Outline(unit, names, header, numbers[start], width, [_fitted(row, width) for row in body], layout)


def usual_width(rows: _Rows) -> int:
    return max(multimode(len(row) for row in rows if not _is_comment(row)) or [len(rows[0])])


def is_blank(row: Sequence[str]) -> bool:
    return not any(map(str.strip, row))


def _find_header(rows: _Rows, width: int, known_names: Collection[str]) -> tuple[int | None, int]:
    """It gives the index of the header, if there is one, and that of the first row of data."""
    fitted = [_fitted(row, width) for row in rows]
    lower = fitted[len(fitted) // 2 :]
    least_filled = min(2, median_low(map(_filled, lower)))  # A row with one cell is a title.
    start = _first_data_row(rows, fitted, lower)
    familiar = _HEADER_NAMES | {recognise.plain(name) for name in known_names}
    ranks = {}
    for index, row in enumerate(rows[: _MAX_TITLE_ROWS if start is None else start + 1]):
        named = [column for column, cell in enumerate(row) if recognise.plain(cell[:100]) in familiar]
        if _filled(row) >= least_filled and not all(_recurs(rows, index, column) for column in named):
            ranks[index] = len(named), _filled(row), -index
    if ranks:
        header = max(ranks, key=ranks.__getitem__)
        return header, header + 1
    if start and _filled(rows[start - 1]) >= least_filled and len(rows[start - 1]) >= width - 1:
        return start - 1, start
    return None, start or 0


def _first_data_row(rows: _Rows, fitted: _Rows, lower: _Rows) -> int | None:
    """It is the first whose sequence or label is like those in the lower rows, if those have sequences."""
    if not (columns := recognise.sequence_columns(lower)):
        return None
    is_sequence = _resembling([row[columns[0]].strip() for row in lower if row[columns[0]].strip()])
    with_sequence = [is_sequence(row[columns[0]].strip()) for row in fitted]
    seen = {cell for row in compress(fitted, with_sequence) for cell in enumerate(row) if cell[1].strip()}
    for index, row in enumerate(fitted):
        if (_is_comment(row) and not _is_comment(lower[0])) or _is_numbering(row):
            continue
        if with_sequence[index] or (len(rows[index]) == len(row) and not seen.isdisjoint(enumerate(row))):
            return index
    return None


def _resembling(sequences: list[str]) -> Callable[[str], bool]:
    """Many words could be sequences ("tag", "residues"), so a cell is held against the file's own."""
    shortest = min(map(len, sequences))
    if 2 * sum(map(recognise.is_nucleotides, sequences)) >= len(sequences):
        return lambda cell: recognise.is_nucleotides(cell) and len(cell) >= min(6, shortest)
    cases = {(sequence.isupper(), sequence.islower()) for sequence in sequences}
    return lambda cell: (
        len(recognise.letters_of(cell)) >= min(15, 0.6 * shortest)
        and (cell.isupper(), cell.islower()) in cases
        and not any(word in cell.lower() for word in ("sequence", "peptide", "protein"))
    )


def _recurs(rows: _Rows, index: int, column: int) -> bool:
    """A label may be a familiar word too, but unlike a column's name it comes again in another row."""
    row = rows[index]
    cell = row[column : column + 1]
    return not is_blank(cell) and any(
        other[column : column + 1] == cell and other != row and _filled(other) > 1
        for other in rows[index + 1 :]
    )


def _has_row_names(body: _Rows) -> bool:
    """R's write.table gives the column of row names no cell in the header."""
    firsts = [row[0] for row in body]
    are_names = len(set(firsts)) == len(firsts) and not any(map(recognise.is_surely_sequence, firsts))
    return are_names and not is_blank([row[-1] for row in body])


def _is_numbering(row: list[str]) -> bool:
    """pandas heads unnamed columns 0, 1 and so on."""
    numbers = row if row[0] else row[1:]
    return numbers == [str(number) for number in range(len(numbers))]


def _is_comment(row: Sequence[str]) -> bool:
    return row[0].startswith("#") and not any(map(recognise.is_surely_sequence, row[1:]))


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _fitted(row: list[str], width: int) -> list[str]:
    return row if len(row) == width else (row + [""] * width)[:width]
