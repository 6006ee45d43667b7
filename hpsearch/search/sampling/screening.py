"""`sampler = "auto"` draws points at random, and puts first those that a model expects most of.

The model is a Gaussian process over the trials' ranks, since the values of trials that stand at different
rungs have no common scale. Unlike TPE it does not cling to the first region that does well early, and unlike
Optuna's GP it takes milliseconds, which matters when the study is locked and a trial's first rung is short.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from optuna.trial import FrozenTrial

from hpsearch.config.space import Params
from hpsearch.search.rungs import normal_scores
from hpsearch.search.sampling.cube import Cube
from hpsearch.search.sampling.gaussian_process import GaussianProcess

_MOST_TRIALS = 80  # The model has the best trials, and a sample of the rest.
_FEWEST_CANDIDATES, _CANDIDATES_PER_TRIAL = 4, 4


def screened(
    cube: Cube, trials: Sequence[FrozenTrial], guess: Params, trust: float, rng: np.random.Generator
) -> Iterator[Params]:
    """Order random draws by a score that each might have, avoiding the surroundings of trials just begun.

    Most of what the model knows is how trials began. The less `trust` that deserves, the fewer draws it has
    to choose from, so that it only steers clear of the hopeless.
    """
    known = [trial for trial in trials if trial.values]
    scores = normal_scores([trial.values[0] for trial in known])
    best, rest = np.split(scores.argsort(), [_MOST_TRIALS // 2])
    chosen = np.append(best, rng.permutation(rest)[: _MOST_TRIALS // 2])
    inputs = cube.features(cube.points([known[index].params for index in chosen]))
    model = GaussianProcess(inputs, scores[chosen], steps=8)

    count = round(_FEWEST_CANDIDATES ** (1 - trust) * (_CANDIDATES_PER_TRIAL * len(known)) ** trust)
    points = np.vstack([cube.random(count, rng), cube.random(count // 4 if guess else 0, rng, near=guess)])
    candidates = cube.features(points)
    doubt = model.doubt(candidates)
    if begun := [trial.params for trial in trials if not trial.values]:
        doubt *= np.sqrt(1 - model.likeness(candidates, cube.features(cube.points(begun))).max(1) ** 2)
    hoped = model.predict(candidates) + doubt * rng.standard_normal(len(points))
    return (cube.params(points[index]) for index in hoped.argsort())
