"""This module gives a trial's escorts their orders, and acts on their notes."""

import io
import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from hpsearch.memory.limit import DataLimit
from hpsearch.memory.oom import BeyondPaging, ChildOutOfMemory, Refused, Sign, classify, has_lost_a_rank
from hpsearch.memory.process import file_in_memory
from hpsearch.paging import advice
from hpsearch.protocol.events import Attributes, Paged
from hpsearch.protocol.jobs import Coupling, MustStayWhole, RunObjective
from hpsearch.protocol.reporter import Reporter
from hpsearch.trial.user_loops.escort.escort import VARIABLE, Escort, Orders

_SITE = Path(__file__).parent / "escort" / "site"
_LOOPS = {"transformers.trainer": "Trainer", "lightning": "Lightning", "pytorch_lightning": "Lightning"}
_UNWINDING_SECONDS, _ADVICE_SECONDS = 2, 60


class RankFailed(Exception):
    pass


class Escorts:
    def __init__(self, job: RunObjective, reporter: Reporter, limit: DataLimit, why_not: str = "") -> None:
        self._job, self._reporter = job, reporter
        self._notes = io.TextIOWrapper(file_in_memory())
        paging, study = job.findings.paging, job.config
        self.orders = Orders(
            notes=f"/proc/{os.getpid()}/fd/{self._notes.fileno()}",
            kind=job.device.kind,
            folder=str(job.folder),
            idle=limit.idle,
            allowed=limit.allowed,
            may_page=study.paging == "auto",
            patience=paging.patience if paging else None,
            reserve=paging.reserve if paging else None,
            checkpoint_interval=study.checkpoint_interval,
            must_be_exact=study.split_steps != "always",
        )
        self.amend()
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_SITE), os.environ.get("PYTHONPATH")]))
        self.own: Escort | None = None  # This process has one too, if the loop runs in it.
        self.can_split = False  # The code takes a micro-batch from us.
        self._seen: dict[str, Any] = {"coupling": job.findings.coupling and job.findings.coupling.cause}
        self._seen["why_not"] = why_not
        self._paged: dict[int, Paged] = {}
        self._most = 0
        self._deaths: list[dict[str, Any]] = []
        self._problem: Exception | None = None
        self._began = self._problem_since = time.monotonic()
        self._has_advised = self._is_over = False
        self._lock = threading.Lock()

    def amend(self, **changes: Any) -> None:
        self.orders = self.orders._replace(**changes)
        os.environ[VARIABLE] = json.dumps(self.orders._asdict())

    def watch_the_split(self) -> None:
        self.amend(is_split=True)
        if self.own:
            self.own.watch(self.orders)

    def check(self) -> None:
        """Raise any problem that an escort has noted, since no later result may be recorded."""
        self._read()
        if self._problem:
            raise self._problem

    def lasting_problem(self) -> Exception | None:
        """Return a problem that should have ended the user's code by now, but which the code has ignored."""
        self._read()
        if time.monotonic() - self._began > _ADVICE_SECONDS:
            self.advise()
        has_lasted = not self._is_over and time.monotonic() - self._problem_since > _UNWINDING_SECONDS
        return (self._problem or (self._first_death() if self.own else None)) if has_lasted else None

    @contextmanager
    def having_the_last_word(self) -> Iterator[None]:
        """Let a problem that an escort has noted take the place of whatever comes of the code inside."""
        try:
            yield
        except BaseException as error:
            self._finish()
            is_told = classify(error) and not isinstance(self._problem, BeyondPaging | MustStayWhole)
            if self._problem and not is_told and error is not self._problem:
                raise self._problem from error
            if error is not self._problem and (death := self._death_behind(error)):
                raise death from error
            raise
        self._finish()
        self.check()
        self.advise()

    def advise(self) -> None:
        """Advise the user once if the code is paged. Call this after its first steps have shown its kind."""
        if self._all_paged().most and not self._has_advised:
            self._has_advised = True
            self._reporter.note(self._advice(), warning=True)

    def remedy(self, batch_name: str = "batch_size") -> str:
        """Describe the edit with which the code's batches could be split."""
        if self._job.config.command:
            return "pass {micro_batch} and {accumulation_steps} to the command, and accumulate the gradients"
        if library := next((name for module, name in _LOOPS.items() if module in sys.modules), None):
            return f"add hpsearch.{library}Callback"
        line = f"micro_batch, accumulation_steps = trial.split_batch({batch_name})"
        return f"add `{line}`, and accumulate the gradients"

    def _death_behind(self, error: BaseException) -> Exception | None:
        """Return the error of the rank that failed first. If the others only lost it, it was killed."""
        is_own = classify(error) and not isinstance(error, ChildOutOfMemory)
        if is_own or not isinstance(error, Exception) or isinstance(error, MustStayWhole):
            return None
        if first := self._first_death():
            return first
        is_lost = (self._deaths or has_lost_a_rank(error)) and not classify(error)
        return ChildOutOfMemory(Sign.KILLED, "a rank was lost") if is_lost else None

    def _first_death(self) -> Exception | None:
        for death in self._deaths:
            if not death["is_echo"]:
                sign, words = death["sign"], death["death"]
                return ChildOutOfMemory(Sign[sign], words) if sign else RankFailed(words)
        return None

    def _finish(self) -> None:
        self._is_over = True
        if self.own:
            self.own.report()
        self._read()

    def _read(self) -> None:
        with self._lock:
            for note in (notes := list(map(json.loads, self._notes.readlines()))):
                self._take(note)
            if not (self._problem or self._first_death()):
                self._problem_since = time.monotonic()
            if notes or self._is_over:
                self._reporter.send(self._all_paged())

    def _take(self, note: dict[str, Any]) -> None:
        self._seen |= note
        if "paged" in note:
            self._paged[note["process"]] = Paged(**note["paged"])
            running = [pid for pid in self._paged if pid == note["process"] or psutil.pid_exists(pid)]
            self._most = max(self._most, sum(self._paged[pid].most for pid in running))
        elif "death" in note:
            self._deaths.append(note)
        elif "refusal" in note and not self._problem:
            is_final = note["needed"] is not None
            self._problem = (
                BeyondPaging(note["refusal"], note["needed"]) if is_final else Refused(note["refusal"])
            )
        elif "coupling" in note and note["is_split"]:
            cause = note["coupling"]
            if self.orders.must_be_exact or not note["is_possible"]:
                self._problem = MustStayWhole(Coupling(cause=cause, in_training=True))
            else:
                self._reporter.send(Attributes(values={"answer_may_differ": cause}))
                self._reporter.note(advice.marked(cause), warning=True)

    def _all_paged(self) -> Paged:
        each = self._paged.values()
        return Paged(
            is_on=any(one.is_on for one in each),
            most=self._most,
            most_held=sum(one.most_held for one in each),
            seconds=sum(one.seconds for one in each),
            why_not=self._seen["why_not"],
        )

    def _advice(self) -> str:
        if self._seen.get("is_mostly_state"):
            return advice.LARGE_STATE
        if cause := self._seen["coupling"]:
            return advice.of(
                f"use activation checkpointing; a split batch would give another answer, through {cause}"
            )
        return advice.of("use activation checkpointing" if self.can_split else self.remedy())
