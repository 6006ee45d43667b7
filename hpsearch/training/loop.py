"""The training loop. It knows nothing of the task but its interface."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel

from hpsearch.memory.oom import Sign, classify
from hpsearch.paths import TrialFolder
from hpsearch.protocol.events import (
    CONFUSION,
    Attributes,
    Checkpointed,
    Finished,
    Progress,
    Recovered,
    Report,
    Resumed,
)
from hpsearch.protocol.jobs import Refit, Train
from hpsearch.training.checkpoints import Checkpoints
from hpsearch.training.learner import Diverged
from hpsearch.training.microbatch import Piece
from hpsearch.training.modules import unused_parameters
from hpsearch.training.probe import Plan, probe
from hpsearch.training.reporter import Reporter
from hpsearch.training.runtime import Runtime
from hpsearch.training.setup import Setup
from hpsearch.training.validation import confusion_cells, score
from hpsearch.util.units import MB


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


def train(job: Train, reporter: Reporter, runtime: Runtime) -> Finished:
    """A trial's life in one process. A later process finds the checkpoint, and goes on from there."""
    setup = Setup(job, reporter, runtime)  # the task and its data, with the memory limit in force
    plan = probe(setup)  # how much a micro-batch may hold
    training = Training(job, setup, plan)
    record, schedule = training.resume(), setup.schedule
    reporter.before_pausing = training.checkpoint
    try:
        while True:
            if record.validations < schedule.validations_by(record.step):
                if not isinstance(job, Refit) and reporter.ask(training.validate()):
                    return training.finished("pruned")
                record.validations += 1
                training.checkpoint()
            elif record.step == schedule.steps or training.has_stalled():
                return training.finished("complete")
            else:
                training.step()
                if training.seconds_unsaved() >= job.config.checkpoint_interval:
                    training.checkpoint()
    except Diverged as error:
        return Finished(outcome="diverged", reason=f"{error} at step {record.step + 1}")
    except Exception as error:
        if classify(error):  # out of memory, with no rung left here: a fresh process will go on
            runtime.lift()
            with suppress(Exception):
                training.checkpoint()
        raise
    finally:
        training.send_attributes()


class Training:
    """The learner with its record, and all that changes or saves them."""

    def __init__(self, job: Train, setup: Setup, plan: Plan) -> None:
        self.job, self.setup, self.plan = job, setup, plan
        self.reporter, self.schedule, self.study = setup.reporter, setup.schedule, job.config
        self.learner = setup.learner()
        self.training, self.validation = plan.passes(setup, self.learner)
        self.checkpoints = Checkpoints(TrialFolder(job.folder), job.lease_generation)
        self.record = Record()
        self._changing = threading.RLock()  # held while the state is not fit to save
        self._torn = False
        self._saved = (0, 0)
        self._saved_at = time.monotonic()
        self._has_stepped = self._warned_of_split = False

    def step(self) -> None:
        record, began = self.record, time.monotonic()
        epoch = record.step // self.schedule.steps_per_epoch + 1
        self.reporter.progress = Progress(
            epoch=epoch, epochs=self.schedule.epochs, done=record.step / self.schedule.steps
        )
        indices, seeds = self.schedule.examples(record.step)
        pieces = self.training.gradient(self.setup.train, indices, seeds)
        if not self._has_stepped:
            self._has_stepped = True
            self._warn_of_unused_parameters()
        self._warn_of_split(pieces)
        with self._changing:
            self._torn = True
            self.learner.update(self.schedule.rate(record.step))
            record.step += 1
            record.examples += len(indices)
            record.seconds += time.monotonic() - began
            record.micro_batch = max(record.micro_batch, *(piece.examples for piece in pieces))
            record.positions = max(record.positions, *(piece.positions for piece in pieces))
            self._torn = False
        record.peak = max(record.peak, self.setup.runtime.take_peak())

    def validate(self) -> Report:
        """Score the model, and keep its weights if they are the best so far."""
        metric, direction = self.job.description.metric, self.job.description.direction
        metrics, result = score(self.validation, self.setup.validation, metric)
        self.training.begin()
        self.setup.runtime.take_peak()
        for name in ("loss", metric):
            if not math.isfinite(metrics[name]):
                raise Diverged(f"the validation {name} became {metrics[name]}")
        new = Best(value=metrics[metric], loss=metrics["loss"], validation=self.record.validations + 1)
        best, sign = self.record.best, 1 if direction == "maximize" else -1
        if self.record.lowest is None or new.loss < self.record.lowest.loss:
            self.record.lowest = new
        if best is None or (sign * new.value, -new.loss) > (sign * best.value, -best.loss):
            with self._changing:
                self._persistently(lambda: self.checkpoints.save_best(self.learner.weights(), new.validation))
                self.record.best = new
            if cells := confusion_cells(result):
                self.reporter.send(Attributes(values={CONFUSION: cells}))
        self.send_attributes()
        last = self.schedule.validations_by(self.schedule.steps)
        return Report(step=new.validation, value=new.value, last_step=last)

    def has_stalled(self) -> bool:
        """Early stopping, unless the study fixes the number of epochs."""
        best, lowest = self.record.best, self.record.lowest
        if not (best and lowest and self.study.stops_early):
            return False
        waited = self.record.validations - max(best.validation, lowest.validation)
        return waited >= self.study.patience * self.schedule.validations_per_epoch

    def seconds_unsaved(self) -> float:
        return time.monotonic() - self._saved_at

    def checkpoint(self) -> None:
        """Also called from the reporter's threads, in mid-step: the state changes only under the lock."""
        with self._changing:
            record = self.record.model_copy()
            if self._torn or (record.step, record.validations) == self._saved:
                return
            state = self.learner.state() | {"record": record.model_dump()}
            self._persistently(lambda: self.checkpoints.save(state, record.step, record.validations))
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
        if state := self.checkpoints.latest(lambda text: self.reporter.note(text, warning=True)):
            self.learner.restore(state)
            self.record = Record(**state["record"])
            self._saved = (self.record.step, self.record.validations)
        self.setup.runtime.take_peak()
        self.reporter.send(Resumed(step=self.record.step, precision=self.setup.precision))
        return self.record

    def finished(self, outcome: Literal["complete", "pruned"]) -> Finished:
        if self.record.best is None:  # a refit has nothing to validate on
            self.reporter.note(
                f"Trained on {len(self.setup.train.sizes):,} examples, in {self.record.step:,} steps."
            )
            self._persistently(lambda: self.checkpoints.save_best(self.learner.weights(), 0))
            return Finished(outcome=outcome, model=self.checkpoints.best(0))
        best = self.record.best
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
        }
        if record.best:
            epoch = record.best.validation / self.schedule.validations_per_epoch
            values |= {
                "val_loss": record.best.loss,
                "best_epoch": int(epoch) if epoch.is_integer() else epoch,
            }
        self.reporter.send(Attributes(values=values))

    def _warn_of_unused_parameters(self) -> None:
        if warning := unused_parameters(self.learner.model):
            self.reporter.note(warning, warning=True)

    def _warn_of_split(self, pieces: list[Piece]) -> None:
        if len(pieces) > 1 and self.plan.differences and not self._warned_of_split:
            self._warned_of_split = True
            what = " and ".join(self.plan.differences)
            self.reporter.send(Attributes(values={"answer_may_differ": what}))
            text = f"Steps are split, which changes {what}: the answer may differ from an unsplit run's."
            self.reporter.note(text, warning=True)
