"""`sampler = "auto"`: draw many points at random, and put first those that a small model expects most of.

The model is a Gaussian process over the trials' ranks, since the values of trials that stand at different
rungs have no common scale. Unlike TPE it does not cling to the first region that does well early, and unlike
Optuna's GP it takes milliseconds, which matters when the study is locked and a trial's first rung is short.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from optuna.trial import FrozenTrial
from scipy import special

from hpsearch.config.space import Params
from hpsearch.search.cube import Cube, Points

_MOST_TRIALS = 120  # in the model: the best, and a sample of the rest
_CANDIDATES_PER_TRIAL, _MOST_CANDIDATES = 4, 1000  # so that it grows choosier as it learns
_USUAL_SLOPE, _USUAL_NOISE = 1.3, 0.2  # where fitting begins, and is drawn back to
_FITTING_STEPS, _PULL = 15, 1.5


def screened(
    cube: Cube, trials: Sequence[FrozenTrial], guess: Params, rng: np.random.Generator
) -> Iterator[Params]:
    """By expected improvement. Trials without a value have just begun, and their surroundings are avoided."""
    known = [trial for trial in trials if trial.values]
    losses = np.array([trial.value for trial in known])
    ordered = np.sort(losses)
    ranks = (ordered.searchsorted(losses, "left") + ordered.searchsorted(losses, "right")) / 2 / len(losses)
    best, rest = np.split(losses.argsort(), [_MOST_TRIALS // 2])
    chosen = np.append(best, rng.permutation(rest)[: _MOST_TRIALS // 2])
    inputs = cube.features(cube.points([known[index].params for index in chosen]))
    model = _Process(inputs, special.ndtri(ranks[chosen]))

    count = min(_CANDIDATES_PER_TRIAL * len(known), _MOST_CANDIDATES)
    points = np.vstack([cube.random(count, rng), cube.random(count // 4 if guess else 0, rng, near=guess)])
    candidates = cube.features(points)
    promise = model.expected_improvement(candidates)
    if begun := [trial.params for trial in trials if not trial.values]:
        promise *= 1 - model.likeness(candidates, cube.features(cube.points(begun))).max(1)
    return (cube.params(points[index]) for index in np.argsort(-promise))


class _Process:
    """With a Matern 3/2 kernel, and a slope for each feature that says how much it matters."""

    def __init__(self, inputs: Points, scores: Points) -> None:
        usual = np.log([*[_USUAL_SLOPE] * inputs.shape[1], _USUAL_NOISE])
        self._inputs, self._scores, logs = inputs, scores, usual.copy()
        for step in range(_FITTING_STEPS):
            self._solve(logs)
            logs += 0.4 * 0.85**step * np.tanh(self._gradient() - (logs - usual) * _PULL)
        self._solve(logs)

    def likeness(self, some: Points, others: Points) -> Points:
        distances = self._distances(some, others)
        return (1 + distances) * np.exp(-distances)

    def expected_improvement(self, candidates: Points) -> Points:
        likeness = self.likeness(candidates, self._inputs)
        spread = np.sqrt(np.maximum(1 - (likeness @ self._inverse * likeness).sum(1), 1e-9))
        lead = ((self._scores - self._noise * self._weights).min() - likeness @ self._weights) / spread
        found: Points = spread * (lead * special.ndtr(lead) + np.exp(-(lead**2) / 2) / math.sqrt(2 * math.pi))
        return found

    def _solve(self, logs: Points) -> None:
        self._slopes, self._noise = np.exp(logs[:-1]), math.exp(logs[-1])
        self._apart = self._distances(self._inputs, self._inputs)
        self._inverse = np.linalg.inv(
            (1 + self._apart) * np.exp(-self._apart) + self._noise * np.eye(len(self._apart))
        )
        self._weights = self._inverse @ self._scores

    def _gradient(self) -> Points:
        """Of the log likelihood, by the logarithms of the slopes and of the noise."""
        surprise = np.outer(self._weights, self._weights) - self._inverse
        pull, scaled = 3 * surprise * np.exp(-self._apart), self._inputs * self._slopes
        by_slopes = (pull @ scaled * scaled).sum(0) - pull.sum(1) @ scaled**2
        return np.append(by_slopes, surprise.trace() * self._noise / 2)

    def _distances(self, some: Points, others: Points) -> Points:
        some, others = some * self._slopes, others * self._slopes
        squares = (some**2).sum(1)[:, None] + (others**2).sum(1) - 2 * some @ others.T
        distances: Points = np.sqrt(3 * np.maximum(squares, 0))
        return distances
