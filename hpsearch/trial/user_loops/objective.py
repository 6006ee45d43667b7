"""This module runs a training loop that is the user's own: a function of a trial, as Optuna calls one."""

import math
import os
import re
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from hpsearch.config.references import import_object
from hpsearch.devices.cpu import data_limit_of
from hpsearch.devices.runtime import Runtime
from hpsearch.memory.oom import ChildOutOfMemory, Sign, classify, has_lost_a_rank, sign_in_output
from hpsearch.paging.interception import OWN_THREAD
from hpsearch.paths import TrialFolder
from hpsearch.protocol.events import Attributes, Contingency, Finished, Paused, Verdict
from hpsearch.protocol.jobs import Device, MustStayWhole, RunObjective, Stop
from hpsearch.protocol.kinds import kind_of
from hpsearch.protocol.reporter import Reporter
from hpsearch.tasks.opening import check_code_and_inputs, concerning_the_study
from hpsearch.trial.user_loops.escort.escort import TICK_SECONDS, Escort
from hpsearch.trial.user_loops.escorts import Escorts, RankFailed
from hpsearch.trial.user_loops.shared_trial import SharedTrial
from hpsearch.trial.user_loops.trial import Trial, TrialPaused
from hpsearch.util.units import MB

SAVING_SECONDS = Stop.SECONDS - 3
_PATIENCE_SECONDS = 12  # A loop that saves by itself has this long to get to a place where it can.
_NATIVE_SECONDS = 5  # A call into native code has this long to return, since nothing can interrupt it.
_TAIL = 4000  # This many bytes of output are searched for an OOM.
_ERROR = re.compile(r"\s*[\w.]+(Error|Exception)\b")
_OF_LAUNCHERS = ("ProcessRaisedException", "ProcessExitedException", "ChildFailedError")  # They quote a rank.


def run_objective(job: RunObjective, reporter: Reporter, runtime: Runtime) -> Finished | Paused:
    assert job.config.objective
    interruption, log = _Interruption(reporter), _Log(TrialFolder(job.folder).log)
    escorts = Escorts(job, reporter, limit := data_limit_of(runtime), runtime.why_no_pager)
    trial = begin(job, reporter, escorts)
    with concerning_the_study():
        objective = import_object(job.config.objective)
    if job.device.ranks > 1:
        objective = partial(SharedTrial(trial, job.seed).call, objective)
    escort = escorts.own = Escort(escorts.orders, runtime.pager)
    watch = partial(_keep_watch, runtime, reporter, log, escort, escorts)
    threading.Thread(target=watch, name=OWN_THREAD, daemon=True).start()
    runtime.mark_idle()
    runtime.enforce()
    escorts.amend(idle=limit.idle, allowed=limit.allowed)
    is_tight = job.findings.train or job.findings.paging
    runtime.settle(peak=runtime.limit if is_tight else 1024 * MB)  # With no probe, this is a guess.
    runtime.take_peak()
    runtime.seed(job.seed)
    trial.warn_of_whole_batches()
    try:
        with escorts.having_the_last_word():
            finished = interruption.around(lambda: outcome_of(objective, trial, job))
    except Exception as error:
        runtime.lift()
        if not (classify(error) or isinstance(error, MustStayWhole | RankFailed)) and (
            child := _error_of_a_child(error, log)
        ):
            raise child from error
        raise
    finally:
        reporter.send(Attributes(values={"peak_memory_mb": round(runtime.take_peak() / MB, 1)}))
    if (
        isinstance(finished, Finished)
        and finished.outcome == "complete"
        and (unused := trial.unused_params())
    ):
        reporter.note(
            f"[params] sets {', '.join(unused)}, which the objective did not ask for.", warning=True
        )
    return finished


def begin(job: RunObjective, reporter: Reporter, escorts: Escorts) -> Trial:
    reporter.send(Contingency(stage="loading", subject="data"))
    check_code_and_inputs(job)
    os.environ.update(_gpu_limit(job.device) | _meeting_place())
    if job.device.ranks > 1:  # Lightning would take it that Slurm starts the ranks.
        os.environ.pop("SLURM_NTASKS", None)
    trial = Trial(job, reporter, escorts)
    trial.folder.mkdir(parents=True, exist_ok=True)
    return trial


def _gpu_limit(device: Device) -> dict[str, str]:
    """Return the variable that limits a GPU's memory. PyTorch before 2.10 would refuse the setting."""
    name = "PYTORCH_ALLOC_CONF" if "PYTORCH_ALLOC_CONF" in os.environ else "PYTORCH_CUDA_ALLOC_CONF"
    if device.kind != "cuda" or torch.__version__ < "2.10" or device.capacity > 0.8 * device.memory:
        return {}
    settings = [os.environ.get(name), f"per_process_memory_fraction:{device.capacity / device.memory:.4f}"]
    return {name: ",".join(filter(None, settings))}


def _meeting_place() -> dict[str, str]:
    """Return the variables by which PyTorch's launchers take a port that no other trial has."""
    with socket.create_server(("", 0)) as free:
        port = str(free.getsockname()[1])
    address = os.environ.get("MASTER_ADDR", "127.0.0.1")
    return {"MASTER_ADDR": address, "MASTER_PORT": port, "PET_MASTER_PORT": port}


def outcome_of(objective: Callable[[Trial], Any], trial: Trial, job: RunObjective) -> Finished | Paused:
    try:
        result = objective(trial)
    except TrialPaused as pause:
        return Finished(outcome="paused", value=trial.last_value) if Verdict.PAUSE in pause.args else Paused()
    except Exception as error:
        if not any(kind.__name__ == "TrialPruned" for kind in type(error).__mro__):
            raise
        last = trial.last_value
        return Finished(outcome="pruned", value=last if last is not None and math.isfinite(last) else None)
    values = _numbers(result, len(job.description.goals))
    if all(map(math.isfinite, values)):
        return Finished(outcome="complete", value=values if values[1:] else values[0])
    what = kind_of(job.config).value_source
    return Finished(outcome="diverged", reason=f"{what} {', '.join(map(str, values))}")


def _numbers(result: Any, wanted: int) -> list[float]:
    is_several = (isinstance(result, Sequence) and not isinstance(result, str)) or wanted > 1
    try:
        values = [float(value) for value in (result if is_several else [result])]
    except (TypeError, ValueError):
        values = []
    if len(values) != wanted:
        amount = "one number" if wanted == 1 else f"{wanted} numbers"
        advice = f'; for {len(values)} values, write direction = ["minimize", ...] with one for each'
        raise TypeError(f"the objective must return {amount}, not {result!r:.80}{advice if values else ''}")
    return values


class _Interruption:
    """On a stop, the user's code gets what Ctrl-C would give it, or else its own signal handler is called."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter, self._delivered, self._is_over = reporter, threading.Event(), False
        self._ours = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}

    def around(self, action: Callable[[], Finished | Paused]) -> Finished | Paused:
        """Run `action`. An interrupted one has no result, since scikit-learn returns a half-trained model."""
        signal.signal(signal.SIGRTMIN, self._in_the_main_thread)
        self._reporter.before_pausing = self._from_another_thread
        try:
            result = action()
            self._is_over = True
        except BaseException:
            self._is_over = True
            if not (self._reporter.is_stopping or self._reporter.signal):
                raise
            return Paused()
        return Paused() if self._delivered.is_set() or self._reporter.signal else result

    def _own_handlers(self) -> dict[int, Callable[..., Any]]:
        now = {int(number): signal.getsignal(number) for number in self._ours}
        return {
            number: own for number, own in now.items() if callable(own) and own not in self._ours.values()
        }

    def _from_another_thread(self) -> None:
        """Interrupt the main thread. The process ends when this returns, if it has not ended before."""
        deadline = time.monotonic() + SAVING_SECONDS
        time.sleep(_PATIENCE_SECONDS if self._reporter.is_patient else 0)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGRTMIN)
        if self._delivered.wait(_NATIVE_SECONDS) or self._is_over:
            time.sleep(max(deadline - time.monotonic(), 0))

    def _in_the_main_thread(self, _: int, frame: FrameType | None) -> None:
        if self._is_over:
            return
        self._delivered.set()
        if not (handlers := self._own_handlers()):
            raise KeyboardInterrupt
        if self._reporter.signal not in handlers:  # Slurm signals all, so the handler may be running already.
            number = next(iter(handlers))
            handlers[number](number, frame)


class _Log:
    """This reads what this process, and those that it starts, have printed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._start = self.size()

    def size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def tail(self) -> str:
        with suppress(OSError), self._path.open("rb") as log:
            log.seek(max(self._start, self.size() - _TAIL))
            return log.read().decode(errors="replace")
        return ""


def _error_of_a_child(error: Exception, log: _Log) -> Exception | None:
    if type(error).__name__ in _OF_LAUNCHERS:
        words = next((line for line in reversed(str(error).splitlines()) if _ERROR.match(line)), "").strip()
        if has_lost_a_rank(RuntimeError(words)):
            return ChildOutOfMemory(Sign.KILLED, "a rank was lost")
        return sign_in_output(str(error), 1) or (RankFailed(words) if words else None)
    if not isinstance(error, subprocess.CalledProcessError):
        # The error may have come of `os.system` or a `Process`, or the words may be about something else.
        found = sign_in_output(log.tail(), 1)
        return found and ChildOutOfMemory(Sign.AMBIGUOUS, str(found))
    captured = [os.fsdecode(text[-_TAIL:]) for text in (error.stdout, error.stderr) if text]
    return sign_in_output("\n".join([log.tail(), *captured]), error.returncode)


def _keep_watch(runtime: Runtime, reporter: Reporter, log: _Log, escort: Escort, escorts: Escorts) -> None:
    """Keep the limit and the pager up to date, and pass on what is printed as a sign of life."""
    printed = 0
    while True:
        time.sleep(TICK_SECONDS)
        with suppress(MemoryError, OSError, RuntimeError):  # The main thread will meet the same trouble.
            runtime.refresh()
            escort.tick()
            if printed != (printed := log.size()):
                reporter.tick()
            if problem := escorts.lasting_problem():
                reporter.abort(problem)
