"""A scheduler answers two questions: what runs next, and whether a trial goes on.

The answers follow from their arguments alone, so benchmarks/replay runs the very code that the workers run.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from optuna.trial import TrialState

from hpsearch.protocol.events import Verdict
from hpsearch.search.curves import Cost, Curve
from hpsearch.storage.definition import Definition
from hpsearch.storage.recent import Older
from hpsearch.storage.status import Status, Turn, counts_as_trial, status_of

MOST_PAUSED = 16  # At most this many trials keep a checkpoint while they wait.
_MARGIN = 1.1  # A trial's expected time is multiplied by this.


class Next(Enum):
    NEW = auto()
    NOTHING = auto()


Choice = Curve | Turn | Next  # A worker goes on with a paused trial, begins a repeat, or does as `Next` says.


@dataclass(frozen=True)
class StudyView:
    """This is a study as one worker sees it at one moment. Its trials are read only if they are asked for."""

    definition: Definition
    read: Callable[[TrialState | None], Sequence[Curve]]  # It gives the recent trials in one state, or all.
    older: Older = field(default_factory=Older)
    seconds_left: float = math.inf
    seconds_given: float = math.inf  # This worker had this long when it began.
    workers: int = 1
    may_begin: bool = True  # This is false when a grid has no point left.
    reserved: Cost = field(default_factory=Cost)  # The search must leave this much for repeats.
    is_overtime: bool = False  # Nothing can end in time, so what runs now is for a later run to continue.

    @cached_property
    def curves(self) -> list[Curve]:
        """Return the trials that have begun, without the repeats."""
        return [curve for curve in self._begun if not curve.is_repeat]

    @cached_property
    def repeats(self) -> list[Curve]:
        return [curve for curve in self._begun if curve.is_repeat]

    @cached_property
    def trials_left(self) -> float:
        total = self.definition.total_trials or math.inf
        begun = self.older.count + sum(counts_as_trial(curve.trial) for curve in self.curves)
        return max(total - begun, 0) if self.may_begin and not self.definition.is_stopped else 0

    @cached_property
    def new_trial(self) -> Cost:
        """Return the most epochs that a new trial may take to its end, and its usual time."""
        epochs = self.definition.most_epochs or max([1, *(curve.epochs for curve in self.curves)])
        timed = [seconds for curve in self.curves if (seconds := curve.whole.seconds) > curve.start_seconds]
        return Cost(epochs, statistics.median(timed) if timed else 0)

    @property
    def seconds_for_a_draw(self) -> float:
        """Return the time that a new trial should end in. Only a study that promotes plans for that."""
        return self.seconds_left / _MARGIN if self.definition.promotes else math.inf

    @cached_property
    def _begun(self) -> list[Curve]:
        return [curve for curve in self.read(None) if curve.trial.state != TrialState.WAITING]


class Scheduler:
    """This base class cuts nothing: every trial runs to its end."""

    def next(self, view: StudyView) -> Choice:
        for curve in view.curves:
            if curve.is_paused and status_of(curve.trial) != Status.PRUNED:
                return curve
        return Next.NEW if view.trials_left and view.new_trial.within(self.left(view)) else Next.NOTHING

    def judge(self, curve: Curve, view: StudyView) -> Verdict:
        """Say whether to stop a trial that cannot be paused, after a report that is not its last."""
        return Verdict.CONTINUE

    def may_pause(self, curve: Curve) -> bool:
        """Return whether the trial may be paused at its latest report."""
        return False

    def granted(self, curve: Curve) -> int:
        """Return the step that an unfinished trial will reach without another decision to spend on it."""
        return curve.done if curve.trial.state.is_finished() else curve.length

    def surplus(self, view: StudyView, most: int) -> list[Curve]:
        """Return the paused trials to give up, so that at most this many keep a checkpoint."""
        return []

    def left(self, view: StudyView) -> Cost:
        """Return what there is to plan with, once the unfinished trials have had what they were granted."""

        def spent(curve: Curve) -> float:
            is_unfinished = curve.is_running or curve.is_paused
            # A trial that fails at once counts too, or a study of such trials would never end.
            return curve.cost(0, max(self.granted(curve) if is_unfinished else curve.done, 1)).epochs or 1

        epochs = math.inf
        if total := view.definition.total_epochs:
            epochs = total - view.older.epochs - sum(map(spent, view.curves + view.repeats))
        seconds = math.inf if view.is_overtime else view.seconds_left / _MARGIN
        return Cost(epochs - view.reserved.epochs, seconds - view.reserved.seconds)
