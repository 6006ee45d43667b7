"""The training loop. It knows nothing of the task but its interface."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Literal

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
from hpsearch.protocol.jobs import Refit, Train
from hpsearch.tasks.task import Indices
from hpsearch.training.checkpoints import Checkpoints
from hpsearch.training.details import details
from hpsearch.training.frozen import Frozen
from hpsearch.training.hooks import Hooks
from hpsearch.training.learner import Diverged
from hpsearch.training.microbatch import Piece
from hpsearch.training.notices import Notices
from hpsearch.training.prefetch import Prefetcher
from hpsearch.training.probe import Plan, probe
from hpsearch.training.rates import Rates
from hpsearch.training.record import Best, Record
from hpsearch.training.reporter import Reporter
from hpsearch.training.runtime import Runtime
from hpsearch.training.setup import Setup
from hpsearch.training.tensors import Damaged
from hpsearch.training.validation import Scored, score


def train(job: Train, reporter: Reporter, runtime: Runtime) -> Finished:
    """A trial's life in one process. A later process finds the checkpoint, and goes on from there."""
    setup = Setup(job, reporter, runtime)  # the task and its data, with the memory limit in force
    with setup.own_state().undone():
        plan = probe(setup)  # whether steps may be split, and how much a micro-batch may hold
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
            if (verdict := training.validate()) == Verdict.STOP:
                return training.finished("pruned")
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
        self.record = Record()
        self.rates = Rates(setup, self.learner.optimizer)
        self.hooks = Hooks(setup, self.learner)
        self.notices = Notices(setup, plan.coupling, self.learner.model)
        self.own = setup.own_state(self.learner.model, optimizer=self.learner.optimizer, run=self.hooks.run)
        self._scores_all = True
        self._changing = threading.RLock()  # held while the state is not fit to save
        self._torn = False
        self._saved = (0, 0)
        self._saved_at = time.monotonic()

    def step(self) -> None:
        record, began = self.record, time.monotonic()
        self.reporter.progress = record.progress(self.schedule, self.batches.loaders)
        if (cores := self.reporter.cores) and cores != self.setup.runtime.threads:
            self.setup.runtime.use_threads(cores)
        indices, seeds = self.schedule.examples(record.step)
        later_steps = partial(map, self.schedule.examples, range(record.step + 1, self.schedule.steps))
        pieces = self.training.gradient(self.setup.train, indices, seeds, later_steps)
        self.own.after_gradient(self.setup.runtime.unlimited)
        self.notices.after_gradient(self.learner.model)
        if self.study.split_steps == "always" and self._is_split_inexactly(indices, pieces):
            self.notices.mark()
        with self._unfit_to_save():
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
        record.peak = max(record.peak, self.setup.runtime.take_peak())
        if not any(piece.lean for piece in pieces):
            self.setup.runtime.ease()

    @contextmanager
    def _unfit_to_save(self) -> Iterator[None]:
        """A stop waits for this to end. After an error inside, the state is never saved."""
        with self._changing:
            before, self._torn = self._torn, True
            yield
            self.own.hold()
            self._torn = before

    def _is_split_inexactly(self, indices: Indices, pieces: list[Piece]) -> bool:
        if (coupling := self.plan.coupling).in_training:
            return len(pieces) > 1
        return bool(coupling.draws) and self.training.is_cut_for_memory(self.setup.train, indices, pieces)

    def validate(self) -> Verdict:
        """A refit has nothing to validate on, and is shown what its trial was."""
        number, report = self.record.validations + 1, None
        with ExitStack() as changing:
            if self.learner.uses_other_weights:
                self.checkpoint()  # none can be taken while the weights are not training's
                changing.enter_context(self._unfit_to_save())
            with self.learner.for_use():
                if isinstance(self.job, Refit):
                    points = self.job.points.get(number, {})
                else:
                    new, metrics = self._keep_if_best(number)
                    points = self.hooks.points(metrics, self.record.sums)
                changing.enter_context(self._unfit_to_save())
                points = self.hooks.validated(number, points)
            if not isinstance(self.job, Refit):
                report = self._report(new)
            if (verdict := self.reporter.ask(report) if report else Verdict.CONTINUE) != Verdict.STOP:
                self.rates.notice_changes()
                self.rates.after_validation(points)
                self.record.validations, self.record.sums = number, {}
        return Verdict(verdict)

    def _report(self, new: Best) -> Report | None:
        """None if the model has no value yet."""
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
        began = time.monotonic()
        metrics, scored = self._score(metric)
        if self.plan.coupling.in_validation and self.validation.has_cut_a_batch:
            self.notices.mark()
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
        self.notices.of_waiting(record.waited, record.timed, self.batches.loaders)
        return seconds

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        if self.learner.uses_other_weights:
            self.checkpoint()  # none can be taken while the weights are not training's
        with self._unfit_to_save(), self.learner.for_use():
            yield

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
                with self.setup.runtime.unlimited():
                    state["own"] = self.own.state_dict()
                self.checkpoints.save(state, record.step, record.validations)

            with self.setup.runtime.still():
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
        own = state and state.pop("own", None)
        del state
        self.record.rates = self.rates.history
        self.setup.runtime.take_peak()
        self.reporter.send(Resumed(step=self.record.step, precision=self.setup.precision))
        with self.own.starting(own):
            self.hooks.start(self.record.step)
        self.learner.begin_step()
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
        self.reporter.send(self.record.attributes(self.schedule))
        self.notices.of_paging()
