"""This module estimates what a trial would cost, and whether it is worth beginning."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from hpsearch.config.space import Params, searched
from hpsearch.search.curves import Curve
from hpsearch.search.sampling.cube import Cube
from hpsearch.storage.definition import Definition

_FEWEST = 4  # An estimate needs this many trials.
_RIDGE = 0.1


def worth(
    curves: Sequence[Curve], definition: Definition, seconds_left: float, slowdown: Callable[[Params], float]
) -> Callable[[Params], float]:
    """Give each draw a chance of being kept: half at four times the usual cost, none if it cannot finish.

    The cost is in what the study is short of: seconds or epochs. Where it is not counted in seconds, the
    `slowdown` of paging counts beside it.
    """
    by_clock, space = math.isfinite(seconds_left), searched(definition.space)
    cube = Cube(space)
    known = [curve for curve in curves if curve.step_seconds and cube.has(curve.trial.params)]
    if len(known) < _FEWEST or not space or not (by_clock or (definition.total_epochs and "epochs" in space)):
        return lambda params: 1 / math.sqrt(slowdown(params))

    # Costs multiply, so their logarithms add.
    costs = np.log([curve.whole.seconds if by_clock else curve.epochs for curve in known])
    inputs = cube.features(cube.points([curve.trial.params for curve in known]))
    usual, middle = costs.mean(), inputs.mean(0)
    inputs -= middle
    slopes = np.linalg.solve(inputs.T @ inputs + _RIDGE * np.eye(len(middle)), inputs.T @ (costs - usual))

    def chance(params: Params) -> float:
        excess = float((cube.features(cube.points([params]))[0] - middle) @ slopes)
        excess += 0 if by_clock else math.log(slowdown(params))
        is_too_long = by_clock and math.exp(usual + excess) > seconds_left
        return 0 if is_too_long else min(math.exp(-excess / 2), 1)

    return chance
