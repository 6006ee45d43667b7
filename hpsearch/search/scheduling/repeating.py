"""This scheduler lets another search, and then trains the contenders again with new seeds."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from hpsearch.protocol.events import Verdict
from hpsearch.search.curves import Cost, Curve
from hpsearch.search.scheduling.scheduler import Choice, Next, Scheduler, StudyView
from hpsearch.storage.definition import start_key
from hpsearch.storage.ranking import Contender, Ranking
from hpsearch.storage.status import GIVEN, Turn, turn_of

_SHARE = 0.2  # Repeats get this part of the time or the epochs, unless the leader alone needs more.
_MORE_MEMBERS = 5  # Up to half of a timeout goes to so many repeats, if they will join an ensemble.


class Repeating(Scheduler):
    def __init__(self, searching: Scheduler) -> None:
        self._searching = searching

    def next(self, view: StudyView) -> Choice:
        """Prefer what can end in time. A timeout's last moments go to what a later run can continue."""
        choices = self._choices(view)
        return next((choice for choice in choices if choice is not Next.NOTHING), Next.NOTHING)

    def judge(self, curve: Curve, view: StudyView) -> Verdict:
        """Let a trial that could be paused go on if it would be chosen, were it paused."""
        if not self.may_pause(curve):
            return Verdict.CONTINUE if curve.is_repeat else self._searching.judge(curve, view)
        paused = replace(curve, is_paused=True, has_process=True)
        curves = [paused if one.trial.number == curve.trial.number else one for one in view.read(None)]
        is_chosen = self.next(replace(view, read=lambda _: curves)) is paused
        return Verdict.CONTINUE if is_chosen else Verdict.PAUSE

    def may_pause(self, curve: Curve) -> bool:
        return self._searching.may_pause(curve)

    def granted(self, curve: Curve) -> int:
        return self._searching.granted(curve)

    def surplus(self, view: StudyView, most: int) -> list[Curve]:
        return self._searching.surplus(view, most)

    def _choices(self, view: StudyView) -> Iterator[Choice]:
        definition, left = view.definition, self.left(view)
        yield from (curve for curve in view.repeats if curve.is_paused and curve.rest.seconds <= left.seconds)
        yield from (turn for turn, cost in _given_again(view) if cost.within(left))
        # Repeats that were not asked for only fill a timeout, and so never prolong a search that has ended.
        if definition.most_runs > 1 and (definition.config.repeats or view.trials_left):
            yield self._searching.next(replace(view, reserved=self._reserve(view)))
            is_timed_out = view.trials_left and math.isfinite(left.seconds)
            if not is_timed_out and any(curve.is_running for curve in view.curves):
                return  # A trial that is still running may put a contender out of the race.
            yield from _due(view, left)
            if not is_timed_out and any(curve.is_running for curve in view.repeats):
                return  # Its result may call for the epochs that are left.
        if definition.promotes:
            yield self._searching.next(view)
        if view.seconds_left > 0:
            yield from (curve for curve in view.repeats if curve.is_paused)
        if 0 < view.seconds_left < math.inf or not definition.promotes:
            yield self._searching.next(replace(view, is_overtime=True))

    def _reserve(self, view: StudyView) -> Cost:
        """Return what the search must leave for the `repeats` that the study asks for, or for an ensemble."""
        repeats = view.definition.config.repeats
        if not (more := repeats - 1 if repeats else _MORE_MEMBERS * view.definition.forms_ensembles):
            return Cost()
        complete = [curve for curve in view.curves if curve.is_complete]
        leader = min(complete, key=lambda curve: curve.result, default=None)
        one = leader.whole if leader else view.new_trial
        by_epochs = (view.definition.total_epochs or 0) / (one.epochs or 1)
        by_clock = view.seconds_given / (one.seconds or math.inf) * view.workers

        def runs(affordable: float) -> float:
            return min(max(_SHARE * affordable, more), 2 * more if repeats else more, affordable / 2) // 1

        rounds = math.ceil(runs(by_clock) / view.workers) if math.isfinite(view.seconds_given) else 0
        return Cost(runs(by_epochs) * one.epochs, rounds * one.seconds)


def _given_again(view: StudyView) -> Iterator[tuple[Turn, Cost]]:
    """Yield the repeats of complete starting points that the study lists several times."""
    times = Counter(map(start_key, view.definition.starts))
    turns = {turn_of(curve.trial) for curve in view.repeats}
    for curve in view.curves:
        for repeat in range(1, times[curve.trial.system_attrs.get(GIVEN, "")] if curve.is_complete else 0):
            if (turn := Turn(curve.trial.number, repeat)) not in turns:
                yield turn, curve.whole


def _due(view: StudyView, left: Cost) -> Iterator[Turn]:
    """Yield the next run of each contender that should have one, the most urgent first."""
    ranking = Ranking([curve.trial for curve in view.read(None)], view.definition)
    most, leader = view.definition.most_runs, next(iter(ranking.contenders), None)
    costs = {one: Curve(one.trial, view.definition).whole for one in ranking.contenders}
    if leader is None:
        return
    needed = costs[leader].times(most - leader.runs)
    is_tight = not Cost(needed.epochs, needed.seconds / view.workers).plus(costs[leader]).within(left)

    def urgency(contender: Contender) -> tuple[bool, bool, int]:
        return is_tight and contender is not leader, not ranking.may_be_best(contender), contender.runs

    for contender in sorted(ranking.contenders, key=urgency):
        # Time that no new trial can use is worth nothing else.
        is_wanted = ranking.may_be_best(contender) or (view.trials_left and math.isfinite(left.seconds))
        if is_wanted and contender.runs < most and costs[contender].within(left):
            yield Turn(contender.trial.number, contender.runs)
