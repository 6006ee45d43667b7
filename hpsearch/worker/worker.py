"""A worker claims a trial, sees it to its end and records it, until the study is finished."""

import math
import shlex
import shutil
import sys
import threading
import uuid
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import sqlalchemy as sql
from optuna.trial import TrialState

from hpsearch.errors import HpsearchError
from hpsearch.paths import TrialFolder, WorkFolder
from hpsearch.protocol.jobs import SupervisedJob
from hpsearch.search import claims
from hpsearch.search.claims import Idle
from hpsearch.search.own_objects import Callback
from hpsearch.search.scheduling.scheduler import MOST_PAUSED
from hpsearch.storage import studies, workers
from hpsearch.storage.database import Database, Unreachable
from hpsearch.storage.definition import Definition
from hpsearch.storage.leases import Ending, Lease, Lost
from hpsearch.storage.ranking import Ranking
from hpsearch.storage.status import Status, counts_as_trial, is_shelved, status_of, turn_of
from hpsearch.storage.workers import NO_DEADLINE, Deadline, Enrolment
from hpsearch.util.files import duplicate
from hpsearch.util.units import format_duration
from hpsearch.worker.assignment import Assignment, StudyTracker
from hpsearch.worker.launcher import Launcher
from hpsearch.worker.lending import Borrower, Exchange, Lender
from hpsearch.worker.listener import Activity, Listener
from hpsearch.worker.seats import Seat
from hpsearch.worker.supervisor import seconds_to_wait, supervise

_ERRORS_IN_A_ROW, _AFTER_A_VALUE = 5, 20
_PAUSED_SHARE = 0.25  # Paused trials' checkpoints may take this part of the disk's free space.


class TooManyErrors(HpsearchError):
    pass


class Worker:
    def __init__(
        self,
        database: Database,
        work: WorkFolder,
        definition: Definition,
        launcher: Launcher,
        listener: Listener,
        seat: Seat | None = None,
        deadline: Deadline = NO_DEADLINE,
        callbacks: Sequence[Callback] = (),
        lender: Lender | None = None,
        exchange: Exchange | None = None,
    ) -> None:
        self._callbacks = callbacks
        self.id = uuid.uuid4().hex[:8]
        self.lender, self._exchange = lender or Lender(launcher.device), exchange or Exchange([])
        self.lender.is_waiting[self.id] = False
        self.stop = threading.Event()
        self._database, self._work, self.launcher, self._listener = database, work, launcher, listener
        self.seat, self.has_left = seat, threading.Event()
        self.dismissed = False  # It was stopped for being one too many on its device.
        self._folder = work.study(definition.folder)
        self._enrolment = Enrolment(database, definition, self.id, launcher.device, self.stop, deadline)
        self._lease: Lease | None = None
        self._activity = Activity(None, "starting")
        self._leaving = threading.Event()
        self._untidied: set[int] = set()  # These trials may have files to remove.
        self._seen = 0
        self._left: int | None = None  # The worker last left this trial for want of memory.

    @property
    def trials_to_begin(self) -> int:
        """Return how many trials were yet to begin when this worker took its own."""
        total, recent = self._enrolment.definition.total_trials, self._enrolment.recent
        begun = sum(one.state != TrialState.WAITING and counts_as_trial(one) for one in recent.trials)
        return sys.maxsize if total is None else total - recent.older.count - begun - 1

    def run(self) -> None:
        heartbeat = threading.Thread(target=self._beat, daemon=True)
        try:
            self._enrolment.join()
            heartbeat.start()
            self._search()
            if self._enrolment.deadline.seconds_left <= 0:
                claims.shelve(self._enrolment)
        except Unreachable:
            pass  # The worker was asked to stop during an outage, so its lease will run out.
        finally:
            self._leaving.set()
            del self.lender.is_waiting[self.id]
            if self.seat:
                self.seat.is_active = False
            self._listener.working(self._label, None)
            self._enrolment.leave()
            self.has_left.set()

    def _search(self) -> None:
        errors = 0
        while not self.stop.is_set():
            if self.seat and self.seat.is_spoken_for():
                self._idle("waiting for the device", 0.1)
                continue
            lease = claims.claim(self._enrolment, self._room_for_paused())
            with self._exchange.lock:
                self.lender.is_waiting[self.id] = lease is Idle.WAITING
            self._listener.trials_changed(self._enrolment.definition, self._enrolment.recent)
            if lease is Idle.FINISHED:
                self._enrolment.refresh()
                self._tidy()
                return
            if lease is Idle.WAITING:
                pause = 0.2 + 0.05 * len(self._enrolment.peers)  # A crowd must not hog the lock.
                helps = self.lender.is_lent
                self._idle(
                    "lent to another trial" if helps else "waiting for the other workers' trials", pause
                )
            elif ending := self._run_trial(lease):
                errors = errors + 1 if ending.outcome == "error" else 0
                if errors >= self._most_errors_in_a_row(errors):
                    name = shlex.quote(self._enrolment.definition.config.name)
                    raise TooManyErrors(
                        f"{errors} trials in a row ended with an error ({ending.reason[:300]}); "
                        f"see hpsearch logs {name} {lease.number}"
                    )

    def _most_errors_in_a_row(self, so_far: int) -> int:
        """Once the code has worked, errors usually come of parameters, and more so the more there were."""
        recent = self._enrolment.recent
        outcomes = recent.older.outcomes + Counter(map(status_of, recent.trials))
        if {Status.COMPLETE, Status.PRUNED, Status.PAUSED}.isdisjoint(outcomes):
            return _ERRORS_IN_A_ROW
        return _AFTER_A_VALUE + outcomes[Status.ERROR] - so_far

    def _idle(self, why: str, seconds: float) -> None:
        if self.seat:
            self.seat.is_active = False
        self._show(Activity(None, why))
        self.stop.wait(seconds)

    def _wait_for_memory(self, seconds: int) -> None:
        """Wait without a trial, and only for as long as any trial is unfinished."""
        for _ in range(seconds):
            self._idle("waiting for memory", 1)
            self._enrolment.refresh()
            if self.stop.is_set() or not any(
                one.state == TrialState.RUNNING for one in self._enrolment.recent.trials
            ):
                return

    def _run_trial(self, lease: Lease) -> Ending | None:
        """Return None if the trial was interrupted."""
        definition, folder = self._enrolment.definition, self._folder.trial(lease.number)
        job = trial_job(
            definition,
            cache=self._work.cache,
            device=self.launcher.device,
            number=lease.number,
            repeat=turn_of(lease.trial).repeat,
            params=lease.params,
            folder=folder.root,
            study_folder=self._folder.root,
            lease_generation=lease.generation,
            largest_step=self._database.largest_integer,
        )
        self._lease = lease
        self._show(Activity(lease.number, "starting"))
        if lease.history.awaits_promotion:
            lease.history.awaits_promotion = False
            self._listener.say(f"Trial {lease.number} is promoted.")
        elif lease.generation > 1 and lease.number != self._left:
            self._listener.say(f"Taking up trial {lease.number} where it was left.")
        borrower = self._borrower(lease)
        try:
            while self.lender.is_lent and not self.stop.wait(0.05):  # Its borrower is saving.
                pass
            tracker, place = StudyTracker(lease), (self.seat, borrower)
            ending = supervise(
                Assignment(job, self.launcher, tracker, self._listener, self.stop, self._show, *place)
            )
            if ending.value is not None and job.ledger:
                with suppress(OSError):
                    job.ledger.note_named(job.config.named_paths(self._work.root))
            if ending.outcome == "paused":
                lease.history.awaits_promotion = is_judged = ending.value is not None
                if (is_judged or self.dismissed) and lease.history.processes:
                    lease.history.processes -= 1  # Nothing went wrong, so the next process is no restart.
                lease.release(ending.needs)
            else:
                claims.finish(lease, ending, lambda: _keep_model(ending, folder))
        except Lost:
            self._listener.say(f"Trial {lease.number} was cancelled, or taken over by another worker.")
            return None
        except (HpsearchError, OSError):
            with suppress(HpsearchError, Lost):
                lease.release()
            raise
        finally:
            self._lease = None
            if borrower:
                borrower.give_up()
            if self.seat:
                self.seat.leave()
        if lease.history.awaits_promotion:
            self._enrolment.refresh()
        elif ending.outcome == "paused":
            if ending.needs:
                self._listener.say(f"Trial {lease.number} is left to a worker with more memory.")
            if ending.crowded_out:
                self._left = lease.number
                self._wait_for_memory(seconds_to_wait(lease.history.waits))
            return None
        self._show(Activity(None, "between trials"))
        self._listener.trials_changed(self._enrolment.definition, self._enrolment.recent)
        self._listener.finished(self._enrolment.definition, self._enrolment.trials[lease.number])
        if self._callbacks and ending.outcome != "paused":
            claims.call_back(self._enrolment, lease.number, self._callbacks)
        self._tidy()
        return ending

    def _borrower(self, lease: Lease) -> Borrower | None:
        definition = self._enrolment.definition
        may_be_shared = definition.kind.takes_any_devices and definition.config.split_steps != "never"

        def loss() -> float:
            values = list(lease.trial.intermediate_values.values())
            return min((definition.description.sign * value for value in values), default=math.inf)

        def say(news: str) -> None:
            lease.history.tell(f"It {news}.")
            self._listener.say(f"Trial {lease.number} {news}.")

        has_neighbours = len(self._exchange.lenders) > 1
        return (
            Borrower(self._exchange, lease.history, loss, say) if may_be_shared and has_neighbours else None
        )

    def _room_for_paused(self) -> int:
        """Return how many paused trials may keep a checkpoint."""
        paused = [one for one in self._enrolment.recent.trials if status_of(one) == Status.PAUSED]
        sizes = [self._folder.trial(trial.number).checkpoint_bytes() for trial in paused]
        if not any(sizes):
            return MOST_PAUSED
        room = _PAUSED_SHARE * (shutil.disk_usage(self._folder.root).free + sum(sizes))
        return min(max(int(room / max(sizes)), 1), MOST_PAUSED)

    def _tidy(self) -> None:
        """Remove finished trials' checkpoints. Only the best of the study or of a copy keep weights."""
        definition, trials = self._enrolment.definition, self._enrolment.trials
        self._untidied |= set(range(self._seen, len(trials)))
        self._seen = len(trials)
        over = [n for n in self._untidied if trials[n].state.is_finished() and not is_shelved(trials[n])]
        folders = {number: self._folder.trial(number) for number in over}
        for folder in folders.values():
            shutil.rmtree(folder.checkpoints, ignore_errors=True)
            shutil.rmtree(folder.resume, ignore_errors=True)
        beaten = folders.keys() - Ranking(self._enrolment.recent.trials, definition).keeping_weights()
        if any(folders[number].model.exists() for number in beaten):
            beaten -= studies.kept_for_copies(self._database, definition)
        for number in beaten:
            folders[number].model.unlink(missing_ok=True)
            folders[number].frozen_list.unlink(missing_ok=True)
        self._untidied -= beaten
        for path in self._folder.unused_frozen():
            path.unlink(missing_ok=True)

    def _show(self, activity: Activity) -> None:
        self._activity = activity
        self._listener.working(self._label, activity)

    @property
    def _label(self) -> str:
        return f"{self.launcher.device.label} {self.id}"

    def _beat(self) -> None:
        def beat(connection: sql.Connection) -> bool:
            lease, activity = self._lease, self._activity
            if lease and not lease.renew(connection):
                lease.lost.set()
            left = f", about {format_duration(activity.seconds_left)} left" if activity.seconds_left else ""
            return workers.sign(self._database, connection, self.id, activity.trial, activity.text + left)

        while not self._leaving.wait(min(self._enrolment.definition.config.lease / 5, 2)):
            with suppress(HpsearchError):  # The worker's own next write will meet and report the same error.
                asked_to_stop = self._database.run(beat, until=self._leaving)
                if asked_to_stop and not (self.stop.is_set() or self._leaving.is_set()):
                    self._listener.say(f"Worker {self.id} was asked to stop: checkpointing.")
                    self.stop.set()


def trial_job(definition: Definition, **fields: Any) -> SupervisedJob:
    fields |= {"shows_life": True} if definition.watches_hangs else {}
    return definition.kind.trial(config=definition.config, description=definition.description, **fields)


def _keep_model(ending: Ending, folder: TrialFolder) -> None:
    if ending.outcome == "complete" and ending.model:
        duplicate(ending.model, folder.model)
