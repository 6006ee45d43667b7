"""What a trial tells its user, once each: mistakes that would waste a search, and what splitting changes."""

import difflib

from torch import nn

from hpsearch.config.space import TRAINING, resolve, searched
from hpsearch.config.study import StudyConfig
from hpsearch.protocol.events import Attributes
from hpsearch.protocol.jobs import Coupling
from hpsearch.tasks.task import Task
from hpsearch.training.setup import Setup

# The share of its time, and the seconds, from which waiting for data is told.
_STARVED, _NOTABLE_WAIT = 0.3, 3


class Notices:
    def __init__(self, setup: Setup, coupling: Coupling) -> None:
        self._setup, self._reporter, self._coupling = setup, setup.reporter, coupling
        self._has_stepped = self._has_split = self._is_marked = self._is_starved = False

    def after_gradient(self, model: nn.Module, *, is_split: bool) -> None:
        coupling = self._coupling
        if not self._has_stepped:
            self._has_stepped = True
            mistakes = [unused_parameters(model), unread_parameters(self._setup), coupling.advice]
            for mistake in filter(None, mistakes):
                self._reporter.note(mistake, warning=True)
        if is_split and coupling.in_training:
            self.mark()
        elif is_split and coupling.draws and not self._has_split:
            self._has_split = True
            self._reporter.send(Attributes(values={"random_draws_differ": coupling.draws}))
            self._reporter.note(
                f"Steps are split, so {coupling.draws} differ, as they would with another seed."
            )

    def mark(self) -> None:
        if not self._is_marked:
            self._is_marked, cause = True, self._coupling.cause
            self._reporter.send(Attributes(values={"answer_may_differ": cause}))
            text = f"Batches are split in spite of {cause}. Such trials are marked: their answer may differ."
            self._reporter.note(text, warning=True)

    def of_waiting(self, waited: float, seconds: float, loaders: int) -> None:
        if not self._is_starved and waited > max(_STARVED * seconds, _NOTABLE_WAIT):
            self._is_starved = True
            self._reporter.note(_slow_data(self._setup.job.config, loaders), warning=True)


def unused_parameters(model: nn.Module) -> str | None:
    """After a backward pass, a warning that names the trainable parameters without a gradient."""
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
    """A warning that names the searched parameters which neither the task nor the loop has looked at."""
    job, schedule = setup.job, setup.schedule
    if type(setup.task).learning_rate_scheduler is Task.learning_rate_scheduler:
        schedule.rate(schedule.steps - 1)  # some are read only after the warm-up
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
