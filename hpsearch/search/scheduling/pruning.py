"""This module chooses the study's scheduler, and wraps Optuna's pruners as schedulers."""

import copy
import math
from contextlib import nullcontext

import optuna
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from hpsearch.config.sweep import Sweep
from hpsearch.optuna_adapter.stand_ins import snapshot
from hpsearch.protocol.events import Verdict
from hpsearch.search import own_objects
from hpsearch.search.curves import Curve
from hpsearch.search.scheduling.halving import Halving
from hpsearch.search.scheduling.repeating import Repeating
from hpsearch.search.scheduling.scheduler import Scheduler, StudyView
from hpsearch.storage.definition import FEW_TRIALS, Definition

_COMPLETE_TRIALS = 4  # This many are needed before any trial is pruned.


def scheduler(definition: Definition) -> Scheduler:
    return Repeating(_searching(definition))


def _searching(definition: Definition) -> Scheduler:
    if definition.promotes:
        return Halving()
    is_few = definition.config.pruner == "auto" and (definition.total_trials or math.inf) <= FEW_TRIALS
    return Scheduler() if definition.config.pruner == "none" or is_few else Pruning()


class Pruning(Scheduler):
    """This scheduler stops the trials that one of Optuna's pruners would."""

    def judge(self, curve: Curve, view: StudyView) -> Verdict:
        definition = view.definition
        if definition.kind.last_report_is_result and _may_be_last(curve, view):
            return Verdict.CONTINUE
        if (
            definition.config.sweep
            and definition.config.sweep.bands
            and definition.config.pruner == "hyperband"
        ):
            return Verdict.STOP if _fails_a_band(curve, view, definition.config.sweep) else Verdict.CONTINUE
        study = snapshot(
            definition.config.name,
            definition.description.goals.values(),
            curve.trial,
            lambda state: [other.trial for other in view.read(state) if not other.is_repeat],
        )
        own = own_objects.pruner(definition)
        study.pruner = own or _pruner(curve)
        with own_objects.blamed("pruner") if own else nullcontext():
            return Verdict.STOP if study.pruner.prune(study, curve.trial) else Verdict.CONTINUE


def _may_be_last(curve: Curve, view: StudyView) -> bool:
    """A command's last report is its result, but looks like any other."""
    return curve.done >= max((other.done for other in view.read(TrialState.COMPLETE)), default=math.inf)


def _fails_a_band(curve: Curve, view: StudyView, sweep: Sweep) -> bool:
    """Judge as W&B does: at its latest band, a trial must be among the best part of all that got there."""

    def values(one: Curve) -> list[float]:
        ordered = (value for _, value in sorted(one.trial.intermediate_values.items()))
        return [
            math.inf if math.isnan(value) else view.definition.description.sign * value for value in ordered
        ]

    own = values(curve)
    if not (band := max((band for band in sweep.bands if band <= len(own)), default=0)):
        return False
    others = [
        values(one) for one in view.read(None) if one.trial.number != curve.trial.number and not one.is_repeat
    ]
    rivals = sorted(one[band - 1] for one in [own, *others] if len(one) >= band)
    return (own[band - 1] if sweep.is_strict else min(own)) > rivals[int(sweep.kept * len(rivals))]


def _pruner(curve: Curve) -> optuna.pruners.BasePruner:
    definition = curve.definition
    if definition.config.pruner == "hyperband":
        most = definition.most_epochs * definition.config.validations_per_epoch
        return optuna.pruners.HyperbandPruner(max_resource=most or "auto")
    if definition.kind.reports_validations:
        return ForbearingMedian(curve.length)
    return optuna.pruners.MedianPruner(_COMPLETE_TRIALS)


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
