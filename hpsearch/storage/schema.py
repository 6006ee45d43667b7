"""Our tables stand beside Optuna's. They are keyed by a study's UUID, since SQLite reuses Optuna's ids."""

import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from optuna.storages import RDBStorage
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, MetaData, String, Table, Text

from hpsearch.errors import InputError
from hpsearch.optuna_adapter import tables
from hpsearch.storage import urls
from hpsearch.util.files import locked

FORMAT = 1

metadata = MetaData()
_SCHEMA_LOCK = 0x68707365  # This spells "hpse".


class NoStudies(InputError):
    pass


version = Table(
    "hpsearch_version", metadata, Column("format", Integer, primary_key=True, autoincrement=False)
)

definitions = Table(
    "hpsearch_studies",
    metadata,
    Column("study", String(32), primary_key=True),
    Column("definition", Text, nullable=False),
)

# Each trial that runs or may go on has a row. Times are seconds on the database's clock.
leases = Table(
    "hpsearch_leases",
    metadata,
    Column("study", String(32), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("owner", String(32)),  # A trial that is paused or handed over has none.
    Column("epoch", Integer, key="generation", nullable=False),  # This counts the trial's owners.
    Column("expires", Double, nullable=False),
    Column("needs", BigInteger, nullable=False),  # A worker with this capacity gets it, while one lives.
    Column("history", Text, nullable=False),
)

workers = Table(
    "hpsearch_workers",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("study", String(32), nullable=False, index=True),
    Column("host", Text, nullable=False),
    Column("pid_space", Text, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("device", Text, nullable=False),
    Column("capacity", BigInteger, nullable=False),
    Column("trial", Integer),
    Column("activity", Text, nullable=False),
    Column("seen", Double, nullable=False),
    Column("stop", Boolean, nullable=False),
)


def open_storage(url: sql.URL, create: bool, options: dict[str, Any]) -> RDBStorage:
    """Change nothing unless `create` is set, since the database may be one that only Optuna has used."""

    def optuna_storage(skip_table_creation: bool) -> RDBStorage:
        # Optuna passes the URL through str.format.
        text = url.render_as_string(hide_password=False).replace("{", "{{").replace("}", "}}")
        try:
            return RDBStorage(text, engine_kwargs=options, skip_table_creation=skip_table_creation)
        except RuntimeError as error:
            raise _other_optuna(url, is_older="storage upgrade" in str(error)) from None

    connecting = {key: options[key] for key in options.keys() & {"connect_args", "creator"}}
    engine = sql.create_engine(url, poolclass=sql.NullPool, **connecting)
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        # SQLite's journal mode is chosen again by each run, since the file may have moved.
        if _has_our_tables(connection) and not (create and connection.dialect.name == "sqlite"):
            return optuna_storage(skip_table_creation=True)
        if not create:
            if not tables.has_a_study(connection):
                raise NoStudies(f"there are no studies in {urls.public(url)}; start one with hpsearch run")
            if not tables.has_a_version(connection):
                raise _other_optuna(url, is_older=True)
            return optuna_storage(skip_table_creation=True)
        with _schema_lock(connection):
            storage = optuna_storage(skip_table_creation=False)
            if not _has_our_tables(connection):
                metadata.create_all(connection)
                connection.execute(version.insert().values(format=FORMAT))
            return storage


def _other_optuna(url: sql.URL, is_older: bool) -> InputError:
    place = urls.public(url)
    if not is_older:
        return InputError(f"{place} is from a newer Optuna than this one; upgrade Optuna to open it")
    return InputError(
        f"{place} has the schema of an older Optuna; make a copy of it, and then run "
        f"optuna storage upgrade --storage {shlex.quote(place)}"
    )


def _has_our_tables(connection: sql.Connection) -> bool:
    if not sql.inspect(connection).has_table(version.name):
        return False
    stored = connection.scalar(sql.select(sql.func.max(version.c.format)))
    if stored and stored > FORMAT:
        raise InputError(f"this database has format {stored}, from a newer hpsearch; upgrade to open it")
    return stored is not None


@contextmanager
def _schema_lock(connection: sql.Connection) -> Iterator[None]:
    if connection.dialect.name != "sqlite":
        # Behind PgBouncer only a transaction can hold a lock, and one that waited would hold a connection.
        while True:
            with connection.engine.begin() as holder:
                if holder.scalar(sql.select(sql.func.pg_try_advisory_xact_lock(_SCHEMA_LOCK))):
                    yield
                    return
            time.sleep(0.1)
    path = Path(connection.engine.url.database or "")
    with locked(Path(f"{path}.lock")):
        # WAL needs memory shared between processes, which a network file system cannot give.
        connection.exec_driver_sql(
            f"PRAGMA journal_mode={'DELETE' if urls.on_network_file_system(path) else 'WAL'}"
        )
        yield
