"""This module turns a job into a task with its data, on a device whose limit is in force."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from torch import nn
from torch.utils.data import IterableDataset

from hpsearch.config.space import Decoded
from hpsearch.config.study import Precision, StudyConfig
from hpsearch.devices.precision import expect_varied_shapes, forbid_tf32
from hpsearch.devices.runtime import Runtime
from hpsearch.errors import InputError, StudyError
from hpsearch.protocol.events import Contingency
from hpsearch.protocol.jobs import Coupling, MemoryFindings, SupervisedJob
from hpsearch.protocol.reporter import Reporter
from hpsearch.tasks.loading import (
    prepare_cache,
    seeded_datasets,
)
from hpsearch.tasks.opening import check_data, concerning_the_study, load_task
from hpsearch.tasks.params import TrialParams, require_the_same_data
from hpsearch.tasks.task import Indices
from hpsearch.training.feeding.batches import Batches, Forecast
from hpsearch.training.feeding.examples import Examples
from hpsearch.training.feeding.stream import Stream
from hpsearch.training.saving.own_state import OwnState
from hpsearch.training.schedule import Schedule
from hpsearch.training.step.learner import Learner

SomeLearner = TypeVar("SomeLearner", bound=Learner)


class Setup:
    def __init__(
        self,
        job: SupervisedJob,
        reporter: Reporter,
        runtime: Runtime,
        *,
        ensemble: Sequence[Decoded] = (),
        is_refit: bool = False,
    ) -> None:
        """A refit trains on the validation set too, and must have the same data as its `ensemble`."""
        self.job, self.reporter, self.runtime, self.is_refit = job, reporter, runtime, is_refit
        study = job.config
        self.params = TrialParams(job.params, reporter, job.repeat)
        self.first_precision = job.precision or (
            runtime.fastest_precision() if study.precision == "auto" else study.precision
        )
        if self.first_precision == "fp32":
            forbid_tf32()
        with concerning_the_study():
            self.task = task = load_task(job, reporter)
            prepare_cache(task, job.description.sources, job.description.prepared)
            check_data(job, task)
        runtime.mark_idle()
        runtime.enforce()
        train, validation = runtime.mapping(lambda: seeded_datasets(task, self.params))
        require_the_same_data(self.params, ensemble)
        description, self.stream = job.description, None
        counting = {"examples_per_epoch": study.examples_per_epoch or description.examples_per_epoch}
        counted = study.model_copy(update=counting | {"validate_every": description.validate_every})
        if isinstance(train, IterableDataset):
            _require_a_length(counted, self.params)
            self.schedule = Schedule(0, self.params, counted, job.seed)
            train = task.join(train, validation) if is_refit else train
            self.stream = Stream(train, self.schedule, reporter.tick)
            self.train = Examples.of(task, self.stream.sample(), self.params, "training")
        else:
            self.train = self._measured(train, "training")
        self.validation = self._measured(validation, "validation")
        if is_refit and not self.stream:
            sizes = np.append(self.train.sizes, self.validation.sizes)
            self.train = Examples(task.join(train, validation), sizes, self.train.guessed)
        if np.ptp(self.train.sizes) or np.ptp(self.validation.sizes):
            expect_varied_shapes(runtime.torch_device)
        if not self.stream:
            self.schedule = Schedule(len(self.train.sizes), self.params, counted, job.seed)

    def adopt(self, precision: Precision, findings: MemoryFindings) -> None:
        """Begin from what another rank's probe has found."""
        if precision == "fp32":
            forbid_tf32()
        if findings.paging and not self.job.findings.paging:
            self.runtime.page(findings.paging)
        self.first_precision, self.job = precision, self.job.model_copy(update={"findings": findings})

    @property
    def datasets(self) -> list[Any]:
        return [self.train.dataset, self.validation.dataset]

    def examples(self, step: int) -> tuple[Examples, Indices, Indices, Forecast]:
        """Return a step's set, its indices and seeds, and those of later steps. A stream's come in order."""
        schedule = self.schedule
        if not self.stream:
            later = partial(map, schedule.examples, range(step + 1, schedule.steps))
            return self.train, *schedule.examples(step), later
        held = self.train.like(self.task, self.stream.next_step(), self.params)
        return held, np.arange(len(held.sizes)), schedule.seeds(step), lambda: iter(())

    def own_state(self, model: nn.Module | None = None, **given: Any) -> OwnState:
        given |= {"stream": self.stream.dataset} if self.stream else {}  # It keeps its own place.
        with self.runtime.unlimited():
            return OwnState(self.task, self.datasets, given | {"params": self.params}, model)

    def learner(
        self, kind: type[SomeLearner], batches: Batches, precision: Precision, coupling: Coupling
    ) -> SomeLearner:
        """Make a learner. Its new model starts from the same weights every time."""
        self.reporter.send(Contingency(stage="building", subject="weights"))
        return kind(batches, self.params, precision, coupling, self.job.seed, self.train.dataset)

    def _measured(self, dataset: Any, role: str) -> Examples:
        return self.runtime.mapping(lambda: Examples.of(self.task, dataset, self.params, role, cached=True))


def _require_a_length(study: StudyConfig, params: Decoded) -> None:
    if not (study.validate_every or study.examples_per_epoch):
        raise StudyError(
            "the training set is a stream, so set the parameter steps and the key validate_every"
        )
    if params["batch_size"] == "full":
        raise InputError('the training set is a stream, so batch_size cannot be "full"')
