"""Putting the scheduler's questions for a worker, and recording its answers, in the study's database."""

import copy
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

import optuna
import sqlalchemy as sql
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from hpsearch.config.space import fixed
from hpsearch.protocol.events import PACE, Report, Suggest, Verdict
from hpsearch.search import memory_bounds, own_objects, pruning
from hpsearch.search.chooser import Chooser
from hpsearch.search.curves import Curve
from hpsearch.search.scheduler import MOST_PAUSED, Next, Standing
from hpsearch.storage import leases, paused, workers
from hpsearch.storage.leases import DRAWN, START_SECONDS, Ending, History, Lease
from hpsearch.storage.plain_optuna import plain_choice
from hpsearch.storage.status import is_shelved
from hpsearch.storage.studies import amend, read_definition
from hpsearch.storage.workers import Membership

# What another run, or a trial, may have changed.
_EXTENDED = ("total_trials", "total_epochs", "space", "starts", "inherited", "resumes", "is_stopped")
_DISTRIBUTIONS = {"int": IntDistribution, "float": FloatDistribution, "categorical": CategoricalDistribution}


class Idle(Enum):
    WAITING = auto()  # others have the remaining trials, and may yet die
    FINISHED = auto()


def claim(member: Membership, most_paused: int = MOST_PAUSED) -> Lease | Idle:
    """Under the study's lock, so that each trial goes to one worker."""
    return member.transact(lambda connection, study: _Claim(member, connection, study).make(most_paused))


def shelve(member: Membership) -> None:
    """For a worker whose time is up."""
    member.transact(lambda connection, study: _Claim(member, connection, study).shelve())


def report(lease: Lease, report: Report) -> Verdict:
    """Record an intermediate value, and ask what becomes of its trial."""
    member, trial = lease.member, lease.trial
    scheduler, storage = pruning.scheduler(member.definition), member.database.optuna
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
            if state:
                return [Curve(one, member.definition) for one in member.read(connection, study, state)]
            return _Claim(member, connection, study).curves

        judged = copy.copy(trial)
        judged.system_attrs = dict(trial.system_attrs)  # a pruner's notes must not outlive a rollback
        verdict = scheduler.judge(Curve(judged, member.definition), _standing(member, read))
        notes = {
            key: new for key, new in judged.system_attrs.items() if new is not trial.system_attrs.get(key)
        }
        for key, value in notes.items():
            storage.set_trial_system_attr(lease.trial_id, key, value)
        return verdict, notes

    # Two promotions at once could spend the same epochs.
    verdict, notes = lease.write(
        record, lock=is_judged and scheduler.may_pause(Curve(trial, member.definition))
    )
    trial.system_attrs |= notes
    return verdict


def suggest(lease: Lease, request: Suggest) -> Any:
    """A parameter's value for the trial's own code, or what is wrong with asking for it."""
    member, name = lease.member, request.name

    def draw(connection: sql.Connection, study: optuna.Study) -> Any:
        trial = member.database.optuna.get_trial(lease.trial_id)
        if name in trial.params:
            return trial.params[name]
        is_expected = name in trial.system_attrs.get(DRAWN, {})
        trials = member.trials if is_expected else member.read(connection, study)
        curves = [Curve(one, member.definition) for one in trials]
        chooser = Chooser(member.database.optuna, study._study_id, member.definition, curves, 0)
        with own_objects.blamed("sampler"):
            try:
                lease.trial.distributions[name] = kind = _distribution(request, trials)
                return chooser.suggest(trial, name, kind)
            except ValueError as error:
                return error

    if isinstance(value := lease.write(draw, lock=True), ValueError):
        return {"error": str(value)}
    lease.trial.params[name] = value
    return plain_choice(value)


def finish(lease: Lease, ending: Ending, keep_model: Callable[[], None]) -> None:
    member, definition = lease.member, lease.member.definition

    def first(connection: sql.Connection, study: optuna.Study) -> None:
        keep_model()
        if "sampler" in definition.config.references:
            trials = member.read(connection, study)
            shown = own_objects.study(definition, member.database.optuna, lambda: trials)
            with own_objects.blamed("sampler"):
                sampler = own_objects.sampler(definition, lease.number)
                sampler.after_trial(shown, trials[lease.number], ending.state, ending.values)
            if shown._stop_flag:
                amend(connection, definition.uuid, is_stopped=True)

    lease.finish(ending, first)


def call_back(member: Membership, number: int, callbacks: Sequence[own_objects.Callback]) -> None:
    """With no lock held, since an experiment tracker may take its time."""
    definition = member.definition
    study = own_objects.study(definition, member.database.optuna, lambda: member.trials)
    with own_objects.blamed("callback"):
        for callback in callbacks:
            callback(study, copy.deepcopy(member.trials[number]))
    if study._stop_flag:
        member.transact(lambda connection, _: amend(connection, definition.uuid, is_stopped=True))


def _distribution(request: Suggest, trials: list[FrozenTrial]) -> BaseDistribution:
    """The one that is stored, if it differs only in how its choices are named."""
    kind: BaseDistribution = _DISTRIBUTIONS[request.kind](**request.distribution)
    stored = next(
        (trial.distributions[request.name] for trial in trials if request.name in trial.params), None
    )
    if isinstance(stored, CategoricalDistribution):
        names = list(map(plain_choice, stored.choices))
        return stored if names == request.distribution.get("choices") else kind
    return kind


def _standing(member: Membership, read: Callable[[TrialState | None], list[Curve]]) -> Standing:
    return Standing(member.definition, read, member.deadline.seconds_left, member.deadline.seconds_given)


class _Claim:
    """One worker's look at its study, within one transaction."""

    def __init__(self, member: Membership, connection: sql.Connection, study: optuna.Study) -> None:
        if (stored := read_definition(connection, member.definition.uuid)) is None:
            raise member.gone()
        member.definition = member.definition.model_copy(
            update={key: getattr(stored, key) for key in _EXTENDED}
        )
        member.peers = workers.dependable(member.database, connection, member.definition)
        self.member, self.connection, definition = member, connection, member.definition
        self.largest = max([member.device.capacity, *(peer.capacity for peer in member.peers)])
        self.held = leases.held(member, connection)
        trials = member.read(connection, study)
        free = self._free(trials)
        self.curves = [Curve(trial, definition, trial.number in free) for trial in trials]
        self.scheduler = pruning.scheduler(definition)
        self.chooser = Chooser(member.database.optuna, study._study_id, definition, self.curves, self.largest)

    @cached_property
    def standing(self) -> Standing:
        return replace(_standing(self.member, lambda _: self.curves), may_begin=self.chooser.has_more())

    def make(self, most_paused: int) -> Lease | Idle:
        chosen = Next.NEW if (retry := self.chooser.retry()) else self.scheduler.next(self.standing)
        for curve in self.scheduler.surplus(self.standing, most_paused):
            if curve is not chosen:
                self._put_away(curve, "pruned", shelved=False)
        if chosen is Next.NOTHING:
            if any(curve.is_running for curve in self.standing.curves):
                return Idle.WAITING
            self.shelve()
            return Idle.FINISHED
        for curve in self.standing.curves:
            if curve.trial.number in self.held and (self.member.definition.promotes or curve is chosen):
                paused.reopen(self.member, self.connection, curve.trial)
        if not isinstance(chosen, Curve):
            return self._grant(retry or self.chooser.begin(), None)
        if row := self.held.get(chosen.trial.number):
            if not leases.revoke(self.connection, row):
                return Idle.WAITING
            paused.take_up(self.member, self.connection, chosen.trial, row)
        return self._grant(chosen.trial, row)

    def shelve(self) -> None:
        """They read as paused if only time has run out."""
        if not self.member.definition.promotes:
            return
        timeless = replace(self.standing, seconds_left=math.inf, seconds_given=math.inf)
        is_over = self.scheduler.next(timeless) is Next.NOTHING
        outcome: paused.Outcome = "pruned" if is_over else "paused"
        for curve in self.standing.curves:
            is_done = is_shelved(curve.trial) and curve.trial.user_attrs["outcome"] == outcome
            if curve.is_paused and not is_done:
                self._put_away(curve, outcome, shelved=True)

    def _put_away(self, curve: Curve, outcome: paused.Outcome, shelved: bool) -> None:
        if (row := self.held.get(curve.trial.number)) and leases.disown(self.connection, row):
            paused.put_away(self.member, self.connection, curve.trial, row, outcome, shelved=shelved)
            if not shelved:
                del self.held[row.number]

    def _grant(self, trial: FrozenTrial, row: sql.Row[Any] | None) -> Lease:
        member, device, definition = self.member, self.member.device, self.member.definition
        drawn = trial.params if row else self.chooser.fill(trial, self.scheduler.time_left(self.standing))
        params = fixed(definition.space) | drawn
        history = History.model_validate_json(row.history) if row else History()
        history.lost_its_worker = bool(row and row.owner)
        own = member.database.optuna.get_trial(trial._trial_id)
        if history.capacity != device.capacity:
            history.capacity, history.risk = device.capacity, History().risk
            expected = own.system_attrs.get(DRAWN, {}) | own.system_attrs.get("fixed_params", {}) | params
            history.knowledge = memory_bounds.bounds(member.trials, expected, definition, device)
        lease = Lease(member, own, definition.decoded(drawn), row.generation + 1 if row else 1, history)
        lease.grant(self.connection)
        workers.sign(member.database, self.connection, member.worker, trial.number, "starting")
        return lease

    def _free(self, trials: list[FrozenTrial]) -> Collection[int]:
        """The unfinished trials that have no worker, and are not left to a larger one."""
        member = self.member
        others = workers.enrolled(self.connection, member.definition) - {member.worker}
        settled = member.database.settled_for(self.connection, member.definition.config.lease)

        def is_free(trial: FrozenTrial) -> bool:
            if (row := self.held.get(trial.number)) is None:
                return trial.state == TrialState.RUNNING  # begun through plain Optuna
            for_a_larger_worker = member.device.capacity < row.needs <= self.largest
            return not for_a_larger_worker and not (row.owner in others and not (row.overdue > 0 and settled))

        return {
            trial.number
            for trial in trials
            if (trial.state == TrialState.RUNNING or is_shelved(trial)) and is_free(trial)
        }
