"""This module infers the memory that a trial needs from what other trials have shown."""

import math
from collections.abc import Callable, Iterable, Sequence

from optuna.trial import FrozenTrial

from hpsearch.config.space import Params, fixed
from hpsearch.protocol.jobs import Device, MemoryFindings, Paging
from hpsearch.storage.definition import Definition
from hpsearch.storage.leases import PAGING, PROBED
from hpsearch.storage.status import Status, status_of
from hpsearch.util.units import MB

_SLOWEST = 100
_LENGTHS = ("epochs", "steps", "seed")  # These whole numbers take no memory.


def at_least_as_large(one: Params, other: Params, definition: Definition) -> bool:
    """Return whether `one` surely needs as much memory as `other`."""
    ordered = definition.description.size_parameters
    # Of the training parameters, only the optimizer changes what one example needs.
    sizeless = set(definition.description.training_parameters) - {"optimizer"}
    for name in [*ordered, "optimizer"] if ordered else other.keys() - sizeless:
        mine, theirs = one.get(name), other.get(name)
        if name in ordered and isinstance(mine, int | float) and isinstance(theirs, int | float):
            if mine < theirs:
                return False
        elif mine != theirs:
            return False
    return True


def unfit(trials: Iterable[FrozenTrial], definition: Definition, capacity: int) -> Callable[[Params], bool]:
    """Return a test for parameters that are at least as large as a trial that did not fit in `capacity`."""
    failures = [
        (fixed(definition.space) | trial.params, trial.user_attrs.get("too_large") == "batch")
        for trial in trials
        if status_of(trial) == Status.DOES_NOT_FIT
        and trial.user_attrs.get("memory_limit_mb", 0) >= round(capacity / MB, 1)
    ]
    return lambda params: any(
        at_least_as_large(params, other, definition) and not (by_batch and _batch(params) < _batch(other))
        for other, by_batch in failures
    )


def _batch(params: Params) -> float:
    return size if isinstance(size := params.get("batch_size"), int) else math.inf


def lesson(findings: MemoryFindings, device: Device, precision: str) -> dict[str, object]:
    return {"setting": _setting(device, precision), "fits": findings.fits, "fails": findings.fails}


def bounds(
    trials: Sequence[FrozenTrial], params: Params, definition: Definition, device: Device
) -> MemoryFindings:
    """What fitted a larger model fits this one, and what failed a smaller one fails."""
    fits, fails = [0], []
    for trial in trials:
        taught = trial.system_attrs.get(PROBED)
        if taught and taught["setting"] == _setting(device, definition.config.precision):
            theirs = fixed(definition.space) | trial.params
            if at_least_as_large(theirs, params, definition):
                fits.append(taught["fits"])
            if taught["fails"] and at_least_as_large(params, theirs, definition):
                fails.append(taught["fails"])
    paged = _paged_and_no_larger(trials, params, definition, device.capacity)
    starts = [Paging(**trial.system_attrs[PAGING]) for trial in paged if PAGING in trial.system_attrs]
    paging = (
        max(starts, key=lambda one: one.patience, default=None)
        if definition.config.paging == "auto"
        else None
    )
    return MemoryFindings(fits=max(fits), failed_elsewhere=min(fails, default=None), paging=paging)


def slowdown(
    trials: Sequence[FrozenTrial], definition: Definition, capacity: int
) -> Callable[[Params], float]:
    """Return a guess at how many times as long paging makes a trial, from trials that were no larger."""

    def of(trial: FrozenTrial) -> float:
        paging = trial.user_attrs.get("paging_seconds", 0)
        whole = trial.user_attrs.get("train_seconds") or (trial.duration and trial.duration.total_seconds())
        return float(whole / max(whole - paging, whole / _SLOWEST)) if whole else 1

    trials = [trial for trial in trials if "paged_mb" in trial.user_attrs]
    return lambda params: max(map(of, _paged_and_no_larger(trials, params, definition, capacity)), default=1)


def _paged_and_no_larger(
    trials: Iterable[FrozenTrial], params: Params, definition: Definition, capacity: int
) -> list[FrozenTrial]:
    """Take whole numbers for sizes unless a task names its own, since a wrong guess costs little here."""

    def is_no_larger(other: Params) -> bool:
        if definition.description.size_parameters:
            return at_least_as_large(params, other, definition) and _batch(params) >= _batch(other)
        return all(
            mine >= theirs
            if isinstance(mine := params.get(name), int) and isinstance(theirs, int)
            else mine == theirs
            for name, theirs in other.items()
            if not isinstance(theirs, float) and name not in _LENGTHS
        )

    return [
        trial
        for trial in trials
        if "paged_mb" in trial.user_attrs
        and trial.user_attrs.get("memory_limit_mb", 0) >= round(capacity / MB, 1)
        and is_no_larger(fixed(definition.space) | trial.params)
    ]


def _setting(device: Device, precision: str) -> str:
    return f"{device.name} {device.capacity} {precision}"
