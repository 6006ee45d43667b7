"""Finding the table in a grid of cells, below titles and among empty rows: for CSV and spreadsheets."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import multimode

from hpsearch.data.readers import recognise
from hpsearch.data.readers.faults import Misread
from hpsearch.data.readers.tables.header_row import find_header, fitted, is_blank, is_comment

Row = tuple[int, list[str]]
"""A row's cells, after its line or row number."""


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
        if self.header is None and "title rows" in self.layout:
            notes["titles"] = (
                f"there is no header, and what is above {unit} {self.first} was taken for a title"
            )
        for number, row in rows:
            if number < self.first or is_blank(row) or (len(row) != self.width and is_comment(row)):
                continue
            if row == self.header:
                notes.setdefault("header", f"the header is repeated at {unit} {number}, and was passed over")
                continue
            if len(row) > self.width and not is_blank(row[self.width :]):
                cause = f"has {len(row)} cells, and the table has {self.width} columns"
                raise Misread(cause, f"{unit} {number}")
            if len(row) < self.width and unit == "line":
                notes.setdefault(
                    "short", f"line {number} has too few cells; the last ones were taken as empty"
                )
            yield number, fitted(row, self.width)


def find_grid(rows: Sequence[Row], wanted: Collection[str], unit: str) -> Grid:
    """The layout of these first rows. `wanted` has the column names that the user gave."""
    rows = [(number, row) for number, row in rows if not is_blank(row)]
    if not rows:
        raise Misread("is empty")
    grid = [row for _, row in rows]
    width = usual_width(grid)
    at, start = find_header(grid, width, wanted)
    if start == len(rows):
        raise Misread("has a header, and no records below it")
    names = header = None if at is None else grid[at]
    body = [row for row in grid[start:] if row != header and not (len(row) != width and is_comment(row))]
    width = usual_width(body or grid)
    if header is not None:
        names = [name.strip() for name in header]
        if width == len(names) + 1 and _has_row_names(body):
            names.insert(0, "")
        width = len(names)
    layout = {"header": "none" if at is None else f"{unit} {rows[at][0]}"}
    if titles := (start if at is None else at):
        layout["title rows"] = str(titles)
    sample = [fitted(row, width) for row in body]
    return Grid(names, header, rows[start][0], width, sample, layout)


def usual_width(grid: Sequence[Sequence[str]]) -> int:
    return max(multimode(len(row) for row in grid if not is_comment(row)) or [len(grid[0])])


def _has_row_names(body: list[list[str]]) -> bool:
    """R's write.table gives the column of row names no cell in the header."""
    firsts = [row[0] for row in body]
    is_filled = not is_blank([row[-1] for row in body])
    return (
        is_filled and len(set(firsts)) == len(firsts) and not any(map(recognise.is_surely_sequence, firsts))
    )
