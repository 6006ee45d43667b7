"""Finding the table in a grid of cells, below titles and among empty rows: for CSV and spreadsheets."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import multimode

from hpsearch.data.faults import Misread
from hpsearch.data.readers import recognise

Row = tuple[int, list[str]]
"""A row's cells, after its line or row number."""

_MAX_TITLE_ROWS = 100


@dataclass(frozen=True)
class Grid:
    names: list[str] | None
    header: list[str] | None
    """The header row as it is written, which may lack a cell for the index."""
    first: int
    """The number of the first row of data."""
    width: int
    sample: list[list[str]]
    layout: dict[str, str]

    def body(self, rows: Iterable[Row], unit: str, notes: dict[str, str]) -> Iterator[Row]:
        """The rows of data, each as wide as the table."""
        for number, row in rows:
            if number < self.first or _is_blank(row) or (len(row) != self.width and _is_comment(row)):
                continue
            if row == self.header:
                notes.setdefault("header", f"the header is repeated at {unit} {number}, and was passed over")
                continue
            if len(row) > self.width and not _is_blank(row[self.width :]):
                cause = f"has {len(row)} cells, and the table has {self.width} columns"
                raise Misread(cause, f"{unit} {number}")
            if len(row) < self.width and unit == "line":
                notes.setdefault(
                    "short", f"line {number} has too few cells; the last ones were taken as empty"
                )
            yield number, _fitted(row, self.width)


def find_grid(rows: Sequence[Row], wanted: Collection[str], unit: str) -> Grid:
    """The layout of these first rows. `wanted` has the column names that the user gave."""
    rows = [(number, row) for number, row in rows if not _is_blank(row)]
    if not rows:
        raise Misread("is empty")
    grid = [row for _, row in rows]
    width = usual_width(grid)
    at = _named_header(grid, {recognise.plain(name) for name in wanted})
    start = at + 1 if at is not None else _first_data_row(grid, width)
    if at is None and start and 2 * _filled(grid[start - 1]) > _filled(grid[start]):
        at = start - 1
    if start == len(rows):
        raise Misread("has a header, and no records below it")
    names = header = None if at is None else grid[at]
    body = [row for row in grid[start:] if row != header and not (len(row) != width and _is_comment(row))]
    width = usual_width(body or grid)
    if header is not None:
        names = [name.strip() for name in header]
        if width == len(names) + 1 and _has_row_names(body):
            names.insert(0, "")
        width = len(names)
    layout = {"header": "none" if at is None else f"{unit} {rows[at][0]}"}
    if titles := (start if at is None else at):
        layout["title rows"] = str(titles)
    sample = [_fitted(row, width) for row in body]
    return Grid(names, header, rows[start][0], width, sample, layout)


def usual_width(grid: Sequence[Sequence[str]]) -> int:
    return max(multimode(len(row) for row in grid if not _is_comment(row)) or [len(grid[0])])


def _named_header(grid: list[list[str]], wanted: set[str]) -> int | None:
    """The row with most familiar names, above the first that holds a sequence."""
    ranks = {}
    for index, row in enumerate(grid[:_MAX_TITLE_ROWS]):
        names = [recognise.plain(cell[:100]) for cell in row]
        if not wanted.intersection(names) and any(map(recognise.is_surely_sequence, row)):
            break
        familiar = [column for column, name in enumerate(names) if name in wanted | recognise.FAMILIAR_NAMES]
        # A lone familiar word may be a title ("Sequences"), or a label ("protein") that comes again.
        is_title = _filled(row) == 1 and _filled(grid[-1]) > 2
        if familiar and not is_title and not all(_recurs(grid, index, column) for column in familiar):
            ranks[index] = (len(wanted.intersection(names)), len(familiar), _filled(row), -index)
    best = max(ranks, key=ranks.__getitem__, default=None)
    if best is not None and _filled(grid[best]) == 1 and _first_data_row(grid, usual_width(grid)) > best + 1:
        return None
    return best


def _first_data_row(grid: list[list[str]], width: int) -> int:
    """The first row that is like those below it."""
    fitted = [_fitted(row, width) for row in grid]
    lower = fitted[len(fitted) // 2 :]
    if not (candidates := recognise.sequence_columns(lower)):
        return 0
    column = candidates[0]
    bases = 2 * sum(recognise.is_nucleotides(row[column]) for row in lower) >= len(lower)
    capitals = 2 * sum(row[column].isupper() for row in lower) >= len(lower)
    for index, row in enumerate(fitted):
        cell = row[column].strip()
        if _is_comment(row) or _is_numbering(row):
            continue
        if recognise.is_surely_sequence(cell) or (
            recognise.is_nucleotides(cell) and _filled(row) >= min(2, width)
        ):
            return index
        if not bases and recognise.letters_of(cell) and (cell.isupper() if capitals else cell.islower()):
            return index
        if len(grid[index]) == width and any(_recurs(fitted, index, other) for other in range(width)):
            return index
    return 0


def _recurs(grid: list[list[str]], index: int, column: int) -> bool:
    """Whether a different row has the same text in this column, as happens to labels and not to names."""
    row = grid[index]
    cell = row[column : column + 1]
    return not _is_blank(cell) and any(
        other[column : column + 1] == cell and other != row and _filled(other) > 1
        for other in grid[index + 1 :]
    )


def _is_numbering(row: list[str]) -> bool:
    """pandas heads unnamed columns 0, 1 and so on."""
    numbers = row if row[0] else row[1:]
    return numbers == [str(number) for number in range(len(numbers))]


def _has_row_names(body: list[list[str]]) -> bool:
    """R's write.table gives the column of row names no cell in the header."""
    firsts = [row[0] for row in body]
    is_filled = not _is_blank([row[-1] for row in body])
    return (
        is_filled and len(set(firsts)) == len(firsts) and not any(map(recognise.is_surely_sequence, firsts))
    )


def _fitted(row: list[str], width: int) -> list[str]:
    return row if len(row) == width else (row + [""] * width)[:width]


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_blank(row: Sequence[str]) -> bool:
    return not any(map(str.strip, row))


def _is_comment(row: Sequence[str]) -> bool:
    return row[0].startswith("#") and not any(map(recognise.is_surely_sequence, row[1:]))
