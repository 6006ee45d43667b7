"""One worker's hold on one trial. Every write first proves that the hold is still its own."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import optuna
import sqlalchemy as sql
from optuna.trial import TrialState
from pydantic import BaseModel, ConfigDict

from hpsearch.config.study import Precision
from hpsearch.protocol.events import Report, Suggest
from hpsearch.protocol.jobs import Knowledge
from hpsearch.search import memory_bounds, pruning, sampling
from hpsearch.storage import workers
from hpsearch.storage.schema import leases

_STORY_LINES = 40
if TYPE_CHECKING:
    from hpsearch.search.scheduler import Claim, Ledger

Result = TypeVar("Result")
STORY = "hpsearch:story"  # a trial's system attribute
_STATES = {"complete": TrialState.COMPLETE, "error": TrialState.FAIL}  # any other outcome is PRUNED
# A violated constraint turns samplers away from such trials; they ignore FAIL.
_INFEASIBLE = ("does_not_fit", "diverged")


class History(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    attributes: dict[str, Any] = {
        "oom_recoveries": 0,
        "restarts": 0,
        "resumed_from_step": 0,
        "optimizer_steps": 0,
    }
    story: list[str] = []

    knowledge: Knowledge = Knowledge()
    capacity: int = 0  # of the device that `knowledge` is about
    lesson: dict[str, Any] | None = None
    precision: Precision | None = None
    processes: int = 0
    checkpoint_step: int = 0

    # Since the last checkpoint.
    stalls: int = 0  # failures that left nothing smaller to try
    first_error: str = ""
    first_traceback: str = ""

    def add(self, attribute: str, amount: float) -> None:
        self.attributes[attribute] = round(self.attributes.get(attribute, 0) + amount, 3)

    def tell(self, line: str) -> None:
        """Keep the story's beginning and end; the log has all of it."""
        self.story.append(line)
        if len(self.story) > _STORY_LINES:
            self.story[_STORY_LINES // 2 : _STORY_LINES // 2 + 2] = ["..."]


class Ending(NamedTuple):
    outcome: str
    value: float | None = None
    model: Path | None = None
    reason: str = ""
    result: dict[str, Any] | None = None


class Lost(Exception):
    """The trial is no longer this worker's."""


class Lease:
    def __init__(self, ledger: "Ledger", claim: "Claim") -> None:
        self.history, self.lost = claim.history, threading.Event()
        self.claim = claim
        self._ledger, self._database, self._storage = ledger, ledger.database, ledger.database.optuna
        self._row = {
            "study": ledger.definition.uuid,
            "number": claim.number,
            "generation": claim.generation,
            "owner": ledger.worker,
        }
        self._written: dict[tuple[bool, str], Any] = {}

    def renew(self, connection: sql.Connection, **changes: Any) -> bool:
        """False if another worker has the trial, or somebody finished it from outside."""
        expires = self._database.now + self._ledger.definition.config.lease
        renewal = leases.update().filter_by(**self._row).values(expires=expires, **changes)
        if not connection.execute(renewal).rowcount:
            return False
        try:
            return self._storage.get_trial(self.claim.trial_id).state == TrialState.RUNNING
        except KeyError:
            return False

    def save(self) -> None:
        self._write(lambda *_: None)

    def report(self, report: Report) -> bool:
        def record(_: sql.Connection, study: optuna.Study) -> bool:
            self._storage.set_trial_intermediate_value(self.claim.trial_id, report.step, report.value)
            if report.step == report.last_step:
                return False
            study.pruner = pruning.pruner(self._ledger.definition, report.last_step)
            return bool(study.pruner.prune(study, self._storage.get_trial(self.claim.trial_id)))

        return self._write(record)

    def suggest(self, request: Suggest) -> Any:
        def draw(_: sql.Connection, study: optuna.Study) -> Any:
            study.sampler = sampling.sampler(self._ledger.definition, self.claim.number, purpose=request.name)
            trial = optuna.Trial(study, self.claim.trial_id)
            try:
                return getattr(trial, f"suggest_{request.kind}")(request.name, **request.distribution)
            except ValueError as error:
                return {"error": str(error)}

        return self._write(draw, lock=True)

    def largest_peer(self) -> int:
        definition = self._ledger.definition
        peers = self._write(lambda connection, _: workers.dependable(self._database, connection, definition))
        return max((peer.capacity for peer in peers), default=0)

    def release(self, needs: int = 0) -> None:
        """Leave the trial to whoever comes next."""
        self._write(lambda connection, _: self.renew(connection, owner=None, needs=needs))

    def finish(self, ending: Ending, keep_model: Callable[[], None]) -> None:
        def tell(connection: sql.Connection, study: optuna.Study) -> None:
            keep_model()  # behind the fence, so that no former owner replaces the file
            trial_id = self.claim.trial_id
            self._storage.set_trial_user_attr(trial_id, "outcome", ending.outcome)
            if ending.reason:
                self._storage.set_trial_user_attr(trial_id, "reason", ending.reason)
            if ending.outcome in _INFEASIBLE:
                optuna.Trial(study, trial_id).set_constraint(ending.outcome, 1.0)
            state = _STATES.get(ending.outcome, TrialState.PRUNED)
            self._storage.set_trial_state_values(
                trial_id, state, None if ending.value is None else [ending.value]
            )
            connection.execute(leases.delete().filter_by(**self._row))

        self._write(tell, lock=True)
        self._ledger.refresh()

    def _write(
        self, action: Callable[[sql.Connection, optuna.Study], Result], *, lock: bool = False
    ) -> Result:
        """Renewing locks the lease's row, which fences the trial; `lock` holds off claims too."""
        history = self.history
        attributes = {
            (not key.startswith("hpsearch:"), key): value for key, value in history.attributes.items()
        }
        attributes |= {(False, STORY): list(history.story), (False, memory_bounds.LESSON): history.lesson}

        def fenced(connection: sql.Connection, study: optuna.Study) -> Result:
            if not self.renew(connection, history=history.model_dump_json()):
                raise Lost
            for (shown, key), value in attributes.items():
                if value != self._written.get((shown, key)):
                    store = (
                        self._storage.set_trial_user_attr if shown else self._storage.set_trial_system_attr
                    )
                    store(self.claim.trial_id, key, value)
            return action(connection, study)

        try:
            result = self._ledger.transact(fenced, lock=lock)
        except optuna.exceptions.UpdateFinishedTrialError:
            raise Lost from None
        self._written = attributes
        return result
