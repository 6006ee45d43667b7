"""`pruner = "auto"` begins many trials, pauses them at rungs, and promotes the best from rung to rung."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from hpsearch.config.space import Range, searched
from hpsearch.protocol.events import Verdict
from hpsearch.search.curves import Cost, Curve
from hpsearch.search.scheduling.scheduler import Next, Scheduler, StudyView
from hpsearch.storage.definition import FEW_TRIALS, Definition

_PLENTY = 100  # A search with more trials than this may be bold.
_WIDE = 100  # A range is wide if the ratio of its bounds is above this.
_NEAR_THE_END = 5  # The end is near when fewer full trainings than this are left.
_MARGIN = 1.15  # A trial's expected time is multiplied by this.
_TRAINING_PER_START = 2  # A trial trains this many times as long as it takes to start before it is paused.
_QUICK_START = 5  # Without a timeout, a start of so few seconds is ignored, so that the search is repeatable.


class Halving(Scheduler):
    def __init__(self, definition: Definition) -> None:
        self._is_timed = bool(definition.config.timeout)
        # With a small number of trials, cutting one buys no other. And near a good guess all trials learn,
        # so that their first epochs show little but their speed.
        is_plenty = (definition.total_trials or math.inf) > _PLENTY and definition.sampler != "grid"
        self.is_bold = is_bold = is_plenty and not _surrounds_a_guess(definition)
        self.rungs = (1 / 27, 1 / 9, 1 / 3) if is_bold else (1 / 9, 1 / 3)  # These are parts of a trial.
        self.ratio = 3 if is_bold else 2  # One trial in this many goes on from each rung.
        self._steps: dict[int, list[int]] = {}

    def next(self, view: StudyView) -> Curve | Next:
        priorities = _Priorities(self, view)
        return next(priorities.due(), Next.NEW if priorities.has_room_for_more else Next.NOTHING)

    def judge(self, curve: Curve, view: StudyView) -> Verdict:
        """Let the trial go on if it would be promoted, were it paused."""
        if not self.may_pause(curve):
            return Verdict.CONTINUE
        paused = replace(curve, is_paused=True)
        curves = [paused if one.trial.number == curve.trial.number else one for one in view.curves]
        priorities = _Priorities(self, replace(view, read=lambda _: curves))
        return Verdict.CONTINUE if paused in priorities.due() else Verdict.PAUSE

    def may_pause(self, curve: Curve) -> bool:
        return curve.done in self._stops(curve)

    def granted(self, curve: Curve) -> int:
        return self.next_stop(curve) if self.rung_of(curve) is None else curve.done

    def next_stop(self, curve: Curve) -> int:
        return next((step for step in self._stops(curve) if step > curve.done), curve.length)

    def surplus(self, view: StudyView, most: int) -> list[Curve]:
        if sum(curve.is_paused for curve in view.curves) <= most:
            return []
        return _Priorities(self, view).by_promise()[most:]

    def time_left(self, view: StudyView) -> float:
        """Ignore a timeout that is too short for any result, since it is then only a pause."""
        left, needed = view.seconds_left / _MARGIN, view.new_trial.seconds
        is_hopeless = not any(
            curve.is_complete or curve.is_running or (curve.is_paused and curve.rest.seconds <= left)
            for curve in view.curves
        )
        return math.inf if needed > view.seconds_given / _MARGIN or (is_hopeless and needed > left) else left

    def steps(self, curve: Curve) -> list[int]:
        """Return the step of each of the trial's rungs. In a short trial, several fall on one step."""
        if curve.length not in self._steps:
            self._steps[curve.length] = [max(round(part * curve.length), 1) for part in self.rungs]
        return self._steps[curve.length]

    def rung_of(self, curve: Curve) -> int | None:
        """Return the rung where the trial waits, or None if it does not wait or was merely interrupted."""
        if not curve.is_paused or curve.is_given or curve.done == curve.length:
            return None
        return max((rung for rung, step in enumerate(self.steps(curve)) if step == curve.done), default=None)

    def _stops(self, curve: Curve) -> list[int]:
        """Return the steps where the trial may be paused. At the last rung, the training saved counts."""
        start = curve.start_seconds if self._is_timed or curve.start_seconds > _QUICK_START else 0
        *early, last = self.steps(curve)
        weighed = [*((step, step) for step in early), (last, curve.length - last)]
        return [
            step
            for step, steps in ([] if curve.is_given else weighed)
            if step < curve.length and steps * curve.step_seconds >= _TRAINING_PER_START * start
        ]


def _surrounds_a_guess(definition: Definition) -> bool:
    space = searched(definition.space)
    is_wide = any(isinstance(one, Range) and one.log and one.high > _WIDE * one.low for one in space.values())
    return (
        definition.kind.reports_validations
        and definition.first_guess().keys() == space.keys()
        and not is_wide
    )


class _Priorities:
    """This decides what is worth running at one moment. A trial is only if it can still reach its end."""

    def __init__(self, halving: Halving, view: StudyView) -> None:
        self._halving, self._view = halving, view
        self._left = Cost(halving.epochs_left(view), halving.time_left(view))
        self._waiting = {curve: halving.rung_of(curve) for curve in view.curves if curve.is_paused}
        self.fields: list[list[Curve]] = []  # Each rung lists the trials that have reached it, best first.
        field = view.curves
        for rung in range(len(halving.rungs)):
            steps = {curve: halving.steps(curve)[rung] for curve in field}
            field = [curve for curve in field if curve.done >= steps[curve]]
            self.fields.append(sorted(field, key=lambda curve: curve.loss_by(steps[curve])))

    @cached_property
    def has_room_for_more(self) -> bool:
        new = self._view.new_trial
        first_rung = new.times(self._halving.rungs[0])
        return bool(self._view.trials_left) and self._affords(new, first_rung)

    def due(self) -> Iterator[Curve]:
        """Yield the paused trials that should go on now, the most urgent first."""
        for curve, rung in self._waiting.items():
            if rung is None and curve.rest.seconds <= self._left.seconds:
                yield curve
        if not self.has_room_for_more:
            yield from self._closing()
            return
        open_rungs = len(self.fields) - 1 if self._is_saving_up() else len(self.fields)
        for rung in reversed(range(open_rungs)):
            # Promoting each newcomer that beats the earlier ones would spend the budget on a rising field.
            places = len(self.fields[rung]) // self._halving.ratio
            if sum(self._has_left(curve, rung) for curve in self.fields[rung]) < places:
                yield from self._best(rung, places)[:1]
        if all(curve.trial.state.is_finished() for curve in self._view.curves):
            # The search had ended, and has been given more: it goes on with what it had to leave.
            yield from [curve for curve in self.by_promise() if self._may_go_on(curve)][:1]

    def by_promise(self) -> list[Curve]:
        """Return the trials that wait at a rung, by their place among all that have reached it."""
        places = {
            curve: (place + 0.5) / len(field)
            for rung, field in enumerate(self.fields)
            for place, curve in enumerate(field)
            if self._waiting.get(curve) == rung
        }
        return sorted(places, key=places.__getitem__)

    def _is_saving_up(self) -> bool:
        """With little left, the costly last leg waits for the end, by when a better trial may have come.

        A clock can mislead, so against one there must be a result first.
        """
        is_near = not self._view.new_trial.times(_NEAR_THE_END).within(self._left)
        is_safe = math.isinf(self._left.seconds) or any(curve.is_complete for curve in self._view.curves)
        return self._halving.is_bold and is_near and is_safe

    def _closing(self) -> Iterator[Curve]:
        """Once no more trials will begin, settle the rungs from the lowest up, and then use what is left."""
        is_spent = bool(self._view.trials_left)  # It is the time or the epochs that have run out.
        for rung, field in enumerate(self.fields):
            # Waiting for a rung to fill costs no epochs, but it does cost time.
            if not (is_spent and math.isfinite(self._left.seconds)) and any(
                self._is_bound_for(curve, rung) for curve in self._view.curves
            ):
                return
            places = max(math.ceil(len(field) / self._halving.ratio), 1 if is_spent else FEW_TRIALS)
            if found := self._best(rung, places):
                yield from found
                return
        for rung in reversed(range(len(self.fields))) if is_spent else ():
            if found := self._best(rung, len(self.fields[rung])):
                yield found[0]
                return

    def _best(self, rung: int, places: int) -> list[Curve]:
        """Return the trials in the rung's first places that wait there and can be afforded."""
        leading = self.fields[rung][:places]
        return [curve for curve in leading if self._waiting.get(curve) == rung and self._may_go_on(curve)]

    def _may_go_on(self, curve: Curve) -> bool:
        next_stop = self._halving.next_stop(curve)
        return self._affords(curve.rest, curve.cost(curve.done, next_stop), curve)

    def _affords(self, to_the_end: Cost, next_leg: Cost, curve: Curve | None = None) -> bool:
        """Return whether a trial can finish, and its next leg leaves enough for the leader to finish."""
        leader = self._leader
        return to_the_end.within(self._left) and (
            leader in (None, curve) or next_leg.plus(leader.rest).within(self._left)
        )

    @cached_property
    def _leader(self) -> Curve | None:
        """Return the trial that waits at the head of the highest rung reached so far, if it can finish."""
        rung = max((rung for rung, field in enumerate(self.fields) if field), default=0)
        heads = (curve for curve in self.fields[rung][:1] if self._waiting.get(curve) == rung)
        return next((curve for curve in heads if curve.rest.within(self._left)), None)

    def _has_left(self, curve: Curve, rung: int) -> bool:
        """Return whether the trial was promoted from this rung."""
        return not curve.is_given and (curve.is_running or curve.done > self._halving.steps(curve)[rung])

    def _is_bound_for(self, curve: Curve, rung: int) -> bool:
        return curve.is_running and not curve.is_given and curve.done < self._halving.steps(curve)[rung]
