"""This module tracks where each of a process's pages is, and chooses which move to make room."""

import gc
import heapq
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import torch
from torch import Tensor, UntypedStorage

from hpsearch.memory.oom import BeyondPaging
from hpsearch.paging.forecast import HORIZON, Call, Forecast
from hpsearch.paging.page import Level, Page

BATCH = 1 / 16  # At least this part of the memory is freed at once, since choosing takes time.
_SMALLEST = 2**17  # Fewer bytes are not worth the trip, and would not be given back by the heap.
_SOON = 4  # A page that is due within this many operations is not moved only to keep the reserve.


class Pages:
    """Amounts are bytes. Only `large` and `is_new` may be called without the pager's lock."""

    def __init__(self, level: Level, check: Callable[[Level], bool]) -> None:
        """Put off `check` until a page may have to move, since it would start the device."""
        self.level, self.forecast = level, Forecast()
        self.reserve = 0.0  # This part of the memory is kept free.
        self.capacity = self.resident = self.out = 0
        self.most_out = self.most_held = self.written = self.fetched = 0
        self.has_searched = False
        self._check: Callable[[Level], bool] | None = check
        self._by_storage: dict[int, Page] = {}
        self._dead: deque[Page] = deque()  # A storage may die in any thread, and at any moment.
        self._due: list[tuple[int, int, Page]] = []  # This heap has pages that are out, by their next use.
        self._budget, self._polled_at = 0, 0.0

    def __iter__(self) -> Iterator[Page]:
        self.bury()
        return iter(list(self._by_storage.values()))

    # These methods decide which storages are pages.

    def large(self, tensors: Iterable[Tensor]) -> list[UntypedStorage]:
        storages = [tensor.untyped_storage() for tensor in tensors if _has_memory(tensor)]
        return [one for one in storages if one.nbytes() >= _SMALLEST and one.device == self.level.device]

    def is_new(self, storage: UntypedStorage) -> bool:
        page = self._by_storage.get(storage._cdata)
        return page.storage() is not storage if page else _is_plain(storage)

    def of(self, storages: Iterable[UntypedStorage]) -> list[Page]:
        """Return the storages' pages, once each. Foreign memory, like NumPy's or a file's, has none."""
        self.bury()
        pages = list(dict.fromkeys(filter(None, map(self._page_of, storages))))
        self.most_held = max(self.most_held, self.resident + self.out)
        return pages

    def adopt(self, made: list[UntypedStorage], call: Call) -> None:
        stays = self.level.is_out_of_sight()
        for page in self.of(made):
            self.forecast.use(call, page)
            page.stays |= stays

    def bury(self) -> None:
        while self._dead:
            if self._by_storage.get((page := self._dead.popleft()).key) is page:
                self._forget(page)

    # These methods say how much room there is.

    def room(self, *, poll: bool = False) -> int:
        if poll or time.monotonic() - self._polled_at >= self.level.seconds_between_polls:
            self.bury()
            room, self.capacity = self.level.room()
            self._budget, self._polled_at = self.resident + room, time.monotonic()
            self.forecast.memory = self.capacity // 50
        return self._budget - self.resident

    def spare(self) -> int:
        return self.room() - int(self.reserve * self.capacity)

    def keep_free(self, part: float) -> None:
        if part > self.reserve:
            self.reserve = part
            self.level.tighten()

    # These methods move pages.

    def make_room(self, size: int) -> None:
        """Make room for `size` bytes beside the reserve, as far as that can be done."""
        # The check needs a little room itself, so it does not wait for a shortage.
        if self.reserve and self._is_trusted() and (lacking := size - self.spare()) > 0:
            is_for_reserve = lacking <= self.reserve * self.capacity < self.capacity
            with suppress(BeyondPaging):  # The operation may fit without its reserve.
                self.page_out(lacking, sparing=_SOON if is_for_reserve else 0)

    def page_out(self, size: int, sparing: int = 0) -> int:
        """Return the bytes that were freed. Spare the pages that are due within `sparing` operations."""
        if not self._is_trusted():
            return 0
        size, distance = max(size, int(BATCH * self.capacity)), self.forecast.distance
        movable = [page for page in self if not (page.is_out or page.users or page.stays)]
        movable = [page for page in movable if not 0 < page.next_use - self.forecast.now <= sparing]
        # A clean page makes one trip and any other two, so it is worth evicting for half the time.
        movable.sort(key=lambda page: distance(page) * (2 if page.is_clean else 1), reverse=True)
        ranked, freed = iter(movable), 0
        while freed < size and (victims := _first(ranked, size - freed)):
            with self._counting_writes(victims):
                moved = self.level.page_out(victims)
            for page in moved:
                page.is_out, freed = True, freed + page.size
                self.resident, self.out = self.resident - page.size, self.out + page.size
                self.expect(page)
            self.most_out = max(self.most_out, self.out)
        following = [page for page in _first(ranked, size) if not page.is_clean and distance(page) > HORIZON]
        with self._counting_writes(following):
            self.level.write_ahead(following)
        return freed

    def search(self) -> int:
        """Free garbage and page out tensors that no operation has shown. Return the bytes gained."""
        before = self.room(poll=True)
        gc.collect()
        self.level.tighten()
        if not self.has_searched:
            self.has_searched = True
            plain = [one for one in gc.get_objects() if type(one) in (Tensor, torch.nn.Parameter)]
            plain += [one.grad for one in plain if one.is_leaf and one.grad is not None]
            self.of(self.large(plain))
        gained = self.room(poll=True) - before
        return self.page_out(1) + (gained if gained >= _SMALLEST else 0)

    def fetch(self, page: Page) -> None:
        self.level.fetch(page)
        self._arrived(page)

    def expect(self, page: Page) -> None:
        """Queue a page that is out for fetching, now that its next use is forecast."""
        if page.will_be_used:
            heapq.heappush(self._due, (page.next_use, page.serial, page))

    def coming(self) -> Page | None:
        """Return the page that is out and will be needed first, if that is soon."""
        while self._due:
            when, _, page = self._due[0]
            if page.is_out and page.will_be_used and page.next_use == when > self.forecast.now:
                return page if when < self.forecast.now + HORIZON and not page.users else None
            heapq.heappop(self._due)
        return None

    @contextmanager
    def fetching_ahead(self, page: Page) -> Iterator[None]:
        address, page.will_be_used = page.address, False  # The page must not be asked for twice.
        page.users += 1
        try:
            with self.level.fetching_ahead(page):
                yield
        finally:
            page.users -= 1
            if page.address != address:
                self._arrived(page)

    def _is_trusted(self) -> bool:
        if self._check and self._check(self.level):
            self._check = None
        return not self._check

    def _page_of(self, storage: UntypedStorage) -> Page | None:
        if (page := self._by_storage.get(storage._cdata)) and page.storage() is storage:
            return page
        if page:
            self._forget(page)
        if not _is_plain(storage):
            return None
        page = self._by_storage[storage._cdata] = Page(storage, self._dead.append)
        page.born = page.last_use = self.forecast.now
        self.resident += page.size
        return page

    def _forget(self, page: Page) -> None:
        del self._by_storage[page.key]
        self.forecast.free(page)
        self.level.forget(page)
        if page.is_out:
            self.out -= page.size
        else:
            self.resident -= page.size
        page.is_out = False

    def _arrived(self, page: Page) -> None:
        page.is_out, page.was_fetched, self.fetched = False, True, self.fetched + page.size
        self.resident, self.out = self.resident + page.size, self.out - page.size

    @contextmanager
    def _counting_writes(self, pages: list[Page]) -> Iterator[None]:
        dirty = [page for page in pages if not page.is_clean]
        yield
        self.written += sum(page.size for page in dirty if page.is_clean)


def _has_memory(tensor: Tensor) -> bool:
    return torch._C._has_storage(tensor) and not tensor._is_zerotensor()


def _is_plain(storage: UntypedStorage) -> bool:
    """Return whether the storage may be paged. Every GPU storage claims to be shared, so that is ignored."""
    is_shared = storage.device.type == "cpu" and storage.is_shared()
    return bool(storage.resizable() and storage.data_ptr()) and not is_shared


def _first(pages: Iterator[Page], size: int) -> list[Page]:
    """Take pages from the iterator until they add up to `size`."""
    taken = []
    while size > 0 and (page := next(pages, None)):
        taken.append(page)
        size -= page.size
    return taken
