"""A worker decides by a bounded part of a study, so that each trial costs it the same."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from optuna.trial import FrozenTrial

from hpsearch.config.space import Params, Value, searched
from hpsearch.storage.definition import Definition
from hpsearch.storage.ranking import Ranking
from hpsearch.storage.status import GIVEN, Status, counts_as_trial, status_of, turn_of

LATEST, _BEST = 110, 30

Point = tuple[Value | None, ...]


@dataclass
class Older:
    """This sums up the trials that are no longer looked at. All of them have ended for good."""

    count: int = 0  # This many of them count toward the study's `trials`.
    epochs: float = 0
    outcomes: Counter[Status] = field(default_factory=Counter)
    by_point: dict[Point, list[FrozenTrial]] = field(default_factory=lambda: defaultdict(list))


class Recent:
    """These are the latest trials, the best, the starting points, and all that may still change."""

    def __init__(self) -> None:
        self.trials: list[FrozenTrial] = []
        self.older = Older()
        self._kept: list[int] = []  # These trials are older than the latest.
        self._aged = 0

    def update(
        self, trials: Sequence[FrozenTrial], unsettled: Container[int], definition: Definition
    ) -> None:
        """Take in the whole study, in which each trial's place is its number."""
        if (aged := len(trials) - LATEST) > self._aged:
            candidates = [trials[number] for number in (*self._kept, *range(self._aged, aged))]
            wanted = _worth_keeping([*candidates, *trials[aged:]], unsettled, definition)
            for trial in candidates:
                if trial.number not in wanted:
                    self._sum_up(trial, definition)
            self._kept, self._aged = [one.number for one in candidates if one.number in wanted], aged
        self.trials = [*(trials[number] for number in self._kept), *trials[self._aged :]]

    def _sum_up(self, trial: FrozenTrial, definition: Definition) -> None:
        done, steps, epochs = definition.extent(trial)
        self.older.count += counts_as_trial(trial)
        self.older.epochs += max(done, 1) * epochs / steps or 1
        self.older.outcomes[status_of(trial)] += 1
        self.older.by_point[point_of(trial.params, definition)].append(trial)


def point_of(params: Params, definition: Definition) -> Point:
    """Return the values of the parameters that the study declares, which code may add to."""
    return tuple(map(params.get, searched(definition.space)))


def _worth_keeping(trials: list[FrozenTrial], unsettled: Container[int], definition: Definition) -> set[int]:
    ranking = Ranking(trials, definition)
    front = ranking.front() if definition.description.further_goals else []
    best = {one.number for one in [*ranking.trials[:_BEST], *front]} | ranking.keeping_weights()
    return {
        one.number
        for one in trials
        if turn_of(one).original in best or GIVEN in one.system_attrs or one.number in unsettled
    }
