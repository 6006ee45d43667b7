import pytest

from hpsearch.protocol.events import Fault
from hpsearch.worker.ladder import MOST_STALLS, MOST_WAITS, Rung, Situation, next_rung

GB = 2**30
OOM, UNSUITED, SPENT = Fault.OUT_OF_MEMORY, Fault.UNSUITED_DEVICE, {"stalls": MOST_STALLS}


@pytest.mark.parametrize(
    ("fault", "facts", "rung"),
    [
        (OOM, {"can_shrink": True}, Rung.SHRINK),
        (Fault.AMBIGUOUS, {"can_shrink": True} | SPENT, Rung.SHRINK),
        (Fault.KILLED, {"can_shrink": True}, Rung.RESTART),
        (Fault.KILLED, {"can_shrink": True, "stalls": 1}, Rung.SHRINK),
        (Fault.CRASHED, {"can_shrink": True}, Rung.SHRINK),
        # Nothing is smaller.
        (OOM, {"can_page": True}, Rung.PAGE),
        (OOM, {"can_page": True, "can_shrink": True}, Rung.SHRINK),
        (OOM, {"can_page": True, "room": GB, "largest_peer": 40 * GB}, Rung.PAGE),
        (OOM, {"can_page": True, "requested": 9 * GB}, Rung.GIVE_UP),
        (Fault.OUT_OF_HOST_MEMORY, {"can_page": True}, Rung.RESTART),
        (Fault.INEXACT_SPLIT, {"can_shrink": True}, Rung.KEEP_WHOLE),
        (OOM, {"needed": 20 * GB}, Rung.GIVE_UP),
        (OOM, {"needed": 0, "has_fitted": True}, Rung.GIVE_UP),
        (OOM, {}, Rung.RESTART),
        (OOM, {"stalls": 1, "has_fitted": True}, Rung.RESTART),
        (OOM, {"stalls": 1, "was_roomy": True}, Rung.RESTART),
        (OOM, {"stalls": 1}, Rung.GIVE_UP),
        (OOM, {"requested": 9 * GB, "room": GB}, Rung.GIVE_UP),
        (Fault.OUT_OF_HOST_MEMORY, SPENT, Rung.GIVE_UP),
        # A neighbour is never the trial's fault, but waiting for it may be pointless.
        (OOM, {"needed": 7 * GB, "room": GB} | SPENT, Rung.WAIT),
        (OOM, {"room": 0, "waits": MOST_WAITS}, Rung.WAIT),
        (OOM, {"room": 5 * GB} | SPENT, Rung.WAIT),
        (OOM, {"room": 5 * GB, "waits": MOST_WAITS} | SPENT, Rung.GIVE_UP),
        (OOM, {"room": 7 * GB} | SPENT, Rung.GIVE_UP),
        (OOM, {"needed": 20 * GB, "room": GB}, Rung.GIVE_UP),
        (Fault.CRASHED, {"room": 5 * GB} | SPENT, Rung.FAIL),
        # A larger device.
        (OOM, {"needed": 20 * GB, "largest_peer": 40 * GB}, Rung.HAND_OVER),
        (OOM, {"needed": 20 * GB, "largest_peer": 16 * GB}, Rung.GIVE_UP),
        (OOM, {"largest_peer": 8 * GB} | SPENT, Rung.GIVE_UP),
        # An unclear end may be about memory.
        (Fault.AMBIGUOUS, {"can_page": True}, Rung.PAGE),
        (Fault.AMBIGUOUS, {}, Rung.RESTART),
        (Fault.AMBIGUOUS, SPENT, Rung.FAIL),
        (Fault.KILLED, {"can_page": True}, Rung.RESTART),
        (Fault.KILLED, {"can_page": True, "stalls": 1}, Rung.PAGE),
        (Fault.KILLED, SPENT, Rung.FAIL),
        # Not memory.
        (Fault.HUNG, {"can_shrink": True}, Rung.RESTART),
        (Fault.HUNG, SPENT, Rung.FAIL),
        (Fault.DEVICE_LOST, {}, Rung.RESTART),
        (Fault.DEVICE_LOST, SPENT, Rung.FAIL),
        (Fault.BUG, {"can_shrink": True}, Rung.FAIL),
        (Fault.DISK_FULL, {"can_shrink": True}, Rung.STOP),
        (Fault.BAD_STUDY, {}, Rung.STOP),
        (Fault.BAD_INPUT, {}, Rung.FAIL),
        # The device's fault, or its neighbours'.
        (Fault.NO_DEVICE, {}, Rung.RETIRE),
        (Fault.BROKEN_DEVICE, {"can_shrink": True}, Rung.RETIRE),
        (UNSUITED, {}, Rung.RETIRE),
        (UNSUITED, {"retirements": 2, "largest_peer": GB}, Rung.RETIRE),
        (UNSUITED, {"retirements": 3}, Rung.FAIL),
        (UNSUITED, {"retirements": 3, "starting_gpu": True}, Rung.RETIRE),
        (UNSUITED, {"has_completed_others": True, "largest_peer": GB}, Rung.RETIRE),
        (UNSUITED, {"has_completed_others": True, "largest_peer": GB, "retirements": 1}, Rung.FAIL),
        (UNSUITED, {"has_completed_others": True}, Rung.FAIL),
        (OOM, {"starting_gpu": True, "capacity": GB // 10, "room": GB // 4} | SPENT, Rung.WAIT),
        (Fault.AMBIGUOUS, {"starting_gpu": True, "room": GB // 4} | SPENT, Rung.WAIT),
        (Fault.AMBIGUOUS, {"starting_gpu": True}, Rung.RESTART),
        (Fault.AMBIGUOUS, {"starting_gpu": True} | SPENT, Rung.RETIRE),
        (Fault.BUG, {"starting_gpu": True} | SPENT, Rung.RETIRE),
    ],
)
def test_next_rung(fault, facts, rung):
    usual = {"can_shrink": False, "stalls": 0, "capacity": 8 * GB, "room": 8 * GB}
    assert next_rung(Situation(fault, **usual | facts)) is rung
