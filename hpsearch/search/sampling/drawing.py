"""A trial's parameters are drawn together when it begins, and singly if its code asks for others."""

import copy
import itertools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from hpsearch.config.space import Params, Range, Value, closest, contains, searched
from hpsearch.optuna_adapter.stand_ins import snapshot
from hpsearch.search.curves import Curve
from hpsearch.search.rungs import Rungs
from hpsearch.search.sampling.cube import Cube
from hpsearch.search.sampling.evidence import evidence
from hpsearch.search.sampling.samplers import SAMPLERS, STARTUP_TRIALS, seeded
from hpsearch.search.sampling.screening import screened
from hpsearch.storage.definition import Definition
from hpsearch.storage.recent import Point
from hpsearch.util.seeds import derive

Searched = Mapping[str, list[Value] | Range]

_MODEL_DRAWS, _RANDOM_DRAWS = 4, 300


def joint_space(definition: Definition, trials: Sequence[FrozenTrial]) -> Searched:
    """Return the searched parameters, and those that the user's code has asked for in every trial."""
    asked = [
        trial.distributions
        for trial in trials
        if trial.state == TrialState.COMPLETE or trial.intermediate_values
    ]
    if not asked or not definition.config.code or definition.sampler == "grid":
        return searched(definition.space)
    usual = reduce(
        lambda some, more: {name: some[name] for name in some if more.get(name) == some[name]}, asked
    )
    learnt = {name: _setting(kind) for name, kind in usual.items() if name not in definition.space}
    return searched(definition.space) | {name: setting for name, setting in learnt.items() if setting}


def draw(
    curves: Sequence[Curve],
    trial: FrozenTrial,
    definition: Definition,
    space: Searched,
    given: Params,
    flaws: Callable[[Params], int],
    worth: Callable[[Params], float],
) -> Params:
    """Complete `given` with the first flawless draw that is worth its cost, or else with the least bad."""
    if given.keys() >= space.keys():
        return given
    rng = np.random.default_rng(derive(definition.config.seed, trial.number, "sampler"))
    drawn: list[tuple[int, float, Params]] = []
    for proposal in _proposals(curves, trial, definition, space, given, rng):
        params = on_their_steps(proposal, space) | given
        flaw, chance = flaws(params), worth(params)
        if not flaw and rng.random() < chance:
            return params
        drawn.append((flaw, -chance, params))
        if not flaw and chance and sum(one[0] == 0 and one[1] < 0 for one in drawn) == _MODEL_DRAWS:
            break  # The sampler insists on a costly region.
    return min(drawn, key=lambda candidate: candidate[:2])[2]


def on_their_steps(params: Params, space: Searched) -> Params:
    ranges = {name: one for name, one in space.items() if isinstance(one, Range) and one.log and one.step}
    return params | {name: closest(one, params[name]) for name, one in ranges.items() if name in params}


def draw_one(
    curves: Sequence[Curve],
    trial: FrozenTrial,
    definition: Definition,
    name: str,
    kind: BaseDistribution,
    is_duplicate: Callable[[Any], bool],
) -> Any:
    """Draw a parameter that the trial was not expected to ask for."""
    seen = [one for one in evidence(curves, {}) if one.number != trial.number]
    if not is_duplicate(first := _Informed(definition, seen, trial, name).independent(name, kind)):
        return first
    by_chance = optuna.samplers.RandomSampler(derive(definition.config.seed, trial.number, "again", name))
    others = (by_chance.sample_independent(None, trial, name, kind) for _ in range(_RANDOM_DRAWS))  # type: ignore[arg-type]
    return next((value for value in others if not is_duplicate(value)), first)


def _proposals(
    curves: Sequence[Curve],
    trial: FrozenTrial,
    definition: Definition,
    space: Searched,
    given: Params,
    rng: np.random.Generator,
) -> Iterator[Params]:
    """Yield the sampler's proposals, and then random ones."""
    cube, kinds = Cube(space), {name: distribution(setting) for name, setting in space.items()}
    guess = _guess(definition) if definition.is_guided else {}
    guess = {name: value for name, value in guess.items() if name in space and contains(space[name], value)}
    seen = [one for one in evidence(curves, kinds) if cube.has(one.params)]
    seen = [one for one in seen if one.number != trial.number]

    def by_chance(count: int, near: Params | None = None) -> Iterator[Params]:
        sweep = definition.config.sweep
        for point in cube.random(count, rng, near):
            yield cube.params(point) | (sweep.draw(space, rng) if sweep else {})

    if not definition.is_guided or sum(bool(one.values) for one in seen) < STARTUP_TRIALS:
        near = guess if trial.number % 2 else None  # The others keep a poor guess from trapping us.
        yield from by_chance(_MODEL_DRAWS, near)
    elif definition.sampler == "auto":
        yield from screened(cube, seen, guess, Rungs(curves).first_trust(), rng)
    else:
        wanted = {name: kind for name, kind in kinds.items() if name not in given}
        for attempt in range(_MODEL_DRAWS):
            yield _Informed(definition, seen, trial, attempt).joint(wanted)
    yield from by_chance(_RANDOM_DRAWS)


def _guess(definition: Definition) -> Params:
    """Return the user's first starting point, or else the task's own values."""
    start = next(iter(definition.starts + definition.inherited), None)
    return definition.first_guess() if start is None else start


class _Informed:
    """This shows one of Optuna's samplers our evidence in place of the study."""

    def __init__(
        self, definition: Definition, seen: list[FrozenTrial], trial: FrozenTrial, *purpose: int | str
    ) -> None:
        self._sampler = seeded(definition, trial.number, *purpose)
        if most := SAMPLERS[definition.sampler].most_trials:
            best = sorted(seen, key=lambda one: (not one.values, one.values))[: most // 2]
            seen = list({one.number: one for one in best + seen[-most // 2 :]}.values())
        directions = ["minimize"] * len(definition.description.goals)
        self._trial = copy.deepcopy(trial)
        self._study = snapshot(definition.config.name, directions, self._trial, lambda _: seen)

    def joint(self, kinds: dict[str, BaseDistribution]) -> Params:
        related = self._sampler.infer_relative_search_space(self._study, self._trial)
        related = {name: kind for name, kind in related.items() if kind == kinds.get(name)}
        drawn = self._sampler.sample_relative(self._study, self._trial, related)
        return drawn | {name: self.independent(name, kinds[name]) for name in kinds if name not in drawn}

    def independent(self, name: str, kind: BaseDistribution) -> Any:
        return self._sampler.sample_independent(self._study, self._trial, name, kind)


def grid(definition: Definition) -> dict[Point, Params]:
    """Return every point, in an order that follows from the study's seed."""
    axes = {
        name: tuple(setting if isinstance(setting, list) else setting.points() or [])
        for name, setting in searched(definition.space).items()
    }
    return _shuffled_grid(definition.uuid, tuple(axes.items()), definition.config.seed)


@lru_cache(1)
def _shuffled_grid(_: str, axes: tuple[tuple[str, tuple[Value, ...]], ...], seed: int) -> dict[Point, Params]:
    """The first argument keeps studies apart, since as keys 1, 1.0 and True are all the same."""
    points = list(itertools.product(*(values for _, values in axes)))
    random.Random(seed).shuffle(points)
    return {point: dict(zip((name for name, _ in axes), point, strict=True)) for point in points}


def distribution(setting: list[Value] | Range) -> BaseDistribution:
    if isinstance(setting, list):
        return CategoricalDistribution(setting)
    step = None if setting.log else setting.step  # Optuna cannot have both, so its draws are rounded later.
    if setting.whole:
        return IntDistribution(int(setting.low), int(setting.high), setting.log, int(step or 1))
    return FloatDistribution(setting.low, setting.high, setting.log, step)


def _setting(kind: BaseDistribution) -> list[Value] | Range | None:
    """Return None unless there is a choice among plain values."""
    match kind:
        case _ if kind.single():
            return None
        case CategoricalDistribution(choices=choices) if all(isinstance(one, Value) for one in choices):
            return list(choices)
        case IntDistribution() | FloatDistribution():
            return Range(low=kind.low, high=kind.high, log=kind.log, step=kind.step)
    return None
