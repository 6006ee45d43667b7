"""Telling title rows, the header and the first row of data apart."""

from collections.abc import Callable, Collection, Sequence
from itertools import compress
from statistics import median_low

from hpsearch.data.readers import recognise

_MAX_TITLE_ROWS = 200
_HEADER_NAMES = recognise.SEQUENCE_NAMES | recognise.LABEL_NAMES | {"id"}


def find_header(grid: list[list[str]], width: int, wanted: Collection[str]) -> tuple[int | None, int]:
    """The index of the header, if there is one, and that of the first row of data. No row is blank."""
    even = [fitted(row, width) for row in grid]
    lower = even[len(even) // 2 :]
    least_filled = min(2, median_low(map(_filled, lower)))  # a row with one cell is a title
    start = _first_data_row(grid, even, lower)
    familiar = _HEADER_NAMES | {recognise.plain(name) for name in wanted}
    ranks = {}
    for index, row in enumerate(grid[: _MAX_TITLE_ROWS if start is None else start + 1]):
        named = [column for column, cell in enumerate(row) if recognise.plain(cell[:100]) in familiar]
        # A label can be a familiar word too, but then it comes again.
        if _filled(row) >= least_filled and not all(_recurs(grid, index, column) for column in named):
            ranks[index] = len(named), _filled(row), -index
    if ranks:
        header = max(ranks, key=ranks.__getitem__)
        return header, header + 1
    if start and _filled(grid[start - 1]) >= least_filled and len(grid[start - 1]) >= width - 1:
        return start - 1, start
    return None, start or 0


def _first_data_row(grid: list[list[str]], even: list[list[str]], lower: list[list[str]]) -> int | None:
    """The first row whose sequence or label is like those in the lower rows; None without sequences."""
    if not (columns := recognise.sequence_columns(lower)):
        return None
    is_sequence = _resembling([row[columns[0]].strip() for row in lower if row[columns[0]].strip()])
    with_sequence = [is_sequence(row[columns[0]].strip()) for row in even]
    seen = {cell for row in compress(even, with_sequence) for cell in enumerate(row) if cell[1].strip()}
    for index, row in enumerate(even):
        if (is_comment(row) and not is_comment(lower[0])) or _is_numbering(row):
            continue
        if with_sequence[index] or (len(grid[index]) == len(row) and not seen.isdisjoint(enumerate(row))):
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


def _recurs(grid: list[list[str]], index: int, column: int) -> bool:
    """Whether a different row has the same text in this column, as happens to labels and not to names."""
    row = grid[index]
    cell = row[column : column + 1]
    return not is_blank(cell) and any(
        other[column : column + 1] == cell and other != row and _filled(other) > 1
        for other in grid[index + 1 :]
    )


def _is_numbering(row: list[str]) -> bool:
    """pandas heads unnamed columns 0, 1 and so on."""
    numbers = row if row[0] else row[1:]
    return numbers == [str(number) for number in range(len(numbers))]


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def fitted(row: list[str], width: int) -> list[str]:
    return row if len(row) == width else (row + [""] * width)[:width]


def is_blank(row: Sequence[str]) -> bool:
    return not any(map(str.strip, row))


def is_comment(row: Sequence[str]) -> bool:
    return row[0].startswith("#") and not any(map(recognise.is_surely_sequence, row[1:]))
