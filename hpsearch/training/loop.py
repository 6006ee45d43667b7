"""This is the training loop. It knows nothing of the task but its interface."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, Literal

from hpsearch.devices.runtime import Runtime
from hpsearch.memory.oom import Sign, classify
from hpsearch.paths import StudyFolder, TrialFolder
from hpsearch.protocol.events import (
    PACE,
    Attributes,
    Checkpointed,
    Finished,
    Recovered,
    Report,
    Resumed,
    Verdict,
)
from hpsearch.protocol.jobs import Stop, Train
from hpsearch.protocol.reporter import Reporter
from hpsearch.scoring.details import details
from hpsearch.scoring.validation import Scored, score
from hpsearch.tasks.task import Indices
from hpsearch.training.feeding.prefetch import Prefetcher
from hpsearch.training.notices import Notices
from hpsearch.training.plan import Plan
from hpsearch.training.probing.probe import probe
from hpsearch.training.ranks.helper import assist
from hpsearch.training.ranks.leader import Leader, engage
from hpsearch.training.record import Best
from hpsearch.training.saving.checkpoints import Checkpoints
from hpsearch.training.saving.frozen import Frozen
from hpsearch.training.saving.tensors import Damaged
from hpsearch.training.setup import Setup
from hpsearch.training.state import TrainingState
from hpsearch.training.step.learner import Diverged
from hpsearch.training.step.microbatch import MicroBatchShape

Outcome = Literal["complete", "pruned", "paused"]


def train(job: Train, reporter: Reporter, runtime: Runtime) -> Finished:
    """Run a trial in this process. A later process finds the checkpoint, and goes on from there."""
    if runtime.group and runtime.group.rank:
        assist(job, reporter, runtime, runtime.group)
    setup = Setup(job, reporter, runtime)  # This loads the task and its data, and enforces the limit.
    plan = probe(setup)  # The plan says whether steps may be split, and how much a micro-batch may hold.
    return Training(setup, plan).run()


class Training:
    """This class takes a state through its steps and validations by a plan, and saves it on the way."""

    def __init__(self, setup: Setup, plan: Plan) -> None:
        self.setup, self.plan, self.job, self.study = setup, plan, setup.job, setup.job.config
        self.reporter, self.runtime, self.schedule = setup.reporter, setup.runtime, setup.schedule
        if group := self.runtime.group:
            engage(setup, plan, group)
        most_loaders, folder = self.job.findings.most_loaders, TrialFolder(self.job.folder)
        self.batches = Prefetcher(setup.task, self.runtime, self.reporter, setup.datasets, most_loaders)
        self.learner = plan.learner(setup, self.batches)
        self.training, self.validation = passes = plan.passes(setup, self.learner)
        frozen = Frozen(self.learner.model, StudyFolder(self.job.study_folder or folder.root), folder)
        self.checkpoints = Checkpoints(folder, self.job.lease_generation, frozen)
        self.notices = Notices(setup, plan.coupling, self.learner.model)
        self.state = TrainingState(setup, self.learner)
        self.leader = Leader(setup, self.state, passes, group) if group and group.lines else None
        self._scores_all, self._saved, self._saved_at = True, self.state.position, time.monotonic()

    def run(self) -> Finished:
        try:
            finished = self._loop()
        except Diverged as error:
            finished = Finished(outcome="diverged", reason=f"{error} at step {self.state.record.step + 1}")
        except Exception as error:
            with suppress(Exception):
                if classify(error):  # No remedy is left in this process, so a fresh one will go on.
                    self.runtime.lift()
                    self.pause(Stop.SECONDS if self.reporter.is_stopping else 0)
                self.state.hooks.end("error")
            raise
        finally:
            self._send_attributes()
        self.state.hooks.end(finished.outcome)
        return finished

    def _loop(self) -> Finished:
        self._resume()
        record, schedule = self.state.record, self.schedule
        self.reporter.before_pausing = self.pause
        while True:
            if record.validations < schedule.validations_by(record.step):
                if (verdict := self.validate()) == Verdict.STOP:
                    return self.finished("pruned")
                self.checkpoint()
                if verdict == Verdict.PAUSE and not self._has_stalled():
                    self.checkpoints.keep_only_latest(record.best.validation if record.best else 0)
                    return self.finished("paused")
            elif record.step == schedule.steps or self._has_stalled():
                return self.finished("complete")
            else:
                self.step()
                if time.monotonic() - self._saved_at >= self.study.checkpoint_interval:
                    self.checkpoint()

    def step(self) -> None:
        state, record, began = self.state, self.state.record, time.monotonic()
        self.reporter.progress = record.progress(self.schedule, self.batches.loaders)
        if (cores := self.reporter.cores) and cores != self.runtime.threads:
            self.runtime.use_threads(cores)
        examples, indices, seeds, later_steps = self.setup.examples(record.step)
        self.batches.waited += time.monotonic() - began if self.setup.stream else 0
        accumulate = self.leader.accumulate if self.leader else None
        shapes = self.training.gradient(examples, indices, seeds, later_steps, accumulate)
        state.own.after_gradient(self.runtime.unlimited)
        self.notices.after_gradient(self.learner.model)
        if self.study.split_steps == "always" and self._is_split_inexactly(indices, shapes):
            self.notices.mark()
        with state.changing():
            state.apply_gradient()
            record.add_step(len(indices), shapes, self._count_time(began))
        record.peak = max(record.peak, self.runtime.take_peak())
        if not any(shape.lean for shape in shapes):
            self.runtime.ease()

    def validate(self) -> Verdict:
        """Validate and report. Unless other weights are swapped in, a stop can checkpoint during scoring."""
        state, record = self.state, self.state.record
        number = record.validations + 1
        early = None if self.learner.uses_other_weights else self._assess(number, state.lock)
        with self.in_use():
            new, metrics = early or self._assess(number)
            points = state.hooks.validated(number, state.hooks.points(metrics, record.sums))
            if record.lowest is None or new.loss < record.lowest.loss:
                record.lowest = new
            if (verdict := self._report(new)) != Verdict.STOP:
                state.end_validation(points)
        self.training.begin()
        self.runtime.take_peak()
        return verdict

    def finished(self, outcome: Outcome) -> Finished:
        if outcome == "complete" and self.state.record.best:
            self._replace_lost_best(self.state.record.best)
        if (best := self.state.record.best) is None:
            reason = f"{self.job.description.metric} had no value in any epoch"
            return Finished(outcome="diverged", reason=reason)
        return Finished(outcome=outcome, value=best.value, model=self.checkpoints.best(best.validation))

    def pause(self, patience: float = -1) -> None:
        self.checkpoint(patience)
        self.state.hooks.end("paused")

    def checkpoint(self, patience: float = -1) -> None:
        """Save the state. A stop calls this from another thread. After an error, the lock may stay held."""
        if not self.state.lock.acquire(timeout=patience):
            return
        try:
            if (position := self.state.position) != self._saved:
                with self.runtime.still():
                    self._persistently(lambda: self.checkpoints.save(self.state.state_dict(), *position))
                self._saved, self._saved_at = position, time.monotonic()
                self._send_attributes()
                self.reporter.send(Checkpointed(step=self.state.record.step))
        finally:
            self.state.lock.release()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Within this, the model has the weights that are validated and kept, and the state may change."""
        if self.learner.uses_other_weights:
            self.checkpoint()  # No checkpoint can be taken while other weights are swapped in.
        with self.state.changing(), self.learner.for_use():
            yield

    def save_best(self, validation: int) -> None:
        self._persistently(lambda: self.checkpoints.save_best(self.learner.weights(), validation))

    def _resume(self) -> None:
        with self.runtime.unlimited():  # The checkpoint's files are mapped.
            saved = self.checkpoints.latest(partial(self.reporter.note, warning=True))
        if saved:
            self.state.load_state_dict(saved)
        del saved
        self.runtime.take_peak()
        self.reporter.send(Resumed(step=self.state.record.step, precision=self.plan.precision))
        self.state.start()
        self._saved, self._saved_at = self.state.position, time.monotonic()
        self._resumed = (self.state.record.step, time.monotonic())

    def _is_split_inexactly(self, indices: Indices, shapes: list[MicroBatchShape]) -> bool:
        if (coupling := self.plan.coupling).in_training:
            return len(shapes) > 1
        return bool(coupling.draws) and self.training.is_cut_for_memory(indices, shapes)

    def _score(self) -> tuple[dict[str, float], Scored]:
        """Score the model. Drop metrics that serve only as curves if they fail, so that the trial goes on."""
        metric, began, found = self.job.description.metric, time.monotonic(), None
        while not found:
            try:
                found = score(self.leader or self.validation, metric, every=self._scores_all)
            except Exception as error:
                if metric != "loss" or not self._scores_all:
                    raise
                self._scores_all = False
                text = f"Only the loss is recorded, since the other metrics fail: {error!r:.200}"
                self.reporter.note(text, warning=True)
        if self.plan.coupling.in_validation and self.validation.has_cut_a_batch:
            self.notices.mark()
        self._count_time(began)
        if not math.isfinite(loss := found[0]["loss"]):
            raise Diverged(f"the validation loss became {loss}")
        return found

    def _assess(
        self, validation: int, lock: AbstractContextManager[Any] | None = None
    ) -> tuple[Best, dict[str, float]]:
        """Score the model, and keep its weights if they are the best so far. Give `lock` if it is free."""
        metrics, scored = self._score()
        metric, sign, best = self.job.description.metric, self.job.description.sign, self.state.record.best
        new = Best(value=metrics[metric], loss=metrics["loss"], validation=validation)
        # A metric like precision has none until a positive is predicted.
        has_value = math.isfinite(new.value)
        if has_value and (best is None or (sign * new.value, new.loss) < (sign * best.value, best.loss)):
            with lock or nullcontext():
                self.save_best(validation)
                self.state.record.best = new
            with self.runtime.unlimited():
                self.reporter.send(Attributes(values=details(self.setup.task, scored, metric)))
        return new, metrics

    def _replace_lost_best(self, best: Best) -> None:
        """Use the last weights if the best are lost, since a trial's value must be that of its weights."""
        try:
            with self.runtime.unlimited():  # The weights are mapped from their file.
                return self.checkpoints.require_best(best.validation)
        except Damaged as error:
            lost = f"The weights of trial {self.job.number}'s best epoch are missing or damaged ({error})"
            self.reporter.note(f"{lost}; it ends with the weights and the value of its last.", warning=True)
        with self.in_use():
            self.state.record.best = None
            self._assess(self.state.record.validations)

    def _report(self, new: Best) -> Verdict:
        """Report the value, and the pace with all overheads by this process's clock, as devices differ."""
        record, last = self.state.record, self.schedule.validations_by(self.schedule.steps)
        steps, seconds = record.step - self._resumed[0], time.monotonic() - self._resumed[1]
        if steps < self.schedule.steps // last:  # This process has taken too few steps to tell.
            steps, seconds = record.step, record.timed
        step_seconds = round(seconds / steps * self.schedule.steps / last, 4)
        pace = {"done": new.validation, "length": last, "step_seconds": step_seconds}
        self._send_attributes()
        self.reporter.send(Attributes(values={PACE: pace}))
        if not math.isfinite(new.value):
            return Verdict.CONTINUE
        return Verdict(self.reporter.ask(Report(step=new.validation, value=new.value, last_step=last)))

    def _has_stalled(self) -> bool:
        """Return whether to stop early, which a trial never does if the study fixes its epochs."""
        record = self.state.record
        if not (record.best and record.lowest and self.study.stops_early(self.job.description.length)):
            return False
        waited = record.validations - max(record.best.validation, record.lowest.validation)
        return waited >= self.study.patience * self.schedule.validations_per_epoch

    def _count_time(self, began: float) -> float:
        record, seconds = self.state.record, time.monotonic() - began
        record.timed, record.waited = record.timed + seconds, record.waited + self.batches.newly_waited()
        self.notices.of_waiting(record.waited, record.timed, self.batches.loaders)
        return seconds

    def _persistently(self, save: Callable[[], None]) -> None:
        try:
            return save()
        except Exception as error:
            if classify(error) not in (Sign.DEVICE, Sign.HOST):
                raise
        self.runtime.release()
        save()
        story = "Out of memory while saving; saved after freeing caches."
        self.reporter.send(Recovered(story=story, seconds=0))

    def _send_attributes(self) -> None:
        self.reporter.send(self.state.record.attributes(self.schedule))
        self.notices.of_paging()
