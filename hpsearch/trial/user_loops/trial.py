"""An objective gets this trial: Optuna's, with what it takes to survive an OOM or a pause."""

import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from hpsearch.config.choices import names_of
from hpsearch.optuna_adapter.remote import RemoteTrial
from hpsearch.paths import TrialFolder
from hpsearch.protocol.events import (
    PACE,
    Attributes,
    Checkpointed,
    Contingency,
    Progress,
    Report,
    Resumed,
    Verdict,
)
from hpsearch.protocol.jobs import Coupling, MustStayWhole, RunObjective
from hpsearch.protocol.reporter import Reporter
from hpsearch.tasks.params import TrialParams
from hpsearch.training.step.passes import at_its_leanest
from hpsearch.trial.user_loops.standalone import Split

if TYPE_CHECKING:  # The escorts need Linux, but importing this module must not.
    from hpsearch.trial.user_loops.escorts import Escorts

_BATCH = re.compile(r"batch_?size|(^|[_.])(batch|bs)$", re.IGNORECASE)


class TrialPaused(BaseException):
    """This ends an objective that has saved, to go on later. Like KeyboardInterrupt, it is no Exception."""


class Trial(RemoteTrial):
    def __init__(self, job: RunObjective, reporter: Reporter, escorts: "Escorts") -> None:
        super().__init__(job, reporter)
        self.folder: Path = TrialFolder(job.folder).user_files
        """This folder is the trial's own, and is the same after a restart."""
        self.resume_folder: Path = TrialFolder(job.folder).resume
        """This lies inside `folder`, and is removed when the trial has ended."""
        self.repeat = job.repeat
        """This says which run of these parameters it is, from 0. It can choose a seed or a fold."""
        self.device, self.checkpoint_interval = job.device.kind, job.config.checkpoint_interval
        self.last_value: float | None = None
        self._job, self._reporter, self._verdict = job, reporter, Verdict.CONTINUE
        self._escorts = escorts
        self._params = TrialParams(job.params, reporter)
        self._chosen: dict[str, Any] = {}  # These are the choices themselves; only their names are stored.
        self._contingencies: dict[str, Contingency] = {}  # Each stage has its own answer to an OOM.
        self._stage = ""
        self._has_reported = False
        self._reports, self._length = 0, 0  # These count this process's reports, and the whole trial's.
        self._resumed_at = self._saved_at = 0.0
        self._reported: set[int] = set()  # This process has reported these steps.
        self._trainings = 0  # This many have called `resume`.
        self.earlier_reports = dict(self._frozen.intermediate_values)
        self.trainings_ended = 0  # The callbacks count here, so that each fold has its own checkpoint.
        self.folders_used: set[str] = set()

    @property
    def params(self) -> dict[str, Any]:
        return dict(self._params) | self._chosen

    def suggest_float(
        self, name: str, low: float, high: float, *, step: float | None = None, log: bool = False
    ) -> float:
        kind = FloatDistribution(low, high, log, step)
        return float(self._note(name, kind, self._params.suggest_float(name, low, high, step=step, log=log)))

    def suggest_int(self, name: str, low: int, high: int, step: int = 1, log: bool = False) -> int:
        kind = IntDistribution(low, high, log, step)
        return int(self._note(name, kind, self._params.suggest_int(name, low, high, step, log)))

    def suggest_categorical(self, name: str, choices: Iterable[Any]) -> Any:
        kind = CategoricalDistribution(names_of(choices := list(choices)))
        self._chosen[name] = self._note(name, kind, self._params.suggest_categorical(name, choices))
        return self._chosen[name]

    def report(self, value: float, step: int) -> None:
        """As in Optuna, a step keeps its first value, such as the first fold's. A restart may replace it."""
        if self._job.description.further_goals:
            raise NotImplementedError("as in Optuna, a trial with several values cannot report on its way")
        if int(step) < 0:
            raise ValueError(f"a report's step must not be negative, and is {step}")
        if int(step) > self._job.largest_step:
            raise ValueError(
                f"a report's step may be at most {self._job.largest_step:,} in this database, "
                f"and is {step:,}; count in larger units, such as thousands of tokens"
            )
        self._escorts.check()
        self._escorts.advise()
        if int(step) in self._reported or (
            self._trainings > 1 and int(step) in self._frozen.intermediate_values
        ):
            self._has_reported = True
            return self.show_life()
        self._reported.add(int(step))
        self.last_value = self._frozen.intermediate_values[int(step)] = float(value)
        self._reports, self._has_reported = self._reports + 1, True
        if self._length:
            self._send_pace()
        self._verdict = Verdict(self._reporter.ask(Report(step=int(step), value=self.last_value)))

    def should_prune(self) -> bool:
        return self._verdict == Verdict.STOP

    def split_batch(self, batch_size: int, most: int | None = None) -> Split:
        """Return a micro-batch and accumulation steps whose product is `batch_size`.

        After an OOM the objective is called again, and this gives a smaller micro-batch, unless that is seen
        to change the answer.
        """
        known, study = self._job.findings, self._job.config
        usual = Split.of(batch_size, most, study.max_micro_batch).micro_batch
        micro_batch, _ = split = Split.of(batch_size, usual, known.train)
        self._escorts.can_split = True
        if micro_batch < usual:
            self._escorts.watch_the_split()
        self._reporter.send(Attributes(values={"micro_batch": micro_batch}))
        if (known.coupling and known.coupling.in_training) or study.split_steps == "never":
            self._contingencies["training"] = at_its_leanest("training", "batch", known, study)
        else:
            smaller = known.model_copy(update={"train": micro_batch // 2}) if micro_batch > 1 else None
            detail = "its micro-batch is one example"
            self._contingencies["training"] = Contingency(stage="training", fallback=smaller, detail=detail)
        self._stage = ""
        self.expect("training")
        return split

    def split_validation(self, batch_size: int) -> int:
        """Return the size of validation's batches, which an OOM after `expect("validating")` halves."""
        known, study = self._job.findings, self._job.config
        size = min(batch_size, known.validation or batch_size)
        can_shrink = size > 1 and not known.coupling and study.split_steps != "never"
        smaller = known.model_copy(update={"validation": size // 2}) if can_shrink else None
        self._contingencies["validating"] = Contingency(
            stage="validating", fallback=smaller, subject="validation"
        )
        return size

    def expect(self, stage: str) -> None:
        """Say whether the loop is about to be "training" or "validating"."""
        if stage != self._stage and stage in self._contingencies:
            self._stage = stage
            self._reporter.send(self._contingencies[stage])

    def validation_would_differ(self, cause: str) -> None:
        """Say that validation's smaller batches change the value. It is then paged, or else marked."""
        if self._job.config.split_steps != "always":
            raise MustStayWhole(Coupling(cause=cause, in_validation=True))
        self._reporter.send(Attributes(values={"answer_may_differ": cause}))

    def split_would_differ(self, cause: str, *, is_possible: bool = True) -> None:
        """Say that a split would change the answer. If the batch is split for memory, it is paged instead."""
        if self._escorts.own:
            self._escorts.own.split_differs(cause, is_possible=is_possible)

    def resume(self, step: int, reports: int | None = None) -> None:
        """Say that training goes on from its checkpoints, and now does so from this step, or from 0.

        Given the number of `reports` in the whole trial, the trial can be paused and promoted.
        """
        self._trainings, self._saved_at = self._trainings + 1, time.monotonic()
        if self._trainings > 1:  # Only the first fold's curve is judged.
            self._verdict = Verdict.CONTINUE
            return
        self._reporter.send(Resumed(step=step))
        self._reporter.is_patient, self._resumed_at = True, self._saved_at
        self._reports, self._length = 0, reports or 0
        if reports and not self._job.description.further_goals:
            self._remote.call("resumes")

    def should_save(self) -> bool:
        """Return True after a report, once `checkpoint_interval` has passed, and when the run is stopping."""
        self.show_life()
        self._escorts.check()
        is_due = time.monotonic() - self._saved_at >= self.checkpoint_interval
        return is_due or self._has_reported or self._reporter.is_stopping

    def saved(self, step: int) -> None:
        """Say that the checkpoint of this step is whole. If the trial is to wait, this does not return."""
        self._escorts.check()
        self._reporter.send(Checkpointed(step=step, fold=max(self._trainings - 1, 0)))
        if self._escorts.own and self._escorts.own.standby:
            self._escorts.own.standby.saved()
        self._saved_at, self._has_reported = time.monotonic(), False
        if self._verdict == Verdict.PAUSE or self._reporter.is_stopping:
            raise TrialPaused(self._verdict)

    def show_life(self) -> None:
        """Show that the trial has not hung (see `hang_timeout`). A report does too, and so does printing."""
        self._reporter.tick()

    def unused_params(self) -> list[str]:
        return [name for name in self._job.config.params if name not in self._params.asked]

    def warn_of_whole_batches(self) -> None:
        """Prepare what the user is told if the trial does not fit, and has not called `split_batch`."""
        batches = {name: size for name, size in dict(self._params).items() if _BATCH.search(name)}
        name = next(iter(batches), "batch_size")
        size = f"its batch ({name} = {batches[name]})" if batches else "its batch"
        remedy = self._escorts.remedy(name.rpartition(".")[2])
        self._reporter.send(Contingency(stage="training", detail=f"to have {size} split, {remedy}"))

    def _note(self, name: str, kind: BaseDistribution, value: Any) -> Any:
        is_new = name not in self._frozen.distributions
        self._frozen.distributions.setdefault(name, kind)
        self._frozen.params[name] = value
        if is_new and _BATCH.search(name) and not self._escorts.can_split:
            self.warn_of_whole_batches()
        return value

    def _send_pace(self) -> None:
        done, seconds = len(self._frozen.intermediate_values), time.monotonic() - self._resumed_at
        pace = {"done": done, "length": self._length, "step_seconds": round(seconds / self._reports, 4)}
        self._reporter.send(Attributes(values={PACE: pace}))
        self._reporter.progress = Progress(
            epoch=min(done + 1, self._length),
            epochs=self._length,
            done=done / self._length,
            seconds_left=max(self._length - done, 0) * pace["step_seconds"],
        )
