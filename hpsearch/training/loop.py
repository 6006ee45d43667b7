"""The training loop. It knows nothing of the task but its interface."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Literal

from pydantic import BaseModel

from hpsearch.memory.oom import Sign, classify
from hpsearch.paths import StudyFolder, TrialFolder
from hpsearch.protocol.events import (
    PACE,
    Attributes,
    Checkpointed,
    Finished,
    Progress,
    Recovered,
    Report,
    Resumed,
    Verdict,
)
from hpsearch.protocol.jobs import Refit, Train
from hpsearch.training import mistakes
from hpsearch.training.checkpoints import Checkpoints
from hpsearch.training.details import details
from hpsearch.training.frozen import Frozen
from hpsearch.training.hooks import Hooks, Sums
from hpsearch.training.learner import Diverged
from hpsearch.training.prefetch import Prefetcher
from hpsearch.training.probe import MustStayWhole, Plan, probe
from hpsearch.training.rates import RateHistory, Rates
from hpsearch.training.reporter import Reporter
from hpsearch.training.runtime import Runtime
from hpsearch.training.setup import Setup
from hpsearch.training.tensors import Damaged
from hpsearch.training.validation import Scored, score
from hpsearch.util.units import MB

# The share of its time, and the seconds, from which waiting for data is told.
_STARVED, _NOTABLE_WAIT = 0.3, 3


class Best(BaseModel):
    value: float
    loss: float
    validation: int


class Record(BaseModel):
    """With the learner's state, all that training needs to go on: randomness follows from `step`."""

    step: int = 0
    validations: int = 0
    best: Best | None = None
    lowest: Best | None = None  # by the loss, which is less noisy than most metrics
    examples: int = 0
    seconds: float = 0
    micro_batch: int = 0
    positions: int = 0
    peak: int = 0
    timed: float = 0  # seconds of steps and validations
    waited: float = 0  # of those, for data
    sums: Sums = {}  # for the curves' next points
    rates: RateHistory = RateHistory()


def train(job: Train, reporter: Reporter, runtime: Runtime) -> Finished:
    """A trial's life in one process. A later process finds the checkpoint, and goes on from there."""
    setup = Setup(job, reporter, runtime)  # the task and its data, with the memory limit in force
    try:
        plan = probe(setup)  # whether steps may be split, and how much a micro-batch may hold
    except MustStayWhole as refusal:
        reporter.send(Attributes(values={"too_large": "batch"}))
        return Finished(outcome="does_not_fit", reason=str(refusal))
    training = Training(job, setup, plan)
    try:
        finished = _run(job, training, reporter)
    except Diverged as error:
        finished = Finished(outcome="diverged", reason=f"{error} at step {training.record.step + 1}")
    except Exception as error:
        with suppress(Exception):
            if classify(error):  # out of memory, with no rung left here: a fresh process will go on
                runtime.lift()
                training.pause()
            training.hooks.end("error")
        raise
    finally:
        training.send_attributes()
    training.hooks.end(finished.outcome)
    return finished


def _run(job: Train, training: "Training", reporter: Reporter) -> Finished:
    record, schedule = training.resume(), training.schedule
    reporter.before_pausing = training.pause
    while True:
        if record.validations < schedule.validations_by(record.step):
            report = None if isinstance(job, Refit) else training.validate()
            verdict = reporter.ask(report) if report else Verdict.CONTINUE
            if verdict == Verdict.STOP:
                return training.finished("pruned")
            training.count_validation()
            training.checkpoint()
            if verdict == Verdict.PAUSE and not training.has_stalled():
                training.checkpoints.keep_only_latest(record.best.validation if record.best else 0)
                return training.finished("paused")
        elif record.step == schedule.steps or training.has_stalled():
            return training.finished("complete")
        else:
            training.step()
            if training.seconds_unsaved() >= job.config.checkpoint_interval:
                training.checkpoint()


class Training:
    """The learner with its record, and all that changes or saves them."""

    def __init__(self, job: Train, setup: Setup, plan: Plan) -> None:
        self.job, self.setup, self.plan = job, setup, plan
        self.reporter, self.schedule, self.study = setup.reporter, setup.schedule, job.config
        self.learner = plan.learner(setup)
        self.training, self.validation = plan.passes(setup, self.learner)
        datasets = [setup.train.dataset, setup.validation.dataset]
        self.batches = self.learner.batches = Prefetcher(
            setup.task, setup.runtime, self.reporter, datasets, job.knowledge.most_loaders
        )
        self.checkpoints = Checkpoints(TrialFolder(job.folder), job.lease_generation)
        self.frozen = Frozen(
            self.learner.model, StudyFolder(job.study_folder or job.folder), TrialFolder(job.folder)
        )
        self.record, self.rates, self.hooks = (
            Record(),
            Rates(setup, self.learner.optimizer),
            Hooks(setup, self.learner),
        )
        self._points: dict[str, float] = {}  # of the latest validation
        self._scores_all = True
        self._changing = threading.RLock()  # held while the state is not fit to save
        self._torn = False
        self._saved = (0, 0)
        self._saved_at = time.monotonic()
        self._has_stepped = self._has_split = self._is_marked = self._is_starved = False

    def step(self) -> None:
        record, began = self.record, time.monotonic()
        epoch = record.step // self.schedule.steps_per_epoch + 1
        self.reporter.progress = Progress(
            epoch=epoch,
            epochs=self.schedule.epochs,
            done=record.step / self.schedule.steps,
            seconds=record.seconds,
            seconds_left=record.timed * (self.schedule.steps / record.step - 1) if record.step else 0,
            peak=record.peak,
            loaders=self.batches.loaders,
        )
        if (cores := self.reporter.cores) and cores != self.setup.runtime.threads:
            self.setup.runtime.use_threads(cores)
        indices, seeds = self.schedule.examples(record.step)
        later_steps = partial(map, self.schedule.examples, range(record.step + 1, self.schedule.steps))
        pieces = self.training.gradient(self.setup.train, indices, seeds, later_steps)
        if not self._has_stepped:
            self._has_stepped = True
            for warning in mistakes.of_first_step(self.setup, self.learner.model, self.plan.coupling):
                self.reporter.note(warning, warning=True)
        if len(pieces) > 1:
            self._tell_of_split()
        with self._changing:
            self._torn = True
            rate = self.rates.before_update(record.step)
            self.learner.update(record.step)
            self.rates.after_update()
            record.step += 1
            self.hooks.updated(record.step, rate, record.sums)
            self.rates.notice_changes()
            record.examples += len(indices)
            record.seconds += self._count_time(began)
            record.micro_batch = max(record.micro_batch, *(piece.examples for piece in pieces))
            record.positions = max(record.positions, *(piece.positions for piece in pieces))
            self._torn = False
        record.peak = max(record.peak, self.setup.runtime.take_peak())

    def validate(self) -> Report | None:
        """None if the model has no value yet."""
        with self._in_use():
            new, metrics = self._keep_if_best(self.record.validations + 1)
            self._points = self.hooks.validated(new.validation, metrics, self.record.sums)
        self.training.begin()
        self.setup.runtime.take_peak()
        if self.record.lowest is None or new.loss < self.record.lowest.loss:
            self.record.lowest = new
        self.send_attributes()
        last = self.schedule.validations_by(self.schedule.steps)
        self._send_pace(new.validation, last)
        return (
            Report(step=new.validation, value=new.value, last_step=last) if math.isfinite(new.value) else None
        )

    def _keep_if_best(self, validation: int) -> tuple[Best, dict[str, float]]:
        """Score the model, and keep its weights if they are the best so far."""
        metric, sign = self.job.description.metric, self.job.description.sign
        if self.plan.coupling.in_validation and not self.validation.cutter.whole:
            self._mark()
        began = time.monotonic()
        metrics, scored = self._score(metric)
        self._count_time(began)
        if not math.isfinite(metrics["loss"]):
            raise Diverged(f"the validation loss became {metrics['loss']}")
        new, best = Best(value=metrics[metric], loss=metrics["loss"], validation=validation), self.record.best
        has_value = math.isfinite(new.value)  # a precision has none until something is called positive
        if has_value and (best is None or (sign * new.value, new.loss) < (sign * best.value, best.loss)):
            with self._changing:
                self._save_best(validation)
                self.record.best = new
            with self.setup.runtime.unlimited():
                self.reporter.send(Attributes(values=details(self.setup.task, scored, metric)))
        return new, metrics

    def _replace_lost_best(self, best: Best) -> None:
        """A trial's value must be that of the weights that it leaves."""
        try:
            with self.setup.runtime.unlimited():  # they are mapped
                return self.checkpoints.require_best(best.validation)
        except Damaged as error:
            lost = f"The weights of trial {self.job.number}'s best epoch are missing or damaged ({error})"
            self.reporter.note(f"{lost}; it ends with the weights and the value of its last.", warning=True)
        with self._in_use():
            self.record.best = None
            self._keep_if_best(self.record.validations)

    def count_validation(self) -> None:
        with self._changing:
            if self._points:
                self.rates.notice_changes()
                self.rates.after_validation(self._points)
            self.record.validations, self.record.sums = self.record.validations + 1, {}

    def _score(self, metric: str) -> tuple[dict[str, float], Scored]:
        """Metrics that serve only as curves must not cost the trial."""
        try:
            return score(self.validation, self.setup.validation, metric, every=self._scores_all)
        except Exception as error:
            if metric != "loss" or not self._scores_all:
                raise
            self._scores_all = False
            self.reporter.note(
                f"Only the loss is recorded, since the other metrics fail: {error!r:.200}", warning=True
            )
        return self._score(metric)

    def _send_pace(self, done: int, length: int) -> None:
        """By the clock, with validations and checkpoints; of this process, since devices differ."""
        step, began = self._resumed
        steps, seconds = self.record.step - step, time.monotonic() - began
        if steps < self.schedule.steps // length:  # too few to tell
            steps, seconds = self.record.step, self.record.timed
        step_seconds = seconds / steps * self.schedule.steps / length
        pace = {"done": done, "length": length, "step_seconds": round(step_seconds, 4)}
        self.reporter.send(Attributes(values={PACE: pace}))

    def _count_time(self, began: float) -> float:
        record, seconds = self.record, time.monotonic() - began
        record.timed, record.waited = record.timed + seconds, record.waited + self.batches.newly_waited()
        if not self._is_starved and record.waited > max(_STARVED * record.timed, _NOTABLE_WAIT):
            self._is_starved = True
            self.reporter.note(mistakes.of_slow_data(self.study, self.batches.loaders), warning=True)
        return seconds

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        if (
            self.learner.uses_other_weights
        ):  # the weights will not be training's, so no checkpoint can be taken
            self.checkpoint()
        with self._changing:
            self._torn = self.learner.uses_other_weights
        with self.learner.for_use():
            yield
        self._torn = False

    def _save_best(self, validation: int) -> None:
        self._persistently(
            lambda: self.checkpoints.save_best(self.frozen.set_aside(self.learner.weights()), validation)
        )

    def has_stalled(self) -> bool:
        """Early stopping, unless the study fixes the number of epochs."""
        best, lowest = self.record.best, self.record.lowest
        if not (best and lowest and self.study.stops_early):
            return False
        waited = self.record.validations - max(best.validation, lowest.validation)
        return waited >= self.study.patience * self.schedule.validations_per_epoch

    def pause(self) -> None:
        self.checkpoint()
        self.hooks.end("paused")

    def seconds_unsaved(self) -> float:
        return time.monotonic() - self._saved_at

    def checkpoint(self) -> None:
        """Also called from the reporter's threads, in mid-step: the state changes only under the lock."""
        with self._changing:
            record = self.record.model_copy()
            if self._torn or (record.step, record.validations) == self._saved:
                return

            def save() -> None:
                state = self.learner.state() | {"record": record.model_dump()}
                state["model"] = self.frozen.set_aside(state["model"])
                self.checkpoints.save(state, record.step, record.validations)

            self._persistently(save)
            self._saved, self._saved_at = (record.step, record.validations), time.monotonic()
            self.send_attributes()
            self.reporter.send(Checkpointed(step=record.step))

    def _persistently(self, save: Callable[[], None]) -> None:
        try:
            return save()
        except Exception as error:
            if classify(error) not in (Sign.DEVICE, Sign.HOST):
                raise
        self.setup.runtime.release()
        save()
        self.reporter.send(
            Recovered(story="Out of memory while saving; saved after freeing caches.", seconds=0)
        )

    def resume(self) -> Record:
        with self.setup.runtime.unlimited():  # its files are mapped
            state = self.checkpoints.latest(lambda text: self.reporter.note(text, warning=True))
        if state:
            self.record = Record(**state["record"])
            self.rates.catch_up(self.record.rates, self.record.step)
            self.learner.restore(state)
            self._saved = (self.record.step, self.record.validations)
        del state
        self.record.rates = self.rates.history
        self.setup.runtime.take_peak()
        self.reporter.send(Resumed(step=self.record.step, precision=self.setup.precision))
        self.hooks.start(self.record.step)
        self._resumed = (self.record.step, time.monotonic())
        return self.record

    def finished(self, outcome: Literal["complete", "pruned", "paused"]) -> Finished:
        if isinstance(self.job, Refit):  # it has nothing to validate on
            self.reporter.note(
                f"Trained on {len(self.setup.train.sizes):,} examples, in {self.record.step:,} steps."
            )
            with self._in_use():
                self._save_best(0)
            return Finished(outcome=outcome, model=self.checkpoints.best(0))
        if outcome == "complete" and self.record.best:
            self._replace_lost_best(self.record.best)
        if (best := self.record.best) is None:
            return Finished(
                outcome="diverged", reason=f"{self.job.description.metric} had no value in any epoch"
            )
        return Finished(outcome=outcome, value=best.value, model=self.checkpoints.best(best.validation))

    def send_attributes(self) -> None:
        record = self.record
        values = {
            "optimizer_steps": record.step,
            "micro_batch": record.micro_batch,
            "micro_batch_positions": record.positions,
            "peak_memory_mb": round(record.peak / MB, 1),
            "train_seconds": round(record.seconds, 4),
            "examples_per_second": round(record.examples / record.seconds, 1) if record.seconds else 0.0,
            "data_wait_fraction": round(record.waited / record.timed, 3) if record.timed else 0.0,
        }
        if record.best:
            epoch = record.best.validation / self.schedule.validations_per_epoch
            values |= {
                "val_loss": record.best.loss,
                "best_epoch": int(epoch) if epoch.is_integer() else epoch,
            }
        self.reporter.send(Attributes(values=values))

    def _tell_of_split(self) -> None:
        coupling = self.plan.coupling
        if coupling.in_training:
            self._mark()
        elif coupling.draws and not self._has_split:
            self._has_split = True
            self.reporter.send(Attributes(values={"random_draws_differ": coupling.draws}))
            self.reporter.note(
                f"Steps are split, so {coupling.draws} differ, as they would with another seed."
            )

    def _mark(self) -> None:
        if not self._is_marked:
            self._is_marked, cause = True, self.plan.coupling.cause
            self.reporter.send(Attributes(values={"answer_may_differ": cause}))
            text = f"Batches are split in spite of {cause}. Such trials are marked: their answer may differ."
            self.reporter.note(text, warning=True)
