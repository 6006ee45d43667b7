"""`run`, `worker` and `retry`: the commands that run trials."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hpsearch.cli.options import (
    DEFAULT_WORKDIR,
    Devices,
    MemoryLimit,
    Name,
    Settings,
    StartMethod,
    Storage,
    Timeout,
    Workdir,
)
from hpsearch.cli.output import command, exit_on_signal, show, tell

if TYPE_CHECKING:
    from hpsearch.api.search import Result

_RESUME = "The same command goes on from the last checkpoints."
_JOB_WAITS_SECONDS = 900  # a job that starts in an outage should not lose its place at once


def run(
    study: Annotated[
        Path, typer.Argument(help="A study file (.toml), or a data file for the default study.")
    ],
    trials: Annotated[
        int | None, typer.Option(metavar="N", help="In total, over all workers and runs.")
    ] = None,
    timeout: Timeout = None,
    settings: Settings = None,
    name: Annotated[str | None, typer.Option(help="Instead of the study file's name.")] = None,
    start_from: Annotated[
        str | None,
        typer.Option("--from", metavar="OLD", help="Start with this study's best compatible trials."),
    ] = None,
    devices: Devices = "auto",
    memory_limit: MemoryLimit = None,
    start_method: StartMethod = "fork",
    workdir: Workdir = DEFAULT_WORKDIR,
    storage: Storage = None,
) -> None:
    """Create or resume a study, search, and print the best trial."""
    from hpsearch import api
    from hpsearch.config.load import parse_settings

    with exit_on_signal(_RESUME):
        result = api.run(
            study,
            trials=trials,
            timeout=timeout,
            name=name,
            overrides=parse_settings(settings or []),
            start_from=start_from,
            devices=devices,
            memory_limit=memory_limit,
            start_method=start_method,
            workdir=workdir,
            storage=storage,
        )
    _conclude(result, workdir, storage)


def worker(
    context: typer.Context,
    name: Name = None,
    timeout: Timeout = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Where this host has the files, like data.train=/tmp/a.csv."
        ),
    ] = None,
    requeue: Annotated[
        bool, typer.Option("--requeue", help="In a Slurm job: requeue it after a signal.")
    ] = False,
    devices: Devices = "auto",
    memory_limit: MemoryLimit = None,
    start_method: StartMethod = "fork",
    workdir: Workdir = DEFAULT_WORKDIR,
    storage: Storage = None,
) -> None:
    """Join a study from any host; its definition comes from the database."""
    from hpsearch import api
    from hpsearch.config.load import parse_settings

    with exit_on_signal(_RESUME), slurm_job(name, workdir, storage) if requeue else nullcontext():
        result = api.work(
            name,
            timeout=timeout,
            overrides=parse_settings(settings or []),
            retry=context.info_name == "retry",
            devices=devices,
            memory_limit=memory_limit,
            start_method=start_method,
            workdir=workdir,
            storage=storage,
        )
    _conclude(result, workdir, storage)


def _conclude(result: "Result", workdir: Path, storage: str | None) -> None:
    from hpsearch.errors import HpsearchError
    from hpsearch.reports import status

    stored = result.stored
    show(status.as_text(stored, with_workers=False))
    if stored.ranking():
        config = stored.definition.config
        following = ["dashboard"] if config.objective else ["evaluate", stored.name]
        show(f"Next: {command(following, workdir, storage)}")
    elif not stored.workers:
        raise HpsearchError(f"no trial completed: {status.why_no_result(stored)}")


def slurm_job(name: str | None, workdir: Path, storage: str | None) -> AbstractContextManager[None]:
    """Around the work of `hpsearch worker --requeue`."""
    import tenacity

    from hpsearch import api
    from hpsearch.storage.database import Unreachable
    from hpsearch.worker.slurm import requeuing

    patiently = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Unreachable),
        stop=tenacity.stop_after_delay(_JOB_WAITS_SECONDS),
        wait=tenacity.wait_fixed(1),
        before_sleep=lambda _: tell("Waiting for the database."),
        reraise=True,
    )
    result = patiently(api.load, name, workdir=workdir, storage=storage)
    result.database.close()
    return requeuing(result.stored, result.work)
