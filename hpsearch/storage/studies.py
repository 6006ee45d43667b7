"""This module finds a study, and loads it as it stands."""

import copy
import shlex
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import optuna
import sqlalchemy as sql
from optuna.trial import FrozenTrial, TrialState

from hpsearch.config.space import Decoded
from hpsearch.errors import InputError, nearest
from hpsearch.optuna_adapter.private import FrozenStudy, id_of_study
from hpsearch.paths import StudyFolder, WorkFolder
from hpsearch.protocol.events import STUDY_UUID
from hpsearch.storage import plain_optuna, schema, urls, workers
from hpsearch.storage.database import Database
from hpsearch.storage.definition import Definition
from hpsearch.storage.mirror import Mirror
from hpsearch.storage.ranking import Ranking
from hpsearch.storage.status import Status, best_so_far, status_of

Mirrors = dict[tuple[int, str, str], Mirror]  # A caller that looks often keeps these, to read only changes.


@dataclass(frozen=True)
class StoredStudy:
    """This is a study as it stood at one moment."""

    name: str
    definition: Definition
    study: optuna.Study
    trials: list[FrozenTrial]
    workers: list[workers.WorkerRecord]
    copy_of: str | None = None  # Optuna copied it from this study, whose files it shares.

    def folder(self, work: WorkFolder) -> StudyFolder:
        return work.study(self.definition.folder)

    @property
    def is_ours(self) -> bool:
        """A study that is not ours has a made-up definition, which serves only to show it."""
        return bool(self.definition.uuid)

    def params(self, trial: FrozenTrial) -> Decoded:
        """Return all of the trial's parameters, including the fixed ones."""
        return self.definition.decoded(trial.params)

    @cached_property
    def ranked(self) -> Ranking:
        return Ranking(self.trials, self.definition)

    def ranking(self) -> list[FrozenTrial]:
        return self.ranked.trials

    def front(self) -> list[FrozenTrial]:
        return self.ranked.front()


def kept_for_copies(database: Database, definition: Definition) -> set[int]:
    """Return the numbers of the best trials of the other studies that share this one's files."""

    def read(_: sql.Connection) -> set[int]:
        sharers = sharing_files(database, definition.uuid)
        copies = (id_of_study(one) for one in sharers if one.study_name != definition.config.name)
        trials = (database.optuna.get_all_trials(study_id, deepcopy=False) for study_id in copies)
        return {number for own in trials for number in Ranking(own, definition).keeping_weights()}

    return database.read(read)


def names(database: Database, *, only_ours: bool = True) -> list[str]:
    studies = database.read(lambda _: database.optuna.get_all_studies())
    return sorted(study.study_name for study in studies if STUDY_UUID in study.user_attrs or not only_ours)


def find(database: Database, name: str | None, mirrors: Mirrors | None = None) -> StoredStudy:
    """Load the named study. Without a name, load the only study, or the only one of ours."""
    known = names(database, only_ours=False)
    if not known:
        raise InputError(f"there are no studies in {urls.public(database.url)}; start one with hpsearch run")
    if name is None and len(meant := names(database) or known) > 1:
        raise InputError(f"there are several studies; name one of {', '.join(known)}")
    wanted = meant[0] if name is None else name
    stored = database.read(lambda connection: load(database, connection, wanted, mirrors))
    if stored is None:
        raise InputError(f"there is no study {name!r}; {nearest(name or '', known)}")
    return stored


def require_ours(stored: StoredStudy) -> None:
    if not stored.is_ours:
        raise InputError(
            f"study {stored.name!r} is Optuna's own, and hpsearch has never run it; "
            "to continue it, give hpsearch run a study file with its name and its objective"
        )


def require_original(stored: StoredStudy) -> None:
    """Refuse to train in a copy, which would write over the original's files."""
    require_ours(stored)
    if stored.copy_of:
        raise InputError(
            f"study {stored.name!r} is a copy of {stored.copy_of!r} and shares its files, so cannot train; "
            f"start from its best trials with hpsearch run --name NEW --from {shlex.quote(stored.name)}"
        )


def amend(connection: sql.Connection, uuid: str, **changes: Any) -> None:
    """Change the definition; the caller holds the study's lock. Workers see it at their next claim."""
    if definition := read_definition(connection, uuid):
        write_definition(connection, definition.model_copy(update=changes))


def read_definition(connection: sql.Connection, uuid: str) -> Definition | None:
    text = connection.scalar(sql.select(schema.definitions.c.definition).filter_by(study=uuid))
    return Definition.parse(text) if text else None


def load(
    database: Database, connection: sql.Connection, name: str, mirrors: Mirrors | None = None
) -> StoredStudy | None:
    try:
        study = optuna.load_study(study_name=name, storage=database.optuna)
    except KeyError:
        return None

    def trials(definition: Definition) -> list[FrozenTrial]:
        mirror = Mirror(database.optuna, definition)
        if mirrors is not None and definition.uuid:  # Without one, a new study may pass for a deleted one.
            mirror = mirrors.setdefault((id_of_study(study), name, definition.uuid), mirror)
        return mirror.all(connection, id_of_study(study))

    # A copy that Optuna made may have our attribute in a database without our tables.
    is_marked = STUDY_UUID in study.user_attrs and sql.inspect(connection).has_table(schema.definitions.name)
    if not (definition := read_definition(connection, study.user_attrs[STUDY_UUID]) if is_marked else None):
        definition = plain_optuna.definition_of(study)
        return StoredStudy(name, definition, study, trials(definition), [])
    # Optuna's own dashboard renames a study by copying it, and deleting the original.
    sharers = [sharer.study_name for sharer in sharing_files(database, definition.uuid)] or [name]
    original = definition.config.name if definition.config.name in sharers else sharers[0]
    config = definition.config.model_copy(update={"name": name})
    definition = definition.model_copy(update={"config": config})
    found = trials(definition)
    live = workers.live(database, connection, definition) if name == original else []
    in_work = workers.trials_held(connection, live)
    expiries = sql.select(schema.leases.c.number, schema.leases.c.expires).filter_by(study=definition.uuid)
    left = {number: expires - config.lease for number, expires in connection.execute(expiries)}
    shown = [
        trial if trial.number in in_work else _without_a_worker(trial, definition, left.get(trial.number))
        for trial in found
    ]
    return StoredStudy(name, definition, study, shown, live, None if name == original else original)


def sharing_files(database: Database, identity: str) -> list[FrozenStudy]:
    """Return the study with this UUID and its copies, oldest first."""
    found = (
        study for study in database.optuna.get_all_studies() if study.user_attrs.get(STUDY_UUID) == identity
    )
    return sorted(found, key=lambda study: id_of_study(study))


def _without_a_worker(trial: FrozenTrial, definition: Definition, left_at: float | None) -> FrozenTrial:
    """Show a trial that has no worker. A paused one has its best value, and ends when its worker left."""
    if trial.state != TrialState.RUNNING and status_of(trial) != Status.CANCELLED:
        return trial
    shown = copy.copy(trial)
    shown.values = None  # A value that was typed in is no result.
    if trial.state == TrialState.RUNNING:
        # A worker that is killed has no chance to say that its trial is paused.
        shown.user_attrs = trial.user_attrs | {"outcome": Status.PAUSED.value}
        shown.values = best_so_far(trial, definition.description.sign)
        if left_at and trial.datetime_start:
            shown.datetime_complete = max(datetime.fromtimestamp(left_at), trial.datetime_start)
    return shown


def write_definition(connection: sql.Connection, definition: Definition) -> None:
    connection.execute(schema.definitions.delete().filter_by(study=definition.uuid))
    connection.execute(
        schema.definitions.insert().values(study=definition.uuid, definition=definition.model_dump_json())
    )
