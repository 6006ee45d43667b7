"""`sampler = "auto"` draws many points at random, and puts first those that a model expects most of.

The model is a Gaussian process over the trials' ranks, since the values of trials that stand at different
rungs have no common scale. Unlike TPE it does not cling to the first region that does well early, and unlike
Optuna's GP it takes milliseconds, which matters when the study is locked and a trial's first rung is short.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from optuna.trial import FrozenTrial
from scipy import special

from hpsearch.config.space import Params
from hpsearch.search.sampling.cube import Cube
from hpsearch.search.sampling.gaussian_process import GaussianProcess

_MOST_TRIALS = 120  # The model has the best trials, and a sample of the rest.
_CANDIDATES_PER_TRIAL, _MOST_CANDIDATES = 4, 1000  # The sampler thus grows choosier as it learns.


def screened(
    cube: Cube, trials: Sequence[FrozenTrial], guess: Params, rng: np.random.Generator
) -> Iterator[Params]:
    """Order random draws by expected improvement, avoiding the surroundings of trials just begun."""
    known = [trial for trial in trials if trial.values]
    losses = np.array([trial.value for trial in known])
    ordered = np.sort(losses)
    ranks = (ordered.searchsorted(losses, "left") + ordered.searchsorted(losses, "right")) / 2 / len(losses)
    best, rest = np.split(losses.argsort(), [_MOST_TRIALS // 2])
    chosen = np.append(best, rng.permutation(rest)[: _MOST_TRIALS // 2])
    inputs = cube.features(cube.points([known[index].params for index in chosen]))
    model = GaussianProcess(inputs, special.ndtri(ranks[chosen]))

    count = min(_CANDIDATES_PER_TRIAL * len(known), _MOST_CANDIDATES)
    points = np.vstack([cube.random(count, rng), cube.random(count // 4 if guess else 0, rng, near=guess)])
    candidates = cube.features(points)
    promise = model.expected_improvement(candidates)
    if begun := [trial.params for trial in trials if not trial.values]:
        promise *= 1 - model.likeness(candidates, cube.features(cube.points(begun))).max(1)
    return (cube.params(points[index]) for index in np.argsort(-promise))
