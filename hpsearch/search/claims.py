"""This module asks the scheduler on a worker's behalf, and records its answers in the database."""

import copy
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import optuna
import sqlalchemy as sql
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from hpsearch.config.space import fixed
from hpsearch.optuna_adapter.private import QUEUED_PARAMS, id_of_study, id_of_trial, was_stopped
from hpsearch.protocol.events import PACE, Report, Suggest, Verdict
from hpsearch.search import memory_bounds, own_objects
from hpsearch.search.curves import Curve
from hpsearch.search.sampling.chooser import Chooser
from hpsearch.search.scheduling import pruning
from hpsearch.search.scheduling.scheduler import MOST_PAUSED, Next, StudyView
from hpsearch.storage import leases, paused, workers
from hpsearch.storage.leases import DRAWN, START_SECONDS, Ending, History, Lease
from hpsearch.storage.plain_optuna import plain_choice
from hpsearch.storage.status import Turn, is_shelved, status_of, turn_of
from hpsearch.storage.studies import amend, read_definition
from hpsearch.storage.workers import Enrolment

# Another run, or a trial, may have changed these fields of the definition.
_EXTENDED = ("total_trials", "total_epochs", "space", "starts", "inherited", "resumes", "is_stopped")
_DISTRIBUTIONS = {"int": IntDistribution, "float": FloatDistribution, "categorical": CategoricalDistribution}
_last_curves: WeakKeyDictionary[Enrolment, dict[int, Curve]] = WeakKeyDictionary()


class Idle(Enum):
    WAITING = auto()  # Other workers have the remaining trials, and may yet die.
    FINISHED = auto()


def claim(enrolment: Enrolment, most_paused: int = MOST_PAUSED) -> Lease | Idle:
    """Claim the next trial under the study's lock, so that each trial goes to one worker."""
    return enrolment.transact(
        lambda connection, study: _Claim(enrolment, connection, study).make(most_paused)
    )


def shelve(enrolment: Enrolment) -> None:
    """Shelve the paused trials when a worker's time is up."""
    enrolment.transact(lambda connection, study: _Claim(enrolment, connection, study).shelve())


def report(lease: Lease, report: Report) -> Verdict:
    """Record an intermediate value, and ask what becomes of its trial."""
    enrolment, trial = lease.enrolment, lease.trial
    scheduler, storage = pruning.scheduler(enrolment.definition), enrolment.database.optuna
    # A trial that has lost its checkpoint goes over ground on which it was already judged.
    resumes = report.last_step is not None or PACE in lease.history.attributes
    is_behind = resumes and report.step < max(trial.intermediate_values, default=0)
    trial.intermediate_values[report.step] = report.value
    trial.system_attrs |= {
        key: value for key, value in lease.history.attributes.items() if key in (PACE, START_SECONDS)
    }
    is_judged = not is_behind and report.step != report.last_step

    def record(connection: sql.Connection, study: optuna.Study) -> tuple[Verdict, dict[str, Any]]:
        storage.set_trial_intermediate_value(lease.trial_id, report.step, report.value)
        if not is_judged:
            return Verdict.CONTINUE, {}

        def read(state: TrialState | None) -> list[Curve]:
            definition = enrolment.definition
            if definition.promotes:
                return _Claim(enrolment, connection, study).curves
            (enrolment.read_results if state == TrialState.COMPLETE else enrolment.read)(connection, study)
            if "pruner" in definition.config.references:  # The user's own sees the whole study.
                return [Curve(one, definition) for one in enrolment.trials if state in (None, one.state)]
            return [curve for curve in _curves(enrolment) if state in (None, curve.trial.state)]

        judged = copy.copy(trial)
        judged.system_attrs = dict(trial.system_attrs)  # A pruner's notes must not outlive a rollback.
        verdict = scheduler.judge(Curve(judged, enrolment.definition), _view(enrolment, read))
        notes = {
            key: new for key, new in judged.system_attrs.items() if new is not trial.system_attrs.get(key)
        }
        for key, value in notes.items():
            storage.set_trial_system_attr(lease.trial_id, key, value)
        return verdict, notes

    # Two promotions at once could spend the same epochs.
    verdict, notes = lease.write(
        record, lock=is_judged and scheduler.may_pause(Curve(trial, enrolment.definition))
    )
    trial.system_attrs |= notes
    return verdict


def suggest(lease: Lease, request: Suggest) -> Any:
    """Return a parameter's value for the trial's own code, or say what is wrong with asking for it."""
    enrolment, name = lease.enrolment, request.name

    def draw(connection: sql.Connection, study: optuna.Study) -> Any:
        trial = enrolment.database.optuna.get_trial(lease.trial_id)
        if name in trial.params:
            return trial.params[name]
        if name not in trial.system_attrs.get(DRAWN, {}):
            enrolment.read(connection, study)
        chooser = _chooser(enrolment, study, _curves(enrolment), 0)
        with own_objects.blamed("sampler"):
            try:
                lease.trial.distributions[name] = kind = _distribution(request, enrolment.recent.trials)
                return chooser.suggest(trial, name, kind)
            except ValueError as error:
                return error

    if isinstance(value := lease.write(draw, lock=True), ValueError):
        return {"error": str(value)}
    lease.trial.params[name] = value
    return plain_choice(value)


def finish(lease: Lease, ending: Ending, keep_model: Callable[[], None]) -> None:
    enrolment, definition = lease.enrolment, lease.enrolment.definition

    def first(connection: sql.Connection, study: optuna.Study) -> None:
        keep_model()
        if not turn_of(lease.trial).repeat and (sampler := own_objects.sampler(definition, lease.number)):
            trials = enrolment.read(connection, study)
            shown = own_objects.study(definition, enrolment.database.optuna, lambda: trials)
            with own_objects.blamed("sampler"):
                sampler.after_trial(shown, trials[lease.number], ending.state, ending.values)
            if was_stopped(shown):
                amend(connection, definition.uuid, is_stopped=True)

    lease.finish(ending, first)


def call_back(enrolment: Enrolment, number: int, callbacks: Sequence[own_objects.Callback]) -> None:
    """Call the user's callbacks with no lock held, since an experiment tracker may take its time."""
    definition = enrolment.definition
    study = own_objects.study(definition, enrolment.database.optuna, lambda: enrolment.trials)
    with own_objects.blamed("callback"):
        for callback in callbacks:
            callback(study, copy.deepcopy(enrolment.trials[number]))
    if was_stopped(study):
        enrolment.transact(lambda connection, _: amend(connection, definition.uuid, is_stopped=True))


def _distribution(request: Suggest, trials: list[FrozenTrial]) -> BaseDistribution:
    """Return the requested distribution, or the stored one if only the form of its choices differs."""
    kind: BaseDistribution = _DISTRIBUTIONS[request.kind](**request.distribution)
    stored = next(
        (trial.distributions[request.name] for trial in trials if request.name in trial.params), None
    )
    if isinstance(stored, CategoricalDistribution):
        names = list(map(plain_choice, stored.choices))
        return stored if names == request.distribution.get("choices") else kind
    return kind


def _view(enrolment: Enrolment, read: Callable[[TrialState | None], list[Curve]]) -> StudyView:
    deadline, count = enrolment.deadline, max(len(enrolment.peers), 1)
    return StudyView(
        enrolment.definition,
        read,
        enrolment.recent.older,
        deadline.seconds_left,
        deadline.seconds_given,
        count,
    )


def _curves(enrolment: Enrolment, paused_numbers: Collection[int] = ()) -> list[Curve]:
    """Return the recent trials' curves. That of an unchanged trial is reused, with all it has worked out."""

    def curve_of(trial: FrozenTrial) -> Curve:
        old, is_paused = known.get(trial.number), trial.number in paused_numbers
        if (
            old
            and old.trial is trial
            and old.definition is enrolment.definition
            and old.is_paused == is_paused
        ):
            return old
        return Curve(trial, enrolment.definition, is_paused)

    known = _last_curves.get(enrolment, {})
    _last_curves[enrolment] = curves = {trial.number: curve_of(trial) for trial in enrolment.recent.trials}
    return list(curves.values())


def _chooser(enrolment: Enrolment, study: optuna.Study, curves: list[Curve], capacity: int) -> Chooser:
    known = enrolment.trials, curves, enrolment.recent.older
    return Chooser(enrolment.database.optuna, id_of_study(study), enrolment.definition, *known, capacity)


class _Claim:
    """This is one worker's look at its study, within one transaction."""

    def __init__(self, enrolment: Enrolment, connection: sql.Connection, study: optuna.Study) -> None:
        if (stored := read_definition(connection, enrolment.definition.uuid)) is None:
            raise enrolment.gone()
        if any(getattr(stored, key) != getattr(enrolment.definition, key) for key in _EXTENDED):
            extended = {key: getattr(stored, key) for key in _EXTENDED}
            enrolment.definition = enrolment.definition.model_copy(update=extended)
        enrolment.peers = workers.dependable(enrolment.database, connection, enrolment.definition)
        self.enrolment, self.connection, definition = enrolment, connection, enrolment.definition
        self.largest = max([enrolment.device.capacity, *(peer.capacity for peer in enrolment.peers)])
        self.held = leases.held(enrolment, connection)
        enrolment.read(connection, study)
        self.curves = _curves(enrolment, self._free(enrolment.recent.trials))
        self.scheduler = pruning.scheduler(definition)
        self.chooser = _chooser(enrolment, study, self.curves, self.largest)

    @cached_property
    def view(self) -> StudyView:
        return replace(_view(self.enrolment, lambda _: self.curves), may_begin=self.chooser.has_more())

    def make(self, most_paused: int) -> Lease | Idle:
        chosen = Next.NEW if (retry := self.chooser.retry()) else self.scheduler.next(self.view)
        for curve in self.scheduler.surplus(self.view, most_paused):
            if curve is not chosen:
                self._put_away(curve, "pruned", shelved=False)
        if chosen is Next.NOTHING:
            if any(curve.is_running for curve in self.curves):
                return Idle.WAITING
            self.shelve()
            return Idle.FINISHED
        for curve in self.curves:
            if curve.trial.number in self.held and (self.enrolment.definition.promotes or curve is chosen):
                paused.reopen(self.enrolment, self.connection, curve.trial)
        if isinstance(chosen, Turn):
            return self._grant(self.chooser.repeat(chosen), None)
        if not isinstance(chosen, Curve):
            return self._grant(retry or self.chooser.begin(), None)
        if row := self.held.get(chosen.trial.number):
            if not leases.revoke(self.connection, row):
                return Idle.WAITING
            paused.take_up(self.enrolment, self.connection, chosen.trial, row)
        return self._grant(chosen.trial, row)

    def shelve(self) -> None:
        """Shelve the paused trials. They read as paused if only time has run out, and otherwise as pruned."""
        if not self.enrolment.definition.promotes:
            return
        timeless = replace(self.view, seconds_left=math.inf, seconds_given=math.inf)
        is_over = self.scheduler.next(timeless) is Next.NOTHING
        outcome: paused.Outcome = "pruned" if is_over else "paused"
        for curve in self.curves:
            is_done = is_shelved(curve.trial) and status_of(curve.trial) == outcome
            if curve.is_paused and not is_done:
                self._put_away(curve, outcome, shelved=True)

    def _put_away(self, curve: Curve, outcome: paused.Outcome, shelved: bool) -> None:
        if (row := self.held.get(curve.trial.number)) and leases.disown(self.connection, row):
            paused.put_away(self.enrolment, self.connection, curve.trial, row, outcome, shelved=shelved)
            if not shelved:
                del self.held[row.number]

    def _grant(self, trial: FrozenTrial, row: sql.Row[Any] | None) -> Lease:
        enrolment, device, definition = self.enrolment, self.enrolment.device, self.enrolment.definition
        is_drawn = row or (turn_of(trial).repeat and trial.params)
        drawn = trial.params if is_drawn else self.chooser.fill(trial, self.view.seconds_for_a_draw)
        params = fixed(definition.space) | drawn
        history = History.model_validate_json(row.history) if row else History()
        history.lost_its_worker = bool(row and row.owner)
        own = enrolment.database.optuna.get_trial(id_of_trial(trial))
        if history.capacity != device.capacity:
            history.capacity, history.contingency = device.capacity, History().contingency
            expected = own.system_attrs.get(DRAWN, {}) | own.system_attrs.get(QUEUED_PARAMS, {}) | params
            history.findings = memory_bounds.bounds(enrolment.recent.trials, expected, definition, device)
        lease = Lease(enrolment, own, definition.decoded(drawn), row.generation + 1 if row else 1, history)
        lease.grant(self.connection)
        workers.sign(enrolment.database, self.connection, enrolment.worker, trial.number, "starting")
        return lease

    def _free(self, trials: list[FrozenTrial]) -> Collection[int]:
        """Return the unfinished trials that have no worker, and are not left to a larger one."""
        enrolment = self.enrolment
        others = workers.enrolled(self.connection, enrolment.definition) - {enrolment.worker}
        settled = enrolment.database.settled_for(self.connection, enrolment.definition.config.lease)

        def is_free(trial: FrozenTrial) -> bool:
            if (row := self.held.get(trial.number)) is None:
                return trial.state == TrialState.RUNNING  # It was begun through plain Optuna.
            for_a_larger_worker = enrolment.device.capacity < row.needs <= self.largest
            return not for_a_larger_worker and not (row.owner in others and not (row.overdue > 0 and settled))

        return {
            trial.number
            for trial in trials
            if (trial.state == TrialState.RUNNING or is_shelved(trial)) and is_free(trial)
        }
