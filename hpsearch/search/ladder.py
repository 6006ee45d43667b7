"""The recovery ladder: from what happened to a trial's process, and what was tried, to what comes next.

The rungs that need no new process (split, recompute) are climbed inside it, in trial/passes.py.
"""

from dataclasses import dataclass
from enum import Enum, auto

from hpsearch.messages import Fault
from hpsearch.units import MB

MOST_STALLS = 4  # restarts in a row with no new checkpoint and nothing smaller to try
_WORKSPACE = 16 * MB  # what libraries may need beside the tensors that we count


class Rung(Enum):
    SHRINK = auto()  # a fresh process with a smaller budget
    RESTART = auto()  # a fresh process, as before
    WAIT = auto()
    HAND_OVER = auto()
    GIVE_UP = auto()
    FAIL = auto()
    STOP = auto()  # not the trial's fault: keep it, and end the run


@dataclass(frozen=True)
class Situation:
    fault: Fault
    can_shrink: bool
    stalls: int
    capacity: int  # the explicit limit, or the worker's share of the device
    room: int  # what neighbours left
    needed: int = 0  # by one example; 0 if unknown
    largest_peer: int = 0


def needs_estimate(fault: Fault, can_shrink: bool) -> bool:
    return not can_shrink and fault in (Fault.OUT_OF_MEMORY, Fault.AMBIGUOUS, Fault.KILLED, Fault.CRASHED)


def next_rung(now: Situation) -> Rung:
    if now.fault in (Fault.DISK_FULL, Fault.BAD_INPUT, Fault.NO_DEVICE):
        return Rung.STOP
    if now.fault is Fault.BUG:
        return Rung.FAIL
    if now.fault in (Fault.HUNG, Fault.DEVICE_LOST):
        return Rung.RESTART if now.stalls < MOST_STALLS else Rung.FAIL
    if now.can_shrink:
        return Rung.SHRINK

    refused = now.fault in (Fault.OUT_OF_MEMORY, Fault.OUT_OF_HOST_MEMORY)
    is_large = 2 * now.needed + _WORKSPACE > min(now.room, now.capacity)
    is_memory = refused or is_large
    if now.needed <= now.capacity:
        if is_memory and now.room < 0.9 * now.capacity:
            return Rung.WAIT
        if now.stalls < (1 if refused and is_large else MOST_STALLS):
            return Rung.RESTART
    if not is_memory:
        return Rung.FAIL
    return (
        Rung.HAND_OVER if now.largest_peer > now.capacity and now.largest_peer >= now.needed else Rung.GIVE_UP
    )
