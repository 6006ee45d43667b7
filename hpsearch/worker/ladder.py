"""The recovery ladder: from what happened to a trial's process, and what was tried, to what comes next.

The rungs that need no new process (split, recompute, spill) are climbed inside it, in training/passes.py.
"""

from dataclasses import dataclass
from enum import Enum, auto

from hpsearch.protocol.events import Fault
from hpsearch.util.units import MB

MOST_STALLS = 4  # restarts in a row with no new checkpoint and nothing smaller to try
MOST_WAITS = 36  # about an hour
_WORKSPACE = 16 * MB  # what libraries may need beside the tensors that we count
# A GPU can have room for a context and none for cuDNN, whose error does not say so.
_FOR_LIBRARIES = 1024 * MB


class Rung(Enum):
    SHRINK = auto()  # a fresh process with a smaller budget
    RESTART = auto()  # a fresh process, as before
    WAIT = auto()
    HAND_OVER = auto()
    SPLIT = auto()  # steps that should stay whole, and mark the trial
    GIVE_UP = auto()
    FAIL = auto()
    RETIRE = auto()  # the device's fault: keep the trial, and go on without the device
    STOP = auto()  # not the trial's fault: keep it, and end the run


@dataclass(frozen=True)
class Situation:
    fault: Fault
    can_shrink: bool
    stalls: int
    capacity: int  # the explicit limit, or the worker's share of the device
    room: int  # what neighbours left
    needed: int = 0  # by the least that cannot be cut, as estimated; 0 if unknown
    requested: int = 0  # the allocation that was refused
    waits: int = 0
    has_fitted: bool = False  # the probe has passed on this device
    largest_peer: int = 0
    can_split: bool = False
    starting_gpu: bool = False  # so none of the trial's own code has run
    has_completed_others: bool = False  # this device, in this study
    retirements: int = 0  # devices that were taken out while they had this trial


def next_rung(now: Situation) -> Rung:
    if now.fault in (Fault.DISK_FULL, Fault.BAD_INPUT):
        return Rung.STOP
    if now.fault in (Fault.NO_DEVICE, Fault.BROKEN_DEVICE):
        return Rung.RETIRE
    if now.fault is Fault.UNSUITED_DEVICE:
        return Rung.FAIL if _trial_to_blame(now) else Rung.RETIRE
    if now.starting_gpu:
        if now.fault is Fault.OUT_OF_MEMORY or (now.fault is Fault.AMBIGUOUS and now.room < _FOR_LIBRARIES):
            return Rung.WAIT
        return Rung.RESTART if now.stalls < MOST_STALLS else Rung.RETIRE
    if now.fault is Fault.BUG:
        return Rung.FAIL
    if now.fault in (Fault.HUNG, Fault.DEVICE_LOST):
        return Rung.RESTART if now.stalls < MOST_STALLS else Rung.FAIL
    if now.can_shrink:
        return Rung.SHRINK

    refused = now.fault in (Fault.OUT_OF_MEMORY, Fault.OUT_OF_HOST_MEMORY)
    too_large = now.requested > now.capacity or (now.needed > now.capacity and not now.has_fitted)
    is_tight = now.needed > 0 and 2 * now.needed + _WORKSPACE > min(now.room, now.capacity)
    if not too_large and _neighbours_to_blame(now, refused, is_tight):
        return Rung.WAIT
    restarts = MOST_STALLS
    if refused and too_large:
        restarts = 0
    elif refused and not now.has_fitted and (is_tight or not now.needed):  # nothing suggests that it can fit
        restarts = 1
    if now.stalls < restarts:
        return Rung.RESTART
    if not (refused or is_tight):
        return Rung.SPLIT if now.can_split and now.fault is Fault.AMBIGUOUS else Rung.FAIL
    larger_would_do = now.largest_peer > now.capacity and now.largest_peer >= max(now.needed, now.requested)
    if larger_would_do:
        return Rung.HAND_OVER
    return Rung.SPLIT if now.can_split else Rung.GIVE_UP


def _trial_to_blame(now: Situation) -> bool:
    """One trial may need a kernel that no card has, and must not take out one after another."""
    is_last_chance = now.retirements > 0 or not now.largest_peer
    return not now.starting_gpu and (now.retirements >= 3 or (now.has_completed_others and is_last_chance))


def _neighbours_to_blame(now: Situation, refused: bool, is_tight: bool) -> bool:
    """Some memory is always taken, so without an estimate that points to them we wait only so long."""
    left = now.room / now.capacity
    if is_tight:
        return left < 0.9
    return refused and (left < 0.25 or (left < 0.75 and now.waits < MOST_WAITS))
