"""This module tells whether a draw duplicates a trial, even in a space that code defines as it runs."""

from collections.abc import Sequence
from typing import NamedTuple

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from hpsearch.config.space import Params, Range, Value
from hpsearch.storage.leases import DRAWN


class Taken(NamedTuple):
    params: Params
    distributions: dict[str, BaseDistribution]


def taken(trials: Sequence[FrozenTrial]) -> list[Taken | FrozenTrial]:
    """An unfinished trial counts with what it is expected to ask for."""
    return [
        Taken(
            trial.params if trial.state.is_finished() else trial.system_attrs.get(DRAWN, {}) | trial.params,
            trial.distributions,
        )
        for trial in trials
        if trial.state != TrialState.WAITING
    ]


def is_spent(params: Params, points: Sequence[Taken | FrozenTrial]) -> bool:
    """Return whether every point with these values is taken, whatever else the code goes on to ask for."""
    alike = [point for point in points if params.items() <= point.params.items()]
    further = [names for point in alike if (names := point.params.keys() - params.keys())]
    if not further:
        return bool(alike)
    for name in sorted(set.intersection(*further))[:1]:
        known = next((point.distributions[name] for point in points if name in point.distributions), None)
        values = _values(known, most=len(alike))
        return bool(values) and all(is_spent(params | {name: value}, alike) for value in values)
    return False


def _values(distribution: BaseDistribution | None, most: int) -> Sequence[Value]:
    """Return the distribution's values, or an empty list if there are more than `most`."""
    match distribution:
        case CategoricalDistribution(choices=choices) if len(choices) <= most:
            return choices
        case IntDistribution() | FloatDistribution() if distribution.single():
            return [distribution.low]
        case (
            IntDistribution(low=low, high=high, step=step) | FloatDistribution(low=low, high=high, step=step)
        ):
            if step and (high - low) / step < most:
                return Range(low=low, high=high, step=step).points() or []
    return []
