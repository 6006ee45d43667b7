"""This module decides when the pager is on, in a loop that would have to begin again after an OOM."""

import ctypes
import sys
import threading
import time
from collections import deque
from contextlib import suppress

from hpsearch.paging.interception import is_a_stranger_at_work, is_covered
from hpsearch.paging.pager import Pager

_OPERATION_SECONDS = 60e-6  # At most about this much is added to each operation.
_AFFORDABLE = 0.01  # A pager that is only a precaution may take this part of the time.
_SHORTEST_WATCH = 0.05  # Such a pager starts once it may spend this many seconds.
_TREND_SECONDS = 120

_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)


class Standby:
    """The pager is on while it is needed, and, with much to lose, while it is cheap or memory creeps up."""

    def __init__(self, pager: Pager, patience: float | None, checkpoint_interval: float) -> None:
        self._pager, self._interval = pager, checkpoint_interval
        self._patience = patience or 0
        self._began = self._ticked = self._saved = self._needed = time.monotonic()
        self._was_needed = patience is not None
        self._credit, self._operations = 0.0, pager.interception.operations
        self._records: deque[tuple[float, int]] = deque()  # Each is a new low of the free memory.
        self._is_wanted = pager.is_on
        self._switch = _Callback(self._in_the_main_thread)

    def saved(self) -> None:
        self._saved = time.monotonic()

    def tick(self) -> None:
        """Decide whether the pager should be on. Any thread may call this, a few times a second."""
        now = time.monotonic()
        is_cheap = self._is_cheap(now)
        is_creeping = now - self._saved > self._interval / 2 and self._is_creeping(now)
        # Compiled code would be compiled again, and allocates where no pager that came late could see it.
        has_much_to_lose = now - self._saved > self._interval and "torch._inductor.graph" not in sys.modules
        self._is_wanted = self._is_needed(now) or (has_much_to_lose and (is_cheap or is_creeping))
        if self._is_wanted != is_covered(threading.main_thread()):
            # Only a thread itself can change its modes.
            ctypes.pythonapi.Py_AddPendingCall(self._switch, None)

    def _is_needed(self, now: float) -> bool:
        pager = self._pager
        if pager.is_on and pager.pages.reserve and not pager.would_fit(pager.take_demand()):
            # A need that has come back after some time will come back again, as validation does.
            self._patience = max(self._patience, 4 * (now - self._needed))
            self._needed, self._was_needed = now, True
        return self._was_needed and now - self._needed <= max(self._patience, self._interval)

    def _is_cheap(self, now: float) -> bool:
        operations = self._pager.interception.operations
        earned = _AFFORDABLE * (now - self._ticked) - _OPERATION_SECONDS * (operations - self._operations)
        self._credit = min(self._credit + earned, 2 * _SHORTEST_WATCH)
        self._ticked, self._operations = now, operations
        return self._credit > (0 if self._pager.is_on else _SHORTEST_WATCH)

    def _is_creeping(self, now: float) -> bool:
        """Return whether less memory is free than the peak has lately grown by."""
        room = max(self._pager.room(), 0)
        if not self._records or room < self._records[-1][1]:
            self._records.append((now, room))
        while len(self._records) > 1 and self._records[1][0] < self._since(now):
            self._records.popleft()
        least = self._records[-1][1]
        return least < self._records[0][1] - least

    def _since(self, now: float) -> float:
        return now - min((now - self._began) / 4, _TREND_SECONDS)

    def _in_the_main_thread(self, _: int) -> int:
        with suppress(Exception):  # This is a precaution, and must not be what ends the trial.
            if not self._is_wanted:
                self._pager.step_aside()
            elif not (is_a_stranger_at_work() or _is_importing_torch()):
                self._pager.start(reserve=0)
        return 0


def _is_importing_torch() -> bool:
    """The pager imports PyTorch's compiler, which must not happen in the middle of another such import."""
    specs = [
        getattr(module, "__spec__", None)
        for name, module in sys.modules.copy().items()
        if name.startswith("torch.")
    ]
    return any(getattr(spec, "_initializing", False) for spec in specs)
