import pytest

from hpsearch.protocol.events import Fault
from hpsearch.worker.ladder import MOST_STALLS, MOST_WAITS, Remedy, Situation, next_remedy

GB = 2**30
OOM, UNSUITED, SPENT = Fault.OUT_OF_MEMORY, Fault.UNSUITED_DEVICE, {"stalls": MOST_STALLS}


@pytest.mark.parametrize(
    ("fault", "facts", "rung"),
    [
        (OOM, {"can_shrink": True}, Remedy.SHRINK),
        (Fault.AMBIGUOUS, {"can_shrink": True} | SPENT, Remedy.SHRINK),
        (Fault.KILLED, {"can_shrink": True}, Remedy.RESTART),
        (Fault.KILLED, {"can_shrink": True, "stalls": 1}, Remedy.SHRINK),
        (Fault.CRASHED, {"can_shrink": True}, Remedy.SHRINK),
        # Nothing is smaller.
        (OOM, {"can_page": True}, Remedy.PAGE),
        (OOM, {"can_page": True, "can_shrink": True}, Remedy.SHRINK),
        (OOM, {"can_page": True, "room": GB, "largest_peer": 40 * GB}, Remedy.PAGE),
        (OOM, {"can_page": True, "requested": 9 * GB}, Remedy.GIVE_UP),
        (Fault.OUT_OF_HOST_MEMORY, {"can_page": True}, Remedy.RESTART),
        (Fault.INEXACT_SPLIT, {"can_shrink": True}, Remedy.KEEP_WHOLE),
        (OOM, {"needed": 20 * GB}, Remedy.GIVE_UP),
        (OOM, {"needed": 0, "has_fitted": True}, Remedy.GIVE_UP),
        (OOM, {}, Remedy.RESTART),
        (OOM, {"stalls": 1, "has_fitted": True}, Remedy.RESTART),
        (OOM, {"stalls": 1, "was_roomy": True}, Remedy.RESTART),
        (OOM, {"stalls": 1}, Remedy.GIVE_UP),
        (OOM, {"requested": 9 * GB, "room": GB}, Remedy.GIVE_UP),
        (Fault.OUT_OF_HOST_MEMORY, SPENT, Remedy.GIVE_UP),
        # A neighbour is never the trial's fault, but waiting for it may be pointless.
        (OOM, {"needed": 7 * GB, "room": GB} | SPENT, Remedy.WAIT),
        (OOM, {"room": 0, "waits": MOST_WAITS}, Remedy.WAIT),
        (OOM, {"room": 5 * GB} | SPENT, Remedy.WAIT),
        (OOM, {"room": 5 * GB, "waits": MOST_WAITS} | SPENT, Remedy.GIVE_UP),
        (OOM, {"room": 7 * GB} | SPENT, Remedy.GIVE_UP),
        (OOM, {"needed": 20 * GB, "room": GB}, Remedy.GIVE_UP),
        (Fault.CRASHED, {"room": 5 * GB} | SPENT, Remedy.FAIL),
        # A larger device.
        (OOM, {"needed": 20 * GB, "largest_peer": 40 * GB}, Remedy.HAND_OVER),
        (OOM, {"needed": 20 * GB, "largest_peer": 16 * GB}, Remedy.GIVE_UP),
        (OOM, {"largest_peer": 8 * GB} | SPENT, Remedy.GIVE_UP),
        # An unclear end may be about memory.
        (Fault.AMBIGUOUS, {"can_page": True}, Remedy.PAGE),
        (Fault.AMBIGUOUS, {}, Remedy.RESTART),
        (Fault.AMBIGUOUS, SPENT, Remedy.FAIL),
        (Fault.KILLED, {"can_page": True}, Remedy.RESTART),
        (Fault.KILLED, {"can_page": True, "stalls": 1}, Remedy.PAGE),
        (Fault.KILLED, SPENT, Remedy.FAIL),
        # Not memory.
        (Fault.HUNG, {"can_shrink": True}, Remedy.RESTART),
        (Fault.HUNG, SPENT, Remedy.FAIL),
        (Fault.DEVICE_LOST, {}, Remedy.RESTART),
        (Fault.DEVICE_LOST, SPENT, Remedy.FAIL),
        (Fault.BUG, {"can_shrink": True}, Remedy.FAIL),
        (Fault.DISK_FULL, {"can_shrink": True}, Remedy.STOP),
        (Fault.BAD_STUDY, {}, Remedy.STOP),
        (Fault.BAD_INPUT, {}, Remedy.FAIL),
        # The device's fault, or its neighbours'.
        (Fault.NO_DEVICE, {}, Remedy.RETIRE),
        (Fault.BROKEN_DEVICE, {"can_shrink": True}, Remedy.RETIRE),
        (UNSUITED, {}, Remedy.RETIRE),
        (UNSUITED, {"retirements": 2, "largest_peer": GB}, Remedy.RETIRE),
        (UNSUITED, {"retirements": 3}, Remedy.FAIL),
        (UNSUITED, {"retirements": 3, "starting_gpu": True}, Remedy.RETIRE),
        (UNSUITED, {"has_completed_others": True, "largest_peer": GB}, Remedy.RETIRE),
        (UNSUITED, {"has_completed_others": True, "largest_peer": GB, "retirements": 1}, Remedy.FAIL),
        (UNSUITED, {"has_completed_others": True}, Remedy.FAIL),
        (OOM, {"starting_gpu": True, "capacity": GB // 10, "room": GB // 4} | SPENT, Remedy.WAIT),
        (Fault.AMBIGUOUS, {"starting_gpu": True, "room": GB // 4} | SPENT, Remedy.WAIT),
        (Fault.AMBIGUOUS, {"starting_gpu": True}, Remedy.RESTART),
        (Fault.AMBIGUOUS, {"starting_gpu": True} | SPENT, Remedy.RETIRE),
        (Fault.BUG, {"starting_gpu": True} | SPENT, Remedy.RETIRE),
    ],
)
def test_next_rung(fault, facts, remedy):
    usual = {"can_shrink": False, "stalls": 0, "capacity": 8 * GB, "room": 8 * GB}
    assert next_remedy(Situation(fault, **usual | facts)) is remedy
