"""This small model learns how a score depends on the parameters."""

import math

import numpy as np

from hpsearch.search.sampling.cube import Points

_USUAL_SLOPE, _USUAL_NOISE = 1.3, 0.2  # Fitting begins here, and is drawn back to here.


class GaussianProcess:
    """The kernel is Matern 3/2, with a slope for each feature that says how much it matters."""

    def __init__(self, inputs: Points, scores: Points, steps: int = 15, pull: float = 1.5) -> None:
        """Scores have mean 0 and variance 1. More `steps` and less `pull` fit them more closely."""
        usual = np.log([*[_USUAL_SLOPE] * inputs.shape[1], _USUAL_NOISE])
        self._inputs, self._scores, logs = inputs, scores, usual.copy()
        for step in range(steps):
            self._solve(logs)
            logs += 0.4 * 0.85 ** (step * 15 / steps) * np.tanh(self._gradient() - (logs - usual) * pull)
        self._solve(logs)

    def likeness(self, some: Points, others: Points) -> Points:
        distances = self._distances(some, others)
        return (1 + distances) * np.exp(-distances)

    def predict(self, points: Points) -> Points:
        return self.likeness(points, self._inputs) @ self._weights

    def errors_left_out(self) -> Points:
        """Return by how much each score differs from what the others predict for it."""
        errors: Points = self._weights / self._inverse.diagonal()
        return errors

    def doubt(self, points: Points) -> Points:
        """Return the standard deviation of each prediction."""
        likeness = self.likeness(points, self._inputs)
        doubts: Points = np.sqrt((1 - (likeness @ self._inverse * likeness).sum(1)).clip(0))
        return doubts

    def _solve(self, logs: Points) -> None:
        self._slopes, self._noise = np.exp(logs[:-1]), math.exp(logs[-1])
        self._apart = self._distances(self._inputs, self._inputs)
        self._inverse = np.linalg.inv(
            (1 + self._apart) * np.exp(-self._apart) + self._noise * np.eye(len(self._apart))
        )
        self._weights = self._inverse @ self._scores

    def _gradient(self) -> Points:
        """Return the log likelihood's gradient, by the logarithms of the slopes and of the noise."""
        surprise = np.outer(self._weights, self._weights) - self._inverse
        pull, scaled = 3 * surprise * np.exp(-self._apart), self._inputs * self._slopes
        by_slopes = (pull @ scaled * scaled).sum(0) - pull.sum(1) @ scaled**2
        return np.append(by_slopes, surprise.trace() * self._noise / 2)

    def _distances(self, some: Points, others: Points) -> Points:
        some, others = some * self._slopes, others * self._slopes
        squares = (some**2).sum(1)[:, None] + (others**2).sum(1) - 2 * some @ others.T
        distances: Points = np.sqrt(3 * np.maximum(squares, 0))
        return distances
