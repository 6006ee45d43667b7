"""Workers are added to a device for as long as there is room and the search gets faster.

Trials differ too much to compare. So one trial's steps are timed before and after the newcomers begin.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

from hpsearch.memory import host
from hpsearch.memory.devices import part_of
from hpsearch.protocol.events import Progress
from hpsearch.protocol.jobs import Device
from hpsearch.util.units import count
from hpsearch.worker.seats import Seat, SharedDevice
from hpsearch.worker.worker import Worker

MOST_ON_A_GPU = 8
_GAIN = 1.1  # Newcomers stay if they multiply the total throughput by this.
_TIMED_SECONDS = 2  # Steps are timed for this long.
_SHORT_SECONDS = 8  # A trial whose steps take less than this may end before it has been timed twice.
_SPARE = 2  # A part of the memory must be this many times a trial's peak.
_PATIENCE = 10  # After a failed try, wait this many times as long as it took; the factor then doubles.


class Needs(NamedTuple):
    """One trial was measured to need these."""

    memory: int
    host_memory: int
    cores: int


def room_for(device: Device, workers: int, needs: Needs, host_room: int) -> int:
    """Return how many workers to try: twice as many, or as near to that as memory and cores allow."""

    def fits(wanted: int) -> bool:
        part = part_of(device, wanted).capacity
        return (
            part >= min(_SPARE * needs.memory, device.capacity)
            and wanted * needs.cores <= device.threads
            and (wanted - workers) * _SPARE * needs.host_memory <= host_room
        )

    most = 2 * workers if device.kind == "cpu" else min(2 * workers, MOST_ON_A_GPU)
    return next(filter(fits, range(most, workers, -1)), workers)


class Sharing:
    """This adds and dismisses workers from a thread of its own, beside a device's first worker."""

    def __init__(
        self,
        shared: SharedDevice,
        first: Worker,
        most: int,
        deadline: float,
        hire: Callable[[Seat], Worker],
        say: Callable[[str], None],
    ) -> None:
        self._shared, self._workers, self._most, self._hire, self._say = shared, [first], most, hire, say
        self._deadline = deadline

    def run(self) -> None:
        patience = _PATIENCE
        with suppress(_Over):
            while len(self._workers) < self._most:
                began = time.monotonic()
                if self._try_more() is False:
                    self._pause(patience * (time.monotonic() - began))
                    patience *= 2

    def _try_more(self) -> bool | None:
        """Return whether the newcomers stay, or None if this is no time to try any."""
        self._pause(0.1)
        workers, training = len(self._workers), self._training()
        if not training or self._shared.wanting_all:
            return None
        witness = max(training, key=lambda seat: _seconds_left(training[seat], seat))
        trial, host_memory = witness.trials, max(map(_resident, self._workers))
        before = self._pace(witness, trial)
        training |= self._training() if before else {}
        progress = training[witness]
        is_short = progress.seconds / progress.done < _SHORT_SECONDS
        if not is_short and not (before and _seconds_left(progress, witness) > _SHORT_SECONDS / 2):
            return None
        peak, loaders = (max(getattr(one, key) for one in training.values()) for key in ("peak", "loaders"))
        bounds = (
            room_for(self._shared.whole, workers, Needs(peak, host_memory, 1 + loaders), host.room()),
            workers + min(worker.trials_to_begin for worker in self._workers),
            self._most,
            # Each trial may take longer in proportion, and must still end in half of the time that is left.
            workers * (self._deadline - time.monotonic()) / 2 / (progress.seconds / progress.done),
        )
        if (wanted := int(min(bounds))) <= workers:
            return None

        try:
            self._add(wanted - workers)
            after = self._pace(witness, trial)
        except _Over:  # The newcomers may have joined just after all workers were asked to stop.
            self._ask_to_leave(self._workers[workers:])
            raise
        at_work = sum(seat.is_active for seat in self._shared.seats)
        gain = at_work * after / (workers * before) if before and after else None
        # Much of a short trial is its start, which gains from any free core.
        if stay := (is_short and not self._shared.wanting_all) if gain is None else gain >= _GAIN:
            figure = f": {gain:.1f} times the steps a second of {count(workers, 'worker')}" if gain else ""
            self._say(f"{wanted} workers share {self._shared.whole.label}{figure}.")
        else:
            self._say(
                f"{wanted} workers did not prove faster on {self._shared.whole.label}: back to {workers}."
            )
            self._dismiss(workers)
        return stay

    def _training(self) -> dict[Seat, Progress]:
        return {
            seat: progress for seat in self._shared.seats if (progress := seat.progress) and progress.done
        }

    def _add(self, more: int) -> None:
        """Add workers, and return once they are at work."""
        seats = [Seat(self._shared, is_active=False) for _ in range(more)]
        self._shared.seats = [*self._shared.seats, *seats]
        self._workers += map(self._hire, seats)
        while not (self._shared.wanting_all or all(seat.progress or seat.trials for seat in seats)):
            self._pause(0.1)

    def _pace(self, seat: Seat, trial: int) -> float | None:
        """Return the part of the trial that its steps do in a second, or None if it ends first."""
        first, stale = None, seat.progress
        while seat.trials == trial and not self._shared.wanting_all:
            if (now := seat.progress) and now != stale:
                first = first or now
                if now.seconds - first.seconds >= _TIMED_SECONDS and now.done > first.done:
                    return (now.done - first.done) / (now.seconds - first.seconds)
            self._pause(0.05)
        return None

    def _dismiss(self, staying: int) -> None:
        leaving, self._workers = self._workers[staying:], self._workers[:staying]
        self._ask_to_leave(leaving)
        while not all(worker.has_left.is_set() for worker in leaving):
            self._pause(0.05)
        self._shared.seats = self._shared.seats[:staying]

    def _ask_to_leave(self, workers: list[Worker]) -> None:
        for worker in workers:
            worker.dismissed = True
            worker.stop.set()

    def _pause(self, seconds: float) -> None:
        self._workers[0].has_left.wait(seconds)
        if any(worker.stop.is_set() or worker.has_left.is_set() for worker in self._workers):
            raise _Over


class _Over(Exception):
    """A worker is leaving unasked by us: the study is ending, or somebody wants fewer."""


def _seconds_left(progress: Progress, seat: Seat) -> float:
    return progress.seconds * (seat.granted - progress.done) / progress.done


def _resident(worker: Worker) -> int:
    with suppress(psutil.Error):
        return max((process.memory_info().rss for process in worker.launcher.processes()), default=0)
    return 0
