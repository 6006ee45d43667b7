"""The commands that look at a study."""

import json
import time
from enum import StrEnum, auto
from typing import Annotated

import typer

from hpsearch.cli.options import DEFAULT_WORKDIR, AsJson, Name, Storage, Workdir, name_and
from hpsearch.cli.output import show
from hpsearch.errors import InputError


class Format(StrEnum):
    table = auto()
    csv = auto()
    json = auto()


def status(
    name: Name = None,
    as_json: AsJson = False,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh every 2 seconds, until Ctrl-C.")] = False,
    workdir: Workdir = DEFAULT_WORKDIR,
    storage: Storage = None,
) -> None:
    """Show a study's progress, best trial and workers."""
    from hpsearch import api
    from hpsearch.reports import status as report
    from hpsearch.search import studies

    database = api.open_database(api.work_folder(workdir), storage)
    while True:
        stored = studies.find(database, name)
        if watch:
            typer.echo("\033[H\033[2J", nl=False)  # dropped unless this is a terminal
        show(
            json.dumps(report.as_json(stored), indent=None if watch else 2)
            if as_json
            else report.as_text(stored)
        )
        if not watch:
            return
        time.sleep(2)


def trials(
    name: Name = None,
    output_format: Annotated[
        Format, typer.Option("--format", help="CSV and JSON have every column.")
    ] = Format.table,
    sort: Annotated[
        str, typer.Option(metavar="COLUMN", help="value puts the best first; -COLUMN reverses.")
    ] = "number",
    where: Annotated[
        list[str] | None, typer.Option(metavar="TEST", help="Like outcome=complete or 'value>0.9'.")
    ] = None,
    top: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the first N.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Do not guard CSV cells against spreadsheets.")] = False,
    workdir: Workdir = DEFAULT_WORKDIR,
    storage: Storage = None,
) -> None:
    """List a study's trials."""
    from hpsearch import api
    from hpsearch.reports import trials as report

    stored = api.load(name, workdir=workdir, storage=storage).stored
    chosen = report.select(stored, sort, where or [], top)
    if output_format is Format.csv:
        typer.echo(report.as_csv(stored, chosen, raw))
    else:
        show((report.as_json if output_format is Format.json else report.as_table)(stored, chosen))


def logs(
    arguments: Annotated[list[str], typer.Argument(metavar="[NAME] TRIAL")],
    workdir: Workdir = DEFAULT_WORKDIR,
    storage: Storage = None,
) -> None:
    """Print a trial's log: its memory story, what its code printed, and any traceback."""
    from hpsearch import api
    from hpsearch.reports import trials as report

    name, number = name_and(arguments, "TRIAL")
    if not number.isdecimal():
        raise InputError(f"{number!r} is not a trial's number; write hpsearch logs [NAME] TRIAL")
    result = api.load(name, workdir=workdir, storage=storage)
    show(report.log(result.stored, result.work, int(number)).replace("\r", "\n"))
