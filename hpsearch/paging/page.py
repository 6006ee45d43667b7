"""A storage as the pager knows it, and what the pager asks of the place where storages go."""

import bisect
import itertools
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import UntypedStorage

from hpsearch.memory.oom import Sign

_serials = itertools.count()


class Page(weakref.ref[UntypedStorage]):
    """A weak reference to a storage. Whether that is resident or out, it is valid for any code."""

    def __init__(self, storage: UntypedStorage, on_death: Callable[["Page"], None]) -> None:
        self.key, self.serial = storage._cdata, next(_serials)
        self.size, self.address = storage.nbytes(), storage.data_ptr()
        self.is_out = self.was_fetched = False
        self.is_clean = False  # Its slot holds what it holds, or soon will.
        self.stays = False  # Something that the pager cannot see has its address.
        self.users = 0  # These operations need it where it is.
        self.slot: Slot | None = None
        self.kept: Any = None  # The level keeps here what it needs for the page's next move.

        # The forecast keeps these. Time is counted in operations.
        self.born = self.last_use = self.next_use = 0
        self.will_be_used = False  # Otherwise `next_use` is when it is freed, or unknown.
        self.place: tuple[list[int], int] | None = None  # The time until its next use is noted here.
        self.times: dict[int, int] = {}  # It was last used in each context at these times.

    __hash__, __eq__ = object.__hash__, object.__eq__

    def storage(self) -> UntypedStorage | None:
        """None if it has been freed, or has other memory by now, as after `share_memory_`."""
        storage = self()
        is_same = storage is not None and (storage.data_ptr(), storage.nbytes()) == (self.address, self.size)
        return storage if is_same else None

    def point_at(self, other: UntypedStorage) -> None:
        """The storage takes the other's memory, and the other takes what the storage had."""
        if (storage := self()) is not None:
            storage._swap_data_ptr_(other)  # type: ignore[attr-defined]
            self.address = storage.data_ptr()


class Space:
    """Free stretches of a file or of memory. Neighbours merge, so that shapes which vary waste little."""

    def __init__(self) -> None:
        self._free: list[tuple[int, int]] = []  # start and stop, ascending

    def take(self, size: int) -> "Slot | None":
        fitting = [
            (stop - start, index) for index, (start, stop) in enumerate(self._free) if stop - start >= size
        ]
        if not fitting:
            return None
        index = min(fitting)[1]
        start, stop = self._free[index]
        self._free[index : index + 1] = [(start + size, stop)] if start + size < stop else []
        return Slot(self, start, size)

    def add(self, start: int, stop: int) -> None:
        first = last = bisect.bisect(self._free, (start, stop))
        if first and self._free[first - 1][1] == start:
            first -= 1
            start = self._free[first][0]
        if last < len(self._free) and self._free[last][0] == stop:
            stop = self._free[last][1]
            last += 1
        self._free[first:last] = [(start, stop)]

    def free_before(self, end: int) -> int:
        """How much is free just before this place."""
        return end - self._free[-1][0] if self._free and self._free[-1][1] == end else 0


class Slot:
    def __init__(self, space: Space, start: int, size: int) -> None:
        self.space, self.start, self.size = space, start, size

    def give_back(self) -> None:
        self.space.add(self.start, self.start + self.size)


class Level(ABC):
    """All that differs between a GPU above the host's memory, and a CPU above a disk."""

    device: torch.device
    ooms: tuple[Sign, ...]
    reserve: float  # This part of the memory is kept free for what is allocated outside operations.
    reads_in_place: bool  # An operation reads a page that is out about as fast as a resident one.
    seconds_between_polls: float  # This long passes before `room` is asked again.
    unpaged: str  # This gives examples of what takes memory and cannot be paged.

    def __init__(self) -> None:
        self.seconds = 0.0  # spent in moving pages

    @abstractmethod
    def room(self) -> tuple[int, int]:
        """The bytes that could be allocated now, and those that this process may have in all."""

    @abstractmethod
    def generators(self) -> list[torch.Generator]: ...

    @abstractmethod
    def page_out(self, pages: Sequence[Page]) -> list[Page]:
        """Returns those whose memory is free now. Raises BeyondPaging if there is no room for any."""

    @abstractmethod
    def fetch(self, page: Page) -> None: ...

    @abstractmethod
    def fetching_ahead(self, page: Page) -> AbstractContextManager[None]:
        """Bring it nearer while the operation inside runs."""

    @abstractmethod
    def forget(self, page: Page) -> None:
        """Its storage is gone."""

    @abstractmethod
    def open(self, stay: Callable[[torch.Tensor], None]) -> None:
        """Paging begins. `stay` is to be called with a tensor that must never move."""

    @abstractmethod
    def close(self) -> None:
        """No page is out, and none has a slot."""

    def tighten(self) -> None:  # noqa: B027
        """Memory is short from now on, so free what can be had without moving a page."""

    def write_ahead(self, pages: Sequence[Page]) -> None:  # noqa: B027
        """These will probably be the next to go."""

    def writes_in_place(self, page: Page) -> bool:
        """Whether an operation had better write to it where it is."""
        return False

    def is_overdrawn(self) -> bool:
        """Whether the last operation took memory that was not its to keep."""
        return False

    def is_out_of_sight(self) -> bool:
        """Whether the present operation may still be using its tensors after later ones have run."""
        return False

    def before_fork(self, pages: Sequence[Page]) -> None:  # noqa: B027
        """These pages are out."""

    def after_fork(self, *, in_child: bool) -> None:  # noqa: B027
        pass


def borrowed(address: int, size: int, device: torch.device) -> UntypedStorage:
    """A storage over memory that it does not own."""
    return torch._C._construct_storage_from_data_pointer(address, device, size)  # type: ignore[return-value]


def rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
