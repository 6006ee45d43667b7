"""Finding, creating, continuing and deleting studies."""

import shlex
import shutil
import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import optuna
import sqlalchemy as sql
from optuna.trial import FrozenTrial, TrialState

from hpsearch.config.space import Params, contains, fixed, searched
from hpsearch.config.study import StudyConfig
from hpsearch.errors import InputError, nearest
from hpsearch.paths import StudyFolder, WorkFolder
from hpsearch.protocol.jobs import Description
from hpsearch.storage import schema, urls, workers
from hpsearch.storage.database import Database
from hpsearch.storage.definition import Definition, package_changes

UUID = "hpsearch_uuid"  # a study attribute
RETRY_OF = "retry_of"  # a trial attribute; such trials are outside the study's total
_CARRIED_OVER = 5  # trials that --from starts with


@dataclass(frozen=True)
class Stored:
    """A study as it stood at one moment."""

    name: str
    definition: Definition
    study: optuna.Study
    trials: list[FrozenTrial]
    workers: list[workers.Member]

    def folder(self, work: WorkFolder) -> StudyFolder:
        return work.study(self.definition.folder)

    def params(self, trial: FrozenTrial) -> Params:
        """Fixed ones too."""
        return fixed(self.definition.space) | trial.params

    def ranking(self) -> list[FrozenTrial]:
        return ranking(self.trials, self.definition)


def ranking(trials: list[FrozenTrial], definition: Definition) -> list[FrozenTrial]:
    """Complete trials, best first; among equals the earliest, as in Optuna."""
    sign = definition.description.sign
    # One that was told a value from outside, in the dashboard, counts as cancelled: it has no model.
    complete = [trial for trial in trials if trial.user_attrs.get("outcome") == "complete"]
    return sorted(complete, key=lambda trial: (sign * (trial.value or 0), trial.number))


def begun_count(trials: Iterable[FrozenTrial]) -> int:
    """Of those that count toward the study's total."""
    return sum(trial.state != TrialState.WAITING and RETRY_OF not in trial.user_attrs for trial in trials)


def names(database: Database) -> list[str]:
    studies = database.read(lambda _: database.optuna.get_all_studies())
    return sorted(study.study_name for study in studies if UUID in study.user_attrs)


def find(database: Database, name: str | None) -> Stored:
    known = names(database)
    if not known:
        raise InputError(f"there are no studies in {urls.public(database.url)}; start one with hpsearch run")
    if name is None and len(known) > 1:
        raise InputError(f"there are several studies; name one of {', '.join(known)}")
    stored = database.read(lambda connection: _load(database, connection, name or known[0]))
    if stored is None:
        raise InputError(f"there is no study {name!r}; {nearest(name or '', known)}")
    return stored


def read_definition(connection: sql.Connection, uuid: str) -> Definition | None:
    text = connection.scalar(sql.select(schema.definitions.c.definition).filter_by(study=uuid))
    return Definition.parse(text) if text else None


def create_or_continue(
    database: Database, work: WorkFolder, config: StudyConfig, description: Description, ancestor: str | None
) -> tuple[Definition, list[str]]:
    """The study's definition from now on, and what the user should be told."""
    if ancestor == config.name:
        raise InputError(f"--from {ancestor}: the new study needs another name; add --name NEW")
    old_study = find(database, ancestor) if ancestor else None
    replaced: list[Stored] = []

    def settle(connection: sql.Connection) -> tuple[Definition, list[str]]:
        stored, notes = _load(database, connection, config.name), []
        if stored:
            definition = stored.definition.continued(config, description)
            if not (conflicts := "; ".join(stored.definition.conflicts(definition))):
                return definition, package_changes(stored.definition.description, description)
            if stored.workers or any(map(_has_trained, stored.trials)):
                raise InputError(
                    f"study {config.name!r} cannot take this change: {conflicts}. Undo it, or start from "
                    f"its best trials with hpsearch run --name NEW --from {shlex.quote(config.name)}"
                )
            _delete(database, connection, stored)
            replaced.append(stored)
            notes = [f"Starting the study anew: {conflicts}, and no trial had trained yet."]
        definition = Definition.create(config, description)
        _create_in_optuna(database, definition)
        return definition, notes

    def store(connection: sql.Connection) -> tuple[Definition, list[str]]:
        definition, notes = settle(connection)
        if old_study:
            definition = definition.model_copy(update={"inherited": _inherited(old_study, definition)})
            if not definition.inherited:
                notes.append(f"No complete trial of {ancestor} lies in this study's space.")
        _write_definition(connection, definition)
        return definition, notes

    result = database.run(store, lock=config.name)
    for stored in replaced:
        shutil.rmtree(stored.folder(work).root, ignore_errors=True)
    return result


def upgrade(database: Database, stored: Stored) -> None:
    """Store the definition in today's format, before a trial writes what an older release would misread."""

    def rewrite(connection: sql.Connection) -> None:
        if definition := read_definition(connection, stored.definition.uuid):
            _write_definition(connection, definition)

    database.run(rewrite, lock=stored.name)


def delete(database: Database, work: WorkFolder, name: str) -> None:
    def remove(connection: sql.Connection) -> Stored | None:
        if stored := _load(database, connection, name):
            if stored.workers:
                raise InputError(
                    f"study {name!r} has live workers; first run hpsearch stop {shlex.quote(name)}"
                )
            _delete(database, connection, stored)
        return stored

    if stored := database.run(remove, lock=name):
        for folder in (stored.folder(work).root, work.slurm(name)):
            shutil.rmtree(folder, ignore_errors=True)


def enqueue_retries(database: Database, name: str) -> list[int]:
    """Queue the failed and unfitting trials again, as new trials. Returns the old ones' numbers."""

    def enqueue(connection: sql.Connection) -> list[int]:
        stored = _load(database, connection, name)
        assert stored
        retried = {trial.user_attrs.get(RETRY_OF) for trial in stored.trials}
        lost = [
            trial for trial in stored.trials if trial.user_attrs.get("outcome") in ("error", "does_not_fit")
        ]
        due = [trial for trial in lost if trial.number not in retried]
        for trial in due:
            stored.study.enqueue_trial(trial.params, user_attrs={RETRY_OF: trial.number})
        return [trial.number for trial in due]

    return database.run(enqueue, lock=name)


def _load(database: Database, connection: sql.Connection, name: str) -> Stored | None:
    try:
        study = optuna.load_study(study_name=name, storage=database.optuna)
    except KeyError:
        return None
    definition = read_definition(connection, study.user_attrs.get(UUID, ""))
    if definition is None:
        raise InputError(f"the database has a study {name!r} that hpsearch did not make; choose another name")
    # The dashboard can rename a study.
    definition = definition.model_copy(update={"config": definition.config.model_copy(update={"name": name})})
    live = workers.live(database, connection, definition)
    return Stored(name, definition, study, study.get_trials(deepcopy=False), live)


def _write_definition(connection: sql.Connection, definition: Definition) -> None:
    connection.execute(schema.definitions.delete().filter_by(study=definition.uuid))
    connection.execute(
        schema.definitions.insert().values(study=definition.uuid, definition=definition.model_dump_json())
    )


def _create_in_optuna(database: Database, definition: Definition) -> None:
    description = definition.description
    study = optuna.create_study(
        study_name=definition.config.name, storage=database.optuna, direction=description.direction
    )
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study.set_metric_names([description.metric])
    shown = {
        "metric": description.metric,
        "labels": description.labels,
        "fixed_params": fixed(definition.space),
    }
    for key, value in ({UUID: definition.uuid} | shown).items():
        study.set_user_attr(key, value)


def _inherited(ancestor: Stored, definition: Definition) -> list[Params]:
    """The old study's best trials whose values the new space can draw."""
    space, points = searched(definition.space), []
    for trial in ancestor.ranking():
        conditional = trial.params.keys() - ancestor.definition.space.keys() - definition.space.keys()
        point = {
            name: value
            for name, value in ancestor.params(trial).items()
            if name in space or name in conditional
        }
        if (
            point
            and point not in points
            and all(contains(space[name], point[name]) for name in point.keys() & space)
        ):
            points.append(point)
    return points[:_CARRIED_OVER]


def _has_trained(trial: FrozenTrial) -> bool:
    return bool(trial.user_attrs.get("optimizer_steps") or trial.intermediate_values or trial.values)


def _delete(database: Database, connection: sql.Connection, stored: Stored) -> None:
    optuna.delete_study(study_name=stored.name, storage=database.optuna)
    for table in (schema.definitions, schema.leases, schema.workers):
        connection.execute(table.delete().filter_by(study=stored.definition.uuid))


def require_idle(database: Database) -> None:
    for name in names(database):
        if find(database, name).workers:
            raise InputError(
                f"study {name!r} has live workers on SQLite; first run hpsearch stop {shlex.quote(name)}"
            )


def copy_studies(source: Database, target: Database) -> list[str]:
    """Those that `target` lacks, each whole or not at all. Paused trials go on from their checkpoints."""
    lacking = sorted(set(names(source)) - set(names(target)))
    for name in lacking:
        _copy(source, target, find(source, name))
    return lacking


def _copy(source: Database, target: Database, stored: Stored) -> None:
    def write(connection: sql.Connection) -> None:
        optuna.copy_study(from_study_name=stored.name, from_storage=source.optuna, to_storage=target.optuna)
        with source.optuna.engine.connect() as reading:
            for table in (schema.definitions, schema.leases):
                for row in reading.execute(table.select().filter_by(study=stored.definition.uuid)):
                    connection.execute(table.insert().values(tuple(row)))

    target.run(write, lock=stored.name)
