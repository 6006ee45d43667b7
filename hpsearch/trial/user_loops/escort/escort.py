"""An escort pages its process, and tells the trial of whatever would let memory change the answer."""

import atexit
import gc
import json
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch

from hpsearch.memory.limit import DataLimit
from hpsearch.memory.oom import BeyondPaging, Sign, classify, has_lost_a_rank
from hpsearch.paging import advice
from hpsearch.paging.check import CannotPage, pager_for
from hpsearch.paging.interception import OWN_THREAD
from hpsearch.paging.pager import Pager
from hpsearch.paging.standby import Standby
from hpsearch.trial.user_loops.escort.watch import SplitWatch

VARIABLE = "HPSEARCH_ESCORT"
TICK_SECONDS = 0.2


class Orders(NamedTuple):
    """These orders reach the processes that a trial starts through the environment."""

    notes: str  # Each escort adds lines of JSON to this file.
    kind: str  # This is the kind of device.
    folder: str
    idle: int  # This and `allowed` make up a CPU's limit.
    allowed: int
    may_page: bool
    patience: float | None  # With this, the process is paged from its start.
    reserve: float | None
    checkpoint_interval: float
    is_split: bool = False  # Its micro-batch is smaller than it would be with more memory.
    must_be_exact: bool = True


class InexactSplit(BaseException):
    """This ends a loop whose split changes the answer. Like KeyboardInterrupt, it is no Exception."""


class Escort:
    of_this_process: "Escort | None" = None

    def __init__(self, orders: Orders, pager: Pager | None) -> None:
        self.orders, self._pager, Escort.of_this_process = orders, pager, self
        self.standby = Standby(pager, orders.patience, orders.checkpoint_interval) if pager else None
        self._watch: SplitWatch | None = None
        self._told: dict[str, Any] = {}
        if pager:
            pager.on_refusal = self._note_refusal
            self._notice_handled_ooms(pager)
        if orders.is_split or (pager and pager.is_on):
            self.watch(orders)

    def watch(self, orders: Orders) -> None:
        """A process that is paged is watched too, so that its user gets the right advice."""
        self.orders = orders
        if self._watch:
            self._watch.stop()
        self._watch = SplitWatch(self.split_differs, self._note_model, is_strict=self.orders.is_split)

    def split_differs(self, cause: str, *, is_possible: bool = True) -> None:
        self.note(coupling=cause, is_split=self.orders.is_split, is_possible=is_possible)
        if self.orders.is_split and (self.orders.must_be_exact or not is_possible):
            raise InexactSplit(cause)

    def tick(self) -> None:
        if self._pager and self.standby:
            self.standby.tick()
            self.report()

    def report(self) -> None:
        if self._pager and self._told != (now := self._pager.figures()):
            self._told = now
            self.note(paged=now)

    def note(self, **news: Any) -> None:
        with suppress(OSError), Path(self.orders.notes).open("a") as notes:
            notes.write(json.dumps(news | {"process": os.getpid()}) + "\n")

    def _note_model(self, model: torch.nn.Module) -> None:
        if self._pager:
            self.note(is_mostly_state=advice.is_mostly_state(model, self._pager.level.room()[1]))

    def _note_refusal(self, error: BaseException) -> None:
        self.report()
        needed = error.needed if isinstance(error, BeyondPaging) else None
        self.note(refusal=str(error).strip().partition("\n")[0], needed=needed)

    def _notice_handled_ooms(self, pager: Pager) -> None:
        """Code that handles an OOM skips a batch or takes smaller ones, so the trial is paged instead.

        A GPU's error has a class of its own. A CPU's has none, but those who handle it collect garbage.
        """

        def on_creation(error: BaseException, *args: Any) -> None:
            RuntimeError.__init__(error, *args)
            if not pager.is_on:
                self._note_refusal(error)

        def on_collection(*_: Any) -> None:
            if isinstance(error := sys.exception(), RuntimeError) and not pager.is_on:  # noqa: SIM102
                if classify(error) is Sign.HOST and self.orders.kind == "cpu":
                    self._note_refusal(error)

        torch.OutOfMemoryError.__init__ = on_creation  # type: ignore[method-assign, assignment]
        gc.callbacks.append(on_collection)


def join() -> None:
    """Start an escort in a process that a trial started, once that has imported PyTorch."""
    if VARIABLE not in os.environ:
        return
    orders = Orders(**json.loads(os.environ[VARIABLE]))
    limit, pager = DataLimit(orders.idle, orders.allowed), None
    try:
        pager = pager_for(orders.kind, Path(orders.folder), limit) if orders.may_page else None
    except CannotPage as error:
        Escort(orders._replace(is_split=False), None).note(why_not=str(error))
    if pager and orders.patience is not None:
        pager.start_throughout(orders.reserve)
    escort = Escort(orders, pager)

    def keep_watch() -> None:
        while True:
            with suppress(MemoryError, OSError):
                limit.refresh()
                escort.tick()
            time.sleep(TICK_SECONDS)

    def on_error(kind: Any, error: BaseException, trace: Any, usual: Any = sys.excepthook) -> None:
        """A launcher prints much after a rank's error, and so do the other ranks."""
        if isinstance(error, Exception) and ("LOCAL_RANK" in os.environ or _is_in_a_group()):
            sign, words = classify(error), f"{kind.__name__}: {error}".partition("\n")[0]
            escort.note(death=words, sign=sign and sign.name, is_echo=has_lost_a_rank(error))
        usual(kind, error, trace)

    sys.excepthook = on_error
    escort.report()
    atexit.register(escort.report)
    threading.Thread(target=keep_watch, name=OWN_THREAD, daemon=True).start()


def _is_in_a_group() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()
