"""A page is a storage as the pager knows it, and a level is the place to which pages go."""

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
    """A page is a weak reference to a storage, which is valid for any code whether resident or out."""

    def __init__(self, storage: UntypedStorage, on_death: Callable[["Page"], None]) -> None:
        self.key, self.serial = storage._cdata, next(_serials)
        self.size, self.address = storage.nbytes(), storage.data_ptr()
        self.is_out = self.was_fetched = False
        self.is_clean = False  # The page's slot holds a copy of its content, or soon will.
        self.stays = False  # Something that the pager cannot see has the page's address.
        self.users = 0  # This many operations need the page where it is.
        self.slot: Slot | None = None
        self.kept: Any = None  # The level keeps here what it needs for the page's next move.

        # The forecast keeps these. Time is counted in operations.
        self.born = self.last_use = self.next_use = 0
        self.will_be_used = False  # Otherwise `next_use` is when it is freed, or unknown.
        self.place: tuple[list[int], int] | None = None  # The time until the next use is noted here.
        self.times: dict[int, int] = {}  # The page was last used in each context at these times.

    __hash__, __eq__ = object.__hash__, object.__eq__

    def storage(self) -> UntypedStorage | None:
        """Return the storage, or None if it was freed or has other memory, as after `share_memory_`."""
        storage = self()
        is_same = storage is not None and (storage.data_ptr(), storage.nbytes()) == (self.address, self.size)
        return storage if is_same else None

    def point_at(self, other: UntypedStorage) -> None:
        """Swap the memory of the page's storage with that of `other`."""
        if (storage := self()) is not None:
            storage._swap_data_ptr_(other)  # type: ignore[attr-defined]
            self.address = storage.data_ptr()


class Space:
    """A space tracks the free stretches of a file or of memory. Neighbours merge, so little is wasted."""

    def __init__(self) -> None:
        self._free: list[tuple[int, int]] = []  # Each stretch has a start and a stop, in ascending order.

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
        """Return how much is free just before `end`."""
        return end - self._free[-1][0] if self._free and self._free[-1][1] == end else 0


class Slot:
    def __init__(self, space: Space, start: int, size: int) -> None:
        self.space, self.start, self.size = space, start, size

    def give_back(self) -> None:
        self.space.add(self.start, self.start + self.size)


class Level(ABC):
    """A level holds all that differs between paging from a GPU to the host, and from a CPU to a disk."""

    device: torch.device
    ooms: tuple[Sign, ...]
    reserve: float  # This part of the memory is kept free for what is allocated outside operations.
    reads_in_place: bool  # An operation reads a page that is out about as fast as a resident one.
    seconds_between_polls: float  # This long passes before `room` is asked again.
    unpaged: str  # This gives examples of what takes memory and cannot be paged.

    def __init__(self) -> None:
        self.seconds = 0.0  # This much time was spent in moving pages.

    @abstractmethod
    def room(self) -> tuple[int, int]:
        """Return the bytes that could be allocated now, and those that this process may have in all."""

    @abstractmethod
    def generators(self) -> list[torch.Generator]: ...

    @abstractmethod
    def page_out(self, pages: Sequence[Page]) -> list[Page]:
        """Return the pages whose memory is now free. Raise BeyondPaging if there is no room for any."""

    @abstractmethod
    def fetch(self, page: Page) -> None: ...

    @abstractmethod
    def fetching_ahead(self, page: Page) -> AbstractContextManager[None]:
        """Bring the page nearer while the operation inside this context runs."""

    @abstractmethod
    def forget(self, page: Page) -> None:
        """Release the page's slot, since its storage is gone or paging is ending."""

    @abstractmethod
    def open(self, stay: Callable[[torch.Tensor], None]) -> None:
        """Begin paging. The level calls `stay` with any tensor that must never move."""

    @abstractmethod
    def close(self) -> None:
        """End paging. By now no page is out, and none has a slot."""

    def tighten(self) -> None:  # noqa: B027
        """Memory is short from now on, so free what can be had without moving a page."""

    def write_ahead(self, pages: Sequence[Page]) -> None:  # noqa: B027
        """Prepare these pages for paging out, since they will probably be the next to go."""

    def writes_in_place(self, page: Page) -> bool:
        """Return whether an operation should write to the page where it is, without fetching it."""
        return False

    def is_overdrawn(self) -> bool:
        """Return whether the last operation kept more memory than the limit allows."""
        return False

    def is_out_of_sight(self) -> bool:
        """Return whether the present operation may still use its tensors after later ones have run."""
        return False

    def before_fork(self, pages: Sequence[Page]) -> None:  # noqa: B027
        """Prepare for a fork, given the pages that are out."""

    def after_fork(self, *, in_child: bool) -> None:  # noqa: B027
        pass


def borrowed(address: int, size: int, device: torch.device) -> UntypedStorage:
    """Return a storage over memory that it does not own."""
    return torch._C._construct_storage_from_data_pointer(address, device, size)  # type: ignore[return-value]


def rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
