"""What a trial shows of mistakes that would waste a search."""

import difflib
from collections.abc import Iterator

from torch import nn

from hpsearch.config.space import TRAINING, resolve, searched
from hpsearch.config.study import StudyConfig
from hpsearch.protocol.jobs import Coupling
from hpsearch.tasks.task import Task
from hpsearch.training.setup import Setup


def of_first_step(setup: Setup, model: nn.Module, coupling: Coupling) -> Iterator[str]:
    yield from filter(None, [unused_parameters(model), unread_parameters(setup), coupling.advice])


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


def of_slow_data(study: StudyConfig, loaders: int) -> str:
    if study.loader_workers is not None:
        remedy = f"Raise loader_workers from {study.loader_workers}, or leave it out"
    else:
        remedy = "Give each worker more cores" + ("" if loaders else ", for loaders")
    return (
        "Trials spend much of their time waiting for data (see data_wait_fraction). "
        f"{remedy}; or move work from the dataset's __getitem__ to the task's prepare."
    )
