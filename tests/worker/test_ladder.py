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
        (Fault.KILLED, {"can_shrink": True}, Rung.SHRINK),
        (Fault.CRASHED, {"can_shrink": True}, Rung.SHRINK),
        # One example alone did not fit.
        (OOM, {"needed": 20 * GB}, Rung.GIVE_UP),
        (OOM, {"needed": 7 * GB}, Rung.RESTART),
        (OOM, {"needed": 7 * GB, "stalls": 1}, Rung.GIVE_UP),
        (OOM, {"needed": GB, "stalls": 1}, Rung.RESTART),
        (OOM, {}, Rung.RESTART),
        (OOM, {"needed": 20 * GB, "stalls": 1, "has_fitted": True}, Rung.RESTART),
        (OOM, {"stalls": 1}, Rung.GIVE_UP),
        (OOM, {"requested": 9 * GB, "room": GB}, Rung.GIVE_UP),
        (Fault.OUT_OF_HOST_MEMORY, SPENT, Rung.GIVE_UP),
        # A neighbour is never the trial's fault, but waiting for it may be pointless.
        (OOM, {"needed": 7 * GB, "room": GB} | SPENT, Rung.WAIT),
        (OOM, {"room": 0, "waits": MOST_WAITS}, Rung.WAIT),
        (OOM, {"room": 5 * GB} | SPENT, Rung.WAIT),
        (OOM, {"room": 5 * GB, "waits": MOST_WAITS} | SPENT, Rung.GIVE_UP),
        (OOM, {"room": 7 * GB} | SPENT, Rung.GIVE_UP),
        (Fault.KILLED, {"needed": 2 * GB, "room": GB}, Rung.WAIT),
        (OOM, {"needed": 20 * GB, "room": GB}, Rung.GIVE_UP),
        (Fault.CRASHED, {"needed": GB, "room": 5 * GB} | SPENT, Rung.FAIL),
        # A larger device.
        (OOM, {"needed": 20 * GB, "largest_peer": 40 * GB}, Rung.HAND_OVER),
        (OOM, {"needed": 20 * GB, "largest_peer": 16 * GB}, Rung.GIVE_UP),
        (OOM, {"largest_peer": 8 * GB} | SPENT, Rung.GIVE_UP),
        # A step that should stay whole is split only when nothing else is left.
        (OOM, {"needed": 20 * GB, "can_split": True}, Rung.SPLIT),
        (OOM, {"needed": 20 * GB, "can_split": True, "largest_peer": 40 * GB}, Rung.HAND_OVER),
        (OOM, {"needed": 7 * GB, "can_split": True, "room": GB} | SPENT, Rung.WAIT),
        (Fault.AMBIGUOUS, {"needed": GB, "can_split": True} | SPENT, Rung.SPLIT),
        (Fault.KILLED, {"can_split": True}, Rung.RESTART),
        (Fault.KILLED, {"can_split": True} | SPENT, Rung.FAIL),
        # Whether an unclear end was about memory depends on what the trial needs.
        (Fault.AMBIGUOUS, {"needed": GB}, Rung.RESTART),
        (Fault.AMBIGUOUS, {"needed": GB} | SPENT, Rung.FAIL),
        (Fault.AMBIGUOUS, {"needed": 7 * GB} | SPENT, Rung.GIVE_UP),
        (Fault.KILLED, {"needed": 20 * GB}, Rung.RESTART),
        (Fault.KILLED, {"needed": 20 * GB} | SPENT, Rung.GIVE_UP),
        (Fault.KILLED, SPENT, Rung.FAIL),
        # Not memory.
        (Fault.HUNG, {"can_shrink": True}, Rung.RESTART),
        (Fault.HUNG, SPENT, Rung.FAIL),
        (Fault.DEVICE_LOST, {}, Rung.RESTART),
        (Fault.DEVICE_LOST, SPENT, Rung.FAIL),
        (Fault.BUG, {"can_shrink": True}, Rung.FAIL),
        (Fault.DISK_FULL, {"can_shrink": True}, Rung.STOP),
        (Fault.BAD_INPUT, {}, Rung.STOP),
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
