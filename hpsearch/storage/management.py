"""Deleting and renaming studies, and copying them to another database."""

import shlex
import shutil
from contextlib import closing, suppress
from pathlib import Path

import optuna
import sqlalchemy as sql

from hpsearch.config.study import checked_name
from hpsearch.errors import InputError
from hpsearch.paths import WorkFolder
from hpsearch.storage import schema, studies, urls
from hpsearch.storage.database import Database
from hpsearch.storage.studies import UUID, Stored, find, names


def delete(database: Database, work: WorkFolder, name: str) -> None:
    """With those of its files that no other study needs."""
    is_kept_elsewhere = _is_in_the_work_folders_own(database, work, name)

    def remove(connection: sql.Connection) -> list[Path]:
        if not (stored := studies.load(database, connection, name)):
            return []
        studies.require_ours(stored)
        _refuse_live(stored)
        folders = [*studies.remove(database, connection, stored, work), work.slurm(name)]
        code = work.code(name)  # a study that was copied or renamed still has it under this name
        is_its = schema.definitions.c.definition.contains(code.name, autoescape=True)
        return folders if connection.scalar(schema.definitions.select().where(is_its)) else [*folders, code]

    for folder in database.run(remove, lock=name):
        if not is_kept_elsewhere:
            shutil.rmtree(folder, ignore_errors=True)


def _is_in_the_work_folders_own(database: Database, work: WorkFolder, name: str) -> bool:
    """Whether the study is a copy in another database, such as the SQLite file that `db start` has left."""
    if (url := urls.storage_url(None, work)) == database.url:
        return False
    mine = find(database, name).definition.uuid
    with suppress(schema.NoStudies), closing(Database(url)) as own:
        is_there = any(study.user_attrs.get(UUID) == mine for study in own.optuna.get_all_studies())
        return is_there and not _are_one(own, database)
    return False


def _are_one(first: Database, second: Database) -> bool:
    """Two URLs may lead to one database."""
    if first.is_sqlite != second.is_sqlite:
        return False
    if first.is_sqlite:
        return Path(first.url.database or "").samefile(second.url.database or "")
    asking = sql.text("SELECT extract(epoch FROM pg_postmaster_start_time()), current_database()")
    return (
        len({one.read(lambda connection: connection.execute(asking).one()) for one in (first, second)}) == 1
    )


def rename(database: Database, name: str, new_name: str) -> None:
    try:
        checked_name(new_name)
    except ValueError as error:
        raise InputError(f"a study's name {error}") from None

    def write(connection: sql.Connection) -> None:
        if connection.scalar(schema.studies.select().filter_by(study_name=new_name)):
            raise InputError(f"there is already a study {new_name!r}")
        if stored := studies.load(database, connection, name):
            _refuse_live(stored)
            connection.execute(schema.studies.update().filter_by(study_name=name).values(study_name=new_name))
            if stored.is_ours and not stored.copy_of:
                config = stored.definition.config.model_copy(update={"name": new_name})
                studies.amend(connection, stored.definition.uuid, config=config)

    database.run(write, lock=name)


def _refuse_live(stored: Stored) -> None:
    if stored.workers:
        raise InputError(
            f"study {stored.name!r} has live workers; first run hpsearch stop {shlex.quote(stored.name)}"
        )


def require_idle(database: Database) -> None:
    for name in names(database):
        _refuse_live(find(database, name))


def copy_studies(source: Database, target: Database) -> list[str]:
    """Those that `target` lacks, each whole or not at all. Paused trials go on from their checkpoints."""
    lacking = sorted(set(names(source)) - set(names(target)))
    for name in lacking:
        _copy(source, target, find(source, name))
    return lacking


def _copy(source: Database, target: Database, stored: Stored) -> None:
    identity = stored.definition.uuid

    def write(connection: sql.Connection) -> None:
        optuna.copy_study(from_study_name=stored.name, from_storage=source.optuna, to_storage=target.optuna)
        if studies.read_definition(connection, identity):  # a copy of it has brought these along
            return
        with source.optuna.engine.connect() as reading:
            for table in (schema.definitions, schema.leases):
                for row in reading.execute(table.select().filter_by(study=identity)):
                    connection.execute(table.insert().values(tuple(row)))

    target.run(write, lock=stored.name)
