"""Quotes that only look like a CSV file's: most programs that write TSV leave a cell's own as they are.

One that is not closed would swallow the following records, up to the next quote.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from hpsearch.data.readers import recognise
from hpsearch.data.readers.faults import Misread

_QUOTED = re.compile(r' *"(?:[^"]|"")*+" *')
_UNCLOSED = re.compile(r' *"(?:[^"]|"")*+')


class StrayQuotes:
    def __init__(self, separator: str, width: int = 0) -> None:
        self._separator = separator
        self._width = width  # of the latest row
        self._starts_a_row = True

    def row_ended(self, row: list[str]) -> None:
        self._starts_a_row, self._width = True, len(row) if len(row) > 1 else self._width

    def mended(self, lines: Iterable[str], first: int) -> Iterator[str]:
        """For a csv reader, which must report each row that it ends."""
        for number, (line, following) in enumerate(pairwise(chain(lines, [""])), first):
            starts_a_row, self._starts_a_row = self._starts_a_row, False
            yield self._mended(line, following, number) if starts_a_row and '"' in line else line

    def _mended(self, line: str, following: str, number: int) -> str:
        cells, later = line.removesuffix("\n").split(self._separator), following.split(self._separator)
        strays = [cell for cell in cells if cell.lstrip(" ").startswith('"') and not _QUOTED.fullmatch(cell)]
        if not strays or len(cells) < 2 or len(cells) != (self._width or len(later)):
            return line
        is_open = any(map(_UNCLOSED.fullmatch, strays))
        if is_open and following and len(later) != len(cells):
            return line  # a cell of several lines
        if self._separator == "\t":
            return "\t".join(_as_text(cell) if cell in strays else cell for cell in cells) + "\n"
        if _UNCLOSED.fullmatch(cells[-1]) and any(map(recognise.is_surely_sequence, later)):
            raise Misread("a quote is never closed, and would swallow the next records", f"line {number}")
        return line


def _as_text(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'
