"""This module finds what the training sequences share: their flanks, their length or most letters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hpsearch.data import Split

_SHORTEST_FLANK = 8  # A start codon is not worth trimming.
_LONGEST_ALIGNED = 2000
_SAMPLE = 500


@dataclass(frozen=True)
class Likeness:
    start: int
    end: int
    """All sequences share this many letters at each end, such as adapters."""
    length: int
    """This is the length of the rest, if that is the same in all and not very long; otherwise it is 0."""
    are_variants: bool
    """The sequences differ from one original by a few changes, so a random change would spoil a label."""


def likeness(train: Split) -> Likeness:
    shortest = int(train.lengths.min())
    start = _shared(train, train.starts, 1, shortest - 1)
    end = _shared(train, train.starts + train.lengths - 1, -1, shortest - 1 - start)
    length = shortest - start - end
    if train.lengths.max() > shortest or length > _LONGEST_ALIGNED:
        return Likeness(start, end, 0, False)
    rows = np.linspace(0, len(train) - 1, min(len(train), _SAMPLE)).astype(int)
    columns = train.trimmed(start, end).codes(rows, length).T
    agreeing = sum(int(np.bincount(column).max()) for column in columns) / len(rows) + start + end
    return Likeness(start, end, length, agreeing > 0.8 * shortest)


def has_flank(split: Split, flank: np.ndarray, *, at_start: bool) -> Any:
    """Return whether each example has the flank. Three quarters of it will do, since reads have errors."""
    if not len(flank):
        return True
    firsts = split.starts if at_start else split.starts + split.lengths - len(flank)
    same = sum(split.sequences.values.take(firsts + n, mode="clip") == code for n, code in enumerate(flank))
    return (split.lengths > len(flank)) & (same >= 0.75 * len(flank))


def _shared(train: Split, firsts: np.ndarray, step: int, most: int) -> int:
    values = train.sequences.values
    differs = (n for n in range(most) if np.ptp(values[firsts + step * n]))
    count = next(differs, most)
    return count if count >= _SHORTEST_FLANK else 0
