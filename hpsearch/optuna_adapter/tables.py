"""These functions reach the parts of Optuna's tables that its storage cannot read cheaply, or change."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal

import sqlalchemy as sql

if TYPE_CHECKING:  # The shell completes a study's name with this module, and must not wait for Optuna.
    from optuna.storages import RDBStorage

_studies = sql.table("studies", sql.column("study_name", sql.String))
_values = sql.table("trial_values", sql.column("trial_id", sql.Integer))
_attributes = {
    kind: sql.table(f"trial_{kind}_attributes", *map(sql.column, ("trial_id", "key", "value_json")))
    for kind in ("user", "system")
}
_trials = sql.table(
    "trials",
    sql.column("trial_id", sql.Integer),
    sql.column("study_id", sql.Integer),
    sql.column("number", sql.Integer),
    sql.column("state", sql.Enum("RUNNING", "COMPLETE", "PRUNED", "FAIL", "WAITING")),
    sql.column("datetime_start", sql.DateTime),
    sql.column("datetime_complete", sql.DateTime),
)


@contextmanager
def joined(storage: "RDBStorage", connection: sql.Connection) -> Iterator[None]:
    """Make all that this thread does through the storage part of the connection's transaction."""
    sessions = storage.scoped_session
    sessions.remove()
    sessions(bind=connection, join_transaction_mode="create_savepoint")
    try:
        yield
    finally:
        sessions.registry.clear()


def has_a_study(connection: sql.Connection) -> bool:
    """Return False also for a database whose tables Optuna is still making."""
    is_made = {"studies", "trials", "version_info"} <= set(sql.inspect(connection).get_table_names())
    return is_made and connection.scalar(_studies.select().limit(1)) is not None


def has_a_version(connection: sql.Connection) -> bool:
    """Look for the schema's version, since merely opening a database makes Optuna write a missing one."""
    return sql.inspect(connection).has_table("alembic_version")


def study_names(connection: sql.Connection) -> list[str]:
    return list(connection.scalars(_studies.select()))


def rename_study(connection: sql.Connection, name: str, new_name: str) -> None:
    connection.execute(_studies.update().filter_by(study_name=name).values(study_name=new_name))


def trials_of(study_id: int) -> sql.Subquery:
    """Select `trial_id`, `number`, `state` and `datetime_complete` of the study's trials."""
    columns = _trials.c["trial_id", "number", "state", "datetime_complete"]
    return sql.select(*columns).where(_trials.c.study_id == study_id).subquery()


def study_of(connection: sql.Connection, trial_id: int) -> int | None:
    return connection.execute(sql.select(_trials.c.study_id).filter_by(trial_id=trial_id)).scalar()


def is_running(connection: sql.Connection, trial_id: int) -> bool:
    state = connection.scalar(sql.select(_trials.c.state).filter_by(trial_id=trial_id))
    return bool(state == "RUNNING")


def set_attributes(
    connection: sql.Connection, trial_id: int, kind: Literal["user", "system"], values: Mapping[str, Any]
) -> None:
    """Set a trial's attributes in two statements, where the storage would take four for each."""
    if not values:
        return
    table = _attributes[kind]
    connection.execute(table.delete().filter_by(trial_id=trial_id).where(table.c.key.in_(values)))
    rows = [{"trial_id": trial_id, "key": key, "value_json": json.dumps(one)} for key, one in values.items()]
    connection.execute(table.insert(), rows)


def reopen(connection: sql.Connection, trial_id: int) -> None:
    """Make a finished trial a running one again, without its values."""
    _change(connection, trial_id, state="RUNNING", datetime_complete=None)
    connection.execute(_values.delete().filter_by(trial_id=trial_id))


def postpone(
    connection: sql.Connection, trial_id: int, moment: Literal["start", "complete"], seconds: float
) -> None:
    column = _trials.c[f"datetime_{moment}"]
    was = connection.execute(sql.select(column).filter_by(trial_id=trial_id)).scalar_one()
    _change(connection, trial_id, **{column.name: was + timedelta(seconds=seconds)})


def _change(connection: sql.Connection, trial_id: int, **values: Any) -> None:
    connection.execute(_trials.update().filter_by(trial_id=trial_id).values(**values))
