"""Opening a database, and creating its tables once however many workers start together."""

import importlib.util
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from filelock import FileLock
from optuna.storages import RDBStorage
from sqlalchemy.exc import DBAPIError

from hpsearch.errors import HpsearchError, InputError
from hpsearch.storage import schema, urls

_SCHEMA_LOCK = 0x68707365  # "hpse"
_CONNECT_SECONDS = 10  # for a server that is just restarting
_REFUSALS = ("authentication", "does not exist", "no password", "pg_hba", "permission denied", "resolve host")


class Unreachable(HpsearchError):
    """The database did not answer, and the caller no longer wants to wait."""


def connect(url: sql.URL, create: bool, connections: int) -> RDBStorage:
    """Optuna's storage, with our tables beside its own."""
    if url.get_backend_name() == "sqlite":
        path = Path(url.database or "")
        if not create and not path.exists():
            raise InputError(
                f"there are no studies in {path}; start one with hpsearch run, or check --workdir"
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        arguments: dict[str, Any] = {"timeout": 5}
    else:
        require_driver()
        # Without these, a cut cable leaves a call waiting for a quarter of an hour.
        arguments = {
            "connect_timeout": 5,
            "keepalives_idle": 20,
            "keepalives_interval": 5,
            "tcp_user_timeout": 30_000,
        }
    options = {"connect_args": arguments, "pool_pre_ping": True, "pool_size": connections, "max_overflow": -1}
    deadline = time.monotonic() + _CONNECT_SECONDS
    while True:
        try:
            return _open(url, create, options)
        except DBAPIError as error:
            cause = reason(error)
            if any(refusal in cause for refusal in (*_REFUSALS, "not a database")):
                raise InputError(f"cannot open {urls.public(url)}: {cause}") from None
            if time.monotonic() > deadline or (url.get_backend_name() == "sqlite" and "locked" not in cause):
                advice = "; if it is hpsearch's own, run hpsearch db start" if "refused" in cause else ""
                raise Unreachable(f"cannot open {urls.public(url)}: {cause}{advice}") from None
            time.sleep(0.5)


def require_driver() -> None:
    if not importlib.util.find_spec("psycopg"):
        raise InputError("PostgreSQL needs the extra 'postgres': pip install 'psycopg[binary]'")


def reason(error: DBAPIError) -> str:
    return next(iter(str(error.orig).splitlines()), type(error.orig).__name__)


def _open(url: sql.URL, create: bool, options: dict[str, Any]) -> RDBStorage:
    def optuna_storage() -> RDBStorage:
        # Optuna passes the URL through str.format.
        text = url.render_as_string(hide_password=False).replace("{", "{{").replace("}", "}}")
        return RDBStorage(text, engine_kwargs=options)

    engine = sql.create_engine(url, poolclass=sql.NullPool, connect_args=options["connect_args"])
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        # SQLite's journal mode is chosen again by each run, since the file may have moved.
        if _has_our_tables(connection) and not (create and connection.dialect.name == "sqlite"):
            return optuna_storage()
        if not create:
            raise InputError(f"there are no studies in {urls.public(url)}; start one with hpsearch run")
        with _schema_lock(connection):
            storage = optuna_storage()
            if not _has_our_tables(connection):
                schema.metadata.create_all(connection)
                connection.execute(schema.version.insert().values(format=schema.FORMAT))
            return storage


def _has_our_tables(connection: sql.Connection) -> bool:
    if not sql.inspect(connection).has_table(schema.version.name):
        return False
    stored = connection.scalar(sql.select(sql.func.max(schema.version.c.format)))
    if stored and stored > schema.FORMAT:
        raise InputError(f"this database has format {stored}, from a newer hpsearch; upgrade to open it")
    return stored is not None


@contextmanager
def _schema_lock(connection: sql.Connection) -> Iterator[None]:
    if connection.dialect.name != "sqlite":
        connection.execute(sql.select(sql.func.pg_advisory_lock(_SCHEMA_LOCK)))  # until the connection closes
        yield
        return
    path = Path(connection.engine.url.database or "")
    with FileLock(f"{path}.lock"):
        # WAL needs memory shared between processes, which a network file system cannot give.
        connection.exec_driver_sql(
            f"PRAGMA journal_mode={'DELETE' if urls.on_network_file_system(path) else 'WAL'}"
        )
        yield
