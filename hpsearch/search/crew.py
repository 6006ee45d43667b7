"""Running this command's workers, a thread each, until the study is finished or they are told to stop."""

import importlib
import signal
import threading
import time

from hpsearch.search.database import Database
from hpsearch.search.definition import Definition
from hpsearch.search.running import Invocation
from hpsearch.search.worker import TooManyErrors, Worker


def run_workers(run: Invocation, database: Database, definition: Definition) -> None:
    """Raises the first error of any worker."""
    config, listener, stop = definition.config, run.listener, run.stopping.requested
    deadline = run.began + config.timeout if config.timeout else None
    database.say = listener.say
    database.frozen_seconds = max(config.lease / 2, 10) * (20 if config.sampler == "gp" else 1)
    if config.sampler == "gp":
        importlib.import_module("torch")  # now, and not while holding the study's lock
    workers = [Worker(database, run.work, definition, launcher, listener) for launcher in run.launchers]
    errors: list[Exception] = []

    def work(worker: Worker) -> None:
        try:
            worker.run()
        except Exception as error:
            errors.append(error)
            if not isinstance(error, TooManyErrors):  # which may be one device's fault
                stop.set()

    listener.opened(definition, [launcher.device for launcher in run.launchers], deadline)
    threads = [threading.Thread(target=work, args=(worker,), daemon=True) for worker in workers]
    for thread in threads:
        thread.start()
    told = False
    while alive := [thread for thread in threads if thread.is_alive()]:
        alive[0].join(0.05)
        timed_out = deadline is not None and time.monotonic() >= deadline
        if (stop.is_set() or timed_out) and not told:
            told = True
            if timed_out:
                listener.say("Time is up: checkpointing.")
            elif not errors:
                hurry = "; Ctrl-C again leaves at once" if run.stopping.signal == signal.SIGINT else ""
                listener.say(f"Checkpointing{hurry}.")
            for worker in workers:
                worker.stop.set()
    if errors:
        raise errors[0]
