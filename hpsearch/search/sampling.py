"""Drawing a trial's parameters."""

import itertools
import random
from collections.abc import Callable
from typing import Any

import optuna
import sqlalchemy as sql
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

from hpsearch.config.space import Params, Range, Value, searched
from hpsearch.protocol.events import Suggest
from hpsearch.storage.definition import Definition
from hpsearch.storage.leases import Lease
from hpsearch.util.seeds import derive

_STARTUP_TRIALS = 6
_MODEL_DRAWS, _RANDOM_DRAWS = 4, 300


def distributions(definition: Definition) -> dict[str, BaseDistribution]:
    return {name: _distribution(setting) for name, setting in searched(definition.space).items()}


def sampler(
    definition: Definition, number: int, attempt: int = 0, purpose: str = ""
) -> optuna.samplers.BaseSampler:
    """Seeded by the trial, so that it does not matter which worker draws."""
    seed = derive(definition.config.seed, number, attempt, "sampler", purpose)
    kind = definition.config.sampler if attempt < _MODEL_DRAWS else "random"
    if kind == "tpe":
        return optuna.samplers.TPESampler(seed=seed, n_startup_trials=_STARTUP_TRIALS)
    if kind == "gp":
        return optuna.samplers.GPSampler(
            seed=seed, n_startup_trials=_STARTUP_TRIALS, warn_independent_sampling=False
        )
    return optuna.samplers.RandomSampler(seed=seed)


def draw(
    study: optuna.Study,
    trial: FrozenTrial,
    definition: Definition,
    given: Params,
    flaws: Callable[[Params], int],
) -> Params:
    """`given`, and values for the rest: the first draw without flaws, or the least bad."""
    space = {
        name: distribution for name, distribution in distributions(definition).items() if name not in given
    }
    drawn: list[tuple[int, Params]] = []
    for attempt in range(_MODEL_DRAWS + _RANDOM_DRAWS if space else 1):
        source = sampler(definition, trial.number, attempt)
        related = source.infer_relative_search_space(study, trial)
        joint = source.sample_relative(
            study, trial, {name: related[name] for name in related if related[name] == space.get(name)}
        )
        params = given | {
            name: joint[name]
            if name in joint
            else source.sample_independent(study, trial, name, distribution)
            for name, distribution in space.items()
        }
        drawn.append((flaws(params), params))
        if not drawn[-1][0]:
            break
    return min(drawn, key=lambda candidate: candidate[0])[1]


def suggest(lease: Lease, request: Suggest) -> Any:
    """A conditional parameter, which the trial's own code asks for."""

    def draw_one(_: sql.Connection, study: optuna.Study) -> Any:
        study.sampler = sampler(lease.member.definition, lease.number, purpose=request.name)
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
