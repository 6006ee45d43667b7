"""The supervisor sees one job to its end, through as many processes as that takes."""

import socket

from hpsearch.errors import HpsearchError
from hpsearch.memory import host
from hpsearch.protocol.events import Failed, Fault, Finished
from hpsearch.protocol.jobs import Device, MemoryFindings, Paging
from hpsearch.storage.leases import Ending, Lost
from hpsearch.util.units import MB, format_duration, format_size
from hpsearch.worker.assignment import Assignment
from hpsearch.worker.attempt import Attempt
from hpsearch.worker.ladder import MOST_STALLS, Remedy, Situation, next_remedy
from hpsearch.worker.launcher import failure_error
from hpsearch.worker.seats import Seat

_LONGEST_WAIT = 120
_MOST_DEATHS = 20  # This many workers may die with no new checkpoint; some clusters often kill them.
_PATIENCE = 4  # The pager's patience is this many times as long as it took to run out of memory.
_RESERVES = {"cuda": (0.5, 1), "cpu": (1,)}  # A CPU computes nearly as fast on what is paged.
_MEMORY_FAULTS = (Fault.OUT_OF_MEMORY, Fault.OUT_OF_HOST_MEMORY, Fault.AMBIGUOUS)


class BrokenDevice(HpsearchError):
    pass


def supervise(assignment: Assignment) -> Ending:
    """Run a job in one process after another until it ends. Raise Lost if another worker has taken it."""
    device, tracker, history = assignment.job.device, assignment.tracker, assignment.tracker.history
    where = {"device": device.label, "host": socket.gethostname()}
    history.attributes |= where | {"memory_limit_mb": round(device.capacity / MB, 1)}
    hangs = 0
    has_fitted = False  # The probe has passed on this device.
    disturbed = False  # After a kill or a neighbour's interference, the probe's failures teach nothing.

    while _may_start(assignment):
        attempt = Attempt(assignment, hangs, disturbed)
        last, contingency = attempt.run(), attempt.contingency
        if isinstance(last, Finished):
            if last.reason:
                assignment.tell(f"Ended as {last.outcome}: {last.reason}.")
            elif last.outcome == "paused":
                assignment.tell(f"Paused at step {history.checkpoint_step}, until it is promoted.")
            return Ending(last.outcome, last.value, last.model, last.reason, last.result)
        has_fitted |= attempt.probed
        if attempt.progressed:
            history.waits = 0
        if not isinstance(last, Failed):  # The process has checkpointed and left.
            continue
        if assignment.borrower and assignment.borrower.loans:  # They may be to blame.
            assignment.borrower.give_up()
            assignment.tell(
                f"The process {last.fault} ({last.error[:300]}); going on without borrowed devices."
            )
            continue
        if last.fault is Fault.NO_DEVICE and assignment.launcher.fall_back_to_spawn():
            assignment.listener.warn("CUDA refused to start in a forked process; using --start-method spawn.")
            continue
        if assignment.seat and _wants_the_device(assignment.seat, attempt, last):
            assignment.seat.ask_for_all()
            assignment.tell(f"It needs more of {device.label} than a share, and will have it alone.")
            history.findings = MemoryFindings() if attempt.is_cramped else history.findings
            continue

        paging = _more_paging(assignment, attempt, last)
        situation = _situation(assignment, attempt, last, has_fitted, can_page=paging is not None)
        disturbed |= situation.fault is Fault.KILLED or situation.room < 0.9 * situation.capacity
        doing = "loading data" if contingency.stage == "loading" else contingency.stage
        what = f"{situation.fault} while {doing} ({last.error[:300]})"
        if not history.first_error or situation.fault in (Fault.BUG, Fault.BAD_INPUT):
            history.first_error, history.first_traceback = what, last.traceback
        remedy = next_remedy(situation)
        if remedy in (Remedy.PAGE, Remedy.RESTART) and not attempt.was_another_workers:
            history.stalls += 1
        match remedy:
            case Remedy.SHRINK if contingency.fallback:
                history.findings = contingency.fallback
                assignment.tell(f"The process {what}; going on in a fresh one, with less in memory at once.")
            case Remedy.KEEP_WHOLE:
                known = history.findings
                train = known.train if last.coupling and not last.coupling.in_training else None
                history.findings = MemoryFindings(
                    coupling=last.coupling, paging=known.paging or paging, train=train
                )
                assignment.tell(
                    f"A split batch would give another answer, through {last.error}; it stays whole."
                )
            case Remedy.PAGE:
                known = history.findings  # What did not fit without paging may well fit with it.
                known = known if known.paging else MemoryFindings(coupling=known.coupling)
                history.findings = known.model_copy(update={"paging": paging})
                assignment.tell(f"The process {what}; going on in a fresh one, with paging.")
            case Remedy.RESTART:
                if contingency.fallback:  # Fewer loaders change no bit.
                    fewer = {"most_loaders": contingency.fallback.most_loaders}
                    history.findings = history.findings.model_copy(update=fewer)
                if situation.fault is Fault.HUNG:
                    hangs += 1
                assignment.tell(f"The process {what}; going on in a fresh one.")
            case Remedy.WAIT:
                history.findings = MemoryFindings()
                if not _wait(assignment, situation):
                    return Ending("paused", crowded_out=True)
            case Remedy.HAND_OVER | Remedy.GIVE_UP:
                return _does_not_fit(assignment, situation, remedy, what, attempt, last)
            case Remedy.FAIL:
                return _failed(assignment, last, what)
            case Remedy.RETIRE:
                history.stalls = 0
                if not situation.starting_gpu:
                    history.retirements += 1
                assignment.tell(f"The process {what}; the fault is {device.label}'s, not the trial's.")
                raise BrokenDevice(f"{device.label} cannot be used ({last.error[:300]}); try hpsearch doctor")
            case Remedy.STOP:
                raise failure_error(last)
        if contingency.after_probe and remedy is not Remedy.RESTART and situation.fault in _MEMORY_FAULTS:
            history.add("oom_recoveries", 1)
        tracker.save()

    assignment.tell(f"Paused; the last checkpoint is at step {history.checkpoint_step}.")
    return Ending("paused")


def seconds_to_wait(waits: int) -> int:
    return int(min(2**waits, _LONGEST_WAIT))


def _may_start(assignment: Assignment) -> bool:
    """Wait for this trial's turn on a shared device. Return False if the worker is asked to stop."""
    while assignment.seat and not assignment.stop.is_set() and not assignment.seat.take():
        if assignment.tracker.lost.is_set():
            raise Lost
        assignment.doing("waiting for the device")
        assignment.stop.wait(0.1)
    return not assignment.stop.is_set()


def _wants_the_device(seat: Seat, attempt: Attempt, failure: Failed) -> bool:
    """Only a trial that is alone can show what does not fit."""
    if failure.fault in (Fault.KILLED, Fault.CRASHED):  # Memory may be the cause, but it is usually chance.
        return attempt.is_cramped and attempt.contingency.fallback is None
    return failure.fault in _MEMORY_FAULTS and (attempt.is_cramped or seat.has_company())


def _more_paging(assignment: Assignment, attempt: Attempt, failure: Failed) -> Paging | None:
    """Return how the next process could be paged so as to get further than this one, if it can."""
    before, paged = assignment.tracker.history.findings.paging, attempt.paged
    if assignment.job.config.paging == "never" or (paged and paged.why_not):
        return None
    patience = _PATIENCE * attempt.seconds
    if before is None:
        return Paging(patience=patience)
    if failure.needed is not None or not (paged and (paged.is_on or attempt.seconds > before.patience)):
        return None
    if not paged.is_on:  # The pager had stepped aside too soon.
        return before.model_copy(update={"patience": patience})
    # What was refused was asked for outside any operation, so more must be kept free.
    if paged.most_held < assignment.job.device.capacity / 10:
        return None
    reserve = next(
        (part for part in _RESERVES[assignment.job.device.kind] if part > (before.reserve or 0)), None
    )
    return Paging(patience=Paging.FOR_GOOD, reserve=reserve) if reserve else None


def _situation(
    assignment: Assignment, attempt: Attempt, failure: Failed, has_fitted: bool, *, can_page: bool
) -> Situation:
    device, fault, contingency = assignment.job.device, failure.fault, attempt.contingency
    history = assignment.tracker.history
    stalls, most = (
        (history.deaths - 1, _MOST_DEATHS) if attempt.was_another_workers else (history.stalls, MOST_STALLS)
    )
    on_cpu = device.kind == "cpu"
    is_measured = contingency.stage == "probing" and failure.peak is not None and failure.requested > 0
    asks_peers = (
        fault is Fault.OUT_OF_MEMORY and contingency.fallback is None
    ) or fault is Fault.UNSUITED_DEVICE
    return Situation(
        fault,
        can_shrink=contingency.fallback is not None,
        can_page=can_page and (on_cpu or fault not in (Fault.KILLED, Fault.CRASHED)),
        stalls=stalls,
        most_stalls=most,
        capacity=device.capacity,
        room=_usual_room(device) if failure.room is None else failure.room,
        needed=failure.needed,
        requested=failure.requested if on_cpu or fault is Fault.OUT_OF_MEMORY else 0,
        was_roomy=is_measured and 2 * ((failure.peak or 0) + failure.requested) < device.capacity,
        waits=history.waits,
        has_fitted=has_fitted,
        largest_peer=max((peer.capacity for peer in assignment.tracker.peers()), default=0)
        if asks_peers
        else 0,
        starting_gpu=contingency.stage == "starting" and not on_cpu,
        has_completed_others=assignment.tracker.has_completed_others(),
        retirements=history.retirements,
    )


def _usual_room(device: Device) -> int:
    """Estimate what the neighbours left, for a process that could not say."""
    return host.room(device.share) if device.kind == "cpu" else device.capacity


def _wait(assignment: Assignment, situation: Situation) -> bool:
    """Wait for memory, or return False if the trial had better be left to a worker on another device."""
    job, history, seconds = assignment.job, assignment.tracker.history, seconds_to_wait(situation.waits)
    elsewhere = any(peer.capacity > situation.room for peer in assignment.tracker.peers())
    left = f"{format_size(situation.room)} of {job.device.label}"
    text = f"Other processes leave {left}, too little for trial {job.number}"
    if not history.waits:
        assignment.listener.say(f"{text}; waiting for them{', or for another device' if elsewhere else ''}.")
    history.waits += 1
    assignment.tell(
        f"{text}; " + ("any worker may take it." if elsewhere else f"waiting {format_duration(seconds)}.")
    )
    assignment.doing("waiting for memory")
    if not elsewhere:
        assignment.stop.wait(seconds)
    return not elsewhere


def _failed(assignment: Assignment, failure: Failed, what: str) -> Ending:
    history = assignment.tracker.history
    if history.first_traceback:
        history.attributes["traceback"] = history.first_traceback[-8000:]
        assignment.write_log("\n" + history.first_traceback.rstrip())
    if failure.fault is Fault.BAD_INPUT:
        assignment.tell(f"Ended with an error: {failure.error}.")
        return Ending("error", reason=failure.error, is_bad_input=True)
    if failure.fault in (Fault.BUG, Fault.UNSUITED_DEVICE):
        assignment.tell("Ended with an error.")
        return Ending("error", reason=failure.error)
    assignment.tell(f"The process {what}; giving up.")
    return Ending("error", reason=f"the process {history.first_error}, and restarts did not help")


def _does_not_fit(
    assignment: Assignment, situation: Situation, remedy: Remedy, what: str, attempt: Attempt, failure: Failed
) -> Ending:
    history, limit, contingency = (
        assignment.tracker.history,
        format_size(situation.capacity),
        attempt.contingency,
    )
    needed, subject = (
        max(situation.needed or 0, situation.requested, situation.capacity + 1),
        contingency.subject,
    )
    purposes = {
        "data": "the data that it loads",
        "weights": "the weights",
        "optimizer": "the optimizer's step",
        "example": f"{contingency.example} alone",
        "batch": "a whole batch",
        "validation": "validating or evaluating one example",
    }
    short = f"needs more than the limit of {limit}" + (f" for {purposes[subject]}" if subject else "")
    if situation.fault is Fault.OUT_OF_HOST_MEMORY:
        reason = f"it {what}"
    elif situation.needed is not None:
        reason = f"{short}, even with paging: {failure.error}"
    elif situation.requested > situation.capacity:
        reason = f"{short}: it asks for {format_size(situation.requested)} at once"
    else:
        reason = f"{short}: it {what}; {_why_paging_did_not_help(assignment, attempt)}"
    reason += f"; {contingency.detail}" if contingency.detail else ""
    if remedy is Remedy.HAND_OVER:
        assignment.tell(f"It {reason.removeprefix('it ')}; left to a worker with more memory.")
        history.stalls = 0
        return Ending("paused", needs=needed)
    history.attributes |= {"needed_memory_mb": -(-needed // MB)} | ({"too_large": subject} if subject else {})
    assignment.tell(f"Does not fit: {reason}.")
    return Ending("does_not_fit", reason=reason)


def _why_paging_did_not_help(assignment: Assignment, attempt: Attempt) -> str:
    if assignment.job.config.paging == "never":
        return 'paging is "never"'
    if attempt.paged and attempt.paged.is_on:
        return "that memory is not tensors, or is taken outside PyTorch's operations, so it cannot be paged"
    if attempt.paged and attempt.paged.why_not:
        return attempt.paged.why_not
    return "paging needs PyTorch 2.12 or later, in Python 3.11 or later"
