"""This module creates a study, or continues one with what a later run states."""

import shlex
import shutil
import warnings
from pathlib import Path

import optuna
import sqlalchemy as sql
from optuna.trial import FrozenTrial

from hpsearch.config.space import Params, contains, fixed, searched
from hpsearch.config.study import StudyConfig
from hpsearch.data_options import older_reading
from hpsearch.errors import InputError
from hpsearch.paths import WorkFolder
from hpsearch.protocol.events import STUDY_UUID
from hpsearch.protocol.jobs import Description
from hpsearch.storage import plain_optuna
from hpsearch.storage.database import Database
from hpsearch.storage.definition import Definition, package_changes
from hpsearch.storage.management import remove
from hpsearch.storage.studies import StoredStudy, amend, find, load, names, require_original, write_definition
from hpsearch.util.ledger import Ledger
from hpsearch.util.units import count

_CARRIED_OVER = 5  # --from starts with at most this many trials.


def check(
    database: Database, config: StudyConfig, description: Description, ancestor: str | None
) -> StoredStudy | None:
    """Refuse what can be refused by only reading, and return the ancestor."""
    if ancestor == config.name:
        raise InputError(f"--from {ancestor}: the new study needs another name; add --name NEW")
    if config.name in set(names(database, only_ours=False)) - set(names(database)):
        stored = find(database, config.name)
        plain_optuna.taken_over(stored.definition, stored.trials, config, description)
    return find(database, ancestor) if ancestor else None


def create_or_continue(
    database: Database, work: WorkFolder, config: StudyConfig, description: Description, ancestor: str | None
) -> tuple[Definition, list[str]]:
    """Return the study's definition from now on, and what the user should be told."""
    old_study = check(database, config, description, ancestor)
    leftovers: list[Path] = []

    def settle(connection: sql.Connection) -> tuple[Definition, list[str]]:
        stored, notes, former = load(database, connection, config.name), [], []
        if stored and not stored.is_ours:
            definition = plain_optuna.taken_over(stored.definition, stored.trials, config, description)
            _label(stored.study, definition)
            so_far = f"its {count(len(stored.trials), 'trial')} count toward this study's total"
            return definition, [f"Continuing a study that began in Optuna: {so_far}."]
        if stored:
            require_original(stored)
            definition = stored.definition.continued(config, description)
            changes = [*stored.definition.conflicts(definition), *changed_inputs(stored.definition, work)]
            if not (conflicts := "; ".join(changes)):
                return definition, package_changes(stored.definition.description, description)
            if stored.workers or definition.began_in_optuna or any(map(_has_trained, stored.trials)):
                raise InputError(
                    f"study {config.name!r} cannot take this change: {conflicts}. Undo it, or start from "
                    f"its best trials with hpsearch run --name NEW --from {shlex.quote(config.name)}"
                )
            leftovers[:] = remove(database, connection, stored, work)
            notes = [f"Starting the study anew: {conflicts}, and no trial had trained yet."]
            former = stored.definition.former_folders
            if stored.folder(work).has_user_files():
                leftovers[:], former = [], [*former, stored.definition.folder]
                notes.append(f"What its trials had saved is kept in {stored.folder(work).root}.")
        definition = Definition.create(config, description).model_copy(update={"former_folders": former})
        directions = list(description.goals.values())
        study = optuna.create_study(study_name=config.name, storage=database.optuna, directions=directions)
        _label(study, definition)
        return definition, notes

    def store(connection: sql.Connection) -> tuple[Definition, list[str]]:
        definition, notes = settle(connection)
        definition = definition.model_copy(update={"workdir": work.root})
        if old_study:
            definition = definition.model_copy(update={"inherited": _inherited(old_study, definition)})
            if not definition.inherited:
                notes.append(f"No complete trial of {ancestor} lies in this study's space.")
        write_definition(connection, definition)
        return definition, notes

    result = database.run(store, lock=config.name)
    for folder in leftovers:
        shutil.rmtree(folder, ignore_errors=True)
    return result


def changed_inputs(definition: Definition, work: WorkFolder) -> list[str]:
    changed = Ledger(work.study(definition.folder).inputs, work.root).changed()
    return [f"{name}, which its code reads, has changed" for name in changed[:3]]


def read_as_stored(stored: Definition, config: StudyConfig) -> StudyConfig:
    """An older study goes on reading as it began, so that it keeps its examples."""
    was, now = stored.config.data, config.data
    if not (was and now):
        return config
    kept = older_reading.lasting(was.model_dump())
    unsaid = {key: kept[key] for key in kept.keys() - now.model_dump(exclude_defaults=True).keys()}
    return config.model_copy(update={"data": now.model_copy(update=unsaid)})


def upgrade(database: Database, stored: StoredStudy) -> None:
    """Store the definition in today's format, before a trial writes what an older release would misread."""
    database.run(lambda connection: amend(connection, stored.definition.uuid), lock=stored.name)


def _label(study: optuna.Study, definition: Definition) -> None:
    """Label the study for those who look at it through Optuna, keeping the labels that it has."""
    description = definition.description
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study.set_metric_names(study.metric_names or list(description.goals))
    shown = {
        "metric": description.metric,
        "labels": description.labels,
        "fixed_params": fixed(definition.space),
    }
    for key, value in (shown | study.user_attrs | {STUDY_UUID: definition.uuid}).items():
        study.set_user_attr(key, value)


def _inherited(ancestor: StoredStudy, definition: Definition) -> list[Params]:
    """Return the parameters of the old study's best trials that the new space can draw."""
    space, points = searched(definition.space), []
    for trial in map(plain_optuna.with_plain_choices, ancestor.ranking()):
        conditional = trial.params.keys() - ancestor.definition.space.keys() - definition.space.keys()
        point = {
            name: value
            for name, value in (fixed(ancestor.definition.space) | trial.params).items()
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
