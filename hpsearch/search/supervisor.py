"""Seeing one trial to its end, through as many processes as that takes."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from hpsearch.memory import host
from hpsearch.messages import (
    Attributes,
    Checkpointed,
    Failed,
    Fault,
    Finished,
    Footprint,
    Infer,
    Knowledge,
    Measure,
    Message,
    Note,
    Probed,
    Progress,
    Reading,
    Recovered,
    Report,
    Resumed,
    Risk,
    Suggest,
    Train,
)
from hpsearch.paths import TrialFolder
from hpsearch.search import lessons
from hpsearch.search.history import History
from hpsearch.search.ladder import Rung, Situation, next_rung
from hpsearch.search.launcher import Launcher
from hpsearch.search.listener import Activity, Listener
from hpsearch.search.process import Interrupted, failure_error, run_process
from hpsearch.units import MB, format_duration, format_size

_LONGEST_WAIT = 120
_MEMORY_FAULTS = (Fault.OUT_OF_MEMORY, Fault.OUT_OF_HOST_MEMORY, Fault.AMBIGUOUS)


class Ending(NamedTuple):
    outcome: str
    value: float | None = None
    model: Path | None = None
    reason: str = ""
    result: dict[str, Any] | None = None


class HandOver(Exception):
    def __init__(self, needs: int) -> None:
        self.needs = needs


class Lost(Exception):
    """The trial is no longer this worker's."""


class Keeper:
    """Where a trial's record goes. This one keeps it in memory, for work outside a study."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.lost = threading.Event()

    def save(self) -> None:
        pass

    def report(self, report: Report) -> bool:
        """Whether to prune."""
        return False

    def suggest(self, request: Suggest) -> Any:
        """Its first or lowest value."""
        return (
            request.distribution["choices"][0]
            if request.kind == "categorical"
            else request.distribution["low"]
        )

    def largest_peer(self) -> int:
        return 0


class Supervisor:
    def __init__(
        self,
        job: Train,
        launcher: Launcher,
        keeper: Keeper,
        listener: Listener,
        stop: threading.Event,
        show: Callable[[Activity], None],
    ) -> None:
        self.job, self.launcher, self.keeper, self.listener, self.stop, self.show = (
            job,
            launcher,
            keeper,
            listener,
            stop,
            show,
        )
        self.history, self.device = keeper.history, job.device
        self.log = TrialFolder(job.folder).log
        self._risk = Risk(stage="starting")
        self._needed: int | None = None
        self._waits = self._hangs = 0
        self._has_fitted = False
        self._disturbed = False  # by a kill or a neighbour, so that the probe's failures teach nothing
        self._since = self._saved_at = time.monotonic()

    def run(self) -> Ending:
        """Raises Interrupted, HandOver or Lost if the trial goes on elsewhere or later."""
        where = {"device": self.device.label, "host": socket.gethostname()}
        self.history.attributes |= where | {"memory_limit_mb": round(self.device.capacity / MB, 1)}
        while not self.stop.is_set():
            self.history.attributes["restarts"] = self.history.processes
            self.history.processes += 1
            self._risk, self._since = Risk(stage="starting"), time.monotonic()
            job = self.job.model_copy(
                update={"knowledge": self.history.knowledge, "precision": self.history.precision}
            )
            last = run_process(self.launcher, job, self.log, self.stop, self._handle, self._patience)
            if isinstance(last, Finished):
                if last.reason:
                    self._tell(f"Ended as {last.outcome}: {last.reason}.")
                return Ending(last.outcome, last.value, last.model, last.reason, last.result)
            if isinstance(last, Failed) and (ending := self._recover(last)):
                return ending
        self._tell(f"Paused; the last checkpoint is at step {self.history.checkpoint_step}.")
        raise Interrupted

    def _patience(self) -> float:
        if self.keeper.lost.is_set():
            raise Lost
        if self.job.config.objective:  # somebody else's loop gives no regular sign of life
            return float("inf")
        slow_stage = self._risk.stage in ("starting", "loading", "building")
        return max(self.job.config.hang_timeout * 2.0**self._hangs, 3600 if slow_stage else 0)

    def _handle(self, message: Message) -> Any:
        history = self.history
        match message:
            case Risk():
                if message.stage != self._risk.stage and message.stage not in ("training", "validating"):
                    self.show(Activity(self.job.number, message.stage))
                self._risk = message
            case Progress(epoch=epoch, epochs=epochs, done=done) if epochs:
                self.show(Activity(self.job.number, f"epoch {epoch}/{epochs}", done))
            case Reading():
                self.listener.reading(message.what, message.done, message.total)
            case Probed():
                self._probed(message)
            case Resumed():
                self._resumed(message)
            case Recovered():
                history.add("oom_recoveries", 1)
                history.add("recovery_seconds", message.seconds)
                self._tell(message.story)
            case Note():
                self._tell(message.text)
                if message.warning:
                    self.listener.warn(message.text)
            case Attributes():
                history.attributes |= message.values
            case Checkpointed():
                self._checkpointed(message.step)
            case Report():
                self._saved_at = time.monotonic()
                self._write_log(f"Report {message.step}: {self.job.description.metric} {message.value:.6g}")
                return self.keeper.report(message)
            case Suggest():
                return self.keeper.suggest(message)

    def _probed(self, probed: Probed) -> None:
        history = self.history
        # Bounds that a neighbour caused are no bounds for the next process.
        history.knowledge = probed.knowledge.model_copy(update={"fails": None} if probed.squeezed else {})
        if history.lesson is None:
            sure = history.knowledge.model_copy(update={"fails": None} if self._disturbed else {})
            history.lesson = lessons.lesson(sure, self.device, self.job.config.precision)
        self._has_fitted = True
        history.add("probe_seconds", time.monotonic() - self._since)
        self._tell(probed.story)

    def _resumed(self, resumed: Resumed) -> None:
        history = self.history
        if resumed.step:
            self._tell(f"Resumed from step {resumed.step} on {self.device.label} of {socket.gethostname()}.")
        elif history.checkpoint_step:
            text = f"Trial {self.job.number} starts over: this work folder has no usable checkpoint of it."
            self._tell(text)
            self.listener.warn(text)
        history.precision, history.checkpoint_step = resumed.precision, resumed.step
        history.attributes["resumed_from_step"] = resumed.step
        if resumed.precision:
            history.attributes["precision"] = resumed.precision
        self.keeper.save()

    def _checkpointed(self, step: int) -> None:
        history, first = self.history, not self.history.checkpoint_step
        if step > history.checkpoint_step:
            history.checkpoint_step, self._waits = step, 0
            history.stalls, history.first_error, history.first_traceback = 0, "", ""
        if first or time.monotonic() - self._saved_at > 5:
            self._saved_at = time.monotonic()
            self.keeper.save()

    def _recover(self, failure: Failed) -> Ending | None:
        """Climb one rung. None: start another process."""
        history, stage = self.history, self._risk.stage
        if failure.fault is Fault.NO_DEVICE and self.launcher.fall_back_to_spawn():
            self.listener.warn("CUDA refused to start in a forked process; using --start-method spawn.")
            return None
        if stage == "loading" and failure.fault is Fault.OUT_OF_MEMORY and self.device.kind == "cpu":
            failure = failure.model_copy(update={"fault": Fault.OUT_OF_HOST_MEMORY})
        what = (
            f"{failure.fault} while {'loading data' if stage == 'loading' else stage} ({failure.error[:300]})"
        )
        if not history.first_error or failure.fault is Fault.BUG:
            history.first_error, history.first_traceback = what, failure.traceback
        situation = self._situation(failure)
        rung = next_rung(situation)
        if rung is Rung.STOP:
            raise failure_error(failure)
        if rung is Rung.FAIL:
            return self._fail(failure, what)
        if rung in (Rung.HAND_OVER, Rung.GIVE_UP):
            return self._does_not_fit(situation, rung, what)

        training = stage in ("training", "validating")
        if training and rung is not Rung.RESTART and failure.fault in _MEMORY_FAULTS:
            history.add("oom_recoveries", 1)
        history.add(
            "recovery_seconds" if training else "probe_seconds",
            0 if training else time.monotonic() - self._since,
        )
        self._disturbed |= failure.fault is Fault.KILLED or situation.room < 0.9 * situation.capacity
        if rung is Rung.WAIT:
            self._wait(situation)
        elif rung is Rung.SHRINK and self._risk.fallback:
            history.knowledge = self._risk.fallback
            self._tell(f"The process {what}; going on in a fresh one, with smaller micro-batches.")
        else:
            history.stalls += 1
            self._hangs += failure.fault is Fault.HUNG
            self._tell(f"The process {what}; going on in a fresh one.")
        self.keeper.save()
        return None

    def _situation(self, failure: Failed) -> Situation:
        can_shrink, capacity, on_cpu = (
            self._risk.fallback is not None,
            self.device.capacity,
            self.device.kind == "cpu",
        )
        room = failure.room
        if room is None:
            room = host.room(self.device.share) if on_cpu else capacity
        # Once the probe has passed, or on a GPU, a death says nothing of whether the trial fits the device.
        suspects = [Fault.AMBIGUOUS, *([Fault.KILLED, Fault.CRASHED] if on_cpu else [])]
        needed = peer = 0
        if not can_shrink and failure.fault in (Fault.OUT_OF_MEMORY, *([] if self._has_fitted else suspects)):
            needed, peer = self._estimate(), self.keeper.largest_peer()
        needed = min(needed, capacity) if self._has_fitted else needed
        requested = failure.requested if on_cpu or failure.fault is Fault.OUT_OF_MEMORY else 0
        return Situation(
            failure.fault,
            can_shrink,
            self.history.stalls,
            capacity,
            room,
            needed,
            requested,
            self._waits,
            peer,
        )

    def _estimate(self) -> int:
        if (
            self._needed is None
            and self._risk.stage not in ("starting", "loading")
            and not isinstance(self.job, Infer)
            and not self.job.config.objective
        ):
            job = Measure(**{key: getattr(self.job, key) for key in Measure.model_fields})
            last = run_process(self.launcher, job, self.log, self.stop, self._answer, lambda: 600)
            self._needed = last.needed if isinstance(last, Footprint) else 0
        return self._needed or 0

    def _answer(self, message: Message) -> Any:
        return self._handle(message) if isinstance(message, Suggest) else None

    def _wait(self, situation: Situation) -> None:
        seconds = min(2**self._waits, _LONGEST_WAIT)
        left = f"{format_size(situation.room)} of {self.device.label}"
        text = f"Other processes leave {left}, too little for trial {self.job.number}"
        if not self._waits:
            self.listener.say(f"{text}; waiting for them.")
        self._tell(f"{text}; waiting {format_duration(seconds)}.")
        self.show(Activity(self.job.number, "waiting for memory"))
        self._waits += 1
        self.history.knowledge = Knowledge()
        self.stop.wait(seconds)

    def _fail(self, failure: Failed, what: str) -> Ending:
        history = self.history
        reason = (
            failure.error
            if failure.fault is Fault.BUG
            else f"the process {history.first_error}, and restarts did not help"
        )
        if history.first_traceback:
            history.attributes["traceback"] = history.first_traceback[-8000:]
            self._write_log("\n" + history.first_traceback.rstrip())
        self._tell(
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
            self._tell(f"It {reason.removeprefix('it ')}; left to a worker with more memory.")
            self.history.stalls = 0
            raise HandOver(needed)
        self.history.attributes["needed_memory_mb"] = -(-needed // MB)
        self._tell(f"Does not fit: {reason}.")
        return Ending("does_not_fit", reason=reason)

    def _tell(self, line: str) -> None:
        self.history.tell(line)
        self._write_log(line)

    def _write_log(self, line: str) -> None:
        with (
            suppress(OSError),
            self.log.open("a") as log,
        ):  # on a full disk, the trial's own writes will say so
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {line}\n")
