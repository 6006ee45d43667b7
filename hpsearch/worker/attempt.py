"""An attempt starts one process for a job, and enters what the process says in the job's history."""

import math
import socket
import time
from typing import Any

from hpsearch.protocol.events import (
    Attributes,
    Checkpointed,
    Contingency,
    Failed,
    Fault,
    Logged,
    Measured,
    Note,
    Paged,
    Paused,
    Probed,
    Progress,
    Reading,
    Recovered,
    Report,
    Resumed,
    StudyCall,
    Suggest,
)
from hpsearch.protocol.jobs import Cores, Message, Paging, Stop
from hpsearch.search import memory_bounds
from hpsearch.storage.leases import PAGING, START_SECONDS, Lost
from hpsearch.util.units import MB
from hpsearch.worker.assignment import Assignment
from hpsearch.worker.launcher import run_process
from hpsearch.worker.tensorboard import Board


class _Outgrown(Exception):
    """The probe found that the trial would be better off with all of the device that it shares."""


class Attempt:
    def __init__(self, assignment: Assignment, hangs: int, disturbed: bool) -> None:
        """`hangs` and `disturbed` describe the attempts before this one."""
        self.contingency = Contingency(stage="starting")  # This is the latest that the process announced.
        self.paged: Paged | None = None  # A process that has PyTorch keeps this up to date.
        self.probed = self.was_another_workers = False
        self.progressed = False  # The process reached a new checkpoint.
        self.is_cramped = False  # The process has only a part of the device's memory.
        self._assignment, self._job, self._history = assignment, assignment.job, assignment.tracker.history
        self._board = Board(self._job)
        self._hangs, self._disturbed = hangs, disturbed
        self._since = self._saved_at = time.monotonic()
        self._paging_before = self._history.attributes.get("paging_seconds", 0)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._since

    def run(self) -> Message:
        """Return the process's last message, or one that stands for its death."""
        assignment, history = self._assignment, self._history
        if history.lost_its_worker:  # Where memory runs out, a container may have all its processes killed.
            self.contingency, self.was_another_workers = history.contingency, True
            history.lost_its_worker = False
            history.deaths += 1
            return Failed(fault=Fault.KILLED, error="together with its worker")
        device = assignment.seat.device() if assignment.seat else self._job.device
        self.is_cramped, self._cores = device.capacity < self._job.device.capacity, device.threads
        device = assignment.borrower.begin(device) if assignment.borrower else device
        history.attributes["restarts"] = history.processes
        history.processes += 1
        if self._job.forks_ranks and (device.ranks > 1 or "devices" in history.attributes):
            history.attributes["devices"] = device.ranks
        known = {"findings": history.findings, "precision": history.precision, "device": device}
        try:
            last = run_process(
                assignment.launcher,
                self._job.model_copy(update=known),
                assignment.log,
                assignment.stop,
                self._handle,
                self._silence_limit,
            )
        except _Outgrown:
            history.processes -= 1  # Nothing went wrong, so the next process is no restart.
            last = Failed(fault=Fault.OUT_OF_MEMORY, error="the worst batch does not fit")
        finally:
            self._board.close()
        if assignment.borrower and assignment.borrower.is_regrouping and isinstance(last, Paused):
            history.processes -= 1  # That is no restart either.
        if isinstance(last, Failed) and not self.contingency.after_probe:
            history.add("probe_seconds", time.monotonic() - self._since)
        return last

    def _silence_limit(self) -> float:
        if self._assignment.tracker.lost.is_set():
            raise Lost
        if not self._job.shows_life:
            return math.inf
        slow_stage = self.contingency.stage in ("starting", "loading", "building")
        return max(self._job.config.hang_timeout * 2.0**self._hangs, 3600 if slow_stage else 0)

    def _handle(self, message: Message) -> Any:
        history, borrower = self._history, self._assignment.borrower
        match message:
            case Progress() if borrower and borrower.should_regroup(
                message, self._assignment.tracker.granted
            ):
                return Stop()
            case Contingency():
                if message.stage != self.contingency.stage and not self.contingency.after_probe:
                    self._assignment.doing(message.stage)
                self.contingency = message
                is_suspect = history.stalls or history.deaths
                if is_suspect and message.stage != "starting" and message != history.contingency:
                    history.contingency = message
                    self._assignment.tracker.save()
            case Progress(epoch=epoch, epochs=epochs, done=done) if epochs:
                self._assignment.doing(f"epoch {epoch}/{epochs}", done, message.seconds_left)
                if seat := self._assignment.seat:
                    seat.granted = self._assignment.tracker.granted()
                    seat.progress, before, self._cores = message, self._cores, seat.cores()
                    return Cores(count=self._cores) if self._cores != before else None
            case Reading():
                self._assignment.listener.reading(message.what, message.done, message.total)
            case Measured():
                history.findings = history.findings.model_copy(update={"coupling": message.coupling})
            case Probed():
                self._probed(message)
            case Resumed():
                self._resumed(message)
            case Recovered():
                history.add("oom_recoveries", 1)
                history.add("recovery_seconds", message.seconds)
                self._assignment.tell(message.story)
            case Paged():
                self._paged(message)
            case Note():
                self._assignment.tell(message.text)
                if message.warning:
                    self._assignment.listener.warn(message.text)
            case Attributes():
                history.attributes |= message.values
            case Checkpointed():
                self._checkpointed(message.step, message.fold)
            case Report():
                self._saved_at = time.monotonic()
                self._assignment.write_log(
                    f"Report {message.step}: {self._job.description.metric} {message.value:.6g}"
                )
                self._board.add(message.step, {self._job.description.metric: message.value})
                return self._assignment.tracker.report(message)
            case Logged():
                others = {
                    name: value
                    for name, value in message.values.items()
                    if name != self._job.description.metric and math.isfinite(value)
                }
                self._board.add(message.step, others)
                self._assignment.tracker.log(message)
            case StudyCall():
                return self._assignment.tracker.call(message)
            case Suggest():
                return self._assignment.tracker.suggest(message)

    def _paged(self, paged: Paged) -> None:
        self.paged, attributes = paged, self._history.attributes
        if paged.most:
            attributes["paged_mb"] = max(attributes.get("paged_mb", 0), round(paged.most / MB, 1))
            attributes["paging_seconds"] = round(self._paging_before + paged.seconds, 3)
            if paging := self._history.findings.paging or (Paging() if self._job.runs_users_loop else None):
                attributes[PAGING] = paging.model_copy(update={"reserve": None}).model_dump()

    def _probed(self, probed: Probed) -> None:
        if self.is_cramped and not probed.roomy:
            raise _Outgrown
        history = self._history
        # Bounds that a neighbour caused are no bounds for the next process.
        history.findings = probed.findings.model_copy(update={"fails": None} if probed.squeezed else {})
        if history.lesson is None and not probed.findings.paging:
            sure = history.findings.model_copy(update={"fails": None} if self._disturbed else {})
            history.lesson = memory_bounds.lesson(sure, self._job.device, self._job.config.precision)
        self.probed = True
        history.add("probe_seconds", time.monotonic() - self._since)
        self._assignment.tell(probed.story)

    def _resumed(self, resumed: Resumed) -> None:
        history = self._history
        if resumed.step:
            self._assignment.tell(
                f"Resumed from step {resumed.step} on {self._job.device.label} of {socket.gethostname()}."
            )
        elif history.checkpoint_step:
            text = f"Trial {self._job.number} starts over: this work folder has no usable checkpoint of it."
            self._assignment.tell(text)
            self._assignment.listener.warn(text)
        history.precision, history.checkpoint_step = resumed.precision, resumed.step
        history.attributes["resumed_from_step"] = resumed.step
        history.attributes[START_SECONDS] = round(time.monotonic() - self._since, 3)
        if resumed.precision:
            history.attributes["precision"] = resumed.precision
        self._assignment.tracker.save()

    def _checkpointed(self, step: int, fold: int) -> None:
        history, first = self._history, not self._history.checkpoint_step
        if step > (history.later_folds.get(fold, 0) if fold else history.checkpoint_step):
            if fold:
                history.later_folds[fold] = step
            else:
                history.checkpoint_step = step
            self.progressed = True
            history.stalls, history.deaths, history.first_error, history.first_traceback = 0, 0, "", ""
        if first or time.monotonic() - self._saved_at > 5:
            self._saved_at = time.monotonic()
            self._assignment.tracker.save()
