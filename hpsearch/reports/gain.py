"""This module works out what a search gained over its first guess, and whether that could be chance."""

import math
import statistics
from itertools import pairwise
from typing import Literal, NamedTuple

from optuna.trial import FrozenTrial

from hpsearch.protocol.events import FOLDS
from hpsearch.storage.status import GIVEN
from hpsearch.storage.studies import StoredStudy

_FALSE_ALARMS = 0.05


class Gain(NamedTuple):
    first_guess: int  # This is the trial's number.
    first_value: float
    gain: float  # This is positive in either direction.
    noise: float | None  # Chance could give a gain of this size.
    noise_from: Literal["repeats", "examples", "epochs"] | None

    @property
    def beyond_noise(self) -> bool | None:
        return None if self.noise is None else self.gain > self.noise


def over_first_guess(stored: StoredStudy) -> Gain | None:
    """Return None unless the first guess, or else trial 0, is complete and has had a rival."""
    ranking = stored.ranking()
    given = (trial for trial in stored.trials if GIVEN in trial.system_attrs)
    first = next(given, stored.trials[0] if stored.trials else None)
    if (
        first is None
        or first not in ranking
        or len(stored.trials) < 2
        or stored.definition.description.further_goals
    ):
        return None
    best = ranking[0]
    assert first.value is not None and best.value is not None
    found = (first.number, first.value, abs(best.value - first.value))
    if best is first:
        return Gain(*found, None, None)
    if len((estimate := stored.ranked.estimate()).runs) > 1:
        sign = stored.definition.description.sign
        own = next((one for one in stored.ranked.contenders if one.trial is first), None)
        value, runs = (sign * own.mean, len(own.losses)) if own else (first.value, 1)
        error = (stored.ranked.noise or 0) * math.sqrt(1 / runs + 1 / len(estimate.runs))
        return Gain(first.number, value, max(sign * (value - estimate.value), 0), 2 * error, "repeats")
    if (noise := _noise_of_examples(first, best, rivals=len(ranking) - 1)) is not None:
        return Gain(*found, noise, "examples")
    noise = _noise_of_epochs(first, best) if stored.definition.kind.reports_validations else None
    return Gain(*found, noise, None if noise is None else "epochs")


def in_words(stored: StoredStudy) -> str:
    if not (found := over_first_guess(stored)):
        return ""
    is_guess = GIVEN in stored.trials[found.first_guess].system_attrs
    name = "first guess" if is_guess else "first trial"
    if not found.gain:
        return f"No complete trial did better than the {name}."
    first = f"the {name} ({found.first_value:.4g}, trial {found.first_guess})"
    text = f"The search gained {found.gain:.3g} over {first}"
    side = "beyond" if found.beyond_noise else "within"
    match found.noise_from:
        case "repeats":
            return f"{text}, which is {side} the noise of {found.noise:.2g} from one run to the next."
        case "examples":
            return f"{text}, which is {side} the validation set's noise of {found.noise:.2g}."
        case "epochs":
            return f"{text}, which is {side} the noise of {found.noise:.2g} from one epoch to the next."
    return f"{text}."


def _noise_of_examples(first: FrozenTrial, best: FrozenTrial, rivals: int) -> float | None:
    """Do a paired t-test over the parts of the validation set, allowing for the best of many rivals' luck."""
    from scipy.special import stdtrit

    ours, theirs = (trial.system_attrs.get(FOLDS) for trial in (first, best))
    if not ours or not theirs or len(ours) != len(theirs):
        return None
    differences = [one - other for one, other in zip(ours, theirs, strict=True)]
    error = statistics.stdev(differences) / math.sqrt(len(differences))
    return float(stdtrit(len(ours) - 1, 1 - _FALSE_ALARMS / 2 / rivals) * error)


def _noise_of_epochs(*trials: FrozenTrial) -> float | None:
    """Return twice the metric's usual move in the trials' later half, for when we cannot see its examples."""
    moves = []
    for trial in trials:
        values = [value for _, value in sorted(trial.intermediate_values.items())]
        moves += [abs(after - before) for before, after in pairwise(values[len(values) // 2 :])]
    return 2 * statistics.median(moves) if moves else None
