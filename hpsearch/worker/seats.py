"""The workers on one device divide it in equal parts, unless a trial needs all of it."""

import threading
from dataclasses import dataclass, field

from hpsearch.memory.devices import part_of
from hpsearch.protocol.events import Progress
from hpsearch.protocol.jobs import Device


@dataclass
class SharedDevice:
    whole: Device
    seats: list["Seat"] = field(default_factory=list)
    wanting_all: list["Seat"] = field(default_factory=list)  # These are in the order of their turns.
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(eq=False)
class Seat:
    """A seat is one worker's place on a shared device."""

    shared: SharedDevice
    is_active: bool = True  # The worker has a trial that may run, or is about to take one.
    is_taken: bool = False  # A trial holds memory here.
    progress: Progress | None = None  # That trial reports this once it trains.
    granted: float = 1  # This part of that trial will be done when it may next be paused.
    trials: int = 0  # This many have left the seat.

    def is_spoken_for(self) -> bool:
        return bool(self.shared.wanting_all)

    def has_company(self) -> bool:
        return any(seat.is_taken for seat in self.shared.seats if seat is not self)

    def take(self) -> bool:
        """Return whether the trial may start a process now."""
        with self.shared.lock:
            if self in (turns := self.shared.wanting_all):
                self.is_taken = turns[0] is self and not self.has_company()
            else:  # A trial that has begun goes on, and so frees its memory sooner.
                self.is_taken |= not turns
            self.is_active = self.is_taken
            return self.is_taken

    def ask_for_all(self) -> None:
        with self.shared.lock:
            self.shared.wanting_all.append(self)
            self.is_taken, self.progress = False, None

    def leave(self) -> None:
        with self.shared.lock:
            self.shared.wanting_all = [seat for seat in self.shared.wanting_all if seat is not self]
            self.is_taken, self.progress, self.trials = False, None, self.trials + 1

    def device(self) -> Device:
        """Return the next process's part of the device. A running process keeps its memory limit."""
        whole, workers = self.shared.whole, len(self.shared.seats)
        if self in self.shared.wanting_all or workers == 1:
            return whole
        return part_of(whole, workers).model_copy(update={"threads": self.cores()})

    def cores(self) -> int:
        return max(self.shared.whole.threads // max(sum(seat.is_active for seat in self.shared.seats), 1), 1)
