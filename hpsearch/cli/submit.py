"""`submit` starts workers as Slurm jobs."""

from pathlib import Path
from typing import Annotated

import typer

from hpsearch.cli.options import HERE, NO_CHANGES, Changes, MemoryLimit, Place, StartMethod
from hpsearch.cli.output import exit_on_signal, show, tell
from hpsearch.errors import InputError
from hpsearch.memory.system import require_linux
from hpsearch.paths import WorkFolder
from hpsearch.util.units import count, parse_size


def submit(
    study: Annotated[Path, typer.Argument(help="A study file; the options override its [slurm] table.")],
    workers: Annotated[int | None, typer.Option(metavar="N", help="Jobs in the array.")] = None,
    partition: Annotated[str | None, typer.Option(metavar="NAME", help="Where they queue.")] = None,
    gpus: Annotated[str | None, typer.Option(metavar="N", help="For each job, like 1 or a100:2.")] = None,
    cpus: Annotated[int | None, typer.Option(metavar="N", help="For each job.")] = None,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="For each job, like 16GB.")] = None,
    time: Annotated[
        str | None, typer.Option("--time", metavar="TIME", help="Until a job requeues, like 4h or 4:00:00.")
    ] = None,
    setup: Annotated[
        list[str] | None, typer.Option(metavar="LINE", help="Run first in each job, like 'module load cuda'.")
    ] = None,
    sbatch: Annotated[
        list[str] | None, typer.Option(metavar="OPTION", help="For sbatch, like --sbatch=--account=lab.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the script; change nothing.")] = False,
    changes: Changes = NO_CHANGES,
    memory_limit: MemoryLimit = None,
    start_method: StartMethod = "fork",
    place: Place = HERE,
) -> None:
    """Create a study and start its workers as a Slurm job array."""
    from hpsearch.api import places, search
    from hpsearch.storage import urls
    from hpsearch.worker import slurm
    from hpsearch.worker.session import Hardware

    require_linux("hpsearch submit")
    resources = search.given(
        workers=workers, partition=partition, gpus=gpus, cpus=cpus, memory=memory, time=time
    )
    resources |= search.given(setup=setup or None, options=sbatch or None)
    overrides = changes.overrides()
    config = search.study_config(
        study, overrides | {f"slurm.{key}": value for key, value in resources.items()}
    )
    config = config.model_copy(update={"slurm": config.slurm.for_trials_on(config.devices_per_trial)})
    work = WorkFolder(place.workdir)
    url = urls.storage_url(place.storage, work)
    submission = slurm.Submission(
        config, work, url if place.storage else None, _worker_options(memory_limit, start_method)
    )
    if dry_run:
        return show(submission.script())

    slurm.require_slurm()
    with (
        exit_on_signal("Nothing was submitted."),
        places.working(place.workdir, Hardware("cpu", None, start_method), False) as session,
    ):
        search.create(session, config, place.storage, changes.start_from)
    if url.get_backend_name() == "sqlite" and config.slurm.workers > 1:
        tell("warning: SQLite serves the workers of one host; for jobs on several, run hpsearch db start.")
    job = submission.submit()
    show(f"Submitted job {job}: {count(config.slurm.workers, 'job')} for study {config.name}.")
    show(f"Logs: {submission.folder}")
    show(f"Next: {place.command('status', config.name)}")


def _worker_options(memory_limit: str | None, start_method: str) -> list[str]:
    options = [] if start_method == "fork" else ["--start-method", start_method]
    if memory_limit is None:
        return options
    try:
        parse_size(memory_limit)  # A bad size is refused now, and not after hours in the queue.
    except ValueError as error:
        raise InputError(f"--memory-limit: {error}") from None
    return [*options, "--memory-limit", memory_limit]
