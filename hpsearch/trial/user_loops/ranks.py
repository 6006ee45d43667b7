"""A callback acts once for all ranks of `torch.distributed`. Without ranks, each of these is a plain call."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch.distributed as dist

from hpsearch.trial.user_loops.trial import Trial

Result = TypeVar("Result")


def rank() -> int:
    return dist.get_rank() if count() > 1 else 0


def count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def on_first_rank(action: Callable[[], Result]) -> Result:
    """Call `action` in rank 0 alone. Every rank must call this, and gets its result or its exception."""
    if count() == 1:
        return action()
    outcome = [None if rank() else attempted(action)]
    dist.broadcast_object_list(outcome)
    return result_of(outcome[0])  # type: ignore[no-any-return]


def gathered(value: Result) -> list[Result]:
    """Return each rank's value. Every rank must call this, and none returns before all have."""
    values = [value] * count()
    if values[1:]:
        dist.all_gather_object(values, value)
    return values


def count_a_training(trial: Trial) -> None:
    on_first_rank(lambda: setattr(trial, "trainings_ended", trial.trainings_ended + 1))


def attempted(action: Callable[[], Any]) -> tuple[Any, BaseException | None]:
    try:
        return action(), None
    except BaseException as error:
        return None, error


def result_of(outcome: Any) -> Any:
    value, error = outcome
    if error:
        raise error
    return value
