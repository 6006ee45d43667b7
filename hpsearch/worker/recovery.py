"""Acting on the ladder's decision when a trial's process has been lost."""

from typing import TYPE_CHECKING, Any

from hpsearch.memory import host
from hpsearch.protocol.events import Failed, Fault, Footprint, Risk, Suggest
from hpsearch.protocol.jobs import Estimate, Infer, Knowledge, Message
from hpsearch.storage.leases import Ending
from hpsearch.util.units import MB, format_duration, format_size
from hpsearch.worker.assignment import HandOver
from hpsearch.worker.ladder import Rung, Situation, next_rung
from hpsearch.worker.launcher import failure_error, run_process

if TYPE_CHECKING:
    from hpsearch.worker.assignment import Assignment

_LONGEST_WAIT = 120
_MEMORY_FAULTS = (Fault.OUT_OF_MEMORY, Fault.OUT_OF_HOST_MEMORY, Fault.AMBIGUOUS)


class Recovery:
    def __init__(self, work: "Assignment") -> None:
        self.work, self.job, self.history, self.device = work, work.job, work.tracker.history, work.job.device
        self.waits = self.hangs = 0
        self.has_fitted = False  # the probe has passed on this device
        self.disturbed = False  # by a kill or a neighbour, so that the probe's failures teach nothing
        self._needed: int | None = None

    def climb(self, failure: Failed, risk: Risk) -> Ending | None:
        """One rung, after a failure at this risk. None: start another process."""
        history = self.history
        if failure.fault is Fault.NO_DEVICE and self.work.launcher.fall_back_to_spawn():
            self.work.listener.warn("CUDA refused to start in a forked process; using --start-method spawn.")
            return None
        if risk.stage == "loading" and failure.fault is Fault.OUT_OF_MEMORY and self.device.kind == "cpu":
            failure = failure.model_copy(update={"fault": Fault.OUT_OF_HOST_MEMORY})
        doing = "loading data" if risk.stage == "loading" else risk.stage
        what = f"{failure.fault} while {doing} ({failure.error[:300]})"
        if not history.first_error or failure.fault is Fault.BUG:
            history.first_error, history.first_traceback = what, failure.traceback

        situation = self._situation(failure, risk)
        self.disturbed |= failure.fault is Fault.KILLED or situation.room < 0.9 * situation.capacity
        match rung := next_rung(situation):
            case Rung.STOP:
                raise failure_error(failure)
            case Rung.FAIL:
                return self._fail(failure, what)
            case Rung.HAND_OVER | Rung.GIVE_UP:
                return self._does_not_fit(situation, rung, what)
            case Rung.WAIT:
                self._wait(situation)
            case Rung.SHRINK if risk.fallback:
                history.knowledge = risk.fallback
                self.work.tell(f"The process {what}; going on in a fresh one, with smaller micro-batches.")
            case _:
                history.stalls += 1
                self.hangs += failure.fault is Fault.HUNG
                self.work.tell(f"The process {what}; going on in a fresh one.")
        if risk.after_probe and rung is not Rung.RESTART and failure.fault in _MEMORY_FAULTS:
            history.add("oom_recoveries", 1)
        self.work.tracker.save()
        return None

    def _situation(self, failure: Failed, risk: Risk) -> Situation:
        capacity, on_cpu, room = self.device.capacity, self.device.kind == "cpu", failure.room
        if room is None:
            room = host.room(self.device.share) if on_cpu else capacity
        # Once the probe has passed, or on a GPU, a death says nothing of whether the trial fits the device.
        unclear = [Fault.AMBIGUOUS, *([Fault.KILLED, Fault.CRASHED] if on_cpu else [])]
        may_not_fit = failure.fault is Fault.OUT_OF_MEMORY or (
            failure.fault in unclear and not self.has_fitted
        )
        needed = peer = 0
        if may_not_fit and risk.fallback is None:
            needed, peer = self._estimate(risk), self.work.tracker.largest_peer()
        return Situation(
            failure.fault,
            can_shrink=risk.fallback is not None,
            stalls=self.history.stalls,
            capacity=capacity,
            room=room,
            needed=needed,
            requested=failure.requested if on_cpu or failure.fault is Fault.OUT_OF_MEMORY else 0,
            waits=self.waits,
            has_fitted=self.has_fitted,
            largest_peer=peer,
        )

    def _estimate(self, risk: Risk) -> int:
        trains_a_task = not isinstance(self.job, Infer) and not self.job.config.objective
        if self._needed is None and trains_a_task and risk.stage not in ("starting", "loading"):
            footprint = measure(self.work)
            self._needed = footprint.needed if footprint else 0
        return self._needed or 0

    def _wait(self, situation: Situation) -> None:
        seconds = min(2**self.waits, _LONGEST_WAIT)
        left = f"{format_size(situation.room)} of {self.device.label}"
        text = f"Other processes leave {left}, too little for trial {self.job.number}"
        if not self.waits:
            self.work.listener.say(f"{text}; waiting for them.")
        self.work.tell(f"{text}; waiting {format_duration(seconds)}.")
        self.work.doing("waiting for memory")
        self.waits += 1
        self.history.knowledge = Knowledge()
        self.work.stop.wait(seconds)

    def _fail(self, failure: Failed, what: str) -> Ending:
        history = self.history
        reason = (
            failure.error
            if failure.fault is Fault.BUG
            else f"the process {history.first_error}, and restarts did not help"
        )
        if history.first_traceback:
            history.attributes["traceback"] = history.first_traceback[-8000:]
            self.work.write_log("\n" + history.first_traceback.rstrip())
        self.work.tell(
            "Ended with an error." if failure.fault is Fault.BUG else f"The process {what}; giving up."
        )
        return Ending("error", reason=reason)

    def _does_not_fit(self, situation: Situation, rung: Rung, what: str) -> Ending:
        limit, known = format_size(situation.capacity), max(situation.needed, situation.requested)
        needed = max(known, situation.capacity + 1)
        if situation.fault is Fault.OUT_OF_HOST_MEMORY:
            reason = f"it {what}"
        elif known > situation.capacity:
            reason = f"needs about {format_size(needed)} for one example, and the limit is {limit}"
        else:
            reason = f"needs more than the limit of {limit} for one example: it {what}"
        if rung is Rung.HAND_OVER:
            self.work.tell(f"It {reason.removeprefix('it ')}; left to a worker with more memory.")
            self.history.stalls = 0
            raise HandOver(needed)
        self.history.attributes["needed_memory_mb"] = -(-needed // MB)
        self.work.tell(f"Does not fit: {reason}.")
        return Ending("does_not_fit", reason=reason)


def measure(work: "Assignment") -> Footprint | None:
    """Where the trial's memory goes, from a process of its own; None if that cannot be worked out."""

    def answer(message: Message) -> Any:
        return work.tracker.suggest(message) if isinstance(message, Suggest) else None

    job = Estimate(**{key: getattr(work.job, key) for key in Estimate.model_fields})
    last = run_process(work.launcher, job, work.log, work.stop, answer, silence_limit=lambda: 600)
    return last if isinstance(last, Footprint) else None
