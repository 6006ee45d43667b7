"""A lease is one worker's hold on one trial. Every write first proves that the worker still has it."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import optuna
import sqlalchemy as sql
from optuna.trial import FrozenTrial, TrialState
from pydantic import BaseModel, ConfigDict, Field

from hpsearch.config.space import Decoded
from hpsearch.config.study import Precision
from hpsearch.optuna_adapter import tables
from hpsearch.optuna_adapter.private import id_of_trial
from hpsearch.protocol.events import STORY, Contingency
from hpsearch.protocol.jobs import MemoryFindings
from hpsearch.storage.schema import leases
from hpsearch.storage.workers import Enrolment

Result = TypeVar("Result")
# These are the names of a trial's system attributes.
PROBED = "hpsearch:probe"
START_SECONDS = "hpsearch:start_seconds"  # Its latest process took this long to begin training.
PAGING = "hpsearch:paging"  # This says how it was paged from its start.
DRAWN = "hpsearch:drawn"  # These are the values for the parameters that its code is expected to ask for.

_STORY_LINES = 40
_UNSET = object()
_STATES = {"complete": TrialState.COMPLETE, "error": TrialState.FAIL}  # Any other outcome is PRUNED.
# A violated constraint turns samplers away from such trials; they ignore FAIL.
INFEASIBLE = ("does_not_fit", "diverged")


class History(BaseModel):
    """This records what has happened to a trial. It goes with the lease from worker to worker."""

    model_config = ConfigDict(ser_json_inf_nan="constants", serialize_by_alias=True, validate_by_name=True)

    attributes: dict[str, Any] = {
        "oom_recoveries": 0,
        "restarts": 0,
        "resumed_from_step": 0,
        "optimizer_steps": 0,
    }
    story: list[str] = []

    findings: MemoryFindings = Field(default=MemoryFindings(), alias="knowledge")  # The alias is stored.
    capacity: int = 0  # `findings` is about a device with this much memory.
    lesson: dict[str, Any] | None = None  # This is what the first probe can teach other trials.
    precision: Precision | None = None
    processes: int = 0
    checkpoint_step: int = 0
    later_folds: dict[int, int] = {}  # This gives the step of each later fold's checkpoint.
    awaits_promotion: bool = False  # The scheduler paused it.
    retirements: int = 0  # This many devices were taken out while they had it.
    waits: int = 0  # It has waited this often for neighbours' memory since the last checkpoint.

    # The rest is about the time since the last checkpoint.
    stalls: int = 0  # This many failures left nothing smaller to try.
    contingency: Contingency = Contingency(stage="training")  # The latest is kept once a process is lost.
    lost_its_worker: bool = False
    deaths: int = 0  # This many workers died while they had it.
    first_error: str = ""
    first_traceback: str = ""

    def add(self, attribute: str, amount: float) -> None:
        self.attributes[attribute] = round(self.attributes.get(attribute, 0) + amount, 3)

    def tell(self, line: str) -> None:
        """Add a line to the story, which keeps only its beginning and end; the log has all of it."""
        self.story.append(line)
        if len(self.story) > _STORY_LINES:
            self.story[_STORY_LINES // 2 : _STORY_LINES // 2 + 2] = ["..."]


class Ending(NamedTuple):
    """This says how a worker's time with a trial ended. A paused trial goes on later, or elsewhere."""

    outcome: Literal["complete", "pruned", "diverged", "does_not_fit", "error", "paused"]
    value: float | list[float] | None = None  # A paused trial has one only if the scheduler paused it.
    model: Path | None = None
    reason: str = ""
    result: dict[str, Any] | None = None
    needs: int = 0  # The paused trial is handed over to a worker with this much memory.
    crowded_out: bool = False  # It is paused because neighbours leave it too little of this device.
    is_bad_input: bool = False  # The reason for its error says what the user must change.

    @property
    def state(self) -> TrialState:
        return _STATES.get(self.outcome, TrialState.PRUNED)

    @property
    def values(self) -> list[float] | None:
        return self.value if self.value is None or isinstance(self.value, list) else [self.value]


class Lost(Exception):
    """The trial is no longer this worker's."""


class Lease:
    def __init__(
        self,
        enrolment: Enrolment,
        trial: FrozenTrial,
        params: Decoded,
        generation: int,
        history: History,
    ) -> None:
        self.enrolment, self.number, self.trial_id, self.params = (
            enrolment,
            trial.number,
            id_of_trial(trial),
            params,
        )
        self.trial = trial  # Reports keep this up to date, so that none has to read the earlier ones.
        self.generation, self.history = generation, history
        self.lost = threading.Event()
        self._database, self._storage = enrolment.database, enrolment.database.optuna
        self._row = {
            "study": enrolment.definition.uuid,
            "number": trial.number,
            "generation": generation,
            "owner": enrolment.worker,
        }
        self.unwritten: dict[str, Any] = {}  # These system attributes need not go with the history.
        self._written: dict[tuple[str, str], Any] = {}

    def grant(self, connection: sql.Connection) -> None:
        expires = self._database.now + self.enrolment.definition.config.lease
        history = self.history.model_dump_json()
        connection.execute(leases.insert().values(**self._row, expires=expires, needs=0, history=history))

    def renew(self, connection: sql.Connection, **changes: Any) -> bool:
        """Return False if another worker has the trial, or somebody finished it from outside."""
        expires = self._database.now + self.enrolment.definition.config.lease
        renewal = leases.update().filter_by(**self._row).values(expires=expires, **changes)
        return connection.execute(renewal).rowcount > 0 and tables.is_running(connection, self.trial_id)

    def save(self) -> None:
        self.write(lambda *_: None)

    def release(self, needs: int = 0) -> None:
        """Leave the trial to whoever comes next."""

        def leave(connection: sql.Connection, _: optuna.Study) -> None:
            if self.enrolment.definition.promotes:
                self._storage.set_trial_user_attr(self.trial_id, "outcome", "paused")
            self.renew(connection, owner=None, needs=needs)

        self.write(leave)

    def finish(self, ending: Ending, first: Callable[[sql.Connection, optuna.Study], None]) -> None:
        """End the trial. `first` runs once the lease is proved, so that no former owner runs it too."""

        def tell(connection: sql.Connection, study: optuna.Study) -> None:
            first(connection, study)
            trial_id = self.trial_id
            self._storage.set_trial_user_attr(trial_id, "outcome", ending.outcome)
            if ending.reason:
                self._storage.set_trial_user_attr(trial_id, "reason", ending.reason)
            if ending.outcome in INFEASIBLE:
                optuna.Trial(study, trial_id).set_constraint(ending.outcome, 1.0)
            self._storage.set_trial_state_values(trial_id, ending.state, ending.values)
            connection.execute(leases.delete().filter_by(**self._row))

        self.write(tell, lock=True)
        self.enrolment.refresh()

    def write(
        self, action: Callable[[sql.Connection, optuna.Study], Result], *, lock: bool = False
    ) -> Result:
        """Renew the lease, whose locked row fences the trial, and run `action`. `lock` bars claims too."""
        history = self.history
        attributes = {
            ("system" if key.startswith("hpsearch:") else "user", key): value
            for key, value in history.attributes.items()
        }
        attributes |= {("system", STORY): list(history.story), ("system", PROBED): history.lesson}
        attributes |= {("system", key): value for key, value in self.unwritten.items()}

        def fenced(connection: sql.Connection, study: optuna.Study) -> Result:
            if not self.renew(connection, history=history.model_dump_json()):
                raise Lost
            for kind in ("user", "system"):
                changed = {
                    key: value
                    for (its_kind, key), value in attributes.items()
                    if its_kind == kind
                    and value != self._written.get((kind, key), _UNSET if kind == "user" else None)
                }
                tables.set_attributes(connection, self.trial_id, kind, changed)
            return action(connection, study)

        try:
            result = self.enrolment.transact(fenced, lock=lock)
        except optuna.exceptions.UpdateFinishedTrialError:
            raise Lost from None
        self._written, self.unwritten = attributes, {}
        return result


def held(enrolment: Enrolment, connection: sql.Connection) -> dict[int, sql.Row[Any]]:
    """Return the study's leases by their trials' numbers, each with the seconds by which it is `overdue`."""
    overdue = (enrolment.database.now - leases.c.expires).label("overdue")
    rows = connection.execute(sql.select(leases, overdue).filter_by(study=enrolment.definition.uuid))
    return {row.number: row for row in rows}


def disown(connection: sql.Connection, row: sql.Row[Any]) -> bool:
    """Clear the lease's owner. Return False if the owner has just renewed it, which needs no study lock."""
    unrenewed = leases.update().filter_by(study=row.study, number=row.number, expires=row.expires)
    return bool(connection.execute(unrenewed.values(owner=None)).rowcount)


def revoke(connection: sql.Connection, row: sql.Row[Any]) -> bool:
    """Remove the lease, unless its owner has just renewed it."""
    its_row = leases.delete().filter_by(study=row.study, number=row.number)
    return disown(connection, row) and bool(connection.execute(its_row).rowcount)
