"""Carrying a work folder's studies from SQLite over to its own PostgreSQL server."""

import shlex

import optuna
import sqlalchemy as sql

from hpsearch.errors import InputError
from hpsearch.search import studies, tables
from hpsearch.search.database import Database


def require_idle(database: Database) -> None:
    for name in studies.names(database):
        if studies.find(database, name).workers:
            raise InputError(
                f"study {name!r} has live workers on SQLite; first run hpsearch stop {shlex.quote(name)}"
            )


def copy_studies(source: Database, target: Database) -> list[str]:
    """Those that `target` lacks, each whole or not at all. Paused trials go on from their checkpoints."""
    names = sorted(set(studies.names(source)) - set(studies.names(target)))
    for name in names:
        _copy(source, target, studies.find(source, name))
    return names


def _copy(source: Database, target: Database, stored: studies.Stored) -> None:
    def write(connection: sql.Connection) -> None:
        optuna.copy_study(from_study_name=stored.name, from_storage=source.optuna, to_storage=target.optuna)
        with source.optuna.engine.connect() as reading:
            for table in (tables.definitions, tables.leases):
                for row in reading.execute(table.select().filter_by(study=stored.definition.uuid)).mappings():
                    connection.execute(table.insert().values(dict(row)))

    target.run(write, lock=stored.name)
