"""Which parameters set the best trials apart."""

import math
import warnings

import optuna

from hpsearch.storage.plain_optuna import with_plain_choices
from hpsearch.storage.studies import Stored


def importances(stored: Stored, goal: int = 0) -> dict[str, float]:
    """Shares of 1 by PED-ANOVA, largest first. Empty until two complete trials differ in value."""
    complete = [with_plain_choices(trial) for trial in stored.ranking() if math.isfinite(trial.values[goal])]
    for trial in complete:
        trial.values = [trial.values[goal]]
    varied = {name for trial in complete for name, kind in trial.distributions.items() if not kind.single()}
    if len({trial.value for trial in complete}) < 2 or not varied:
        return {}
    # A copy, so that the figures are of the same trials as the rest of the page while the search goes on.
    study = optuna.create_study(direction=list(stored.definition.description.goals.values())[goal])
    study.add_trials(complete)
    with warnings.catch_warnings(action="ignore"):  # that it is experimental, or has few trials
        return optuna.importance.get_param_importances(
            study, evaluator=optuna.importance.PedAnovaImportanceEvaluator(), params=sorted(varied)
        )
