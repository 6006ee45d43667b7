"""Handing out a study's trials: exactly its budget, each to one worker at a time."""

import json
import threading
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple, TypeVar

import optuna
import sqlalchemy as sql
from optuna.trial import FrozenTrial, TrialState

from hpsearch.errors import HpsearchError
from hpsearch.messages import Device
from hpsearch.search import lessons, roster, sampling
from hpsearch.search.database import Database
from hpsearch.search.definition import Definition
from hpsearch.search.history import History
from hpsearch.search.studies import RETRY_OF, UUID, read_definition
from hpsearch.search.tables import leases
from hpsearch.space import Params, contains, fixed, searched

Result = TypeVar("Result")
_START = "hpsearch:start"  # a trial's system attribute: the starting point that it took


class Idle(Enum):
    WAITING = auto()  # others have the remaining trials, and may yet die
    FINISHED = auto()


class Claim(NamedTuple):
    number: int
    trial_id: int
    epoch: int
    params: Params
    history: History


class Ledger:
    """One worker's dealings with one study."""

    def __init__(
        self, database: Database, definition: Definition, worker: str, device: Device, stop: threading.Event
    ) -> None:
        self.database, self.definition, self.worker, self.device, self.stop = (
            database,
            definition,
            worker,
            device,
            stop,
        )
        self.trials: list[FrozenTrial] = []  # as last seen
        self._study: optuna.Study | None = None

    def transact(self, work: Callable[[sql.Connection, optuna.Study], Result]) -> Result:
        """Under the study's lock."""

        def locked(connection: sql.Connection) -> Result:
            # Optuna's cache must not remember a transaction that was rolled back.
            study, self._study = self._study or self._load_study(), None
            result = work(connection, study)
            committed.append(study)
            return result

        committed: list[optuna.Study] = []
        result = self.database.run(locked, lock=self.definition.config.name, until=self.stop)
        self._study = committed[-1]
        return result

    def claim(self) -> Claim | Idle:
        return self.transact(self._claim)

    def refresh(self) -> None:
        def look(_: sql.Connection, study: optuna.Study) -> None:
            self.trials = study.get_trials(deepcopy=False)

        self.transact(look)

    def _claim(self, connection: sql.Connection, study: optuna.Study) -> Claim | Idle:
        definition = read_definition(connection, self.definition.uuid)
        if definition is None or self._uuid_in_optuna() != definition.uuid:
            raise self._gone()
        # Another run may have extended the study; where our own files lie is ours to say.
        self.definition = self.definition.model_copy(
            update={key: getattr(definition, key) for key in ("budget", "space", "starts")}
        )
        self.trials = study.get_trials(deepcopy=False)
        largest = max(
            [
                self.device.capacity,
                *(peer.capacity for peer in roster.live(self.database, connection, definition)),
            ]
        )
        running = [trial for trial in self.trials if trial.state == TrialState.RUNNING]
        if running and (claim := self._adopt(connection, study, running, largest)):
            return claim
        if claim := self._begin(connection, study, largest):
            return claim
        return Idle.WAITING if running else Idle.FINISHED

    def _adopt(
        self, connection: sql.Connection, study: optuna.Study, running: list[FrozenTrial], largest: int
    ) -> Claim | None:
        expired = (leases.c.expires < self.database.now).label("expired")
        held = {
            row.number: row
            for row in connection.execute(sql.select(leases, expired).filter_by(study=self.definition.uuid))
        }
        absent = roster.known_dead(connection, self.definition) | {None, self.worker}
        for trial in running:
            row = held.get(trial.number)
            if row is None:
                return self._lease(connection, trial, self._fill(study, trial, largest), 1, History())
            if self.device.capacity < row.needs <= largest:
                continue
            if row.owner in absent or (
                row.expired and self.database.settled_for(connection, self.definition.config.lease)
            ):
                return self._lease(
                    connection, trial, trial.params, row.epoch + 1, History.model_validate_json(row.history)
                )
        return None

    def _begin(self, connection: sql.Connection, study: optuna.Study, largest: int) -> Claim | None:
        waiting = [trial for trial in self.trials if trial.state == TrialState.WAITING]
        begun = sum(
            trial.state != TrialState.WAITING and RETRY_OF not in trial.user_attrs for trial in self.trials
        )
        within_budget = self.definition.budget is None or begun < self.definition.budget
        start = None
        if waiting:
            if not within_budget and not any(RETRY_OF in trial.user_attrs for trial in waiting):
                return None
        elif not within_budget:
            return None
        elif (start := self._next_start()) is not None:
            study.enqueue_trial(start)
        elif self.definition.config.sampler == "grid":
            flaws = self._flaws(largest)
            point = next((point for point in sampling.grid(self.definition) if not flaws(point)), None)
            if point is None:
                return None
            study.enqueue_trial(point)
        trial_id = self._trial_id(study.ask().number)
        if start is not None:
            self.database.optuna.set_trial_system_attr(trial_id, _START, json.dumps(start, sort_keys=True))
        trial = self.database.optuna.get_trial(trial_id)
        return self._lease(connection, trial, self._fill(study, trial, largest), 1, History())

    def _next_start(self) -> Params | None:
        taken = {trial.system_attrs.get(_START) for trial in self.trials}
        for start in self.definition.starts:
            if json.dumps(start, sort_keys=True) not in taken:
                return start
        guided = not self.trials and self.definition.config.sampler in ("tpe", "gp")
        return (self.definition.first_guess() or None) if guided else None

    def _fill(self, study: optuna.Study, trial: FrozenTrial, largest: int) -> Params:
        """Draw and store the searched parameters that the trial does not have yet."""
        space = sampling.distributions(self.definition)
        queued = trial.system_attrs.get("fixed_params", {})
        given = {
            name: queued[name]
            for name in space
            if name in queued and contains(self.definition.space[name], queued[name])
        }
        params = sampling.draw(study, trial, self.definition, given | trial.params, self._flaws(largest))
        trial_id = self._trial_id(trial.number)
        for name in (name for name in space if name not in trial.params):
            self.database.optuna.set_trial_param(
                trial_id, name, space[name].to_internal_repr(params[name]), space[name]
            )
        return params

    def _flaws(self, capacity: int) -> Callable[[Params], int]:
        """0 for a good draw, 1 for a repeat, 2 for one that is known not to fit."""
        constants, names = fixed(self.definition.space), list(searched(self.definition.space))
        too_large = lessons.unfit(self.trials, self.definition, capacity)
        taken = {
            tuple(trial.params[name] for name in names)
            for trial in self.trials
            if trial.state != TrialState.WAITING and trial.params.keys() >= set(names)
        }

        def flaws(params: Params) -> int:
            if any(
                lessons.at_least_as_large(constants | params, other, self.definition) for other in too_large
            ):
                return 2
            return int(tuple(params[name] for name in names) in taken)

        return flaws

    def _lease(
        self, connection: sql.Connection, trial: FrozenTrial, drawn: Params, epoch: int, history: History
    ) -> Claim:
        params = fixed(self.definition.space) | drawn
        if history.capacity != self.device.capacity:
            history.capacity = self.device.capacity
            history.knowledge = lessons.bounds(self.trials, params, self.definition, self.device)
        key = {"study": self.definition.uuid, "number": trial.number}
        connection.execute(leases.delete().filter_by(**key))
        expires = self.database.now + self.definition.config.lease
        connection.execute(
            leases.insert().values(
                **key,
                owner=self.worker,
                epoch=epoch,
                expires=expires,
                needs=0,
                history=history.model_dump_json(),
            )
        )
        roster.sign(self.database, connection, self.worker, trial.number, "starting")
        return Claim(trial.number, self._trial_id(trial.number), epoch, params, history)

    def _trial_id(self, number: int) -> int:
        storage = self.database.optuna
        return storage.get_trial_id_from_study_id_trial_number(self._study_id, number)

    def _uuid_in_optuna(self) -> str | None:
        try:
            return self.database.optuna.get_study_user_attrs(self._study_id).get(UUID)
        except KeyError:
            return None

    def _load_study(self) -> optuna.Study:
        name = self.definition.config.name
        try:
            self._study_id = self.database.optuna.get_study_id_from_name(name)
        except KeyError:
            raise self._gone() from None
        return optuna.load_study(
            study_name=name, storage=self.database.optuna, sampler=optuna.samplers.RandomSampler()
        )

    def _gone(self) -> HpsearchError:
        return HpsearchError(
            f"study {self.definition.config.name!r} was deleted or renamed while this worker ran"
        )
