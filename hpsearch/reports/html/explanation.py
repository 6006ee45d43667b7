"""This module lays out what `explain` found: for each record, a sequence logo above a heat map."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hpsearch.reports.html.page import template

_LINE, _STRONGEST = 60, 5  # A line has so many letters, and so many changes are listed in words.
_LOGO_HEIGHT = 56
_BASES = {"A": "#1a8a3c", "C": "#2563b0", "G": "#d98a00", "T": "#c2412d", "U": "#c2412d"}
_BY_CHEMISTRY = {"GSTYC": "#1a8a3c", "NQ": "#8a3ca8", "KRH": "#2563b0", "DE": "#c2412d"}
_AMINO_ACIDS = {letter: colour for letters, colour in _BY_CHEMISTRY.items() for letter in letters}


class Column(NamedTuple):
    position: int
    letter: str
    colour: str
    height: float  # It is negative for a letter that speaks against the output.
    changes: list[float]


class Picture:
    def __init__(self, found: dict[str, Any]) -> None:
        self.found, self._values = found, np.array(found["values"], float)
        self.largest = float(np.nanmax(np.abs(self._values))) or 1.0
        # A letter matters as much as replacing it costs on average.
        weights = -np.nansum(self._values, 1) / np.isfinite(self._values).sum(1).clip(1)
        up, down = max(weights.max(), 0), max(-weights.min(), 0)
        self._heights = weights * (scale := _LOGO_HEIGHT / (up + down or 1))
        self.baseline, self.logo_height = round(up * scale, 1), _LOGO_HEIGHT

    def lines(self) -> Iterator[list[Column]]:
        colours = _BASES if len(self.found["letters"]) == 4 else _AMINO_ACIDS
        each = zip(self.found["sequence"], self._heights.tolist(), self._values.tolist(), strict=True)
        columns = [
            Column(position, letter, colours.get(letter, "#22272e"), height, changes)
            for position, (letter, height, changes) in enumerate(each, self.found["start"])
        ]
        return (columns[start : start + _LINE] for start in range(0, len(columns), _LINE))

    def strongest(self) -> Iterator[str]:
        found, order = self.found, np.argsort(-np.abs(self._values), axis=None)[:_STRONGEST]
        for place, letter in zip(*np.unravel_index(order, self._values.shape), strict=True):
            if np.isfinite(change := self._values[place, letter]):
                mutation = f"{found['sequence'][place]}{found['start'] + place}{found['letters'][letter]}"
                yield f"{mutation} ({change:+.3g})"


def render(found: dict[str, Any], file: str, model: str) -> str:
    pictures = list(map(Picture, found["pictures"]))
    return template("explanation.html").render(
        pictures=pictures, total=found["total"], file=file, model=model
    )
