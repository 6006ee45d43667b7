"""Inside a Slurm job: going back into the queue after a signal, for as long as the study gets on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from hpsearch.errors import HpsearchError, InputError, Signalled
from hpsearch.files import replacing
from hpsearch.paths import WorkFolder
from hpsearch.search import slurm
from hpsearch.search.studies import Stored

MOST_IDLE_RUNS = 3


class Runs(BaseModel):
    """What a job remembers from one run to the next."""

    furthest: tuple[int, int] = (-1, 0)  # finished trials; steps and reports
    idle: int = 0  # runs in a row that got no further


@contextmanager
def requeuing(stored: Stored, work: WorkFolder) -> Iterator[None]:
    if not (job := os.environ.get("SLURM_JOB_ID", "")).isdecimal():
        raise InputError("--requeue works only inside a Slurm job")
    # An array's own id would stand for all of its jobs.
    if array := os.environ.get("SLURM_ARRAY_JOB_ID"):
        job = f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    count_run(stored, work.slurm(stored.name) / f"{job}.json")
    try:
        yield
    except Signalled:
        # In any other state it was cancelled, or Slurm is requeuing it already.
        if slurm.call("squeue", "--noheader", "--format=%T", f"--jobs={job}") == "RUNNING":
            slurm.call("scontrol", "requeue", job)
        raise


def count_run(stored: Stored, path: Path) -> None:
    """At the start of a run, so that Slurm's own requeues count too. Raises after too many idle ones."""
    runs = Runs.model_validate_json(path.read_text()) if path.exists() else Runs()
    trials = stored.trials
    reached = (
        sum(trial.state.is_finished() for trial in trials),
        sum(trial.user_attrs.get("optimizer_steps", 0) + len(trial.intermediate_values) for trial in trials),
    )
    runs = Runs(furthest=max(reached, runs.furthest), idle=0 if reached > runs.furthest else runs.idle + 1)
    if runs.idle >= MOST_IDLE_RUNS:
        raise HpsearchError(
            f"this job ran {runs.idle} times in a row without progress; submit it with a longer --time"
        )
    with replacing(path) as scratch:
        scratch.write_text(runs.model_dump_json())
