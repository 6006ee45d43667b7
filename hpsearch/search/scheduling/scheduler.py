"""A scheduler answers two questions: what runs next, and whether a trial goes on.

The answers follow from their arguments alone, so benchmarks/replay runs the very code that the workers run.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from optuna.trial import TrialState

from hpsearch.protocol.events import Verdict
from hpsearch.search.curves import Cost, Curve
from hpsearch.storage.definition import Definition
from hpsearch.storage.status import Status, status_of
from hpsearch.storage.studies import begun_count

MOST_PAUSED = 16  # At most this many trials keep a checkpoint while they wait.


class Next(Enum):
    NEW = auto()
    NOTHING = auto()


@dataclass(frozen=True)
class StudyView:
    """This is a study as one worker sees it at one moment. Its trials are read only if they are asked for."""

    definition: Definition
    read: Callable[[TrialState | None], Sequence[Curve]]  # It gives the trials in one state, or all.
    seconds_left: float = math.inf
    seconds_given: float = math.inf  # This worker had this long when it began.
    may_begin: bool = True  # This is false when a grid has no point left.

    @cached_property
    def curves(self) -> list[Curve]:
        return [curve for curve in self.read(None) if curve.trial.state != TrialState.WAITING]

    @cached_property
    def trials_left(self) -> float:
        total = self.definition.total_trials or math.inf
        may_begin = self.may_begin and not self.definition.is_stopped
        return max(total - begun_count(curve.trial for curve in self.curves), 0) if may_begin else 0

    @cached_property
    def new_trial(self) -> Cost:
        """Return the most epochs that a new trial may take to its end, and its usual time."""
        epochs = self.definition.most_epochs or max([1, *(curve.epochs for curve in self.curves)])
        timed = [curve.whole.seconds for curve in self.curves if curve.step_seconds]
        return Cost(epochs, statistics.median(timed) if timed else 0)


class Scheduler:
    """This base class cuts nothing: every trial runs to its end, and a timeout merely interrupts it."""

    def next(self, view: StudyView) -> Curve | Next:
        """Return a paused trial to go on with, or say whether to begin a new one."""
        for curve in view.curves:
            if curve.is_paused and status_of(curve.trial) != Status.PRUNED:
                return curve
        fits = view.new_trial.within(Cost(self.epochs_left(view), math.inf))
        return Next.NEW if view.trials_left and fits else Next.NOTHING

    def judge(self, curve: Curve, view: StudyView) -> Verdict:
        """Decide what becomes of the trial after a report that is not its last."""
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

    def time_left(self, view: StudyView) -> float:
        """Return the seconds that the scheduler plans with."""
        return math.inf

    def epochs_left(self, view: StudyView) -> float:
        """Return the epochs that remain once the unfinished trials have had what they were granted."""
        if (total := view.definition.total_epochs) is None:
            return math.inf

        def spent(curve: Curve) -> float:
            is_unfinished = curve.is_running or curve.is_paused
            # A trial that fails at once counts too, or a study of such trials would never end.
            return curve.cost(0, max(self.granted(curve) if is_unfinished else curve.done, 1)).epochs or 1

        return total - sum(map(spent, view.curves))
