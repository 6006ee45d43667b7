"""This module shows and continues the studies and trials that Optuna made without hpsearch."""

import copy
import shlex
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from hpsearch.config.space import Value
from hpsearch.config.study import DEFAULT_TRIALS, Direction, StudyConfig
from hpsearch.errors import InputError
from hpsearch.protocol.events import STORY, stored_name
from hpsearch.protocol.jobs import Description, goal_fields
from hpsearch.protocol.kinds import kind_of
from hpsearch.storage.definition import Definition


def definition_of(study: optuna.Study) -> Definition:
    """Make up as much of a definition as it takes to show the study."""
    directions: list[Direction] = [
        "maximize" if one.name == "MAXIMIZE" else "minimize" for one in study.directions
    ]
    goals = goal_fields(study.metric_names or [], directions)
    return Definition.model_construct(
        uuid="",
        folder="",
        config=StudyConfig.model_construct(name=study.study_name, objective="?", direction=directions),
        description=Description(parameters={}, size_parameters=[], **goals),
        space={},
        starts=[],
        total_trials=None,
        began_in_optuna=True,
    )


def as_ours(trial: FrozenTrial, definition: Definition) -> FrozenTrial:
    """Give a trial the attributes that a worker would have. A task's is left alone, as it has no model."""
    if STORY in trial.system_attrs or definition.kind.keeps_models or not trial.state.is_finished():
        return trial
    shown = copy.copy(trial)
    shown.user_attrs = {stored_name(key): value for key, value in trial.user_attrs.items()}
    if trial.state == TrialState.COMPLETE:
        shown.user_attrs["outcome"] = "complete"
    return shown


def plain_choice(choice: Any) -> Value:
    """Optuna stores a choice that is a list, with a warning. A trial of ours names it by its text."""
    return choice if isinstance(choice, Value) else str(choice)


def with_plain_choices(trial: FrozenTrial) -> FrozenTrial:
    shown = copy.copy(trial)
    shown.params = {name: plain_choice(value) for name, value in trial.params.items()}
    shown.distributions = {
        name: CategoricalDistribution(list(map(plain_choice, kind.choices)))
        if isinstance(kind, CategoricalDistribution)
        else kind
        for name, kind in trial.distributions.items()
    }
    return shown


def taken_over(
    old: Definition, trials: list[FrozenTrial], config: StudyConfig, description: Description
) -> Definition:
    """Return the definition of a study that began in Optuna, once hpsearch continues it."""
    refusal = f"study {config.name!r} began in Optuna, and cannot be continued"
    way_out = f"start from its best trials with hpsearch run --name NEW --from {shlex.quote(config.name)}"
    if kind_of(config).keeps_models:
        raise InputError(f"{refusal} by a task, since its trials have no models; {way_out}")
    if (was := old.config.directions) != config.directions:
        raise InputError(
            f"{refusal}: its direction is {', '.join(was)}, and this is {', '.join(config.directions)}. "
            f"Correct that, or {way_out}"
        )
    new = Definition.create(config, description)
    total = len(trials) + DEFAULT_TRIALS if new.total_trials and not config.trials else new.total_trials
    return new.model_copy(update={"began_in_optuna": True, "total_trials": total})
