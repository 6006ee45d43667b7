"""Devices that have nothing left to do are lent to the leading trials, for as long as that is faster.

A trial changes its devices as it pauses: it saves, and goes on in a fresh process.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from hpsearch.memory.devices import why_apart
from hpsearch.protocol.events import Progress
from hpsearch.protocol.jobs import Device
from hpsearch.storage.leases import START_SECONDS, History

_GAIN = 1.1  # A trial keeps the devices if they multiply its pace by this.
_SLOW_STEPS, _TIMED_STEPS, _TIMED_SECONDS = 5, 8, 2  # A process's first steps are not timed.
_STARTS = 6  # A try may cost three starts of a process, and must promise to save twice that.


@dataclass(eq=False)
class Lender:
    """A lender is one device of a command, with all the workers on it."""

    device: Device
    is_waiting: dict[str, bool] = field(default_factory=dict)  # This has each worker that has not left.
    is_lent: bool = False

    @property
    def is_idle(self) -> bool:
        return bool(states := list(self.is_waiting.values())) and all(states)


@dataclass
class Exchange:
    lenders: list[Lender]
    wanting: list["Borrower"] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)


class Borrower:
    """A borrower follows one trial's processes, and says when the next should have other devices."""

    def __init__(
        self, exchange: Exchange, history: History, loss: Callable[[], float], say: Callable[[str], None]
    ) -> None:
        self._exchange, self._history, self._say = exchange, history, say
        self.loss = loss  # This gives the trial's best value so far. Lower is better.
        self.loans: list[Lender] = []  # These are held for the present process, or for the next.
        self.is_regrouping = self._has_given_up = False
        self._proven, self._pace_before = 0, 0.0  # This many loans have proved faster, and gave this pace.

    def begin(self, own: Device) -> Device:
        """Return the next process's device. The last has ended, so whatever is not kept is given back."""
        self._keep([one for one in self.loans[: self._proven if self._has_given_up else None] if one.is_idle])
        self._own, self.is_regrouping = own, False
        self._first: Progress | None = None
        self._timed_from: Progress | None = None
        self._device = own.joined(*(one.device for one in self.loans))
        return self._device

    def give_up(self) -> None:
        """Give all back, and borrow no more. No process may be using them."""
        self._has_given_up, self._proven = True, 0
        self._keep([])

    def should_regroup(self, progress: Progress, granted: Callable[[], float]) -> bool:
        """Return True, once, if the process should end. The trial may pause when `granted` of it is done."""
        if self.is_regrouping:
            return False
        if self._history.attributes.get("devices", 1) < self._device.ranks:  # It has dismissed its helpers.
            self.give_up()
        if not all(one.is_idle for one in self.loans):
            self.is_regrouping = True
        elif not self._has_given_up and (pace := self._pace(progress)):
            if self._proven < len(self.loans):
                self.is_regrouping = not self._has_proved(pace)
            else:
                self.is_regrouping = self._borrows(pace, progress, granted())
        return self.is_regrouping

    def _pace(self, now: Progress) -> float | None:
        """Return the steps in a second, once enough have been timed."""
        if not now.epochs:  # The process has not begun to train.
            return None
        self._first = self._first or now
        if now.step < self._first.step + _SLOW_STEPS:
            return None
        self._timed_from = then = self._timed_from or now
        steps, seconds = now.step - then.step, now.seconds - then.seconds
        return steps / seconds if steps >= _TIMED_STEPS and seconds >= _TIMED_SECONDS else None

    def _has_proved(self, pace: float) -> bool:
        gain, label = pace / self._pace_before, self._device.label
        if gain >= _GAIN:
            self._proven = len(self.loans)
            self._say(f"takes {gain:.1f} times the steps a second on {label}")
        else:
            self._has_given_up = True
            self._say(f"did not prove faster on {label}, and gives back what it borrowed")
        return not self._has_given_up

    def _borrows(self, pace: float, progress: Progress, granted: float) -> bool:
        """Take an equal part of the idle devices, if it is this trial's turn and there is time to gain."""
        coupling, exchange = self._history.findings.coupling, self._exchange
        if not coupling or coupling.in_training or coupling.draws or coupling.moving:
            return False
        steps_left = progress.step * (granted / progress.done - 1) - _SLOW_STEPS - _TIMED_STEPS
        with exchange.lock:
            spare, others = self._spare(), [one for one in exchange.wanting if one is not self]
            part = spare[: -(-len(spare) // (len(others) + 1))]
            more = sum(one.device.ranks for one in part) or self._own.ranks
            saved = steps_left / pace * more / (self._device.ranks + more)
            is_worth_it = saved > _STARTS * self._history.attributes[START_SECONDS]
            exchange.wanting = [*others, self] if is_worth_it else others
            turns = ((len(one.loans), one.loss()) for one in others if one._spare())
            if not (part and is_worth_it) or any(turn < (len(self.loans), self.loss()) for turn in turns):
                return False
            for lender in part:
                lender.is_lent = True
            self.loans, self._pace_before, exchange.wanting = self.loans + part, pace, others
        return True

    def _spare(self) -> list[Lender]:
        found: list[Lender] = []
        for one in self._exchange.lenders:
            is_free = one.is_idle and not one.is_lent and one.device.capacity >= self._own.capacity
            if is_free and not why_apart([self._device, *(other.device for other in found), one.device]):
                found.append(one)
        return found

    def _keep(self, loans: list[Lender]) -> None:
        with self._exchange.lock:
            for lender in self.loans:
                lender.is_lent = lender in loans
            self._proven -= sum(one not in loans for one in self.loans[: self._proven])
            self.loans = loans
            self._exchange.wanting = [one for one in self._exchange.wanting if one is not self]
