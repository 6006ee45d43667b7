"""These functions run, join and load a search."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna

from hpsearch.api import advice, handing_over, models
from hpsearch.api.places import open_database, url_of, work_folder, working
from hpsearch.api.result import Result
from hpsearch.config.load import make_config, read_study
from hpsearch.config.references import INSIDE_TRIAL
from hpsearch.config.study import StudyConfig
from hpsearch.errors import InputError, SearchInsideTrial
from hpsearch.memory.devices import MOST_WORKERS
from hpsearch.protocol.jobs import Description
from hpsearch.search import own_objects
from hpsearch.storage import creation, management, studies
from hpsearch.storage.database import Database
from hpsearch.storage.definition import Definition, description_conflicts, package_changes
from hpsearch.storage.relocation import relocated
from hpsearch.storage.schema import NoStudies
from hpsearch.storage.urls import storage_url
from hpsearch.worker import tensorboard
from hpsearch.worker.listener import Listener
from hpsearch.worker.pool import run_workers
from hpsearch.worker.session import Hardware, Session

StudySource = str | Path | Mapping[str, Any] | Callable[..., Any]
_A_WORKERS_OWN = ("command_folder", "timeout", "devices_per_trial")


@advice.in_errors()
def run(
    study: StudySource,
    *,
    trials: int | None = None,
    timeout: str | float | None = None,
    repeats: int | None = None,
    name: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    start_from: str | None = None,
    devices: str = "auto",
    devices_per_trial: int | None = None,
    memory_limit: str | None = None,
    start_method: str = "fork",
    workdir: str | Path | None = None,
    storage: str | optuna.storages.RDBStorage | None = None,
    quiet: bool = False,
    direction: str | Sequence[str] | None = None,
    sampler: str | optuna.samplers.BaseSampler | None = None,
    pruner: str | optuna.pruners.BasePruner | None = None,
    callbacks: Sequence[own_objects.Callback] = (),
) -> Result:
    """Create or resume a study, and search until it is finished or time is up.

    `study` is a study file, a data file, a dict of a study file's content, an objective or a Task class.
    `overrides` are by dotted key, like {"params.epochs": 5}. `callbacks` are as for `Study.optimize`.
    """
    keys = given(
        trials=trials,
        timeout=timeout,
        repeats=repeats,
        name=name,
        devices_per_trial=devices_per_trial,
        direction=direction,
        sampler=sampler,
        pruner=pruner,
    )
    storage = url_of(storage)
    config = study_config(study, stated := {**(overrides or {}), **keys}, workdir)
    say = (Listener() if quiet else advice.Progress()).say
    hardware = Hardware(devices, memory_limit, start_method, per_trial=config.devices_per_trial)
    with (
        handing_over.twin_for(config, _objects(_as_table(study), stated), start_method, say) as twin,
        working(workdir, replace(hardware, twin=twin), quiet) as session,
    ):
        database, definition = create(session, config, storage, start_from)
        run_workers(session, database, definition, callbacks)
        models.try_ensembles(session, studies.find(database, config.name))
    return Result(studies.find(database, config.name), session.work, database)


@advice.in_errors()
def work(
    name: str | None = None,
    *,
    timeout: str | float | None = None,
    overrides: Mapping[str, Any] | None = None,
    retry: bool = False,
    devices: str = "auto",
    memory_limit: str | None = None,
    start_method: str = "fork",
    workdir: str | Path | None = None,
    storage: str | None = None,
    quiet: bool = False,
    share: bool = False,
) -> Result:
    """Join a study as it is defined in the database; with `retry`, first queue its lost trials again.

    `overrides` may say where this host has the data and the task, like {"data.train": "/scratch/reads.csv"}.
    With `share`, the named `devices` may get more workers, as those of "auto" do.
    """
    with closing(open_database(work_folder(workdir), storage)) as database:
        per_trial = _per_trial(studies.find(database, name).definition, overrides or {})
    hardware = Hardware(devices, memory_limit, start_method, share, per_trial=per_trial)
    with working(workdir, hardware, quiet) as session:
        database = open_database(session.work, storage, create=False, connections=len(session.launchers))
        stored = relocated(studies.find(database, name), session.work, database)
        studies.require_original(stored)
        definition = joined(session, stored, {**(overrides or {}), **given(timeout=timeout)})
        creation.upgrade(database, stored)
        if retry:
            numbers = ", ".join(map(str, management.enqueue_retries(database, stored.name)))
            session.listener.say(f"Running trials {numbers} again." if numbers else "No trial needs a retry.")
        run_workers(session, database, definition)
        models.try_ensembles(session, replace(studies.find(database, stored.name), definition=definition))
    stored = relocated(studies.find(database, stored.name), session.work, database)
    return Result(stored, session.work, database)


@advice.in_errors()
def load(name: str | None = None, *, workdir: str | Path | None = None, storage: str | None = None) -> Result:
    """Load an existing study. Its name may be left out when there is only one."""
    folder = work_folder(workdir)
    database = open_database(folder, storage)
    return Result(relocated(studies.find(database, name), folder, database), folder, database)


def study_config(
    study: StudySource, overrides: Mapping[str, Any], workdir: str | Path | None = None
) -> StudyConfig:
    source = _as_table(study)
    objects = _objects(source, overrides)

    def with_references(references: Mapping[str, str]) -> StudyConfig:
        if isinstance(source, Mapping):
            return make_config(source, Path.cwd(), {**overrides, **references})
        return read_study(Path(source), {**overrides, **references})

    config = with_references(dict.fromkeys(objects, "some:object"))
    if not objects:
        return config
    if INSIDE_TRIAL in os.environ:
        raise SearchInsideTrial
    folder = work_folder(workdir).code(config.name)
    return with_references({key: handing_over.reference_to(key, one, folder) for key, one in objects.items()})


def _as_table(study: StudySource) -> str | Path | Mapping[str, Any]:
    if not callable(study):
        return study
    kind = {"task": study} if isinstance(study, type) else {"objective": study, "direction": "minimize"}
    return {"name": handing_over.name_of(study)} | kind


def _objects(study: StudySource, overrides: Mapping[str, Any]) -> dict[str, Any]:
    stated = {**(study if isinstance(study, Mapping) else {}), **overrides}
    return {key: stated[key] for key in handing_over.KEYS if not isinstance(stated.get(key), str | None)}


def create(
    session: Session, config: StudyConfig, storage: str | None, start_from: str | None
) -> tuple[Database, Definition]:
    """Create or continue the study, without running a trial."""
    storage_url(storage, session.work)  # A bad URL is refused before the data is read.
    stored = None
    with suppress(NoStudies), closing(open_database(session.work, storage)) as untouched:
        if config.name in studies.names(untouched):
            stored = studies.find(untouched, config.name).definition
            config = creation.read_as_stored(stored, config)
    description = _described(session, config, stored)
    if stored is None:  # A study that exists keeps the space that suited its first timeout.
        Definition.create(config, description)  # This refuses a bad space before a database is made.
    with suppress(NoStudies), closing(open_database(session.work, storage)) as untouched:
        creation.check(untouched, config, description, start_from)  # Optuna's own is still unchanged.
    database = open_database(session.work, storage, create=True, connections=len(session.launchers))
    definition, notes = creation.create_or_continue(database, session.work, config, description, start_from)
    for note in notes:
        session.listener.warn(note)
    return database, definition


def joined(session: Session, stored: studies.StoredStudy, overrides: Mapping[str, Any]) -> Definition:
    """Return the stored definition with this host's paths, once its data and code prove to be the same."""
    for key in overrides:
        if key.partition(".")[0] not in ("data", *handing_over.KEYS, *_A_WORKERS_OWN):
            raise InputError(f"--set {key}: a worker may only say where the data and the task are")
    definition = stored.definition
    ignored = set() if definition.endless else {"timeout"}  # That timeout was another invocation's.
    table = definition.config.model_dump(mode="json", exclude_defaults=True, exclude=ignored)
    try:
        config = make_config(table, Path.cwd(), overrides)
    except InputError as error:
        advice = "; say where it is here with --set KEY=PATH" if "no such file" in str(error) else ""
        raise InputError(f"{error}{advice}") from None
    description = _described(session, config, definition)
    changes = creation.changed_inputs(definition, session.work)
    if conflicts := "; ".join([*description_conflicts(definition.description, description), *changes]):
        raise InputError(f"cannot use study {stored.name!r} here: {conflicts}")
    for note in package_changes(definition.description, description):
        session.listener.warn(note)
    return definition.model_copy(update={"config": config})


def _per_trial(definition: Definition, overrides: Mapping[str, Any]) -> int:
    """Return how many devices a joining worker gives to a trial. Only a task's answer is the same on any."""
    usual = definition.config.devices_per_trial
    wanted = overrides.get("devices_per_trial", usual)
    if type(wanted) is not int or not 1 <= wanted <= MOST_WORKERS:
        raise InputError(
            f"--set devices_per_trial: {wanted!r} is not a whole number from 1 to {MOST_WORKERS}"
        )
    if wanted != usual and not definition.kind.takes_any_devices:
        raise InputError(f"--set devices_per_trial: the study's loop needs {usual} for the same values")
    return wanted


def _described(session: Session, config: StudyConfig, stored: Definition | None) -> Description:
    tensorboard.check(config)
    is_current = stored and not creation.changed_inputs(stored, session.work)
    description = session.describe(config, stored.description if stored and is_current else None)
    own_objects.check(config)  # Importing their files is now known to start no search.
    return description


def given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
