"""This module limits the private memory of a process that computes on the CPU."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from hpsearch.memory import process
from hpsearch.util.units import MB

MOST_NEW_CODE = 64 * MB


class DataLimit:
    """The limit counts what is allocated beyond the idle runtime, the kernels' code and mapped files."""

    def __init__(self, idle: int = 0, allowed: int = 0) -> None:
        self.idle, self.allowed = idle, allowed  # If `allowed` is 0, there is no limit.
        self.mapped = 0
        self.workspace = 0  # The kernel grants this much more, for libraries to use within one operation.
        self.sampled_peak = 0  # The pager notes here what is in use after each operation.
        self._code = self._next_code = self._size_at_refresh = self._lifts = 0
        self._renew_lock()
        os.register_at_fork(after_in_child=self._renew_lock)  # Another thread may hold it at a fork.

    @property
    def is_in_force(self) -> bool:
        return bool(self.allowed) and not self._lifts

    @property
    def uncounted(self) -> int:
        return self.idle + self._code + self.mapped

    def allow(self, size: int) -> None:
        self.allowed = size
        self.refresh(force=True)

    def used(self) -> int:
        """Return the bytes in use quickly, by assuming that the code and mapped files have not changed."""
        return process.data_size() - self.uncounted

    def recount(self) -> int:
        self._code, files = process.mappings()
        self.mapped = sum(map(len, files))
        return self.used()

    def take_peak(self) -> int:
        """Return the peak since the last call. A sampled one wins, as the kernel's counts paged memory."""
        kernels, sampled, self.sampled_peak = process.take_peak() - self.uncounted, self.sampled_peak, 0
        return max(sampled or kernels, 0)

    def refresh(self, *, force: bool = False) -> None:
        """Update the limit, with room for one more shape's code, for which oneDNN reserves tens of MB."""
        with self._lock:
            if force and not self.is_in_force:
                process.limit_data(None)
            elif self.is_in_force and (force or abs(process.data_size() - self._size_at_refresh) > MB):
                before = self._code
                self._size_at_refresh = self.recount() + self.uncounted
                self._next_code = min(max(self._next_code, self._code - before), MOST_NEW_CODE)
                process.limit_data(self.uncounted + self.allowed + max(self._next_code, self.workspace))

    @contextmanager
    def lifted(self) -> Iterator[None]:
        with self._lock:
            self._lifts += 1
            process.limit_data(None)
        try:
            yield
        finally:
            with self._lock:
                self._lifts -= 1
                if self.is_in_force and self.recount() > self.allowed:
                    process.trim()
                self.refresh(force=True)

    @contextmanager
    def expecting_code(self) -> Iterator[None]:
        """Leave the most room for new code within this, and afterwards only what the new code took."""
        known, before, self._next_code = self._next_code, self._code, MOST_NEW_CODE
        self.refresh(force=True)
        try:
            yield
        finally:
            self._next_code, self._code = known, before
            self.refresh(force=True)

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()
