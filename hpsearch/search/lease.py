"""One worker's hold on one trial. Every write first proves that the hold is still its own."""

from collections.abc import Callable
from typing import Any, TypeVar

import optuna
import sqlalchemy as sql
from optuna.trial import TrialState

from hpsearch.messages import Report, Suggest
from hpsearch.search import lessons, pruning, roster, sampling
from hpsearch.search.keeper import Ending, Keeper, Lost
from hpsearch.search.ledger import Claim, Ledger
from hpsearch.search.tables import leases

Result = TypeVar("Result")
STORY = "hpsearch:story"  # a trial's system attribute

_STATES = {"complete": TrialState.COMPLETE, "error": TrialState.FAIL}  # any other outcome is PRUNED
# A violated constraint turns samplers away from such trials; they ignore FAIL.
_INFEASIBLE = ("does_not_fit", "diverged")


class Lease(Keeper):
    def __init__(self, ledger: Ledger, claim: Claim) -> None:
        super().__init__(claim.history)
        self.claim = claim
        self._ledger, self._database, self._storage = ledger, ledger.database, ledger.database.optuna
        self._row = {
            "study": ledger.definition.uuid,
            "number": claim.number,
            "epoch": claim.epoch,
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
        peers = self._write(lambda connection, _: roster.dependable(self._database, connection, definition))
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

    def _write(self, work: Callable[[sql.Connection, optuna.Study], Result], *, lock: bool = False) -> Result:
        """Renewing locks the lease's row, which fences the trial; `lock` holds off claims too."""
        history = self.history
        attributes = {
            (not key.startswith("hpsearch:"), key): value for key, value in history.attributes.items()
        }
        attributes |= {(False, STORY): list(history.story), (False, lessons.LESSON): history.lesson}

        def fenced(connection: sql.Connection, study: optuna.Study) -> Result:
            if not self.renew(connection, history=history.model_dump_json()):
                raise Lost
            for (shown, key), value in attributes.items():
                if value != self._written.get((shown, key)):
                    store = (
                        self._storage.set_trial_user_attr if shown else self._storage.set_trial_system_attr
                    )
                    store(self.claim.trial_id, key, value)
            return work(connection, study)

        try:
            result = self._ledger.transact(fenced, lock=lock)
        except optuna.exceptions.UpdateFinishedTrialError:
            raise Lost from None
        self._written = attributes
        return result
