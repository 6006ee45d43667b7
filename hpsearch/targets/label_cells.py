"""A source's label cells are held as texts and as numbers, until a target decides what they mean."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hpsearch.errors import InputError
from hpsearch.util.text import listed

NO_LABEL = -1
MAX_CLASSES = 100_000  # Pfam has about 25,000 families.

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII)
_FORMATTED_NUMBER = re.compile(r"\(\d[\d.,]*\d\)|[+-]?[1-9]\d{0,2}([., '\u202f]\d{3})+([.,]\d+)?")
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "-", ".", "?"}
_TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_LARGEST = 1e37  # Numbers are kept in 32 bits.


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def number_in(cell: str) -> float | None:
    """A missing value gives NaN, and any other text None. A comma is taken for a decimal point."""
    text = cell.strip().lower().replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(text):
        return number if abs(number := float(text.replace(",", "."))) < _LARGEST else None
    return math.nan if text in _MISSING else _TRUTHS.get(text)


def is_bracketed(cell: str) -> bool:
    """The brackets must enclose the whole cell, which those of "(+) strand (ss)" do not."""
    if cell[:1] + cell[-1:] not in ("[]", "()", "{}"):
        return False
    return cell[1:-1].find(cell[0]) <= cell[1:-1].find(cell[-1])


def items_in(cell: str, separator: str) -> list[str]:
    """A list may be written as Python, JSON or NumPy does it, or with bare separators."""
    if is_bracketed(cell) and (quoted := re.findall(r"""(?:^|[\s,])(["'])(.*?)\1(?=[\s,]|$)""", cell[1:-1])):
        return [item for _, item in quoted]
    text = (cell[1:-1] if is_bracketed(cell) else cell).replace("\n", " ")
    items = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    return list(filter(None, map(str.strip, items)))


@dataclass(frozen=True, eq=False)
class LabelCells:
    source: str
    origin: str
    """It says in words where in the source the cells are."""
    names: Sequence[str]
    """Each column has one."""
    texts: Sequence[str]
    """These are the different cells of a single column. Several columns, or very many numbers, have none."""
    indices: NDArray[np.int32]
    """Each record has its index among `texts`, or NO_LABEL if its cells are empty."""
    numbers: NDArray[np.float32]
    """They lie as [record, column], with NaN for a cell that is no number."""
    first_non_number: str = ""
    """It gives the file, the place and the text of the first cell that is neither a number nor missing."""
    first_comma: str = ""
    """It gives the same for a number with a comma, unless that is surely a decimal point."""
    commas_may_mark_thousands: bool = False
    """They may if three digits follow each of them."""

    @cached_property
    def separator(self) -> str:
        """It stands between the items of a list in one cell."""
        return next((mark for mark in ";|," if any(mark in text for text in self.texts)), " ")

    @cached_property
    def has_formatted_numbers(self) -> bool:
        """A spreadsheet may write -2.5 as (2.5), and 1022.5 as 1,022.5. Neither is a vector."""
        others = (text for text in self.texts if number_in(text) is None)
        return bool(self.first_non_number and self.texts) and all(map(_FORMATTED_NUMBER.fullmatch, others))

    def lists(self, separator: str | None = None) -> list[list[str]]:
        """Each of `texts` gives one list."""
        return [items_in(text, separator or self.separator) for text in self.texts]

    def with_vectors_spread(self, *, are_amounts: bool = False) -> Self:
        """A vector in one cell, such as [0, 1, 0] or [0.3, 1.7], becomes a column for each of its items."""
        if not self.first_non_number or self.has_formatted_numbers:
            return self
        rows = [[] if is_missing(t) else items for t, items in zip(self.texts, self.lists(), strict=True)]
        widths = {len(row) for row in rows} - {0}
        if len(widths) != 1 or ((width := min(widths)) < 2 and not any(map(is_bracketed, self.texts))):
            return self
        values = [[number_in(item) for item in row] or [math.nan] * width for row in rows]
        if any(None in row for row in values):
            return self
        table = np.array([*values, [math.nan] * width], np.float32)
        # Whole numbers may be numbered labels.
        if not (are_amounts or (width > 1 and are_flags(table)) or (table % 1 > 0).any()):
            return self
        names = [str(column + 1) for column in range(width)] if width > 1 else self.names
        return replace(
            self, names=names, texts=[], numbers=table[self.indices], first_non_number="", first_comma=""
        )

    def columns_named(self, names: Sequence[str]) -> NDArray[np.float32]:
        """The numbers come in the order of `names`. A single column may have any name."""
        if len(names) == len(self.names) == 1 or list(names) == list(self.names):
            return self.numbers
        if lacking := [name for name in names if name not in self.names]:
            raise InputError(
                f"{self.source}: the model predicts {listed(lacking)}, which is not in {self.origin}"
            )
        return self.numbers[:, [self.names.index(name) for name in names]]


def are_flags(numbers: NDArray[np.float32]) -> bool:
    return bool(((numbers == 0) | (numbers == 1) | np.isnan(numbers)).all())
