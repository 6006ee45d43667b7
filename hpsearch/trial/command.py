"""Running a program as a trial: parameters go in as its arguments, and values come out of what it prints."""

import os
import re
import select
import shlex
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import optuna
import psutil
import torch

from hpsearch.config.command import SPLIT, filled, names_in, value_groups
from hpsearch.errors import InputError
from hpsearch.memory import process
from hpsearch.memory.limit import DataLimit
from hpsearch.memory.oom import sign_in_output
from hpsearch.protocol.events import Attributes, Finished, Paused
from hpsearch.protocol.jobs import Device, RunCommand
from hpsearch.training.reporter import Reporter
from hpsearch.trial.escorts import Escorts
from hpsearch.trial.objective import Trial
from hpsearch.trial.own_loop import SAVING_SECONDS, begin, outcome_of
from hpsearch.util.units import MB

_POLL_SECONDS = 0.1
_PRUNING_SECONDS = 5  # to leave after SIGTERM
_LONGEST_LINE = 2**16
_LAST_LINES = 30


class CommandFailed(Exception):
    pass


def run_command(job: RunCommand, reporter: Reporter) -> Finished | Paused:
    """This process leaves the device alone, so that the command has all of it."""
    # The limit is beyond an idle runtime, for which we allow what Python and PyTorch take here.
    limit = DataLimit(process.data_size(), job.device.capacity if job.device.kind == "cpu" else 0)
    escorts = Escorts(job, reporter, limit)
    trial = begin(job, reporter, escorts)
    trial.warn_of_whole_batches()
    words, used = job.config.command or [], names_in(job.config.command or [])
    values = {"folder": str(trial.folder)} | job.params
    if (used - job.params.keys()).intersection(SPLIT):
        if not isinstance(size := job.params["batch_size"], int):
            raise InputError(f"params.batch_size: {size!r} is not a whole number, so it cannot be split")
        values = trial.split_batch(size)._asdict() | values
    command = _Command(job, reporter, escorts, filled(words, values))
    try:
        with escorts.having_the_last_word():
            finished = outcome_of(command.follow, trial, job)
    except Exception:
        if not reporter.is_stopping:
            raise
    finally:
        command.end()
    return Paused() if reporter.is_stopping else finished


class _Command:
    def __init__(self, job: RunCommand, reporter: Reporter, escorts: Escorts, words: list[str]) -> None:
        self._job, self._reporter, self._escorts, self._peak = job, reporter, escorts, 0
        self._pattern = re.compile(job.config.metric_pattern or "")
        print("$", shlex.join(words), flush=True)
        limit = escorts.orders.idle + escorts.orders.allowed if escorts.orders.allowed else None
        try:
            self._child = subprocess.Popen(
                [sys.executable if words[0] == "python" else words[0], *words[1:]],
                cwd=job.config.command_folder,
                env=os.environ | {"PYTHONUNBUFFERED": "1"} | _gpu_limit(job.device),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                preexec_fn=partial(process.limit_data, limit),
            )
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"command: cannot run {words[0]}: {error.strerror}") from None
        reporter.before_pausing = partial(self._terminate, SAVING_SECONDS)

    def follow(self, trial: Trial) -> list[float]:
        """Report each match, and return the last."""
        values, count, last_lines = None, 0, deque[str](maxlen=_LAST_LINES)
        for line in self._lines():
            # A traceback quotes the code, which may be the very line that prints the value.
            is_code = bool(last_lines) and re.match(r'\s+File ".*", line \d+', last_lines[-1])
            last_lines.append(line)
            for match in () if self._reporter.is_stopping or is_code else self._pattern.finditer(line):
                values = [_number(match[group], line) for group in value_groups(self._pattern)]
                if len(values) == 1:
                    step = _number(match["step"], line) if "step" in self._pattern.groupindex else count
                    trial.report(values[0], int(step))
                    if trial.should_prune():
                        raise optuna.TrialPruned
                count += 1
        if code := self._child.wait():
            last = next((f": {line.strip()}" for line in reversed(last_lines) if line.strip()), "")
            ending = f"died of {signal.strsignal(-code)}" if code < 0 else f"exited with code {code}"
            raise sign_in_output("\n".join(last_lines), code) or CommandFailed(f"it {ending}{last[:300]}")
        if values is None:
            raise CommandFailed(f"nothing that it printed matches metric_pattern, {self._pattern.pattern}")
        return values

    def end(self) -> None:
        self._terminate(_PRUNING_SECONDS)
        if self._job.device.kind == "cpu":
            self._reporter.send(Attributes(values={"peak_memory_mb": round(self._peak / MB, 1)}))

    def _terminate(self, seconds: float) -> None:
        """The fork server kills whatever is left."""
        family = self._family()
        for member in family if self._reporter.signal is None else ():  # or they have all had one
            with suppress(psutil.Error):
                member.terminate()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and any(map(_is_alive, family)):
            time.sleep(0.02)

    def _family(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            first = psutil.Process(self._child.pid)
            return [first, *first.children(recursive=True)] if self._child.returncode is None else []
        return []

    def _lines(self) -> Iterator[str]:
        """Until the command has ended, though something that it started may keep the pipe open."""
        assert self._child.stdout
        pipe, unfinished, measured_at = self._child.stdout.fileno(), b"", 0.0
        while True:
            if time.monotonic() - measured_at > 2 * _POLL_SECONDS:
                self._peak = max(self._peak, sum(map(_private, self._family())))
                measured_at = time.monotonic()
                if problem := self._escorts.lasting_problem():
                    raise problem
            has_ended = self._child.poll() is not None
            if not select.select([pipe], [], [], 0 if has_ended else _POLL_SECONDS)[0]:
                if has_ended:
                    break
                continue
            if not (output := os.read(pipe, 2**16)):
                break
            os.write(sys.stdout.fileno(), output)
            self._reporter.tick()
            *lines, unfinished = re.split(rb"[\r\n]", unfinished[-_LONGEST_LINE:] + output)
            yield from (_as_text(line) for line in lines if line)
        yield _as_text(unfinished)


def _as_text(line: bytes) -> str:
    return re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", line.decode(errors="replace"))  # without its colours


def _number(text: str | None, line: str) -> float:
    try:
        return float(text or "")
    except ValueError:
        raise CommandFailed(f"metric_pattern finds {text!r}, which is no number, in: {line[:200]}") from None


def _gpu_limit(device: Device) -> dict[str, str]:
    """PyTorch takes one from the environment since 2.10; older versions refuse the setting."""
    name = "PYTORCH_ALLOC_CONF" if "PYTORCH_ALLOC_CONF" in os.environ else "PYTORCH_CUDA_ALLOC_CONF"
    if device.kind != "cuda" or torch.__version__ < "2.10" or device.capacity > 0.8 * device.memory:
        return {}
    settings = [os.environ.get(name), f"per_process_memory_fraction:{device.capacity / device.memory:.4f}"]
    return {name: ",".join(filter(None, settings))}


def _private(member: psutil.Process) -> int:
    with suppress(psutil.Error):
        memory = member.memory_info()
        return int(memory.rss - memory.shared)
    return 0


def _is_alive(member: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return member.status() != psutil.STATUS_ZOMBIE
    return False
