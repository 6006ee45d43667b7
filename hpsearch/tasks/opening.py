"""A job opens its study's code and data here, and refuses them if they have changed."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from hpsearch.data_options import older_reading
from hpsearch.errors import InputError, StudyError
from hpsearch.protocol.events import Contingency
from hpsearch.protocol.jobs import SupervisedJob
from hpsearch.protocol.reporter import Reporter
from hpsearch.tasks.loading import data_fingerprint, ledger_of_cache, make_task
from hpsearch.tasks.randomness import seed_generators
from hpsearch.tasks.task import Task
from hpsearch.tasks.user_code import changed_files
from hpsearch.util.ledger import Ledger


@contextmanager
def concerning_the_study() -> Iterator[None]:
    """Blame the study, not the trial, for input errors in work that does not depend on the parameters."""
    try:
        yield
    except InputError as error:
        raise StudyError(str(error)) from None


def load_task(job: SupervisedJob, reporter: Reporter) -> Task:
    reporter.send(Contingency(stage="loading", subject="data"))
    inputs = check_code_and_inputs(job)
    seed_generators(job.config.seed)
    task = make_task(job.config, job.cache, reporter.reading, job.description)
    if inputs and job.description.prepared:
        inputs.adopt(ledger_of_cache(task, job.description.prepared))
    return task


def check_code_and_inputs(job: SupervisedJob) -> Ledger | None:
    """Refuse changed code or inputs. Return the ledger, if any, that notes all further reads."""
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
