"""One command's workers each run in a thread, until the study is finished or they are told to stop."""

import importlib
import math
import signal
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from hpsearch.memory.devices import MOST_WORKERS
from hpsearch.search.own_objects import Callback
from hpsearch.storage.database import Database
from hpsearch.storage.definition import Definition
from hpsearch.storage.management import claim_files
from hpsearch.storage.workers import Deadline
from hpsearch.worker.launcher import Launcher
from hpsearch.worker.lending import Exchange, Lender
from hpsearch.worker.seats import Seat, SharedDevice
from hpsearch.worker.session import Session
from hpsearch.worker.sharing import Sharing
from hpsearch.worker.supervisor import BrokenDevice
from hpsearch.worker.worker import TooManyErrors, Worker

_ROUNDS = 4


def run_workers(
    session: Session, database: Database, definition: Definition, callbacks: Sequence[Callback] = ()
) -> None:
    """Raise the first error of any worker, but a broken device's only if no other device is left."""
    config, listener, stop = definition.config, session.listener, session.stopping.requested
    deadline = session.began + config.timeout if config.timeout else None
    database.say = listener.say
    claim_files(database, session.work, definition)
    is_slow = config.sampler == "gp" or "sampler" in config.references
    database.frozen_seconds = max(config.lease / 2, 10) * (20 if is_slow else 1)
    if config.sampler == "gp":
        importlib.import_module("torch")  # It must not be imported later, under the study's lock.
    listener.opened(definition, [launcher.device for launcher in session.launchers], deadline)
    pool, told = _Pool(session, database, definition, deadline or math.inf, callbacks), False
    try:
        while alive := [thread for thread in pool.threads if thread.is_alive()]:
            alive[0].join(0.05)
            timed_out = deadline is not None and time.monotonic() >= deadline
            if (stop.is_set() or timed_out) and not told:
                told = True
                if timed_out:
                    listener.say("Time is up: checkpointing.")
                elif not pool.errors:
                    is_ctrl_c = session.stopping.signal == signal.SIGINT
                    hurry = "; Ctrl-C again leaves at once" if is_ctrl_c else ""
                    listener.say(f"Checkpointing{hurry}.")
            for worker in pool.workers:
                if told or worker.launcher.device.label in pool.broken:
                    worker.stop.set()
    finally:
        for worker in pool.workers:
            if worker.launcher not in session.launchers:
                worker.launcher.close()
    if pool.errors:
        raise pool.errors[0]
    if pool.is_all_broken():
        raise next(iter(pool.broken.values()))


def _most_at_once(definition: Definition) -> int:
    """A sampler and a pruner learn only from trials that have ended, so leave them several rounds."""
    learns = definition.is_guided or definition.config.pruner != "none"
    return (
        min(definition.total_trials // _ROUNDS, MOST_WORKERS)
        if learns and definition.total_trials
        else MOST_WORKERS
    )


class _Pool:
    def __init__(
        self,
        session: Session,
        database: Database,
        definition: Definition,
        deadline: float,
        callbacks: Sequence[Callback],
    ) -> None:
        self.session, self.database = session, database
        self.definition, self.callbacks = definition, callbacks
        self.deadline = Deadline(deadline, deadline - time.monotonic())
        self.workers: list[Worker] = []
        self.threads: list[threading.Thread] = []
        self.errors: list[Exception] = []
        self.broken: dict[str, BrokenDevice] = {}
        self.exchange = Exchange([Lender(launcher.device) for launcher in session.launchers])
        for launcher, lender in zip(session.launchers, self.exchange.lenders, strict=True):
            if not (launcher.device.takes_more and definition.kind.shares_devices):
                self._start(launcher, lender, None)
                continue
            shared = SharedDevice(launcher.device)
            shared.seats.append(Seat(shared))
            most = min(launcher.device.threads, max(_most_at_once(definition) // len(session.launchers), 2))
            first = self._start(launcher, lender, shared.seats[0])
            hire = partial(self._hire, launcher, lender)
            self._in_a_thread(Sharing(shared, first, most, deadline, hire, session.listener.say).run)

    def is_all_broken(self) -> bool:
        return all(launcher.device.label in self.broken for launcher in self.session.launchers)

    def _hire(self, like: Launcher, lender: Lender, seat: Seat) -> Worker:
        return self._start(Launcher(like.device, like.start_method, like.twin), lender, seat)

    def _start(self, launcher: Launcher, lender: Lender, seat: Seat | None) -> Worker:
        worker = Worker(
            self.database,
            self.session.work,
            self.definition,
            launcher,
            self.session.listener,
            seat,
            self.deadline,
            self.callbacks,
            lender,
            self.exchange,
        )
        self.workers.append(worker)
        self._in_a_thread(partial(self._work, worker))
        return worker

    def _work(self, worker: Worker) -> None:
        is_hired = worker.launcher not in self.session.launchers
        try:
            worker.run()
        except BrokenDevice as error:
            if not is_hired:  # If the device is at fault, not the sharing, its first worker will find out.
                self.broken.setdefault(worker.launcher.device.label, error)
            if not (is_hired or self.is_all_broken()):
                self.session.listener.warn(f"{error}. Going on with the other devices.")
        finally:
            if is_hired:
                worker.launcher.close()

    def _in_a_thread(self, action: Callable[[], None]) -> None:
        def run() -> None:
            try:
                action()
            except Exception as error:
                self.errors.append(error)
                if not isinstance(error, TooManyErrors):  # Those may be one device's fault.
                    self.session.stopping.requested.set()

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        self.threads.append(thread)
