"""`run`, `worker` and `retry` are the commands that run trials."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hpsearch.cli.options import (
    HERE,
    NO_CHANGES,
    NO_LIMITS,
    Changes,
    Limits,
    Name,
    Place,
    StartMethod,
    Timeout,
)
from hpsearch.cli.output import exit_on_signal, show, tell

if TYPE_CHECKING:
    from hpsearch.api.result import Result

_RESUME = "The same command goes on from the last checkpoints."
_JOB_WAITS_SECONDS = 900  # A job that starts in an outage should not lose its place at once.


def run(
    study: Annotated[
        Path,
        typer.Argument(
            help="A study file (.toml), a W&B sweep (.yaml), or a data file for the default study."
        ),
    ],
    changes: Changes = NO_CHANGES,
    timeout: Timeout = None,
    limits: Limits = NO_LIMITS,
    start_method: StartMethod = "fork",
    place: Place = HERE,
    debug: Annotated[
        bool, typer.Option("--debug", help="Run one trial here, where breakpoint() works; record nothing.")
    ] = False,
) -> None:
    """Create or resume a study, search, and print the best trial."""
    from hpsearch.api import search

    if debug:
        return _debug(study, changes, limits, place)
    with exit_on_signal(_RESUME):
        result = search.run(
            study,
            timeout=timeout,
            overrides=changes.overrides(),
            start_from=changes.start_from,
            **vars(limits),
            start_method=start_method,
            **vars(place),
        )
    _conclude(result, place)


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
    share: Annotated[
        bool,
        typer.Option("--share", help="Add workers to the named devices while that is faster, as auto does."),
    ] = False,
    limits: Limits = NO_LIMITS,
    start_method: StartMethod = "fork",
    place: Place = HERE,
) -> None:
    """Join a study from any host; its definition comes from the database."""
    from hpsearch.api import search
    from hpsearch.config.load import parse_settings

    with exit_on_signal(_RESUME), slurm_job(name, place) if requeue else nullcontext():
        result = search.work(
            name,
            timeout=timeout,
            overrides=parse_settings(settings or []),
            retry=context.info_name == "retry",
            share=share,
            **vars(limits),
            start_method=start_method,
            **vars(place),
        )
    _conclude(result, place)


def _debug(study: Path, changes: Changes, limits: Limits, place: Place) -> None:
    from hpsearch.api import places, search
    from hpsearch.api.debug import debug

    config = search.study_config(study, changes.overrides())
    finished = debug(config, places.work_folder(place.workdir), limits.devices, limits.memory_limit, tell)
    show(f"The trial ended as {finished.outcome}: {finished.reason or finished.value}")


def _conclude(result: "Result", place: Place) -> None:
    from hpsearch.errors import HpsearchError
    from hpsearch.reports import status

    stored = result.stored
    show(status.as_text(stored, result.work, with_workers=False))
    if stored.ranking():
        following = ["evaluate", stored.name] if stored.definition.kind.keeps_models else ["dashboard"]
        show(f"Next: {place.command(*following)}")
    elif not stored.workers:
        raise HpsearchError(f"no trial completed: {status.why_no_result(stored)}")


def slurm_job(name: str | None, place: Place) -> AbstractContextManager[None]:
    """Return the context in which `hpsearch worker --requeue` does its work."""
    from hpsearch.storage.database import through_outages
    from hpsearch.worker.slurm import requeuing

    result = through_outages(
        lambda: place.load(name), _JOB_WAITS_SECONDS, lambda: tell("Waiting for the database.")
    )
    result.database.close()
    return requeuing(result.stored, result.work)
