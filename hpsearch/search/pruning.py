"""Deciding which trials to stop before their end."""

import copy

import optuna
import sqlalchemy as sql
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from hpsearch.config.space import Range
from hpsearch.protocol.events import Report
from hpsearch.storage.definition import Definition
from hpsearch.storage.leases import Lease

_COMPLETE_TRIALS = 4  # before any is pruned


def report(lease: Lease, report: Report) -> bool:
    """Record an intermediate value. Returns whether to prune."""
    storage = lease.member.database.optuna

    def record(_: sql.Connection, study: optuna.Study) -> bool:
        storage.set_trial_intermediate_value(lease.trial_id, report.step, report.value)
        if report.step == report.last_step:
            return False
        study.pruner = pruner(lease.member.definition, report.last_step)
        return bool(study.pruner.prune(study, storage.get_trial(lease.trial_id)))

    return lease.write(record)


def pruner(definition: Definition, last_step: int | None) -> optuna.pruners.BasePruner:
    """For a trial whose last report will be `last_step`, if that is known."""
    if definition.config.pruner == "median":
        return ForbearingMedian(last_step) if last_step else optuna.pruners.MedianPruner(_COMPLETE_TRIALS)
    if definition.config.pruner == "hyperband":
        return optuna.pruners.HyperbandPruner(max_resource=_most_reports(definition) or "auto")
    return optuna.pruners.NopPruner()


class ForbearingMedian(optuna.pruners.MedianPruner):
    """A low rate or strong regularisation starts slowly, and often ends best.

    So no trial is judged on its first third, and then each is credited with its recent gain once more.
    """

    def __init__(self, last_step: int) -> None:
        super().__init__(_COMPLETE_TRIALS, n_warmup_steps=-(-last_step // 3))
        self._recent = -(-last_step // 5)

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        best = max if study.direction == StudyDirection.MAXIMIZE else min
        step, values = max(trial.intermediate_values), trial.intermediate_values
        earlier = [value for then, value in values.items() if then <= step - self._recent]
        now = best(values.values())
        credited = copy.copy(trial)
        credited.intermediate_values = values | {step: 2 * now - best(earlier, default=now)}
        return super().prune(study, credited)


def _most_reports(definition: Definition) -> int | None:
    epochs = definition.space["epochs"] if "epochs" in definition.description.training_parameters else None
    most = epochs.high if isinstance(epochs, Range) else max(epochs) if isinstance(epochs, list) else epochs  # type: ignore[type-var]
    return most * definition.config.validations_per_epoch if isinstance(most, int) else None
