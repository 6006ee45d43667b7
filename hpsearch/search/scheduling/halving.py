"""`pruner = "auto"` begins many trials, pauses them at rungs, and promotes the best from rung to rung."""

import math
from collections.abc import Iterator
from functools import cached_property

from hpsearch.search.curves import Cost, Curve
from hpsearch.search.rungs import Rungs, has_few_trials, steps_of
from hpsearch.search.scheduling.scheduler import Choice, Next, Scheduler, StudyView
from hpsearch.storage.definition import FEW_TRIALS

_WARY, _BOLD = 0.5, 0.3  # This share of a rung's trials goes on, with no trust in it and with full trust.
_TRAINING_PER_START = 2  # A trial trains this many times as long as it takes to start before it is paused.
_QUICK_START = 5  # Without a timeout, a start of so few seconds is ignored, so that the search is repeatable.
_SAFETY = 2  # Until there is a result, the leader is left this many times the time that it should need.


class Halving(Scheduler):
    def next(self, view: StudyView) -> Choice:
        priorities = _Priorities(self, view)
        return next(priorities.choices(), Next.NOTHING)

    def may_pause(self, curve: Curve) -> bool:
        return curve.done in _stops(curve)

    def granted(self, curve: Curve) -> int:
        return _next_stop(curve) if _rung_of(curve) is None else curve.done

    def surplus(self, view: StudyView, most: int) -> list[Curve]:
        if sum(curve.is_paused for curve in view.curves) <= most:
            return []
        return _Priorities(self, view).by_promise()[most:]


def _rung_of(curve: Curve) -> int | None:
    """Return the rung where the trial waits, or None if it does not wait or was merely interrupted."""
    if not curve.is_paused or curve.is_given or curve.done == curve.length:
        return None
    return max((rung for rung, step in enumerate(steps_of(curve)) if step == curve.done), default=None)


def _stops(curve: Curve) -> list[int]:
    """Return the steps where the trial may be paused. At the last rung, the training saved counts."""
    is_timed = curve.definition.config.timeout
    start = curve.start_seconds if is_timed or curve.start_seconds > _QUICK_START else 0
    *early, last = steps_of(curve)
    weighed = [*((step, step) for step in early), (last, curve.length - last)]
    return [
        step
        for step, steps in ([] if curve.is_given else weighed)
        if step < curve.length and steps * curve.step_seconds >= _TRAINING_PER_START * start
    ]


def _next_stop(curve: Curve) -> int:
    return next((step for step in _stops(curve) if step > curve.done), curve.length)


class _Priorities:
    """This decides what is worth running at one moment. A trial is only if it can still reach its end."""

    def __init__(self, halving: Halving, view: StudyView) -> None:
        self._view, self._left, self._rungs = view, halving.left(view), Rungs(view.curves)
        self._waiting = {curve: _rung_of(curve) for curve in view.curves if curve.is_paused}
        self._fields = self._rungs.fields
        self._has_result = any(curve.is_complete for curve in view.curves)

    def choices(self) -> Iterator[Choice]:
        """Yield what may run now, the most urgent first."""
        for curve, rung in self._waiting.items():
            if rung is None and curve.rest.seconds <= self._left.seconds:
                yield curve
        if self._view.is_overtime and not self._has_result:
            yield from sorted(filter(self._may_go_on, self._waiting), key=lambda one: one.rest.seconds)
        if not self._has_room_for_more():
            yield from self._closing()
            return
        for rung in reversed(range(len(self._fields))):
            # Promoting each newcomer that beats the earlier ones would spend the budget on a rising field.
            if self._vacancies(rung) > 0:
                yield from self._best(rung, self._places(rung))
        if all(curve.trial.state.is_finished() for curve in self._view.curves):
            # The search had ended, and has been given more: it goes on with what it had to leave.
            yield from filter(self._may_go_on, self.by_promise())
        yield Next.NEW

    def by_promise(self) -> list[Curve]:
        """Return the trials that wait at a rung: the leader, then the rest by place in their fields."""
        places = {
            curve: (place + 0.5) / len(field)
            for rung, field in enumerate(self._fields)
            for place, curve in enumerate(field)
            if self._waiting.get(curve) == rung
        }
        return sorted(places, key=lambda curve: (curve is not self._leader, places[curve]))

    def _has_room_for_more(self) -> bool:
        new = self._view.new_trial
        first_leg = new.times(1 / 3 ** len(self._fields))
        return bool(self._view.trials_left) and self._affords(new, first_leg)

    def _places(self, rung: int, at_least: int = 0) -> int:
        """Return how many of the rung's trials should go on. Of those that tie at the cut, half do."""
        field = self._fields[rung]
        trust = 0 if has_few_trials(self._view.definition) else self._rungs.trust(rung)
        share = len(field) * _WARY ** (1 - trust) * _BOLD**trust
        places = min(max(math.ceil(share), at_least) if at_least else math.floor(share), len(field))
        if not places or math.isinf(cut := self._rungs.loss(field[places - 1], rung)):
            return places
        return places + sum(self._rungs.loss(curve, rung) == cut for curve in field[places:]) // 2

    def _vacancies(self, rung: int) -> int:
        promoted = (
            not curve.is_given and (curve.is_running or curve.done > steps_of(curve)[rung])
            for curve in self._fields[rung]
        )
        return self._places(rung) - sum(promoted)

    def _closing(self) -> Iterator[Curve]:
        """Once no more trials will begin, settle the rungs from the lowest up, and then use what is left."""
        is_spent = bool(self._view.trials_left)  # It is the time or the epochs that have run out.
        for rung in range(len(self._fields)):
            # Waiting for a rung to fill costs no epochs, but it does cost time.
            if not (is_spent and math.isfinite(self._left.seconds)) and any(
                curve.is_running and not curve.is_given and curve.done < steps_of(curve)[rung]
                for curve in self._view.curves
            ):
                return
            yield from self._best(rung, self._places(rung, 1 if is_spent else FEW_TRIALS))
        yield from filter(None, [self._leader])
        for rung in reversed(range(len(self._fields))) if is_spent else ():
            yield from self._best(rung, len(self._fields[rung]))

    def _best(self, rung: int, places: int) -> Iterator[Curve]:
        """Yield the trials in the rung's first places that wait there and can be afforded."""
        leading = self._fields[rung][:places]
        return (curve for curve in leading if self._waiting.get(curve) == rung and self._may_go_on(curve))

    def _may_go_on(self, curve: Curve) -> bool:
        return self._affords(curve.rest, curve.cost(curve.done, _next_stop(curve)), curve)

    def _affords(self, to_the_end: Cost, next_leg: Cost, curve: Curve | None = None) -> bool:
        """Return whether a trial can finish, and its next leg leaves enough for the leader to finish."""
        if (leader := self._leader) in (None, curve):
            return to_the_end.within(self._left)
        assert leader
        kept = Cost(leader.rest.epochs, leader.rest.seconds * (1 if self._has_result else _SAFETY))
        return to_the_end.within(self._left) and next_leg.plus(kept).within(self._left)

    @cached_property
    def _leader(self) -> Curve | None:
        """Return the waiting trial with the best value, if it can finish and no complete trial beats it."""
        able = (
            one for one, rung in self._waiting.items() if rung is not None and one.rest.within(self._left)
        )
        best = min(able, key=lambda curve: curve.loss_by(curve.done), default=None)
        results = (curve.loss_by(curve.done) for curve in self._view.curves if curve.is_complete)
        return best if best and best.loss_by(best.done) < min(results, default=math.inf) else None
