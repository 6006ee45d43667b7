"""Running one job in one process, until its last message or its death."""

import signal
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hpsearch.errors import HpsearchError, InputError
from hpsearch.protocol.channel import Channel
from hpsearch.protocol.events import Described, Failed, Fault, Finished, Footprint, Paused, Report, Suggest
from hpsearch.protocol.jobs import Job, Message, Reply, Stop
from hpsearch.worker.launcher import Launcher

_LAST_MESSAGES = (Described, Failed, Finished, Footprint, Paused)
_POLL_SECONDS = 0.1
_LEAVING_SECONDS = 25  # to write a checkpoint; Slurm kills after 30


class Interrupted(Exception):
    """The run was asked to stop."""


def run_process(
    launcher: Launcher,
    job: Job,
    log: Path,
    stop: threading.Event,
    handle: Callable[[Message], Any],
    patience: Callable[[], float] = lambda: float("inf"),
) -> Message:
    """Pass each message to `handle`, whose result answers a question.

    `patience` gives the seconds of silence that mean a hang; it may raise to end the process.
    """
    channel = launcher.start(job, log)
    last, grace = None, 0.0
    try:
        last = _converse(channel, stop, handle, patience)
        grace = 0 if isinstance(last, Failed) and last.fault is Fault.HUNG else 10
    except EOFError:
        grace = 10
    except Exception:
        if stop.is_set():  # perhaps in a database outage: the checkpoint is still worth having
            channel.send(Stop())
            grace = _LEAVING_SECONDS
        raise
    finally:
        code = launcher.end(0 if isinstance(last, Paused) else grace)
        channel.close()
    return last or _death(code)


def run_errand(
    launcher: Launcher, job: Job, stop: threading.Event, handle: Callable[[Message], Any]
) -> Message:
    """Run a job that is no trial, and raise its failure as an error for the user."""
    with tempfile.TemporaryDirectory() as folder:
        last = run_process(launcher, job, Path(folder) / "log", stop, handle)
    if isinstance(last, Paused):
        raise Interrupted
    if isinstance(last, Failed):
        raise failure_error(last)
    return last


def failure_error(failure: Failed) -> HpsearchError:
    if failure.fault is Fault.BAD_INPUT:
        return InputError(failure.error)
    if failure.fault is Fault.DISK_FULL:
        return HpsearchError(
            f"the disk is full ({failure.error}). Nothing is damaged: free some space and run again"
        )
    if failure.fault is Fault.BUG:
        return InputError(f"the task raised an error:\n{failure.traceback.rstrip()}")
    return HpsearchError(f"the process {failure.fault}: {failure.error}")


def _converse(
    channel: Channel, stop: threading.Event, handle: Callable[[Message], Any], patience: Callable[[], float]
) -> Message:
    silence, leave_by = 0.0, None
    while not isinstance(message := channel.receive(_POLL_SECONDS), _LAST_MESSAGES):
        # Counted in polls, so that the time for which a whole job was suspended is no hang.
        silence = 0 if message else silence + _POLL_SECONDS
        if silence > patience():
            return Failed(fault=Fault.HUNG, error=f"no sign of life for {silence:.0f} s (see hang_timeout)")
        if stop.is_set() and leave_by is None:
            channel.send(Stop())
            leave_by = time.monotonic() + _LEAVING_SECONDS
        if leave_by and time.monotonic() > leave_by:
            return Paused()
        if message:
            answer = handle(message)
            if isinstance(message, Report | Suggest):
                channel.send(Reply(value=answer))
    return message


def _death(code: int) -> Failed:
    if code == -signal.SIGKILL:
        return Failed(fault=Fault.KILLED, error="SIGKILL, perhaps from the kernel's OOM killer")
    return Failed(
        fault=Fault.CRASHED, error=signal.strsignal(-code) or "" if code < 0 else f"exit code {code}"
    )
