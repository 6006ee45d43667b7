"""Seeing one job to its end, through as many processes as that takes."""

import socket
import time
from typing import Any

from hpsearch.protocol.events import (
    Attributes,
    Checkpointed,
    Failed,
    Finished,
    Note,
    Probed,
    Progress,
    Reading,
    Recovered,
    Report,
    Resumed,
    Risk,
    Suggest,
)
from hpsearch.protocol.jobs import Message
from hpsearch.search import memory_bounds
from hpsearch.storage.leases import Ending, Lost
from hpsearch.util.units import MB
from hpsearch.worker.assignment import Assignment
from hpsearch.worker.launcher import Interrupted, run_process
from hpsearch.worker.recovery import Recovery


class Supervisor:
    def __init__(self, work: Assignment) -> None:
        self.work, self.job, self.history, self.device = work, work.job, work.tracker.history, work.job.device
        self._recovery = Recovery(work)
        self._risk = Risk(stage="starting")
        self._since = self._saved_at = time.monotonic()

    def run(self) -> Ending:
        """Raises Interrupted, HandOver or Lost if the trial goes on elsewhere or later."""
        where = {"device": self.device.label, "host": socket.gethostname()}
        self.history.attributes |= where | {"memory_limit_mb": round(self.device.capacity / MB, 1)}
        while not self.work.stop.is_set():
            self.history.attributes["restarts"] = self.history.processes
            self.history.processes += 1
            self._risk, self._since = Risk(stage="starting"), time.monotonic()
            job = self.job.model_copy(
                update={"knowledge": self.history.knowledge, "precision": self.history.precision}
            )
            last = run_process(
                self.work.launcher, job, self.work.log, self.work.stop, self._handle, self._patience
            )
            if isinstance(last, Finished):
                if last.reason:
                    self.work.tell(f"Ended as {last.outcome}: {last.reason}.")
                return Ending(last.outcome, last.value, last.model, last.reason, last.result)
            if isinstance(last, Failed):
                if not self._risk.after_probe:
                    self.history.add("probe_seconds", time.monotonic() - self._since)
                if ending := self._recovery.climb(last, self._risk):
                    return ending
        self.work.tell(f"Paused; the last checkpoint is at step {self.history.checkpoint_step}.")
        raise Interrupted

    def _patience(self) -> float:
        if self.work.tracker.lost.is_set():
            raise Lost
        if self.job.config.objective:  # somebody else's loop gives no regular sign of life
            return float("inf")
        slow_stage = self._risk.stage in ("starting", "loading", "building")
        return max(self.job.config.hang_timeout * 2.0**self._recovery.hangs, 3600 if slow_stage else 0)

    def _handle(self, message: Message) -> Any:
        history = self.history
        match message:
            case Risk():
                if message.stage != self._risk.stage and not message.after_probe:
                    self.work.doing(message.stage)
                self._risk = message
            case Progress(epoch=epoch, epochs=epochs, done=done) if epochs:
                self.work.doing(f"epoch {epoch}/{epochs}", done)
            case Reading():
                self.work.listener.reading(message.what, message.done, message.total)
            case Probed():
                self._probed(message)
            case Resumed():
                self._resumed(message)
            case Recovered():
                history.add("oom_recoveries", 1)
                history.add("recovery_seconds", message.seconds)
                self.work.tell(message.story)
            case Note():
                self.work.tell(message.text)
                if message.warning:
                    self.work.listener.warn(message.text)
            case Attributes():
                history.attributes |= message.values
            case Checkpointed():
                self._checkpointed(message.step)
            case Report():
                self._saved_at = time.monotonic()
                self.work.write_log(
                    f"Report {message.step}: {self.job.description.metric} {message.value:.6g}"
                )
                return self.work.tracker.report(message)
            case Suggest():
                return self.work.tracker.suggest(message)

    def _probed(self, probed: Probed) -> None:
        history = self.history
        # Bounds that a neighbour caused are no bounds for the next process.
        history.knowledge = probed.knowledge.model_copy(update={"fails": None} if probed.squeezed else {})
        if history.lesson is None:
            sure = history.knowledge.model_copy(update={"fails": None} if self._recovery.disturbed else {})
            history.lesson = memory_bounds.lesson(sure, self.device, self.job.config.precision)
        self._recovery.has_fitted = True
        history.add("probe_seconds", time.monotonic() - self._since)
        self.work.tell(probed.story)

    def _resumed(self, resumed: Resumed) -> None:
        history = self.history
        if resumed.step:
            self.work.tell(
                f"Resumed from step {resumed.step} on {self.device.label} of {socket.gethostname()}."
            )
        elif history.checkpoint_step:
            text = f"Trial {self.job.number} starts over: this work folder has no usable checkpoint of it."
            self.work.tell(text)
            self.work.listener.warn(text)
        history.precision, history.checkpoint_step = resumed.precision, resumed.step
        history.attributes["resumed_from_step"] = resumed.step
        if resumed.precision:
            history.attributes["precision"] = resumed.precision
        self.work.tracker.save()

    def _checkpointed(self, step: int) -> None:
        history, first = self.history, not self.history.checkpoint_step
        if step > history.checkpoint_step:
            history.checkpoint_step, self._recovery.waits = step, 0
            history.stalls, history.first_error, history.first_traceback = 0, "", ""
        if first or time.monotonic() - self._saved_at > 5:
            self._saved_at = time.monotonic()
            self.work.tracker.save()
