"""This module submits workers as a Slurm job array. They requeue themselves, and Slurm schedules them."""

import getpass
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import tenacity
from pydantic import BaseModel
from sqlalchemy import URL

from hpsearch.config.study import StudyConfig
from hpsearch.errors import HpsearchError, InputError, Signalled
from hpsearch.paths import WorkFolder
from hpsearch.storage import urls
from hpsearch.storage.studies import StoredStudy
from hpsearch.util.files import replacing, write_secret
from hpsearch.util.units import MB, parse_size

_WARNING_SECONDS = 90  # A job is warned this long before its time limit, to checkpoint and requeue.
_CORES_PER_GPU = 6  # Loaders and sharing need these; Slurm would give a job one.
MOST_IDLE_RUNS = 3
_PATIENT_SECONDS = 45  # This much of the warning may be spent waiting for a busy controller.
# sbatch would hand the URL, with any password, to the controller. The others would undo what we ask.
_WITHHELD = re.compile(r"HPSEARCH_STORAGE|(SQUEUE|SCANCEL|SCONTROL)_.*|SBATCH_(WAIT|ERROR|GPUS.*)")


@dataclass(frozen=True)
class Submission:
    config: StudyConfig
    work: WorkFolder
    storage: URL | None  # None stands for the work folder's own.
    worker_options: list[str]

    def __post_init__(self) -> None:
        config, root = self.config, str(self.work.root)
        if "\\" in root or not root.isprintable():
            raise InputError(f"--workdir: Slurm cannot write logs under {root!r}")
        if config.slurm.gpu_count % (each := config.devices_per_trial):
            raise InputError(f"slurm.gpus: a trial takes {each} GPUs, so ask for a multiple of {each}")
        if config.timeout and not (config.trials or config.total_epochs) and config.sampler != "grid":
            running_time = 60 * (config.slurm.time or 0) - 2 * self._warning
            if config.timeout > running_time:  # Each requeue would start the timeout again.
                raise InputError("these jobs might never end: set trials, or a slurm.time well above timeout")

    @property
    def folder(self) -> Path:
        return self.work.slurm(self.config.name)

    def script(self) -> str:
        shell = "#!/bin/bash -l" if self.config.slurm.setup else "#!/bin/bash"  # Only -l gives `module`.
        lines = [shell, *(f"#SBATCH {directive}" for directive in self._directives())]
        if self.config.slurm.setup:
            lines += ["", "set -e", *self.config.slurm.setup]
        lines.append("")
        if self._has_password:
            lines.append(f'export HPSEARCH_STORAGE="$(cat {shlex.quote(str(self._url_file))})"')
        elif self.storage:
            lines.append(f"export HPSEARCH_STORAGE={shlex.quote(urls.public(self.storage))}")
        else:
            lines.append("unset HPSEARCH_STORAGE")
        return "\n".join([*lines, f"exec {shlex.join(self._worker())}"])

    def submit(self) -> str:
        """Submit the array, and return its job id."""
        if self.storage and self._has_password:
            write_secret(self._url_file, self.storage.render_as_string(hide_password=False))
        path = self.folder / "job.sh"
        with replacing(path) as scratch:
            scratch.write_text(self.script() + "\n")
        try:  # SBATCH_ variables outrank a script's directives, but not the command line.
            flags = [word for line in self._directives() for word in shlex.split(line, comments=True)]
        except ValueError as error:
            raise InputError(f"slurm.options: {str(error).lower()}") from None
        return call("sbatch", "--parsable", *flags, str(path)).splitlines()[-1].partition(";")[0]

    def _directives(self) -> list[str]:
        slurm, gpus, each = self.config.slurm, self.config.slurm.gpu_count, self.config.devices_per_trial
        usual_cpus = _CORES_PER_GPU * gpus or (each if each > 1 else 0)
        values = {
            "job-name": _job_name(self.folder),
            "array": f"0-{slurm.workers - 1}",
            "partition": slurm.partition,
            "nodes": 1,
            "ntasks": 1,
            "gres": gpus and f"gpu:{slurm.gpus}",
            "cpus-per-task": slurm.cpus or (not slurm.has_option("-c", "--cpus-per-") and usual_cpus),
            "mem": slurm.memory and f"{-(-parse_size(slurm.memory) // MB)}M",
            "time": slurm.time and f"{slurm.time // 60}:{slurm.time % 60:02}:00",
            "output": str(self.folder).replace("%", "%%") + "/%A_%a.log",
            "open-mode": "append",
            "signal": f"B:TERM@{self._warning}",
        }
        ours = [f"--{key}={shlex.quote(str(value))}" for key, value in values.items() if value]
        return [*ours, "--requeue", *slurm.options]

    def _worker(self) -> list[str]:
        if gpus := self.config.slurm.gpu_count:
            devices = ",".join(map(str, range(gpus)))
        else:  # The worker must never take a GPU that the job did not ask for.
            cpus = ",".join(["cpu"] * self.config.devices_per_trial)
            devices = "auto" if self.config.slurm.asks_for_gpus else cpus
        options = ["--requeue", "--share", "--workdir", str(self.work.root), "--devices", devices]
        options += self.worker_options
        if self.config.timeout:
            options += ["--timeout", f"{math.ceil(self.config.timeout)}s"]
        return [sys.executable, "-P", "-m", "hpsearch", "worker", *options, "--", self.config.name]

    @property
    def _warning(self) -> int:
        minutes = self.config.slurm.time
        return min(_WARNING_SECONDS, 15 * minutes) if minutes else _WARNING_SECONDS

    @property
    def _has_password(self) -> bool:
        return self.storage is not None and urls.has_secret(self.storage)

    @property
    def _url_file(self) -> Path:
        return self.folder / "storage-url"


def require_slurm() -> None:
    if not shutil.which("sbatch"):
        raise InputError("sbatch is not on the PATH; submit from a Slurm login node, or add --dry-run")


def pending(work: WorkFolder, study_name: str) -> list[str]:
    """Return the study's jobs that have not started."""
    folder = work.slurm(study_name)
    if not folder.exists() or not shutil.which("squeue"):
        return []
    return call(
        "squeue", "--noheader", "--array", "--format=%i", "--states=PENDING", *_its_jobs(folder)
    ).split()


def cancel_pending(work: WorkFolder, study_name: str) -> int:
    """Cancel the study's jobs that have not started, and return how many there were."""
    if jobs := pending(work, study_name):
        call("scancel", "--state=PENDING", *_its_jobs(work.slurm(study_name)))
    return len(jobs)


def _its_jobs(folder: Path) -> list[str]:
    return [f"--name={_job_name(folder)}", f"--user={getpass.getuser()}"]


def call(*command: str) -> str:
    """Run a Slurm command, and return its output."""
    environment = {name: value for name, value in os.environ.items() if not _WITHHELD.fullmatch(name)}
    result = subprocess.run(
        command, capture_output=True, text=True, env=environment, stdin=subprocess.DEVNULL
    )
    if result.returncode:
        lines = [
            line.removeprefix(f"{command[0]}: ").removeprefix("error: ")
            for line in result.stderr.splitlines()
        ]
        raise HpsearchError(f"{command[0]} failed: {'; '.join(lines) or f'exit code {result.returncode}'}")
    return result.stdout.strip()


def _job_name(folder: Path) -> str:
    return f"hpsearch-{folder.name}"


class Runs(BaseModel):
    """A job remembers this from one run to the next."""

    furthest: tuple[int, int] = (-1, 0)  # These count the finished trials, and the steps and reports.
    idle: int = 0  # This many runs in a row got no further.


@contextmanager
def requeuing(stored: StoredStudy, work: WorkFolder) -> Iterator[None]:
    if not (job := os.environ.get("SLURM_JOB_ID", "")).isdecimal():
        raise InputError("--requeue works only inside a Slurm job")
    # An array's own id would stand for all of its jobs.
    if array := os.environ.get("SLURM_ARRAY_JOB_ID"):
        job = f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    count_run(stored, work.slurm(stored.name) / f"{job}.json")
    try:
        yield
    except Signalled:
        _requeue(job)
        raise


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(HpsearchError),
    stop=tenacity.stop_after_delay(_PATIENT_SECONDS),
    wait=tenacity.wait_exponential(0.5, max=5),
    reraise=True,
)
def _requeue(job: str) -> None:
    # In any other state it was cancelled, or Slurm is requeuing it already.
    if call("squeue", "--noheader", "--format=%T", f"--jobs={job}") == "RUNNING":
        call("scontrol", "requeue", job)


def count_run(stored: StoredStudy, path: Path) -> None:
    """Count a run as it starts, so that Slurm's own requeues count too. Raise after too many idle ones."""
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
