"""`dashboard` and `report` show a study in a browser."""

import os
import secrets
import signal
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from hpsearch.cli.options import HERE, Name, Place
from hpsearch.cli.output import show, tell
from hpsearch.errors import InputError
from hpsearch.paths import destination, slug
from hpsearch.util.files import is_disk_full, replacing

_PASSWORD = "HPSEARCH_DASHBOARD_PASSWORD"


def dashboard(
    name: Name = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Beyond loopback it needs a password.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free one.")] = 8080,
    allow_writes: Annotated[
        bool, typer.Option("--allow-writes", help="Let it edit notes, end trials, rename and delete studies.")
    ] = False,
    password_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"Its first line is the password; or set {_PASSWORD}.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another name that browsers use, like a proxy's.")
    ] = None,
    place: Place = HERE,
) -> None:
    """Serve optuna-dashboard: live curves, importances, and each trial's memory story."""
    from hpsearch.api import places
    from hpsearch.reports.dashboard.app import application
    from hpsearch.reports.dashboard.guard import Guard
    from hpsearch.reports.dashboard.server import Address, serve
    from hpsearch.storage import studies

    address, password = Address.resolve(host, port), _password(password_file)
    if address.exposed and not password:
        raise InputError(
            f"--host {host} is open to other machines and needs a password: set {_PASSWORD} or give "
            "--password-file; or leave --host out and use an SSH tunnel"
        )
    work = places.work_folder(place.workdir)
    database = places.open_database(work, place.storage)
    page, overview = "/dashboard", None
    if name or len(studies.names(database) or studies.names(database, only_ours=False)) == 1:
        study_id = database.optuna.get_study_id_from_name(studies.find(database, name).name)
        page, overview = f"{page}/studies/{study_id}", f"/overview/{study_id}"
    token = None if password else secrets.token_urlsafe(24)  # Other users of this host can reach loopback.
    guard = Guard(allow_writes, password, address.names(allow_host or []), address.exposed, token)
    query = f"?token={token}" if token else ""
    app = application(database, work, guard)
    with address.listen() as listening:
        address = replace(address, port=listening.getsockname()[1])
        access = "writable" if allow_writes else "read-only"
        login = " Log in with the password and any user name." if password else ""
        tell(f"The dashboard is {access}; Ctrl-C ends it.{login}")
        if overview:
            tell(f"The workers and the running trials are at {address.url}{overview}{query}")
        if address.exposed:
            tell("warning: the password and the pages cross the network unencrypted; an SSH tunnel is safer")
        if tunnel := address.tunnel(os.environ):
            tell(f"You are here by SSH. On your own computer, first run:\n  {tunnel}")
        # There is nothing to save, so wait for none of the server's threads.
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))
        show(address.url + page + query)
        serve(app, listening)


def report(
    name: Name = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default NAME-report.html, in this folder."),
    ] = None,
    place: Place = HERE,
) -> None:
    """Write a study's results as one HTML file that works offline."""
    from hpsearch.reports.html.page import render

    stored = place.load(name).stored
    path = destination(output or "")
    if output is None or path.is_dir():
        path /= f"{slug(stored.name)}-report.html"
    if path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--output {path}: this exists and is not named .html; choose another file")
    page = render(stored)
    try:
        with replacing(path) as scratch:
            scratch.write_text(page, encoding="utf-8")
    except OSError as error:
        if is_disk_full(error):
            raise
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    show(str(path))


def _password(file: Path | None) -> str | None:
    """Read the password from a file or the environment, since anyone on the host can read an argument."""
    if file is None:
        return os.environ.get(_PASSWORD) or None
    try:
        password = file.read_text(encoding="utf-8-sig", errors="replace").partition("\n")[0]
    except OSError as error:
        raise InputError(f"--password-file {file}: {error.strerror}") from None
    if not password.strip():
        raise InputError(f"--password-file {file}: its first line is empty")
    return password
