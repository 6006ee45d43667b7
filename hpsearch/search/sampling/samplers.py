"""This module makes the samplers that a study file can name."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

from optuna.exceptions import ExperimentalWarning
from optuna.samplers import BaseSampler, CmaEsSampler, GPSampler, QMCSampler, RandomSampler, TPESampler

from hpsearch.optuna_adapter.private import model_as_in_a_study_of
from hpsearch.storage.definition import Definition
from hpsearch.storage.recent import LATEST
from hpsearch.util.seeds import derive

STARTUP_TRIALS = 6  # This many are drawn at random before a sampler learns from results.


class Sampler(NamedTuple):
    make: Callable[[int, int], BaseSampler]  # It takes the seed of one draw, and the study's seed.
    keeps_notes: bool = False  # Such a sampler needs the real study. Any other is shown our evidence.
    most_trials: int | None = None  # It is shown only so many: the best and the latest.


def _tpe(seed: int, _: int) -> BaseSampler:
    return TPESampler(seed=seed, n_startup_trials=STARTUP_TRIALS)


def _gp(seed: int, _: int) -> BaseSampler:
    return GPSampler(seed=seed, n_startup_trials=STARTUP_TRIALS, warn_independent_sampling=False)


def _qmc(seed: int, study_seed: int) -> BaseSampler:
    """All trials walk along one sequence, so the study seeds it."""
    return QMCSampler(
        scramble=True,
        seed=derive(study_seed, "qmc"),
        independent_sampler=RandomSampler(seed),
        warn_independent_sampling=False,
    )


def _cmaes(seed: int, _: int) -> BaseSampler:
    return CmaEsSampler(
        seed=seed,
        consider_pruned_trials=True,
        independent_sampler=TPESampler(seed=seed, multivariate=False),
        warn_independent_sampling=False,
    )


# "auto" and "grid" draw most parameters in their own ways, and only the unexpected ones with these.
SAMPLERS = {
    "auto": Sampler(_tpe),
    "tpe": Sampler(_tpe),
    "random": Sampler(lambda seed, _: RandomSampler(seed)),
    "grid": Sampler(lambda seed, _: RandomSampler(seed)),
    "gp": Sampler(_gp, most_trials=200),  # Its time grows with the cube of their number.
    "qmc": Sampler(_qmc, keeps_notes=True),
    "cmaes": Sampler(_cmaes, keeps_notes=True),
}


def seeded(definition: Definition, number: int, *purpose: int | str) -> BaseSampler:
    """The trial's number seeds the sampler, so that it does not matter which worker draws."""
    study_seed = definition.config.seed
    with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
        made = SAMPLERS[definition.sampler].make(derive(study_seed, number, "sampler", *purpose), study_seed)
    if isinstance(made, TPESampler) and number > LATEST and not definition.description.further_goals:
        model_as_in_a_study_of(made, number)  # A tenth of the trials that it sees would narrow it too soon.
    return made
