"""Commands parse, call and print. Each imports what it needs when it runs, so that --help is quick."""

import io
import os
import re
import sys
from contextlib import suppress
from typing import Annotated

import typer

from hpsearch import errors
from hpsearch.cli import dashboard, db, demo, doctor, init, inspect, models, run, status, studies, submit
from hpsearch.cli.options import with_groups
from hpsearch.errors import HpsearchError
from hpsearch.util.files import is_disk_full
from hpsearch.util.text import for_terminal

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

for command in (
    *(run.run, demo.demo, doctor.doctor, run.worker),
    *(status.status, status.trials, status.logs),
    *(dashboard.dashboard, dashboard.report),
    *(models.refit, models.evaluate, models.predict, models.explain, models.export),
    *(inspect.inspect, init.init, models.probe),
    *(studies.stop, studies.delete, submit.submit),
):
    app.command(short_help=command.__doc__)(with_groups(command))  # The list would cut the help short.
app.add_typer(db.db, name="db")
app.command("list")(with_groups(studies.list_studies))
app.command("retry", help="Run failed and unfitting trials again, as a worker.")(with_groups(run.worker))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"hpsearch {version('hpsearch')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Hyperparameter search that survives running out of memory."""
    errors.is_for_a_shell = True
    context.call_on_close(lambda: setattr(errors, "is_for_a_shell", False))


def main() -> None:
    _hide_password()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may be unable to encode a label.
    try:
        app(prog_name="hpsearch")
    except HpsearchError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        advice = "; nothing is damaged: free some disk space and run again" if is_disk_full(error) else ""
        _fail(f"{error.filename or 'cannot go on'}: {error.strerror or error}{advice}", 1)


def _fail(message: str, code: int) -> None:
    with suppress(OSError):
        typer.echo(f"error: {for_terminal(message)}", err=True)
    sys.exit(code)


def _hide_password() -> None:
    """Start again with a secret URL in the environment, since anyone can read a process's arguments."""
    arguments = list(sys.orig_argv)
    for index, argument in enumerate(arguments):
        url = argument.removeprefix("--storage=")
        start = index if url != argument else index - 1
        if arguments[start].startswith("--storage") and re.search(r"://[^/]*:.*@|[?&](ssl)?password=", url):
            os.environ["HPSEARCH_STORAGE"] = url
            if os.name == "posix":  # Windows cannot replace a process.
                os.execv(sys.executable, arguments[:start] + arguments[index + 1 :])
