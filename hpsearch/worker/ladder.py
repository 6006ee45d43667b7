"""The ladder chooses a remedy, from what happened to a trial's process and what has been tried.

The remedies that need no new process are applied inside the process, in training/step/passes.py.
"""

from dataclasses import dataclass
from enum import Enum, auto

from hpsearch.protocol.events import Fault
from hpsearch.util.units import MB

MOST_STALLS = 4  # This many restarts in a row may bring no new checkpoint and nothing smaller to try.
MOST_WAITS = 36  # These take about an hour.
# A GPU can have room for a context and none for cuDNN, whose error does not say so.
_FOR_LIBRARIES = 1024 * MB


class Remedy(Enum):
    SHRINK = auto()  # Start a fresh process with a smaller budget.
    KEEP_WHOLE = auto()  # Start a fresh process that is paged, and splits no batch.
    PAGE = auto()  # Start a fresh process that is paged, or paged more strictly.
    RESTART = auto()  # Start a fresh process, as before.
    WAIT = auto()
    HAND_OVER = auto()
    GIVE_UP = auto()
    FAIL = auto()
    RETIRE = auto()  # The device is at fault: keep the trial, and go on without the device.
    STOP = auto()  # The trial is not at fault: keep it, and end the run.


@dataclass(frozen=True)
class Situation:
    fault: Fault
    can_shrink: bool
    stalls: int
    capacity: int  # This is the explicit limit, or the worker's share of the device.
    room: int  # Neighbours left this much.
    most_stalls: int = MOST_STALLS
    can_page: bool = False  # The next process could be paged more than this one was.
    needed: int | None = None  # If paging gave up, this much would do; 0 means that the level below is full.
    requested: int = 0  # An allocation of this size was refused.
    was_roomy: bool = False  # That allocation should have fitted twice over, so its refusal was chance.
    waits: int = 0
    has_fitted: bool = False  # The probe has passed on this device.
    largest_peer: int = 0
    starting_gpu: bool = False  # A GPU was starting, so none of the trial's own code has run.
    has_completed_others: bool = False  # This device has run other trials of this study.
    retirements: int = 0  # This many devices were taken out while they had this trial.


def next_remedy(now: Situation) -> Remedy:
    if now.fault in (Fault.DISK_FULL, Fault.BAD_STUDY):
        return Remedy.STOP
    if now.fault in (Fault.NO_DEVICE, Fault.BROKEN_DEVICE):
        return Remedy.RETIRE
    if now.fault is Fault.UNSUITED_DEVICE:
        return Remedy.FAIL if _trial_to_blame(now) else Remedy.RETIRE
    if now.starting_gpu:
        if now.fault is Fault.OUT_OF_MEMORY or (now.fault is Fault.AMBIGUOUS and now.room < _FOR_LIBRARIES):
            return Remedy.WAIT
        return Remedy.RESTART if now.stalls < MOST_STALLS else Remedy.RETIRE
    if now.fault in (Fault.BUG, Fault.BAD_INPUT):
        return Remedy.FAIL
    if now.fault in (Fault.HUNG, Fault.DEVICE_LOST):
        return Remedy.RESTART if now.stalls < MOST_STALLS else Remedy.FAIL
    if now.fault is Fault.INEXACT_SPLIT:
        return Remedy.KEEP_WHOLE
    # Most kills are chance, and a smaller micro-batch would round otherwise.
    if now.can_shrink and not (now.fault is Fault.KILLED and now.stalls == 0):
        return Remedy.SHRINK

    refused = now.fault in (Fault.OUT_OF_MEMORY, Fault.OUT_OF_HOST_MEMORY)
    needed = max(now.needed or 0, now.requested)
    too_large = needed > now.capacity
    # A death may come of memory too. Paging changes no result, so a second one is reason enough to try it.
    suggests_memory = now.fault in (Fault.OUT_OF_MEMORY, Fault.AMBIGUOUS) or (not refused and now.stalls == 1)
    if now.can_page and suggests_memory and not too_large:
        return Remedy.PAGE
    if refused and not too_large and _neighbours_to_blame(now):
        return Remedy.WAIT
    restarts = now.most_stalls
    if refused and (too_large or now.needed is not None):
        restarts = 0
    elif refused and not (now.has_fitted or now.was_roomy):  # Nothing suggests that it can fit.
        restarts = 1
    if now.stalls < restarts:
        return Remedy.RESTART
    if not refused:
        return Remedy.FAIL
    return (
        Remedy.HAND_OVER if now.largest_peer > now.capacity and now.largest_peer >= needed else Remedy.GIVE_UP
    )


def _trial_to_blame(now: Situation) -> bool:
    """One trial may need a kernel that no card has, and must not take out one after another."""
    is_last_chance = now.retirements > 0 or not now.largest_peer
    return not now.starting_gpu and (now.retirements >= 3 or (now.has_completed_others and is_last_chance))


def _neighbours_to_blame(now: Situation) -> bool:
    """Some memory is always taken, so wait only so long, unless the pager's figure points to neighbours."""
    left = now.room / now.capacity
    if now.needed:
        return left < 0.9
    return left < 0.25 or (left < 0.75 and now.waits < MOST_WAITS)
