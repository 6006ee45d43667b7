"""This module finds what the training sequences share, and whether their labels depend on the strand."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hpsearch.data import Alphabet, Split

_SHORTEST_FLANK = 8  # A start codon is not worth trimming.
_LONGEST_ALIGNED = 2000
_SAMPLE = 500
_STRAND_SAMPLE, _STRAND_LETTERS, _STRAND_LABELS = 8000, 300, 16
_CHANCE, _SIGNAL = 2, 10  # These bound a mean of squared z-scores, which is 1 for what has no bearing.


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
    rows = _spread_rows(train, _SAMPLE)
    columns = train.trimmed(start, end).codes(rows, length).T
    agreeing = sum(int(np.bincount(column).max()) for column in columns) / len(rows) + start + end
    return Likeness(start, end, length, agreeing > 0.8 * shortest)


def ignores_strand(train: Split, alphabet: Alphabet) -> bool:
    """Return whether words of three letters tell of the labels, and no more on one strand than the other."""
    rows = _spread_rows(train, _STRAND_SAMPLE)
    bases = alphabet.encoding[train.codes(rows, _STRAND_LETTERS)]
    words = np.einsum("rpa,rpb,rpc->rabc", bases[:, :-2], bases[:, 1:-1], bases[:, 2:])
    words /= words.sum((1, 2, 3), keepdims=True).clip(1)
    opposite = words[:, ::-1, ::-1, ::-1].swapaxes(1, 3)  # The complements of ACGT are in reverse order.
    targets = train.targets[rows]
    labels = np.eye(_STRAND_LABELS)[targets % _STRAND_LABELS] if targets.ndim == 1 else targets
    labels = np.ma.masked_invalid(labels[:, :_STRAND_LABELS]).anom(0, float).filled(0)

    def bearing(features: np.ndarray) -> float:
        centred = (features - features.mean(0)).reshape(len(rows), -1)
        variances = np.square(centred).T @ np.square(labels)
        scores = np.square(centred.T @ labels)[variances > 0] / variances[variances > 0]
        return float(scores.sum()) / max(len(scores), 1)

    return bearing(words - opposite) < _CHANCE and bearing(words + opposite) > _SIGNAL


def has_flank(split: Split, flank: np.ndarray, *, at_start: bool) -> Any:
    """Return whether each example has the flank. Three quarters of it will do, since reads have errors."""
    if not len(flank):
        return True
    firsts = split.starts if at_start else split.starts + split.lengths - len(flank)
    same = sum(split.sequences.values.take(firsts + n, mode="clip") == code for n, code in enumerate(flank))
    return (split.lengths > len(flank)) & (same >= 0.75 * len(flank))


def _spread_rows(train: Split, most: int) -> np.ndarray:
    return np.linspace(0, len(train) - 1, min(len(train), most)).astype(int)


def _shared(train: Split, firsts: np.ndarray, step: int, most: int) -> int:
    values = train.sequences.values
    differs = (n for n in range(most) if np.ptp(values[firsts + step * n]))
    count = next(differs, most)
    return count if count >= _SHORTEST_FLANK else 0
