"""Study names for the shell's Tab key, without waiting for Optuna to load."""

import re
from pathlib import Path

import typer

from hpsearch.errors import InputError
from hpsearch.paths import DEFAULT_WORKDIR, WorkFolder


def study_names(context: typer.Context) -> list[str]:
    """Only plain ones: a shell puts them on the command line unquoted."""
    import sqlalchemy as sql

    from hpsearch.search.urls import storage_url

    work = WorkFolder(context.params.get("workdir") or DEFAULT_WORKDIR)
    try:
        url = storage_url(context.params.get("storage"), work)
        is_sqlite = url.get_backend_name() == "sqlite"
        if is_sqlite and not Path(url.database or "").exists():
            return []
        patience = {"timeout" if is_sqlite else "connect_timeout": 2}
        with sql.create_engine(url, poolclass=sql.NullPool, connect_args=patience).connect() as connection:
            names = connection.scalars(sql.text("SELECT study_name FROM studies ORDER BY 1")).all()
    except (InputError, ImportError, OSError, sql.exc.SQLAlchemyError):
        return []  # the command itself will say what is wrong
    return [name for name in names if re.fullmatch(r"\w[\w.+-]*", name)]
