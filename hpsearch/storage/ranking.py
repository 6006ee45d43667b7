"""This module ranks a study's trials, and says what the best is worth once its luck is taken out.

A repeat is a trial with another's parameters and a seed of its own. Code may give each repeat another fold
of the data, and some folds are harder. So trials are compared repeat by repeat, and never by plain means of
different lengths.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from optuna.trial import FrozenTrial

from hpsearch.optuna_adapter.stand_ins import pareto_front
from hpsearch.storage.definition import Definition
from hpsearch.storage.status import REPEAT, Status, is_feasible, status_of, turn_of

MOST_CONTENDERS = 5
_MOST_LUCK = 3  # A first run was lucky by at most this many standard deviations of the noise.


@dataclass(frozen=True, eq=False)
class Contender:
    """A contender is a complete trial with its repeats."""

    trial: FrozenTrial
    repeats: list[FrozenTrial]
    losses: dict[int, float]  # Each run that has a result is here under its `repeat`. Lower is better.

    @property
    def runs(self) -> int:
        """Return the number of runs that have begun, the first among them."""
        return 1 + max((turn_of(one).repeat for one in self.repeats), default=0)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.losses.values())


class Estimate(NamedTuple):
    """This is the value to expect from training the best trial's parameters again."""

    value: float
    runs: list[float]
    interval: tuple[float, float] | None = None  # This 95% interval needs a repeat.


class Ranking:
    def __init__(self, trials: Sequence[FrozenTrial], definition: Definition) -> None:
        self._definition, signs = definition, definition.description.signs
        # A trial that was told a value in the dashboard counts as cancelled, since it has no model.
        complete = (
            one for one in trials if status_of(one) == Status.COMPLETE and "outcome" in one.user_attrs
        )
        # Among equals the earliest comes first, as in Optuna. With several values, the first value counts.
        self._by_first_run = sorted(
            (one for one in complete if is_feasible(one) and REPEAT not in one.system_attrs),
            key=lambda one: (
                [sign * value for sign, value in zip(signs, one.values, strict=True)],
                one.number,
            ),
        )
        self._repeats: dict[int, list[FrozenTrial]] = defaultdict(list)
        for trial in trials:
            if REPEAT in trial.system_attrs:
                self._repeats[turn_of(trial).original].append(trial)

    @cached_property
    def trials(self) -> list[FrozenTrial]:
        """Return the complete trials that keep their constraints, best first and without their repeats."""
        if not (self._repeats and self.contenders):
            return self._by_first_run
        scores = {one.trial.number: self._score(one) for one in self.contenders}
        best, single = self.contenders[0].trial, self.noise or 0
        others = (one for one in self._by_first_run if one is not best)
        return [best, *sorted(others, key=lambda one: scores.get(one.number, self._loss(one) + single))]

    @cached_property
    def contenders(self) -> list[Contender]:
        """Return the trials whose first runs were best, and any others that were repeated, best first."""
        return sorted(self._contenders, key=self._score)

    def front(self) -> list[FrozenTrial]:
        if not self._definition.description.further_goals and self._repeats:
            return self.trials[:1]
        return pareto_front(self.trials, self._definition.description.goals.values())

    def keeping_weights(self) -> set[int]:
        """Return the numbers of the best trials, of those that may yet be, and of ensembles' members."""
        best = self.trials[: self._definition.config.keep_best]
        contenders = self.contenders if self._definition.most_runs > 1 or self._repeats else []
        members = [run for one in contenders for run in one.repeats if self._definition.forms_ensembles]
        return {one.number for one in (*best, *(contender.trial for contender in contenders), *members)}

    def may_be_best(self, contender: Contender) -> bool:
        """Return whether the contender's mean is as good as the leader's, or within the noise of it."""
        from scipy.special import stdtrit

        leader, (_, noise, freedom) = self.contenders[0], self._fit
        if contender.mean <= leader.mean or not freedom:
            return True
        error = noise * math.sqrt(1 / len(contender.losses) + 1 / len(leader.losses))
        return bool(self._level(contender) - self._level(leader) <= stdtrit(freedom, 0.85) * error)

    @cached_property
    def noise(self) -> float | None:
        """Return the standard deviation between a trial's runs, without the folds' share if that is known."""
        _, noise, freedom = self._fit
        repeated = (list(one.losses.values()) for one in self._contenders if len(one.losses) > 1)
        return noise if freedom else max(map(statistics.stdev, repeated), default=None)

    def estimate(self) -> Estimate:
        """Estimate the best trial's value from its repeats, since its first run was chosen for being good.

        The repeats then had a say in the choice too, so their mean is drawn toward that of all contenders'
        repeats, by as much as the differences could be noise. The first run counts only for what no luck
        explains, such as an easier fold.
        """
        from scipy.special import stdtrit

        best, sign = self.contenders[0], self._definition.description.sign
        runs = [sign * loss for _, loss in sorted(best.losses.items())]
        if len(runs) == 1 or self.noise is None:
            return Estimate(runs[0], runs)
        later = [[loss for index, loss in one.losses.items() if index] for one in self.contenders]
        counts = np.array([len(own) for own in later if own])
        means = np.array([statistics.fmean(own) for own in later if own])
        middle, total = np.average(means, weights=counts), counts.sum()
        chance, apart = (len(means) - 1) * self.noise**2, counts @ (means - middle) ** 2
        real = max(apart - chance, 0) / (total - counts @ counts / total) if chance else 1
        doubt = self.noise**2 / counts[0]
        loss = means[0] + (middle - means[0]) * doubt / (real + doubt or 1)
        lead = best.losses[0] - means[0]
        loss += math.copysign(max(abs(lead) - _MOST_LUCK * self.noise, 0), lead) / len(runs)

        spread = max(statistics.stdev(runs), self.noise)
        value, half = float(sign * loss), float(stdtrit(counts[0], 0.975) * spread / math.sqrt(counts[0]))
        return Estimate(value, runs, (value - half, value + half))

    def _loss(self, trial: FrozenTrial) -> float:
        return float(self._definition.description.sign * trial.values[0])

    @cached_property
    def _contenders(self) -> list[Contender]:
        config = self._definition.config
        most = MOST_CONTENDERS if config.repeats else min(config.keep_best, MOST_CONTENDERS)
        finite = [one for one in self._by_first_run if math.isfinite(one.values[0])] or self._by_first_run[:1]
        chosen = [one for place, one in enumerate(finite) if place < most or one.number in self._repeats]
        losses = [self._losses(one) for one in chosen]
        # A repeat that diverged speaks against its parameters, and counts as the worst of all these runs.
        worst = max((loss for own in losses for loss in own.values() if math.isfinite(loss)), default=None)
        return [
            Contender(
                trial,
                self._repeats.get(trial.number, []),
                {
                    index: loss if math.isfinite(loss) or worst is None else worst
                    for index, loss in own.items()
                },
            )
            for trial, own in zip(chosen, losses, strict=True)
        ]

    def _losses(self, trial: FrozenTrial) -> dict[int, float]:
        return {
            turn_of(run).repeat: self._loss(run) if status_of(run) == Status.COMPLETE else math.inf
            for run in (trial, *self._repeats.get(trial.number, []))
            if status_of(run) in (Status.COMPLETE, Status.DIVERGED)
        }

    @cached_property
    def _fit(self) -> tuple[dict[int, float], float, int]:
        """Return what each repeat adds to a first run's loss, and the noise with its degrees of freedom."""
        offsets, squares, freedom = {0: 0.0}, 0.0, 0
        for index in sorted({index for one in self._contenders for index in one.losses} - {0}):
            earlier = {
                one: [loss - offsets[then] for then, loss in one.losses.items() if then < index]
                for one in self._contenders
                if index in one.losses
            }
            changes = np.array([one.losses[index] - statistics.fmean(own) for one, own in earlier.items()])
            weights = np.array([len(own) / (len(own) + 1) for own in earlier.values()])
            offsets[index] = float(np.average(changes, weights=weights))
            squares += weights @ (changes - offsets[index]) ** 2
            freedom += len(changes) - 1
        return offsets, math.sqrt(squares / max(freedom, 1)), freedom

    def _level(self, contender: Contender) -> float:
        """Return the contender's mean as if all its runs had been first runs."""
        return statistics.fmean(loss - self._fit[0][index] for index, loss in contender.losses.items())

    def _score(self, contender: Contender) -> float:
        """A mean of few runs may be luck, so it must be better by its standard error."""
        return self._level(contender) + (self.noise or 0) / math.sqrt(len(contender.losses))
