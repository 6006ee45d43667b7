"""`status`, `trials` and `logs` show a study in a terminal."""

import json
import sys
from collections.abc import Iterable
from enum import StrEnum, auto
from itertools import groupby
from typing import Annotated

import typer

from hpsearch.cli.options import HERE, AsJson, Name, Place, name_and, study_names
from hpsearch.cli.output import show, tell
from hpsearch.errors import InputError
from hpsearch.util.text import for_terminal


class Format(StrEnum):
    table = auto()
    csv = auto()
    json = auto()


def status(
    name: Name = None,
    as_json: AsJson = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Keep it up to date until the study is finished.")
    ] = False,
    place: Place = HERE,
) -> None:
    """Show a study's progress, best trial and workers."""
    from hpsearch.reports import status as report

    result = place.load(name)
    work = result.work
    if not watch:
        stored = result.stored
        return show(
            json.dumps(report.as_json(stored, work), indent=2) if as_json else report.as_text(stored, work)
        )
    try:
        moments = report.follow(result.database, result.stored)
        if as_json:
            _print_changes(json.dumps(report.as_json(stored, work)) for stored in moments)
        elif sys.stdout.isatty():
            _redraw(report.as_text(stored, work, with_latest=True) for stored in moments)
        else:
            _print_changes(report.as_text(stored, work) + "\n" for stored in moments)
    except KeyboardInterrupt:
        raise typer.Exit(130) from None


def _print_changes(texts: Iterable[str]) -> None:
    for text, _ in groupby(texts):
        show(text)


def _redraw(texts: Iterable[str]) -> None:
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False) as live:
        for text in texts:
            live.update(Text(for_terminal(text)), refresh=True)


def trials(
    name: Name = None,
    output_format: Annotated[
        Format, typer.Option("--format", help="CSV and JSON have every column.")
    ] = Format.table,
    sort: Annotated[
        str, typer.Option(metavar="COLUMN", help="value puts the best first; -COLUMN reverses.")
    ] = "number",
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="TEST", help="Like outcome=complete or 'value>0.9'; may be repeated."),
    ] = None,
    top: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the first N.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Do not guard CSV cells against spreadsheets.")] = False,
    place: Place = HERE,
) -> None:
    """List a study's trials."""
    from hpsearch.reports import tables as report

    stored = place.load(name).stored
    chosen = report.select(stored, sort, where or [], top)
    if not chosen:
        tell("No trial matches." if stored.trials else "The study has no trial yet.")
    if output_format is Format.csv:
        text = report.as_csv(stored, chosen, raw)
        # A file gets every character as it is, in UTF-8 whatever the locale or code page.
        typer.echo(for_terminal(text) if sys.stdout.isatty() else text.encode())
    else:
        show((report.as_json if output_format is Format.json else report.as_table)(stored, chosen))


def logs(
    arguments: Annotated[list[str], typer.Argument(metavar="[NAME] TRIAL", autocompletion=study_names)],
    place: Place = HERE,
) -> None:
    """Print a trial's log: its memory story, what its code printed, and any traceback."""
    from hpsearch.reports import tables as report

    name, number = name_and(arguments, "TRIAL")
    if not number.isdecimal():
        raise InputError(f"{number!r} is not a trial's number; write hpsearch logs [NAME] TRIAL")
    result = place.load(name)
    show(report.log(result.stored, result.work, int(number)))
