"""A program runs as a trial here: parameters go in as its arguments, and values come from its output."""

import json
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

from hpsearch.config.command import SPLIT, filled, names_in, pattern_of, value_groups
from hpsearch.errors import InputError, StudyError
from hpsearch.memory import process
from hpsearch.memory.limit import DataLimit
from hpsearch.memory.oom import sign_in_output
from hpsearch.protocol.events import Attributes, Finished, Paused
from hpsearch.protocol.jobs import RunCommand
from hpsearch.protocol.reporter import Reporter
from hpsearch.trial.user_loops.escort import tracking
from hpsearch.trial.user_loops.escorts import Escorts
from hpsearch.trial.user_loops.objective import SAVING_SECONDS, begin, outcome_of
from hpsearch.trial.user_loops.trial import Trial
from hpsearch.util.units import MB

_POLL_SECONDS = 0.1
_PRUNING_SECONDS = 5  # A command has this long to leave after SIGTERM.
_LONGEST_LINE = 2**16
_LAST_LINES = 30
_BAR = re.compile(r".*\[(\d+:)+\d\d[<,][^\]]*\]|.*━.*\d:\d\d:\d\d •.*")  # This matches tqdm's and rich's.


class CommandFailed(Exception):
    pass


def run_command(job: RunCommand, reporter: Reporter) -> Finished | Paused:
    """Run the command. This process leaves the device alone, so that the command has all of it."""
    # The limit is beyond an idle runtime, for which we allow what Python and PyTorch take here.
    limit = DataLimit(process.data_size(), job.device.capacity if job.device.kind == "cpu" else 0)
    escorts = Escorts(job, reporter, limit)
    trial = begin(job, reporter, escorts)
    trial.warn_of_whole_batches()
    command = _Command(job, reporter, escorts, _words(job, trial))
    try:
        with escorts.having_the_last_word():
            finished = outcome_of(command.follow, trial, job)
    except Exception:
        if not reporter.is_stopping:
            raise
    finally:
        command.end()
    if reporter.is_stopping or isinstance(finished, Paused):
        return Paused()
    target, value = job.config.sweep.target if job.config.sweep else None, finished.value
    if target is not None and isinstance(value, float) and job.description.sign * (value - target) <= 0:
        trial.study.stop()
    return finished


def _words(job: RunCommand, trial: Trial) -> list[str]:
    words, port = job.config.command or [], os.environ["MASTER_PORT"]
    others = {"folder": str(trial.folder), "repeat": job.repeat, "port": port}
    params = {name: job.params[name] for name in job.config.params}  # These are in the file's order.
    if job.config.sweep:
        return job.config.sweep.words(words, params, trial.folder / "params.json")
    if (names_in(words) - job.params.keys()).intersection(SPLIT):
        if not isinstance(size := job.params["batch_size"], int):
            raise InputError(f"params.batch_size: {size!r} is not a whole number, so it cannot be split")
        others |= trial.split_batch(size)._asdict()
    return filled(words, params, others)


def _for_wandb(job: RunCommand) -> dict[str, str]:
    """Return the variables with which a metric that goes by its name is also found in `wandb.log`."""
    if job.config.metric_pattern:
        return {}
    params = job.config.sweep.nested(job.params) if job.config.sweep else job.params
    mode = os.environ.get("WANDB_MODE", "disabled")
    return {"WANDB_MODE": mode, tracking.VARIABLE: json.dumps([job.config.metrics, params])}


class _Command:
    def __init__(self, job: RunCommand, reporter: Reporter, escorts: Escorts, words: list[str]) -> None:
        self._job, self._reporter, self._escorts, self._peak = job, reporter, escorts, 0
        self._pattern = re.compile(job.config.metric_pattern or pattern_of(job.config.metrics[0]))
        print("$", shlex.join(words), flush=True)
        limit = escorts.orders.idle + escorts.orders.allowed if escorts.orders.allowed else None
        try:
            self._child = subprocess.Popen(
                [sys.executable if words[0] == "python" else words[0], *words[1:]],
                cwd=job.config.command_folder,
                env=os.environ | {"PYTHONUNBUFFERED": "1"} | _for_wandb(job),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                preexec_fn=partial(process.limit_data, limit),
            )
        except (FileNotFoundError, PermissionError) as error:
            kind = InputError if names_in((job.config.command or [])[:1]) else StudyError
            raise kind(f"command: cannot run {words[0]}: {error.strerror}") from None
        reporter.before_pausing = partial(self._terminate, SAVING_SECONDS)

    def follow(self, trial: Trial) -> list[float]:
        """Report each match, and return the last."""
        values, last_lines, is_in_a_bar = None, deque[str](maxlen=_LAST_LINES), False
        steps, uses_wandb, has_logged = _Steps(trial.earlier_reports), False, False
        for line, is_overwritten in self._lines():
            # A traceback quotes the code, which may be the very line that prints the value.
            is_code = bool(last_lines) and re.match(r'\s+File ".*", line \d+', last_lines[-1])
            last_lines.append(line)
            printed = "" if is_overwritten or is_code or self._reporter.is_stopping else _BAR.sub("", line)
            is_in_a_bar |= not is_code and printed != line and bool(self._pattern.search(line))
            # A script that logs its metric may also print it, rounded. That counts only if it never logs.
            is_logged, uses_wandb = line.startswith(tracking.LOGGED), uses_wandb or line == tracking.BEGINNING
            has_logged |= is_logged
            for match in self._pattern.finditer(printed) if printed and is_logged >= has_logged else ():
                values = [_number(match[group], line) for group in value_groups(self._pattern)]
                if len(values) == 1 and (is_logged or not uses_wandb):
                    is_stated = "step" in self._pattern.groupindex
                    trial.report(
                        values[0], int(_number(match["step"], line)) if is_stated else steps.of(*values)
                    )
                    if trial.should_prune() and (is_stated or steps.are_sure):
                        raise optuna.TrialPruned
        if code := self._child.wait():
            last = next((f": {line.strip()}" for line in reversed(last_lines) if line.strip()), "")
            ending = f"died of {signal.strsignal(-code)}" if code < 0 else f"exited with code {code}"
            raise sign_in_output("\n".join(last_lines), code) or CommandFailed(f"it {ending}{last[:300]}")
        wanted = (
            "metric_pattern"
            if self._job.config.metric_pattern
            else f"the metric {self._job.description.metric}"
        )
        if values is None and is_in_a_bar:
            raise CommandFailed(
                f"{wanted} matches only in a progress bar, whose figures are rounded and may be old; "
                "print the value on a line of its own"
            )
        if values is None:
            how = self._job.config.metric_pattern or "and it gave none to wandb.log"
            raise CommandFailed(f"nothing that it printed matches {wanted}, {how}")
        return values

    def end(self) -> None:
        self._terminate(_PRUNING_SECONDS)
        if self._job.device.kind == "cpu":
            self._reporter.send(Attributes(values={"peak_memory_mb": round(self._peak / MB, 1)}))

    def _terminate(self, seconds: float) -> None:
        """Ask the command's processes to end, and wait a while. The fork server kills whatever is left."""
        family = self._family()
        for member in family if self._reporter.signal is None else ():  # Otherwise all were signalled.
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

    def _lines(self) -> Iterator[tuple[str, bool]]:
        """Yield each line of output, and whether a terminal would write over it.

        The lines end with the command, though something that it started may keep the pipe open.
        """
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
            *parts, unfinished = re.split(rb"(\r*\n|\r(?=[^\r\n]))", unfinished[-_LONGEST_LINE:] + output)
            lines = zip(parts[::2], parts[1::2], strict=True)
            yield from ((_as_text(line), end == b"\r") for line, end in lines if line)
        yield _as_text(unfinished), False


class _Steps:
    """This numbers the reports of a command that does not say their steps, and may have resumed."""

    def __init__(self, earlier: dict[int, float]) -> None:
        self._earlier, self._step = earlier, max(earlier, default=-1)
        self.are_sure = not earlier

    def of(self, value: float) -> int:
        """Return the value's step. A first value seen before takes that step; any other follows the last."""
        if again := [step for step, then in self._earlier.items() if then == value]:
            self._step, self.are_sure = again[0] - 1, len(again) == 1
        self._earlier, self._step = {}, self._step + 1
        return self._step


def _as_text(line: bytes) -> str:
    return re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", line.decode(errors="replace"))  # This removes colours.


def _number(text: str | None, line: str) -> float:
    try:
        return float(text or "")
    except ValueError:
        raise CommandFailed(f"metric_pattern finds {text!r}, which is no number, in: {line[:200]}") from None


def _private(member: psutil.Process) -> int:
    with suppress(psutil.Error):
        memory = member.memory_info()
        return int(memory.rss - memory.shared)
    return 0


def _is_alive(member: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return member.status() != psutil.STATUS_ZOMBIE
    return False
