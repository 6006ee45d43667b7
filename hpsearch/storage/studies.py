"""Finding, creating and continuing studies."""

import copy
import shlex
import shutil
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import sqlalchemy as sql
from optuna.study._frozen import FrozenStudy
from optuna.trial import FrozenTrial, TrialState

from hpsearch.config.space import Decoded, Params, contains, fixed, searched
from hpsearch.config.study import StudyConfig
from hpsearch.errors import InputError, nearest
from hpsearch.paths import StudyFolder, WorkFolder
from hpsearch.protocol.jobs import Description
from hpsearch.storage import plain_optuna, schema, urls, workers
from hpsearch.storage.database import Database
from hpsearch.storage.definition import Definition, package_changes
from hpsearch.storage.mirror import Mirror
from hpsearch.util.units import count

UUID = "hpsearch_uuid"  # a study attribute
RETRY_OF = "retry_of"  # a trial attribute; such trials are outside the study's total
_CARRIED_OVER = 5  # trials that --from starts with

Mirrors = dict[tuple[int, str], Mirror]  # kept by whoever looks again and again, to read only what changed


@dataclass(frozen=True)
class Stored:
    """A study as it stood at one moment."""

    name: str
    definition: Definition
    study: optuna.Study
    trials: list[FrozenTrial]
    workers: list[workers.Member]
    copy_of: str | None = None  # the study from which Optuna copied it, and whose files it shares

    def folder(self, work: WorkFolder) -> StudyFolder:
        return work.study(self.definition.folder)

    @property
    def is_ours(self) -> bool:
        """If not, its definition is only made up, to show it by."""
        return bool(self.definition.uuid)

    def params(self, trial: FrozenTrial) -> Decoded:
        """Fixed ones too."""
        return self.definition.decoded(trial.params)

    def ranking(self) -> list[FrozenTrial]:
        return ranking(self.trials, self.definition)

    def front(self) -> list[FrozenTrial]:
        return front(self.trials, self.definition)


def ranking(trials: list[FrozenTrial], definition: Definition) -> list[FrozenTrial]:
    """Complete trials that keep their constraints, best first; among equals the earliest, as in Optuna.

    With several values it is the first that counts.
    """
    signs = definition.description.signs
    # One that was told a value from outside, in the dashboard, counts as cancelled: it has no model.
    complete = [one for one in trials if one.user_attrs.get("outcome") == "complete" and is_feasible(one)]
    return sorted(complete, key=lambda trial: (*np.multiply(signs, trial.values or 0), trial.number))


def front(trials: list[FrozenTrial], definition: Definition) -> list[FrozenTrial]:
    """The Pareto front: the trials that no other beats in one value without losing in another."""
    found: list[FrozenTrial] = []
    kept = np.empty((0, len(definition.description.signs)))
    for trial in ranking(trials, definition):  # in which none can be beaten by a later one
        losses = np.multiply(definition.description.signs, trial.values)
        if not ((kept <= losses).all(1) & (kept < losses).any(1)).any():
            found.append(trial)
            kept = np.vstack([kept, losses])
    return found


def is_feasible(trial: FrozenTrial) -> bool:
    return all(excess <= 0 for excess in trial.constraints.values())


def begun_count(trials: Iterable[FrozenTrial]) -> int:
    """Of those that count toward the study's total."""
    return sum(trial.state != TrialState.WAITING and RETRY_OF not in trial.user_attrs for trial in trials)


def names(database: Database, *, only_ours: bool = True) -> list[str]:
    studies = database.read(lambda _: database.optuna.get_all_studies())
    return sorted(study.study_name for study in studies if UUID in study.user_attrs or not only_ours)


def find(database: Database, name: str | None, mirrors: Mirrors | None = None) -> Stored:
    """Without a name, the only study; or the only one of ours."""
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


def require_ours(stored: Stored) -> None:
    if not stored.is_ours:
        raise InputError(
            f"study {stored.name!r} is Optuna's own, and hpsearch has never run it; "
            "to continue it, give hpsearch run a study file with its name and its objective"
        )


def require_original(stored: Stored) -> None:
    """Before any training, which would write over the original's files."""
    require_ours(stored)
    if stored.copy_of:
        raise InputError(
            f"study {stored.name!r} is a copy of {stored.copy_of!r} and shares its files, so cannot train; "
            f"start from its best trials with hpsearch run --name NEW --from {shlex.quote(stored.name)}"
        )


def amend(connection: sql.Connection, uuid: str, **changes: Any) -> None:
    """Under the study's lock. Its workers see this at their next claim."""
    if definition := read_definition(connection, uuid):
        _write_definition(connection, definition.model_copy(update=changes))


def read_definition(connection: sql.Connection, uuid: str) -> Definition | None:
    text = connection.scalar(sql.select(schema.definitions.c.definition).filter_by(study=uuid))
    return Definition.parse(text) if text else None


def check(
    database: Database, config: StudyConfig, description: Description, ancestor: str | None
) -> Stored | None:
    """Refuse what can be refused by only reading. Returns the ancestor."""
    if ancestor == config.name:
        raise InputError(f"--from {ancestor}: the new study needs another name; add --name NEW")
    if config.name in set(names(database, only_ours=False)) - set(names(database)):
        stored = find(database, config.name)
        plain_optuna.taken_over(stored.definition, stored.trials, config, description)
    return find(database, ancestor) if ancestor else None


def create_or_continue(
    database: Database, work: WorkFolder, config: StudyConfig, description: Description, ancestor: str | None
) -> tuple[Definition, list[str]]:
    """The study's definition from now on, and what the user should be told."""
    old_study = check(database, config, description, ancestor)
    leftovers: list[Path] = []

    def settle(connection: sql.Connection) -> tuple[Definition, list[str]]:
        stored, notes = load(database, connection, config.name), []
        if stored and not stored.is_ours:
            definition = plain_optuna.taken_over(stored.definition, stored.trials, config, description)
            _label(stored.study, definition)
            so_far = f"its {count(len(stored.trials), 'trial')} count toward this study's total"
            return definition, [f"Continuing a study that began in Optuna: {so_far}."]
        if stored:
            require_original(stored)
            definition = stored.definition.continued(config, description)
            if not (conflicts := "; ".join(stored.definition.conflicts(definition))):
                return definition, package_changes(stored.definition.description, description)
            if stored.workers or definition.began_in_optuna or any(map(_has_trained, stored.trials)):
                raise InputError(
                    f"study {config.name!r} cannot take this change: {conflicts}. Undo it, or start from "
                    f"its best trials with hpsearch run --name NEW --from {shlex.quote(config.name)}"
                )
            leftovers[:] = remove(database, connection, stored, work)
            notes = [f"Starting the study anew: {conflicts}, and no trial had trained yet."]
        definition = Definition.create(config, description)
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
        _write_definition(connection, definition)
        return definition, notes

    result = database.run(store, lock=config.name)
    for folder in leftovers:
        shutil.rmtree(folder, ignore_errors=True)
    return result


def read_as_stored(stored: Definition, config: StudyConfig) -> StudyConfig:
    """With the rules of reading that the study began with, so that it keeps its examples."""
    was, now = stored.config.data, config.data
    if not (was and now) or "rules" in now.model_dump(exclude_defaults=True):
        return config
    return config.model_copy(update={"data": now.model_copy(update={"rules": was.rules})})


def upgrade(database: Database, stored: Stored) -> None:
    """Store the definition in today's format, before a trial writes what an older release would misread."""
    database.run(lambda connection: amend(connection, stored.definition.uuid), lock=stored.name)


def remove(database: Database, connection: sql.Connection, stored: Stored, work: WorkFolder) -> list[Path]:
    """From the database, leaving what a copy still needs. Returns the folders that no study needs now."""
    identity, folder = stored.definition.uuid, stored.folder(work)
    optuna.delete_study(study_name=stored.name, storage=database.optuna)
    if sharers := _sharers(database, identity):
        needed = max(database.optuna.get_n_trials(study._study_id) for study in sharers)
        its_leases = schema.leases.delete().filter_by(study=identity)
        connection.execute(its_leases.where(schema.leases.c.number >= needed))
        later = [trial.number for trial in stored.trials[needed:]]
        is_refitted = any(any(folder.refit.glob(f"trial-{number}-*")) for number in later)
        return [*(folder.trial(number).root for number in later), *[folder.refit] * is_refitted]
    for table in (schema.definitions, schema.leases, schema.workers):
        connection.execute(table.delete().filter_by(study=identity))
    return [folder.root]


def enqueue_retries(database: Database, name: str) -> list[int]:
    """Queue the failed and unfitting trials again, as new trials. Returns the old ones' numbers."""

    def enqueue(connection: sql.Connection) -> list[int]:
        stored = load(database, connection, name)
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


def load(
    database: Database, connection: sql.Connection, name: str, mirrors: Mirrors | None = None
) -> Stored | None:
    try:
        study = optuna.load_study(study_name=name, storage=database.optuna)
    except KeyError:
        return None

    def trials(definition: Definition) -> list[FrozenTrial]:
        key, new = (study._study_id, definition.uuid), Mirror(database.optuna, definition)
        return (new if mirrors is None else mirrors.setdefault(key, new)).all(connection, study._study_id)

    # A copy that Optuna made may have our attribute in a database without our tables.
    is_marked = UUID in study.user_attrs and sql.inspect(connection).has_table(schema.definitions.name)
    if not (definition := read_definition(connection, study.user_attrs[UUID]) if is_marked else None):
        definition = plain_optuna.definition_of(study)
        return Stored(name, definition, study, trials(definition), [])
    # Optuna's own dashboard renames a study by copying it, and deleting the original.
    sharers = [sharer.study_name for sharer in _sharers(database, definition.uuid)] or [name]
    original = definition.config.name if definition.config.name in sharers else sharers[0]
    config = definition.config.model_copy(update={"name": name})
    definition = definition.model_copy(update={"config": config})
    found = trials(definition)
    live = workers.live(database, connection, definition) if name == original else []
    in_work = workers.trials_held(connection, live)
    shown = [trial if trial.number in in_work else _without_a_worker(trial) for trial in found]
    return Stored(name, definition, study, shown, live, None if name == original else original)


def _sharers(database: Database, identity: str) -> list[FrozenStudy]:
    """The study with this UUID and its copies, oldest first."""
    found = (study for study in database.optuna.get_all_studies() if study.user_attrs.get(UUID) == identity)
    return sorted(found, key=lambda study: study._study_id)


def _without_a_worker(trial: FrozenTrial) -> FrozenTrial:
    """A worker that is killed has no chance to say that its trial is paused."""
    if trial.state != TrialState.RUNNING or trial.user_attrs.get("outcome") == "paused":
        return trial
    shown = copy.copy(trial)
    shown.user_attrs = trial.user_attrs | {"outcome": "paused"}
    return shown


def _write_definition(connection: sql.Connection, definition: Definition) -> None:
    connection.execute(schema.definitions.delete().filter_by(study=definition.uuid))
    connection.execute(
        schema.definitions.insert().values(study=definition.uuid, definition=definition.model_dump_json())
    )


def _label(study: optuna.Study, definition: Definition) -> None:
    """For those who look at it through Optuna. What it already had stays."""
    description = definition.description
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study.set_metric_names(study.metric_names or list(description.goals))
    shown = {
        "metric": description.metric,
        "labels": description.labels,
        "fixed_params": fixed(definition.space),
    }
    for key, value in (shown | study.user_attrs | {UUID: definition.uuid}).items():
        study.set_user_attr(key, value)


def _inherited(ancestor: Stored, definition: Definition) -> list[Params]:
    """The old study's best trials whose values the new space can draw."""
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
