"""From a job to a task with its data, on a device whose limit is in force."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from torch import nn

from hpsearch.config import older_reading
from hpsearch.config.space import Decoded
from hpsearch.config.study import Precision
from hpsearch.errors import InputError, StudyError
from hpsearch.protocol.events import Risk
from hpsearch.protocol.jobs import Coupling, Refit, SupervisedJob
from hpsearch.tasks.loading import as_in_a_trial, data_fingerprint, ledger_of_cache, make_task, prepare_cache
from hpsearch.tasks.randomness import seed_generators
from hpsearch.tasks.task import Task
from hpsearch.tasks.user_code import changed_files
from hpsearch.training.examples import Examples
from hpsearch.training.learner import Learner
from hpsearch.training.network import expect_varied_shapes, forbid_tf32
from hpsearch.training.own_state import OwnState
from hpsearch.training.reporter import Reporter, TrialParams
from hpsearch.training.runtime import Runtime
from hpsearch.training.schedule import Schedule
from hpsearch.util.ledger import Ledger
from hpsearch.util.seeds import derive


class Setup:
    def __init__(self, job: SupervisedJob, reporter: Reporter, runtime: Runtime) -> None:
        self.job, self.reporter, self.runtime = job, reporter, runtime
        study = job.config
        self.seed = derive(study.seed, job.number, *([job.seed_index] if isinstance(job, Refit) else []))
        self.params = TrialParams(job.params, reporter)
        self.use_precision(
            job.precision or (runtime.fastest_precision() if study.precision == "auto" else study.precision)
        )

        with concerning_the_study():
            self.task = task = load_task(job, reporter)
            prepare_cache(task, job.description.sources, job.description.prepared)  # outside the limit
            check_data(job, task)
        runtime.mark_idle()
        runtime.enforce()
        train, validation = runtime.mapping(lambda: as_in_a_trial(task, job.description, self.params))
        require_the_same_data(self.params, job.ensemble if isinstance(job, Refit) else [])
        self.train = runtime.mapping(lambda: Examples.of(task, train, self.params, "training", cached=True))
        self.validation = runtime.mapping(
            lambda: Examples.of(task, validation, self.params, "validation", cached=True)
        )
        if isinstance(job, Refit):
            sizes = np.append(self.train.sizes, self.validation.sizes)
            self.train = Examples(task.join(train, validation), sizes, self.train.guessed)
        if np.ptp(self.train.sizes) or np.ptp(self.validation.sizes):
            expect_varied_shapes(runtime.torch_device)
        epoch = {"examples_per_epoch": study.examples_per_epoch or job.description.examples_per_epoch}
        self.schedule = Schedule(
            len(self.train.sizes), self.params, study.model_copy(update=epoch), self.seed
        )

    def use_precision(self, precision: Precision) -> None:
        self.precision: Precision = precision
        if precision == "fp32":
            forbid_tf32()

    def own_state(self, model: nn.Module | None = None, **given: Any) -> OwnState:
        datasets = [self.train.dataset, self.validation.dataset]
        with self.runtime.unlimited():
            return OwnState(self.task, datasets, given | {"params": self.params}, model)

    def learner(self, coupling: Coupling) -> Learner:
        """Always the same new model."""
        self.reporter.send(Risk(stage="building", subject="weights"))
        return Learner(
            self.task, self.params, self.runtime, self.precision, self.seed, self.train.dataset, coupling
        )


@contextmanager
def concerning_the_study() -> Iterator[None]:
    """Around what does not depend on a trial's parameters, so that its errors are not held against one."""
    try:
        yield
    except InputError as error:
        raise StudyError(str(error)) from None


def load_task(job: SupervisedJob, reporter: Reporter) -> Task:
    reporter.send(Risk(stage="loading", subject="data"))
    inputs = check_code_and_inputs(job)
    seed_generators(job.config.seed)
    task = make_task(job.config, job.cache, reporter.reading, job.description)
    if inputs and job.description.prepared:
        inputs.adopt(ledger_of_cache(task, job.description.prepared))
    return task


def check_code_and_inputs(job: SupervisedJob) -> Ledger | None:
    """For a study's own code, returns the ledger in which all that it reads from now on is noted."""
    inputs = job.ledger
    if changed := changed_files(job.config, job.description.sources) or (inputs and inputs.changed()[:3]):
        raise StudyError(
            f"{', '.join(changed)} changed after the study began; undo the edit to go on, "
            f"or start a new study with --name NEW --from {shlex.quote(job.config.name)}"
        )
    if inputs:
        inputs.watch()
    return inputs


def check_data(job: SupervisedJob, task: Task) -> None:
    if data_fingerprint(task) != job.description.data_fingerprint:
        causes = older_reading.other_causes(dict(job.config.data or {}))
        raise InputError(
            "; ".join(["the data changed after the study began; put it back, or start a new study", *causes])
        )


def require_the_same_data(used: TrialParams, ensemble: list[Decoded]) -> None:
    """All of its models get the examples that were made with the `used` parameters."""
    for name in sorted(used.read):
        if any(params.get(name) != ensemble[0].get(name) for params in ensemble):
            raise InputError(
                f"these trials cannot form an ensemble, since they differ in {name}, on which their data "
                "depends; take one trial, and for an ensemble of it run hpsearch refit --seeds 3"
            )
