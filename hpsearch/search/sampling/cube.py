"""This module maps a search space to a unit cube, in which models can measure distances."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from hpsearch.config.space import Params, Range, Value, closest

Points = NDArray[np.float64]  # Each point has a row, and each parameter a column.
_NEAR = 0.2  # This is the standard deviation of a neighbour, as a part of each side.
_KEPT = 0.7  # This is the chance that a neighbour has the same word.


class Cube:
    """A range is a side, on its own scale. A list's choices share a side, and numbers lie in order."""

    def __init__(self, space: Mapping[str, list[Value] | Range]) -> None:
        self._words = [isinstance(side, list) and not _are_numbers(side) for side in space.values()]
        self._sides = {
            name: sorted(side) if isinstance(side, list) and _are_numbers(side) else side  # type: ignore[type-var]
            for name, side in space.items()
        }

    def has(self, params: Params) -> bool:
        return params.keys() >= self._sides.keys()

    def points(self, many: Sequence[Params]) -> Points:
        columns = [_places(side, [params[name] for params in many]) for name, side in self._sides.items()]
        return np.array(columns).T

    def params(self, point: Points) -> Params:
        return {
            name: _value(side, place) for (name, side), place in zip(self._sides.items(), point, strict=True)
        }

    def random(self, count: int, rng: np.random.Generator, near: Params | None = None) -> Points:
        """Draw points near `near`. The parameters that it does not have may be anything."""
        points = rng.random((count, len(self._sides)))
        for column, (name, side) in enumerate(self._sides.items()):
            if near and name in near:
                place = _places(side, [near[name]])[0]
                if self._words[column]:
                    points[rng.random(count) < _KEPT, column] = place
                else:  # Points are reflected at the ends, where clipping would pile them up.
                    points[:, column] = np.abs((rng.normal(place, _NEAR, count) + 1) % 2 - 1)
        return points

    def features(self, points: Points) -> Points:
        """Give each word a column of its own, since no word lies between two others."""
        columns = []
        for places, side, is_word in zip(points.T, self._sides.values(), self._words, strict=True):
            if isinstance(side, Range):
                columns.append(places)
            else:
                chosen = np.minimum(places * len(side), len(side) - 1).astype(int)
                columns += list(np.eye(len(side))[:, chosen] / 2) if is_word else [(chosen + 0.5) / len(side)]
        return np.array(columns).T


def _are_numbers(choices: list[Value]) -> bool:
    return all(isinstance(choice, int | float) for choice in choices)


def _ends(side: Range) -> Points:
    """Put the ends half a step beyond the bounds, so that those are drawn as often as other values."""
    half = (side.step or (1 if side.whole else 0)) / 2
    ends = [side.low - half, side.high + half]
    return np.array([math.log(end) for end in ends] if side.log else ends)


def _places(side: list[Value] | Range, values: list[Value]) -> Points:
    if isinstance(side, list):
        return np.array([(side.index(value) + 0.5) / len(side) for value in values])
    (low, high), numbers = _ends(side), np.array(values, float)
    places: Points = ((np.log(numbers) if side.log else numbers) - low) / (high - low)
    return places


def _value(side: list[Value] | Range, place: float) -> Value:
    if isinstance(side, list):
        return side[min(int(place * len(side)), len(side) - 1)]
    low, high = _ends(side)
    number = low + place * (high - low)
    return closest(side, float(np.exp(number) if side.log else number))
