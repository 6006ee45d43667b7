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
from hpsearch.training.runtime import Runtime
from hpsearch.training.setup import Setup
from hpsearch.training.validation import confusion_cells, score
from hpsearch.trial.link import Link
from hpsearch.trial.objective import run_objective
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


def train(job: Train, link: Link, runtime: Runtime) -> Finished:
    if job.config.objective:
        return run_objective(job, link, runtime)
    setup = Setup(job, link, runtime)
    return Training(job, setup, probe(setup)).run()


class Training:
    def __init__(self, job: Train, setup: Setup, plan: Plan) -> None:
        self.job, self.setup, self.plan = job, setup, plan
        self.link, self.schedule, self.study = setup.link, setup.schedule, job.config
        self.learner = setup.learner()
        self.training, self.validation = plan.passes(setup, self.learner)
        self.checkpoints = Checkpoints(TrialFolder(job.folder), job.lease_generation)
        self.record = Record()
        self._changing = threading.RLock()  # held while the state is not fit to save
        self._torn = False
        self._saved = (0, 0)
        self._saved_at = time.monotonic()
        self._warned_of_split = False

    def run(self) -> Finished:
        self._resume()
        self.link.before_pausing = self.checkpoint
        try:
            return self._train()
        except Diverged as error:
            return Finished(outcome="diverged", reason=f"{error} at step {self.record.step + 1}")
        except Exception as error:
            if classify(error):  # a fresh process will go on from here
                self.setup.runtime.lift()
                with suppress(Exception):
                    self.checkpoint()
            raise
        finally:
            self._send_attributes()

    def _train(self) -> Finished:
        first_step = self.record.step
        while True:
            if self.record.validations < self.schedule.validations_by(self.record.step):
                if isinstance(self.job, Refit):
                    self.record.validations += 1
                elif not self._validate():
                    return self._finished("pruned")
                self.checkpoint()
            elif self.record.step == self.schedule.steps or self._stalled():
                return self._finished("complete")
            else:
                self._step(inspect=self.record.step == first_step)
                if time.monotonic() - self._saved_at >= self.study.checkpoint_interval:
                    self.checkpoint()

    def _step(self, inspect: bool) -> None:
        record, began = self.record, time.monotonic()
        epoch = record.step // self.schedule.steps_per_epoch + 1
        self.link.progress = Progress(
            epoch=epoch, epochs=self.schedule.epochs, done=record.step / self.schedule.steps
        )
        indices, seeds = self.schedule.examples(record.step)
        pieces = self.training.gradient(self.setup.train, indices, seeds)
        if inspect:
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

    def _validate(self) -> bool:
        """Report the metric and keep the best weights. False if the trial is pruned."""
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
                self.link.send(Attributes(values={CONFUSION: cells}))
        self._send_attributes()
        last = self.schedule.validations_by(self.schedule.steps)
        if self.link.ask(Report(step=new.validation, value=new.value, last_step=last)):
            return False
        self.record.validations += 1
        return True

    def _stalled(self) -> bool:
        """Early stopping, unless the study fixes the number of epochs."""
        best, lowest = self.record.best, self.record.lowest
        if not (best and lowest and self.study.stops_early):
            return False
        waited = self.record.validations - max(best.validation, lowest.validation)
        return waited >= self.study.patience * self.schedule.validations_per_epoch

    def checkpoint(self) -> None:
        """Also called from the link's threads, in mid-step: the state changes only under the lock."""
        with self._changing:
            record = self.record.model_copy()
            if self._torn or (record.step, record.validations) == self._saved:
                return
            state = self.learner.state() | {"record": record.model_dump()}
            self._persistently(lambda: self.checkpoints.save(state, record.step, record.validations))
            self._saved, self._saved_at = (record.step, record.validations), time.monotonic()
            self._send_attributes()
            self.link.send(Checkpointed(step=record.step))

    def _persistently(self, save: Callable[[], None]) -> None:
        try:
            return save()
        except Exception as error:
            if classify(error) not in (Sign.DEVICE, Sign.HOST):
                raise
        self.setup.runtime.release()
        save()
        self.link.send(Recovered(story="Out of memory while saving; saved after freeing caches.", seconds=0))

    def _resume(self) -> None:
        if state := self.checkpoints.latest(lambda text: self.link.note(text, warning=True)):
            self.learner.restore(state)
            self.record = Record(**state["record"])
            self._saved = (self.record.step, self.record.validations)
        self.setup.runtime.take_peak()
        self.link.send(Resumed(step=self.record.step, precision=self.setup.precision))

    def _finished(self, outcome: Literal["complete", "pruned"]) -> Finished:
        if self.record.best is None:  # a refit has nothing to validate on
            self.link.note(
                f"Trained on {len(self.setup.train.sizes):,} examples, in {self.record.step:,} steps."
            )
            self._persistently(lambda: self.checkpoints.save_best(self.learner.weights(), 0))
            return Finished(outcome=outcome, model=self.checkpoints.best(0))
        best = self.record.best
        return Finished(outcome=outcome, value=best.value, model=self.checkpoints.best(best.validation))

    def _send_attributes(self) -> None:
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
        self.link.send(Attributes(values=values))

    def _warn_of_unused_parameters(self) -> None:
        if warning := unused_parameters(self.learner.model):
            self.link.note(warning, warning=True)

    def _warn_of_split(self, pieces: list[Piece]) -> None:
        if len(pieces) > 1 and self.plan.differences and not self._warned_of_split:
            self._warned_of_split = True
            what = " and ".join(self.plan.differences)
            self.link.send(Attributes(values={"answer_may_differ": what}))
            text = f"Steps are split, which changes {what}: the answer may differ from an unsplit run's."
            self.link.note(text, warning=True)
