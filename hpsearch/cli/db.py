"""`db` runs a PostgreSQL server of the user's own."""

import os
import shlex
import socket
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from hpsearch.cli.options import DEFAULT_WORKDIR, Place, Workdir
from hpsearch.cli.output import show, tell
from hpsearch.errors import HpsearchError
from hpsearch.memory.system import require_linux
from hpsearch.paths import WorkFolder

if TYPE_CHECKING:
    from hpsearch.storage.postgres import Server

db = typer.Typer(no_args_is_help=True, help="Run a PostgreSQL server in the work folder, for several hosts.")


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
    from hpsearch.storage import management, urls
    from hpsearch.storage.database import Database, require_driver
    from hpsearch.util.files import write_secret

    work = WorkFolder(workdir)
    server, sqlite = _server(work), None
    require_driver()
    if work.sqlite.exists() and not work.postgres_url.exists():
        sqlite = Database(urls.storage_url(None, work), create=True)
        management.require_idle(sqlite)
    url = server.start(listen, port)
    if (host := server.running_on()) != socket.gethostname():
        show(
            f"It was started on {host} and not stopped. If it is gone from there, delete {server.lock_file}."
        )
    with closing(Database(url, create=True)) as database:
        if sqlite and (names := management.copy_studies(sqlite, database, work)):
            show(f"Copied from {work.sqlite.name}, which is no longer used: {', '.join(names)}")
    write_secret(
        work.postgres_url, url.set(drivername="postgresql").render_as_string(hide_password=False) + "\n"
    )
    address = urls.public(url.set(query={}))
    show(f"PostgreSQL is running at {address}")
    show(f"Commands with this work folder use it. The URL with its password is in {work.postgres_url}")
    show(
        "Other hosts connect through TLS, and check its certificate. On one without this work folder:\n"
        "  mkdir -p hpsearch-work/postgres\n"
        f"  scp -p {shlex.quote(f'{socket.gethostname()}:{work.postgres_url}')} "
        f"{shlex.quote(f'{socket.gethostname()}:{server.certificate}')} hpsearch-work/postgres/\n"
        "  hpsearch worker"
    )
    if os.environ.get("HPSEARCH_STORAGE"):
        tell("warning: HPSEARCH_STORAGE is set, and commands prefer it; unset it to use this server.")


@db.command()
def stop(workdir: Workdir = DEFAULT_WORKDIR) -> None:
    """Stop the server. Running workers wait for it to come back."""
    show("PostgreSQL has stopped." if _server(WorkFolder(workdir)).stop() else "PostgreSQL is not running.")


@db.command()
def status(workdir: Workdir = DEFAULT_WORKDIR) -> None:
    """Say whether the server takes connections; exit with 1 if it does not."""
    from hpsearch.storage import urls
    from hpsearch.storage.database import refusal

    server = _server(WorkFolder(workdir))
    if not (host := server.running_on()):
        show(f"PostgreSQL is not running; start it with {Place(workdir).command('db', 'start')}")
        raise typer.Exit(1)
    state = "is running" if host == socket.gethostname() else f"was started on {host}"
    if cause := refusal(server.url()):
        restart = " and ".join(Place(workdir).command("db", word) for word in ("stop", "start"))
        raise HpsearchError(
            f"PostgreSQL was started on {host}, but takes no connections ({cause}); "
            f"see {server.log}, or there run {restart}"
        )
    show(f"PostgreSQL {state} at {urls.public(server.url().set(query={}))}")


def _server(work: WorkFolder) -> "Server":
    require_linux("hpsearch db")
    from hpsearch.storage.postgres import Server

    return Server(work)
