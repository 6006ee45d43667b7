"""A trial tells its user, once each, of mistakes that would waste a search and of what splitting changes."""

import difflib
import math

from torch import nn

from hpsearch.config.space import TRAINING, resolve, searched
from hpsearch.config.study import StudyConfig
from hpsearch.paging import advice
from hpsearch.protocol.events import Attributes
from hpsearch.protocol.jobs import Coupling
from hpsearch.tasks.task import defines
from hpsearch.training.setup import Setup

# The user is told once waiting for data exceeds both this share of the time and these seconds.
_STARVED, _NOTABLE_WAIT = 0.3, 3


class Notices:
    def __init__(self, setup: Setup, coupling: Coupling, model: nn.Module) -> None:
        self._is_mostly_state = advice.is_mostly_state(model, setup.runtime.limit)
        self._setup, self._reporter, self._coupling = setup, setup.reporter, coupling
        self._has_stepped = self._is_paged = self._is_marked = self._is_starved = False

    def after_gradient(self, model: nn.Module) -> None:
        if self._has_stepped:
            return
        self._has_stepped = True
        mistakes = [unused_parameters(model), unread_parameters(self._setup), self._coupling.advice]
        for mistake in filter(None, [*mistakes, self._unheeded_bound()]):
            self._reporter.note(mistake, warning=True)

    def mark(self) -> None:
        if not self._is_marked:
            self._is_marked, cause = True, self._coupling.cause or self._coupling.draws
            self._reporter.send(Attributes(values={"answer_may_differ": cause}))
            self._reporter.note(advice.marked(cause), warning=True)

    def of_paging(self) -> None:
        if (paged := self._setup.runtime.paged()).most:
            self._reporter.send(paged)
        if paged.most and not self._is_paged:
            self._is_paged = True
            self._reporter.note(self._faster_than_paging(), warning=True)

    def _faster_than_paging(self) -> str:
        coupling, task = self._coupling, self._setup.task
        if self._is_mostly_state:
            return advice.LARGE_STATE
        if coupling.draws and not coupling.cause:
            return advice.of("draw from each example's own seed, as hpsearch.example_dropout does")
        if not defines(task, "recomputable"):
            return advice.of("name the model's blocks in the task's recomputable")
        return advice.of("lower batch_size" if coupling.cause else "shorten the longest examples")

    def _unheeded_bound(self) -> str | None:
        study = self._setup.job.config
        is_below = (study.max_micro_batch or math.inf) < self._setup.schedule.batch_size
        if not (is_below and self._coupling.in_training) or study.split_steps == "always":
            return None
        return (
            f"Steps stay whole in spite of max_micro_batch, since {self._coupling.cause} would make a split "
            'change the answer; split_steps = "always" splits them all the same.'
        )

    def of_waiting(self, waited: float, seconds: float, loaders: int) -> None:
        if not self._is_starved and waited > max(_STARVED * seconds, _NOTABLE_WAIT):
            self._is_starved = True
            self._reporter.note(_slow_data(self._setup.job.config, loaders), warning=True)


def unused_parameters(model: nn.Module) -> str | None:
    """After a backward pass, return a warning that names any trainable parameters without a gradient."""
    trainable = {name: value for name, value in model.named_parameters() if value.requires_grad}
    names = [name for name, value in trainable.items() if value.grad is None]
    if not names:
        return None
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return (
        f"{len(names)} of {len(trainable)} trainable parameters get no gradient: {listed}. "
        "Look for no_grad, detach or a layer that forward does not call."
    )


def unread_parameters(setup: Setup) -> str | None:
    """Return a warning that names any searched parameters which neither the task nor the loop has read."""
    job, schedule = setup.job, setup.schedule
    if not defines(setup.task, "learning_rate_scheduler"):
        schedule.rate(schedule.steps - 1)  # Some parameters are read only after the warm-up.
    unread = sorted(
        searched(resolve(job.description.parameters, job.config.params)).keys() - setup.params.read
    )
    if not unread:
        return None
    hints = [f" For {name}, did you mean {meant}?" for name in unread if (meant := _meant(name))]
    found = f"Searched, but not read in a trial: {', '.join(unread)}."
    return f"{found} Use each in the task, or fix it in [params].{''.join(hints)}"


def _meant(name: str) -> str | None:
    if name in TRAINING:
        return None
    by_initials = {"".join(word[0] for word in known.split("_")): known for known in TRAINING}
    return by_initials.get(name.lower()) or next(iter(difflib.get_close_matches(name, TRAINING, n=1)), None)


def _slow_data(study: StudyConfig, loaders: int) -> str:
    if study.loader_workers is not None:
        remedy = f"Raise loader_workers from {study.loader_workers}, or leave it out"
    else:
        remedy = "Give each worker more cores" + ("" if loaders else ", for loaders")
    return (
        "Trials spend much of their time waiting for data (see data_wait_fraction). "
        f"{remedy}; or move work from the dataset's __getitem__ to the task's prepare."
    )
