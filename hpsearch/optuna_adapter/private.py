"""Optuna has no public way to do these things."""

from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import TPESampler
from optuna.samplers._tpe.sampler import default_gamma
from optuna.study._frozen import FrozenStudy as FrozenStudy
from optuna.trial import FrozenTrial

QUEUED_PARAMS = "fixed_params"  # `enqueue_trial` leaves a trial's parameters in this system attribute.


def id_of_trial(trial: FrozenTrial | optuna.Trial) -> int:
    return trial._trial_id


def id_of_study(study: optuna.Study | FrozenStudy) -> int:
    return study._study_id


def allow_stopping(study: optuna.Study) -> None:
    """Let `Study.stop` work outside `Study.optimize`."""
    study._thread_local.in_optimize_loop = True


def was_stopped(study: optuna.Study) -> bool:
    return study._stop_flag


def seen_by_samplers(study: optuna.Study, trial: FrozenTrial) -> optuna.Study:
    """Return the study as a sampler sees it, which under Hyperband has only this trial's bracket."""
    return optuna.pruners._filter_study(study, trial)


def allows(distribution: BaseDistribution, value: Any) -> bool:
    try:
        return distribution._contains(distribution.to_internal_repr(value))
    except ValueError:
        return False


def only_value(distribution: BaseDistribution) -> Any:
    return optuna.distributions._get_single_value(distribution)


def mark_as_its_own_retry(trial: FrozenTrial) -> None:
    """Make code that looks for the checkpoint of the trial that it retries find its own."""
    trial.system_attrs |= {"failed_trial": trial.number, "retry_history": [trial.number]}


def model_as_in_a_study_of(sampler: TPESampler, trials: int) -> None:
    """Have TPE take as many trials for good ones as if it saw this many, up to a quarter of those it sees."""
    sampler._gamma = lambda seen: max(default_gamma(seen), min(default_gamma(trials), seen // 4))
