"""The commands for more than one host: Slurm jobs, and a PostgreSQL server of the user's own."""

import os
import socket
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Annotated

import typer

from hpsearch.cli.options import DEFAULT_WORKDIR, MemoryLimit, Settings, StartMethod, Storage, Workdir
from hpsearch.cli.output import command, exit_on_signal, show, tell
from hpsearch.errors import InputError
from hpsearch.paths import WorkFolder
from hpsearch.units import count, parse_size

_JOB_PATIENCE_SECONDS = 900  # a job that starts in an outage should not lose its place at once

db = typer.Typer(no_args_is_help=True, help="Run a PostgreSQL server in the work folder, for several hosts.")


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
    trials: Annotated[int | None, typer.Option(metavar="N", help="In total, over all workers.")] = None,
    settings: Settings = None,
    name: Annotated[str | None, typer.Option(help="Instead of the study file's name.")] = None,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="OLD", help="Start with this study's best trials.")
    ] = None,
    memory_limit: MemoryLimit = None,
    start_method: StartMethod = "fork",
    workdir: Workdir = DEFAULT_WORKDIR,
    storage: Storage = None,
) -> None:
    """Create a study and start its workers as a Slurm job array."""
    from hpsearch import api
    from hpsearch.search import slurm, urls
    from hpsearch.search.running import Hardware
    from hpsearch.study_file import parse_settings

    resources = api.given(
        workers=workers, partition=partition, gpus=gpus, cpus=cpus, memory=memory, time=time
    )
    resources |= api.given(setup=setup or None, options=sbatch or None)
    overrides = parse_settings(settings or []) | api.given(trials=trials, name=name)
    config = api.study_config(study, overrides | {f"slurm.{key}": value for key, value in resources.items()})
    work = WorkFolder(workdir)
    url = urls.storage_url(storage, work)
    submission = slurm.Submission(
        config, work, url if storage else None, _worker_options(memory_limit, start_method)
    )
    if dry_run:
        return show(submission.script())

    slurm.require_slurm()
    with (
        exit_on_signal("Nothing was submitted."),
        api.working(workdir, Hardware("cpu", None, start_method), False) as started,
    ):
        api.create(started, config, storage, start_from)
    if url.get_backend_name() == "sqlite" and config.slurm.workers > 1:
        tell("warning: SQLite serves the workers of one host; for jobs on several, run hpsearch db start.")
    job = submission.submit()
    show(f"Submitted job {job}: {count(config.slurm.workers, 'job')} for study {config.name}.")
    show(f"Logs: {submission.folder}")
    show(f"Next: {command(['status', config.name], workdir, storage)}")


def slurm_job(name: str | None, workdir: Path, storage: str | None) -> AbstractContextManager[None]:
    """Around the work of `hpsearch worker --requeue`."""
    import tenacity

    from hpsearch import api
    from hpsearch.search.database import Unreachable
    from hpsearch.search.requeue import requeuing

    patiently = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Unreachable),
        stop=tenacity.stop_after_delay(_JOB_PATIENCE_SECONDS),
        wait=tenacity.wait_fixed(1),
        before_sleep=lambda _: tell("Waiting for the database."),
        reraise=True,
    )
    result = patiently(api.load, name, workdir=workdir, storage=storage)
    result.database.close()
    return requeuing(result.stored, result.work)


@db.command()
def start(
    listen: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Listen only here; at first, on every address.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=1024, max=65535, help="At first, any free one.")
    ] = None,
    workdir: Workdir = DEFAULT_WORKDIR,
) -> None:
    """Start the server. Every command with this work folder then uses it."""
    from hpsearch.files import write_secret
    from hpsearch.search import moving, urls
    from hpsearch.search.connecting import require_driver
    from hpsearch.search.database import Database
    from hpsearch.search.postgres import Server

    require_driver()
    work = WorkFolder(workdir)
    server, sqlite = Server(work), None
    if work.sqlite.exists() and not work.postgres_url.exists():
        sqlite = Database(urls.storage_url(None, work), create=True)
        moving.require_idle(sqlite)
    url = server.start(listen, port)
    if (host := server.running_on()) != socket.gethostname():
        show(
            f"It was started on {host} and not stopped. If it is gone from there, delete {server.lock_file}."
        )
    with closing(Database(url, create=True)) as database:
        if sqlite and (names := moving.copy_studies(sqlite, database)):
            show(f"Copied from {work.sqlite.name}, which is no longer used: {', '.join(names)}")
    write_secret(
        work.postgres_url, url.set(drivername="postgresql").render_as_string(hide_password=False) + "\n"
    )
    show(f"PostgreSQL is running at {urls.public(url)}")
    show(f"Commands with this work folder use it. The URL with its password is in {work.postgres_url}")
    if os.environ.get("HPSEARCH_STORAGE"):
        tell("warning: HPSEARCH_STORAGE is set, and commands prefer it; unset it to use this server.")


@db.command()
def stop(workdir: Workdir = DEFAULT_WORKDIR) -> None:
    """Stop the server. Running workers wait for it to come back."""
    from hpsearch.search.postgres import Server

    show("PostgreSQL has stopped." if Server(WorkFolder(workdir)).stop() else "PostgreSQL is not running.")


@db.command()
def status(workdir: Workdir = DEFAULT_WORKDIR) -> None:
    """Say whether the server is running; exit with 1 if it is not."""
    from hpsearch.search import urls
    from hpsearch.search.postgres import Server

    server = Server(WorkFolder(workdir))
    if not (host := server.running_on()):
        show(f"PostgreSQL is not running; start it with {command(['db', 'start'], workdir, None)}")
        raise typer.Exit(1)
    state = "is running" if host == socket.gethostname() else f"was started on {host}"
    show(f"PostgreSQL {state} at {urls.public(server.url())}")


def _worker_options(memory_limit: str | None, start_method: str) -> list[str]:
    options = [] if start_method == "fork" else ["--start-method", start_method]
    if memory_limit is None:
        return options
    try:
        parse_size(memory_limit)  # now, and not after hours in the queue
    except ValueError as error:
        raise InputError(f"--memory-limit: {error}") from None
    return [*options, "--memory-limit", memory_limit]
