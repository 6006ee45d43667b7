"""This module deletes, renames and copies studies, and queues their lost trials again."""

import shlex
import shutil
from contextlib import suppress
from pathlib import Path

import optuna
import sqlalchemy as sql
from optuna.trial import TrialState, create_trial

from hpsearch.config.references import PICKLED, file_of
from hpsearch.config.study import checked_name
from hpsearch.errors import InputError
from hpsearch.optuna_adapter import tables
from hpsearch.optuna_adapter.private import QUEUED_PARAMS, id_of_study
from hpsearch.paths import StudyFolder, WorkFolder
from hpsearch.protocol.events import STORY
from hpsearch.storage import schema, studies, urls
from hpsearch.storage.database import Database
from hpsearch.storage.definition import Definition
from hpsearch.storage.status import REPEAT, REPEAT_OF, RETRY_OF, Status, status_of
from hpsearch.storage.studies import StoredStudy, find, names
from hpsearch.util.files import replacing


def delete(database: Database, work: WorkFolder, name: str) -> str:
    """Delete a study and the files that no other needs. Return a note if its files are another database's."""

    def write(connection: sql.Connection) -> tuple[StoredStudy, list[Path]]:
        if not (stored := studies.load(database, connection, name)):
            raise InputError(f"there is no study {name!r}")
        studies.require_ours(stored)
        _refuse_live(stored)
        folders = [*remove(database, connection, stored, work), work.slurm(name)]
        shared = {code.name: [code] for code in _code_folders(stored, work)}
        shared |= {name: [work.study(name).root] for name in stored.definition.former_folders}
        shared |= work.prepared_like(stored.definition.description.prepared)
        for key, paths in shared.items():
            uses_it = schema.definitions.c.definition.contains(key, autoescape=True)
            folders += [] if connection.scalar(schema.definitions.select().where(uses_it)) else paths
        return stored, folders

    stored, folders = database.run(write, lock=name)
    if (folder := stored.folder(work)).root.exists() and (owner := _owner(folder, work, database)):
        return f"Its files in {folder.root} are kept, since they belong to {owner}."
    for path in folders:
        shutil.rmtree(path, ignore_errors=True)
        with suppress(OSError):
            path.unlink()
    return ""


def remove(
    database: Database, connection: sql.Connection, stored: StoredStudy, work: WorkFolder
) -> list[Path]:
    """Remove a study's rows, except those that a copy needs. Return the folders that no study needs now."""
    identity, folder = stored.definition.uuid, stored.folder(work)
    optuna.delete_study(study_name=stored.name, storage=database.optuna)
    if sharers := studies.sharing_files(database, identity):
        needed = max(database.optuna.get_n_trials(id_of_study(study)) for study in sharers)
        its_leases = schema.leases.delete().filter_by(study=identity)
        connection.execute(its_leases.where(schema.leases.c.number >= needed))
        later = [trial.number for trial in stored.trials[needed:]]
        is_refitted = any(any(folder.refit.glob(f"trial-{number}-*")) for number in later)
        return [*(folder.trial(number).root for number in later), *([folder.refit] if is_refitted else [])]
    for table in (schema.definitions, schema.leases, schema.workers):
        connection.execute(table.delete().filter_by(study=identity))
    return [folder.root]


def _code_folders(stored: StoredStudy, work: WorkFolder) -> set[Path]:
    """A study that was copied or renamed has its code under its first name."""
    files = filter(None, map(file_of, stored.definition.config.references.values()))
    names = [file.parent.parent.name for file in files if file.suffix == PICKLED]
    return {work.code(stored.name), *(work.code(stored.name).with_name(name) for name in names if name)}


def claim_files(database: Database, work: WorkFolder, definition: Definition) -> None:
    with replacing(work.study(definition.folder).database) as scratch:
        scratch.write_text(urls.from_work_folder(database.url, work), encoding="utf-8")


def _owner(folder: StudyFolder, work: WorkFolder, database: Database) -> str | None:
    """Return the database that the files belong to, if that is another one, as it is for a backup."""
    this = urls.from_work_folder(database.url, work)
    if folder.database.exists():
        owner = folder.database.read_text("utf-8")
    else:  # Release 0.1 did not record it.
        has_own = work.sqlite.exists() or work.postgres_url.exists()
        owner = urls.from_work_folder(urls.storage_url(None, work), work) if has_own else this
    return None if owner == this else owner


def require_name(name: object) -> str:
    try:
        return checked_name(name if isinstance(name, str) else "")
    except ValueError as error:
        raise InputError(f"a study's name {error}") from None


def rename(database: Database, work: WorkFolder, name: str, new_name: str) -> None:
    require_name(new_name)

    def write(connection: sql.Connection) -> None:
        if new_name in tables.study_names(connection):
            raise InputError(f"there is already a study {new_name!r}")
        if stored := studies.load(database, connection, name):
            _refuse_live(stored)
            tables.rename_study(connection, name, new_name)
            if stored.is_ours and not stored.copy_of:
                config = stored.definition.config.model_copy(update={"name": new_name})
                studies.amend(connection, stored.definition.uuid, config=config)

    database.run(write, lock=name)
    with suppress(OSError):  # There is no such folder unless the study was submitted.
        work.slurm(name).rename(work.slurm(new_name))


def _refuse_live(stored: StoredStudy) -> None:
    if stored.workers:
        raise InputError(
            f"study {stored.name!r} has live workers; first run hpsearch stop {shlex.quote(stored.name)}"
        )


def require_idle(database: Database) -> None:
    for name in names(database):
        _refuse_live(find(database, name))


def copy_studies(source: Database, target: Database, work: WorkFolder) -> list[str]:
    """Copy the studies that `target` lacks, each whole or not at all. Paused trials can still go on."""
    lacking = sorted(set(names(source)) - set(names(target)))
    for name in lacking:
        _copy(source, target, stored := find(source, name))
        claim_files(target, work, stored.definition)
    return lacking


def _copy(source: Database, target: Database, stored: StoredStudy) -> None:
    identity = stored.definition.uuid

    def write(connection: sql.Connection) -> None:
        optuna.copy_study(from_study_name=stored.name, from_storage=source.optuna, to_storage=target.optuna)
        if studies.read_definition(connection, identity):  # A copy of the study has brought our rows along.
            return
        with source.optuna.engine.connect() as reading:
            for table in (schema.definitions, schema.leases):
                for row in reading.execute(table.select().filter_by(study=identity)):
                    connection.execute(table.insert().values(tuple(row)))

    target.run(write, lock=stored.name)


def enqueue_retries(database: Database, name: str) -> list[int]:
    """Queue the failed and unfitting trials again, as new trials. Return the old ones' numbers."""

    def enqueue(connection: sql.Connection) -> list[int]:
        stored = studies.load(database, connection, name)
        assert stored
        retried = {trial.user_attrs.get(RETRY_OF) for trial in stored.trials}
        lost = [
            trial
            for trial in stored.trials
            if STORY in trial.system_attrs and status_of(trial) in (Status.ERROR, Status.DOES_NOT_FIT)
        ]
        due = [trial for trial in lost if trial.number not in retried]
        for trial in due:
            shown, hidden = {RETRY_OF: trial.number}, {QUEUED_PARAMS: trial.params}
            if turn := trial.system_attrs.get(REPEAT):
                shown[REPEAT_OF], hidden[REPEAT] = turn[0], turn
            stored.study.add_trial(
                create_trial(state=TrialState.WAITING, user_attrs=shown, system_attrs=hidden)
            )
        return [trial.number for trial in due]

    return database.run(enqueue, lock=name)
