"""Drawing a trial's parameters."""

import copy
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import optuna
import sqlalchemy as sql
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial

from hpsearch.config.space import Params, Range, Value, searched
from hpsearch.protocol.events import Suggest
from hpsearch.search.cube import Cube
from hpsearch.search.curves import Curve
from hpsearch.search.evidence import evidence
from hpsearch.search.snapshot import snapshot
from hpsearch.storage.definition import Definition
from hpsearch.storage.leases import Lease
from hpsearch.util.seeds import derive

_STARTUP_TRIALS = 6
_MODEL_DRAWS, _RANDOM_DRAWS = 4, 300
_MOST_FOR_GP = 200  # trials, the best and the latest: its time grows with the cube of their number


def distributions(definition: Definition) -> dict[str, BaseDistribution]:
    return {name: _distribution(setting) for name, setting in searched(definition.space).items()}


def draw(
    curves: Sequence[Curve],
    trial: FrozenTrial,
    definition: Definition,
    given: Params,
    flaws: Callable[[Params], int],
    worth: Callable[[Params], float],
) -> Params:
    """`given`, and values for the rest: the first flawless draw that is worth its cost, or the least bad."""
    if given.keys() >= searched(definition.space).keys():
        return given
    rng = np.random.default_rng(derive(definition.config.seed, trial.number, "sampler"))
    drawn: list[tuple[int, float, Params]] = []
    for proposal in _proposals(curves, trial, definition, given, rng):
        params = proposal | given
        flaw, chance = flaws(params), worth(params)
        if not flaw and rng.random() < chance:
            return params
        drawn.append((flaw, -chance, params))
        if not flaw and chance and sum(one[0] == 0 and one[1] < 0 for one in drawn) == _MODEL_DRAWS:
            break  # the sampler insists on a costly region
    return min(drawn, key=lambda candidate: candidate[:2])[2]


def _proposals(
    curves: Sequence[Curve],
    trial: FrozenTrial,
    definition: Definition,
    given: Params,
    rng: np.random.Generator,
) -> Iterator[Params]:
    """The sampler's, and then ones at random."""
    cube, kind = Cube(searched(definition.space)), definition.sampler
    guess = _guess(definition) if definition.is_guided else {}
    seen = [one for one in evidence(curves) if cube.has(one.params) and one.number != trial.number]
    if not definition.is_guided or sum(bool(one.values) for one in seen) < _STARTUP_TRIALS:
        near = guess if trial.number % 2 else None  # the others keep a poor guess from trapping the search
        yield from map(cube.params, cube.random(_MODEL_DRAWS, rng, near))
    elif kind == "auto":
        from hpsearch.search.screening import screened  # SciPy takes a while, and most commands draw nothing

        yield from screened(cube, seen, guess, rng)
    else:
        space = {name: kind for name, kind in distributions(definition).items() if name not in given}
        for attempt in range(_MODEL_DRAWS):
            source = _Informed(definition, seen, trial, attempt)
            related = source.infer_relative_search_space(None, trial)
            joint = source.sample_relative(
                None, trial, {name: related[name] for name in related if related[name] == space.get(name)}
            )
            yield joint | {
                name: source.sample_independent(None, trial, name, space[name])
                for name in space
                if name not in joint
            }
    yield from map(cube.params, cube.random(_RANDOM_DRAWS, rng))


def _guess(definition: Definition) -> Params:
    """The user's first starting point, or else the task's own values."""
    start = next(iter(definition.starts + definition.inherited), None)
    return definition.first_guess() if start is None else start


class _Informed(BaseSampler):
    """One of Optuna's samplers, which is shown our evidence whatever study it is asked about.

    It is seeded by the trial, so that it does not matter which worker draws.
    """

    def __init__(
        self, definition: Definition, seen: list[FrozenTrial], trial: FrozenTrial, *purpose: int | str
    ) -> None:
        seed = derive(definition.config.seed, trial.number, "sampler", *purpose)
        self._sampler: BaseSampler = optuna.samplers.RandomSampler(seed)
        if definition.sampler == "gp":
            self._sampler = optuna.samplers.GPSampler(
                seed=seed, n_startup_trials=_STARTUP_TRIALS, warn_independent_sampling=False
            )
            best = sorted(seen, key=lambda one: (not one.values, one.value))[: _MOST_FOR_GP // 2]
            seen = list({one.number: one for one in best + seen[-_MOST_FOR_GP // 2 :]}.values())
        elif definition.is_guided:
            self._sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_STARTUP_TRIALS)
        self._study = snapshot(definition.config.name, "minimize", copy.deepcopy(trial), lambda _: seen)

    def infer_relative_search_space(self, study: Any, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return self._sampler.infer_relative_search_space(self._study, trial)

    def sample_relative(
        self, study: Any, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> Params:
        return self._sampler.sample_relative(self._study, trial, search_space)

    def sample_independent(
        self, study: Any, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        return self._sampler.sample_independent(self._study, trial, param_name, param_distribution)


def suggest(lease: Lease, request: Suggest) -> Any:
    """A conditional parameter, which the trial's own code asks for."""
    member = lease.member

    def draw_one(connection: sql.Connection, study: optuna.Study) -> Any:
        others = (one for one in member.read(connection, study) if one.number != lease.number)
        seen = evidence([Curve(one, member.definition) for one in others])
        study.sampler = _Informed(member.definition, seen, lease.trial, request.name)
        study._storage = member.database.optuna  # Optuna's cache would first have to read all trials
        trial = optuna.Trial(study, lease.trial_id)
        try:
            return getattr(trial, f"suggest_{request.kind}")(request.name, **request.distribution)
        except ValueError as error:
            return {"error": str(error)}

    return lease.write(draw_one, lock=True)


def grid(definition: Definition) -> list[Params]:
    """Every point, in an order that follows from the study's seed."""
    axes = {
        name: setting if isinstance(setting, list) else setting.points() or []
        for name, setting in searched(definition.space).items()
    }
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    random.Random(definition.config.seed).shuffle(points)
    return points


def _distribution(setting: list[Value] | Range) -> BaseDistribution:
    if isinstance(setting, list):
        return CategoricalDistribution(setting)
    if setting.whole:
        return IntDistribution(int(setting.low), int(setting.high), setting.log, int(setting.step or 1))
    return FloatDistribution(setting.low, setting.high, setting.log, setting.step)
