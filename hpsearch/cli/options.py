"""Arguments and options that several commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

from hpsearch.errors import InputError
from hpsearch.paths import DEFAULT_WORKDIR as DEFAULT_WORKDIR
from hpsearch.paths import WorkFolder

Workdir = Annotated[
    Path,
    typer.Option(envvar="HPSEARCH_WORKDIR", metavar="DIR", help="Where checkpoints, logs and caches go."),
]
Storage = Annotated[
    str | None,
    typer.Option(
        envvar="HPSEARCH_STORAGE", metavar="URL", help="The database; by default WORKDIR/studies.db."
    ),
]
Devices = Annotated[
    str, typer.Option(metavar="LIST", help="One worker for each: auto, 0,2 (GPUs), 0,0 or cpu,cpu.")
]
MemoryLimit = Annotated[
    str | None, typer.Option(metavar="SIZE", help="What one trial may allocate on its device, like 300MB.")
]
Timeout = Annotated[
    str | None, typer.Option(metavar="TIME", help="Checkpoint and leave after this long, like 20m or 2h.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a study file key, like params.epochs=5."),
]
StartMethod = Annotated[
    str, typer.Option(metavar="fork|spawn", help="Fork trials from a warm server, or import torch for each.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def study_names(context: typer.Context) -> list[str]:
    """Only plain ones: a shell puts them on the command line unquoted."""
    import sqlalchemy as sql

    from hpsearch.storage.urls import storage_url

    work = WorkFolder(context.params.get("workdir") or DEFAULT_WORKDIR)
    try:
        url = storage_url(context.params.get("storage"), work)
        is_sqlite = url.get_backend_name() == "sqlite"
        if is_sqlite and not Path(url.database or "").exists():
            return []
        time_limit = {"timeout" if is_sqlite else "connect_timeout": 2}
        with sql.create_engine(url, poolclass=sql.NullPool, connect_args=time_limit).connect() as connection:
            names = connection.scalars(sql.text("SELECT study_name FROM studies ORDER BY 1")).all()
    except (InputError, ImportError, OSError, sql.exc.SQLAlchemyError):
        return []  # the command itself will say what is wrong
    return [name for name in names if re.fullmatch(r"\w[\w.+-]*", name)]


Name = Annotated[
    str | None,
    typer.Argument(help="The study; may be left out when there is only one.", autocompletion=study_names),
]


def name_and(arguments: list[str], other: str) -> tuple[str | None, str]:
    """`[NAME] OTHER`: the number of arguments tells whether the study is named."""
    if len(arguments) not in (1, 2):
        raise InputError(f"expected [NAME] {other}, not {len(arguments)} arguments")
    return arguments[0] if len(arguments) == 2 else None, arguments[-1]
