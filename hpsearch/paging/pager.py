"""The pager: before each operation it makes room, by moving down the storages that are needed last."""

import gc
import heapq
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hpsearch.memory.oom import BeyondPaging, classify, requested_bytes
from hpsearch.paging.forecast import HORIZON, Call, Forecast
from hpsearch.paging.interception import Interception
from hpsearch.paging.operations import Operation, tensors_in
from hpsearch.paging.page import Level, Page
from hpsearch.util.units import format_size

SMALLEST = 2**17  # Fewer bytes are not worth the trip, and would not be given back by the heap.
_BATCH = 1 / 16  # At least this part of the memory is freed at once, since choosing takes time.
_SOON = 4  # A page that is due within this many operations is not moved only to keep the reserve.
_NOTHING = nullcontext()


class Pager:
    """It knows tensors and operations, and nothing of weights, activations or optimizers."""

    def __init__(self, level: Level, check: Callable[[Level], bool] | None = None) -> None:
        """`check` is called only before the first page moves, since it would start the device."""
        self.level, self.smallest, self._check = level, SMALLEST, check
        self.interception = Interception(self._run, level.device)
        self.on_refusal: Callable[[Exception], None] = lambda _: None
        self.reserve = 0.0  # This part of the memory is kept free.
        self.resident = self.out = self.most_out = self.most_held = self.bytes_written = (
            self.bytes_fetched
        ) = 0
        self._pages: dict[int, Page] = {}
        self._dead: deque[Page] = deque()  # A storage may die in any thread, and at any moment.
        self._due: list[tuple[int, int, Page]] = []  # a heap of pages that are out, by their next use
        self._forecast = Forecast()
        self._lock = threading.RLock()
        self._budget = self._capacity = self._demand = 0
        self._polled_at = 0.0
        self._has_searched = False
        os.register_at_fork(
            before=self._before_fork,
            after_in_parent=lambda: self._after_fork(in_child=False),
            after_in_child=lambda: self._after_fork(in_child=True),
        )

    @property
    def is_on(self) -> bool:
        return self.interception.is_on

    def start(self, reserve: float | None = None) -> bool:
        """With a reserve of 0 it moves nothing until an operation runs out of memory."""
        was_on = self.is_on
        if not self.interception.start():
            return False
        if not was_on:
            self.reserve, self._has_searched, self._polled_at = 0, False, 0
            self.level.open(self._stay)
        self._keep_free(self.level.reserve if reserve is None else reserve)
        return True

    def start_throughout(self, reserve: float | None) -> None:
        self.interception.cover_compiled_code()
        self.start(reserve)

    def step_aside(self) -> bool:
        """Bring every page back and stop, if there is room for that. Returns whether the pager is off."""
        if not self.is_on or not self.interception.can_stop():
            return not self.is_on
        with self.still():
            self._bury()
            if self.out and self.out > self._room(poll=True):
                return False
            try:
                for page in list(self._pages.values()):
                    if page.is_out and page.storage() is not None:
                        self._fetch(page)
            except Exception as error:
                if classify(error) not in self.level.ooms:
                    raise
                return False
            for page in self._pages.values():
                self.level.forget(page)
            self._due.clear()
            self.level.close()
        self.interception.stop()
        return True

    def figures(self) -> dict[str, Any]:
        return {
            "is_on": self.is_on,
            "most": self.most_out,
            "most_held": self.most_held,
            "seconds": self.level.seconds,
        }

    def size(self) -> int:
        """Of all pages that are alive."""
        with self._lock:
            self._bury()
            return self.resident + self.out

    def take_demand(self) -> int:
        """The most that all pages together have needed since the last call."""
        demand, self._demand = self._demand, 0
        return demand

    def room(self) -> int:
        with self._lock:
            return self._room(poll=True)

    def would_fit(self, demand: int) -> bool:
        with self._lock:
            self._room(poll=True)
            return demand <= self._budget - self.level.reserve * self._capacity / 2

    @contextmanager
    def still(self) -> Iterator[None]:
        """Inside this no page moves by itself, and this thread's operations are not seen."""
        with self._lock, torch._C._DisableTorchDispatch():
            yield

    def _run(self, operation: Operation) -> Any:
        try:
            return self._run_in_parts(operation)
        except Exception as error:
            if classify(error) in self.level.ooms:
                self.on_refusal(error)
            raise

    def _run_in_parts(self, operation: Operation) -> Any:
        if operation.traits.is_over_lists and operation.args[0]:
            with self._lock:
                self._room()
            results = [self._run_one(part) for part in operation.parts(int(_BATCH * self._capacity))]
            return results[0] and [tensor for result in results for tensor in result]
        return self._run_one(operation)

    def _run_one(self, operation: Operation) -> Any:
        traits, call, held = operation.traits, None, list[Page]()
        inputs = self._large(operation.inputs())
        # Threads take turns, since each operation may need all the room there is.
        with self._lock if inputs and traits.is_built_in else _NOTHING:
            try:
                ahead: AbstractContextManager[None] = _NOTHING
                if inputs:
                    with self._lock:
                        call, held = self._begin(operation, inputs)
                        ahead = self._prepare(operation, call, held)
                with ahead:
                    return self._attempt(operation, call, held)
            finally:
                for page in held:
                    page.users -= 1

    def _begin(self, operation: Operation, inputs: list[torch.UntypedStorage]) -> tuple[Call, list[Page]]:
        """Returns the call, and the pages that must be resident for it."""
        self._bury()
        pages = list(dict.fromkeys(filter(None, map(self._page_of, inputs))))
        call = self._forecast.begin(operation.function, pages)
        call.is_brief = operation.traits.is_brief
        written = {storage._cdata for storage in self._large(operation.written())}
        stay = operation.traits.lingers or self.level.is_out_of_sight()
        held = [
            page
            for page in pages
            if stay
            or not self.level.reads_in_place
            or (page.key in written and (operation.traits.resizes or not self.level.writes_in_place(page)))
        ]
        for page in held:
            page.users, page.stays = page.users + 1, page.stays or stay
        for page in pages:
            if page.is_out and page not in held:
                self._expect(page)
        return call, held

    def _prepare(self, operation: Operation, call: Call, held: list[Page]) -> AbstractContextManager[None]:
        """Make room and fetch. Returns what is to be around the operation."""
        self._demand = max(self._demand, self.resident + self.out + call.need)
        missing = [page for page in held if page.is_out]
        coming = None if operation.traits.is_brief else self._coming()
        wanted = call.need + sum(page.size for page in missing)
        # Making room for a page sooner than at the last chance would push out more than it must.
        if coming and not self.level.reads_in_place and coming.next_use <= self._forecast.next_long_call():
            wanted += coming.size
        self._make_room(wanted)
        for page in missing:
            self._persistently(operation, held, page.size, partial(self._fetch, page))
        for storage in self._large(operation.written()):
            if written := self._pages.get(storage._cdata):
                written.is_clean = False
        if not (coming and coming.is_out):
            return _NOTHING
        if not self.level.reads_in_place and self._spare() < call.need + coming.size:
            return _NOTHING
        heapq.heappop(self._due)
        return self._fetching_ahead(coming)

    def _attempt(self, operation: Operation, call: Call | None, held: list[Page]) -> Any:
        undo = operation.undoing(self.level.generators)
        known = call.need if call else 0
        is_first = True

        def run() -> Any:
            nonlocal is_first
            if not is_first:
                undo()
            is_first = False
            result = operation()
            made = [one for one in self._large(tensors_in([result])) if self._is_new(one)]
            size = sum(storage.nbytes() for storage in made)
            if (
                made
                and operation.traits.makes
                and operation.traits.is_repeatable
                and self.level.is_overdrawn()
            ):
                raise MemoryError(f"Tried to allocate {size} bytes")
            return result, made, size

        if operation.traits.is_repeatable:
            (result, made, size), freed = self._persistently(operation, held, known, run)
        else:
            (result, made, size), freed = run(), 0
        if call:
            call.need = max(size, known + freed if freed else 0)
        if made:
            with self._lock:
                self._adopt(made, call or self._forecast.begin(operation.function, []))
                # Code outside PyTorch may hold the addresses of other tensors while it allocates one.
                if call or self.level.reads_in_place or not operation.function.__name__.startswith("empty"):
                    self._make_room(0)
        return result

    def _persistently(
        self, operation: Operation, held: list[Page], need: int, action: Any
    ) -> tuple[Any, int]:
        """Returns the action's result, and how much had to be freed for it after all."""
        freed = 0
        while True:
            try:
                return action(), freed
            except Exception as error:
                if classify(error) not in self.level.ooms or isinstance(error, BeyondPaging):
                    raise
                refused = requested_bytes(error)
            # Only here has the traceback let go of what the attempt had made.
            with self._lock:
                self._keep_free(self.level.reserve)
                lacking = refused - self._room(poll=True)
                if not (more := self._page_out(max(lacking, freed, 1)) or self._search()):
                    raise self._verdict(operation, held, max(refused, need))
                freed += more

    def _keep_free(self, part: float) -> None:
        if part > self.reserve:
            self.reserve = part
            self.level.tighten()

    def _make_room(self, size: int) -> None:
        # The check needs a little room itself, so it does not wait for a shortage.
        if self.reserve and self._is_trusted() and (lacking := size - self._spare()) > 0:
            with suppress(BeyondPaging):  # The operation may fit without its reserve.
                is_for_reserve = lacking <= self.reserve * self._capacity < self._capacity
                self._page_out(lacking, sparing=_SOON if is_for_reserve else 0)

    def _is_trusted(self) -> bool:
        if self._check and self._check(self.level):
            self._check = None
        return not self._check

    def _page_out(self, size: int, sparing: int = 0) -> int:
        """Returns how much it freed. It spares pages that are due within so many operations."""
        self._bury()
        if not self._is_trusted():
            return 0
        size = max(size, int(_BATCH * self._capacity))
        movable = [page for page in self._pages.values() if not (page.is_out or page.users or page.stays)]
        movable = [page for page in movable if not 0 < page.next_use - self._forecast.now <= sparing]
        # A clean page makes one trip and any other two, so it is worth evicting for half the time.
        movable.sort(key=lambda page: self._forecast.distance(page) * (1 + page.is_clean), reverse=True)
        ranked, freed = iter(movable), 0
        while freed < size and (victims := _first(ranked, size - freed)):
            dirty = [page for page in victims if not page.is_clean]
            for page in self.level.page_out(victims):
                page.is_out, freed = True, freed + page.size
                self.resident, self.out = self.resident - page.size, self.out + page.size
                self._expect(page)
            self.bytes_written += sum(page.size for page in dirty if page.is_clean)
        self.most_out = max(self.most_out, self.out)
        dirty = [
            page
            for page in _first(ranked, size)
            if not page.is_clean and self._forecast.distance(page) > HORIZON
        ]
        self.level.write_ahead(dirty)
        self.bytes_written += sum(page.size for page in dirty if page.is_clean)
        return freed

    def _fetch(self, page: Page) -> None:
        self.level.fetch(page)
        self._arrived(page)

    @contextmanager
    def _fetching_ahead(self, page: Page) -> Iterator[None]:
        address = page.address
        page.users += 1
        try:
            with self.level.fetching_ahead(page):
                yield
        finally:
            page.users -= 1
            if page.address != address:
                with self._lock:
                    self._arrived(page)

    def _arrived(self, page: Page) -> None:
        page.is_out, page.was_fetched, self.bytes_fetched = False, True, self.bytes_fetched + page.size
        self.resident, self.out = self.resident + page.size, self.out - page.size

    def _expect(self, page: Page) -> None:
        if page.will_be_used:
            heapq.heappush(self._due, (page.next_use, page.serial, page))

    def _coming(self) -> Page | None:
        """The page that is out and will be needed first, if that is soon."""
        while self._due:
            when, _, page = self._due[0]
            if page.is_out and page.next_use == when > self._forecast.now and page() is not None:
                return page if when < self._forecast.now + HORIZON and not page.users else None
            heapq.heappop(self._due)
        return None

    def _spare(self) -> int:
        return self._room() - int(self.reserve * self._capacity)

    def _room(self, *, poll: bool = False) -> int:
        if poll or time.monotonic() - self._polled_at >= self.level.seconds_between_polls:
            self._bury()
            room, self._capacity = self.level.room()
            self._budget, self._polled_at = self.resident + room, time.monotonic()
            self._forecast.memory = self._capacity // 50
        return self._budget - self.resident

    def _large(self, tensors: Iterable[Tensor]) -> list[torch.UntypedStorage]:
        storages = [tensor.untyped_storage() for tensor in tensors if _has_memory(tensor)]
        return [one for one in storages if one.nbytes() >= self.smallest and one.device == self.level.device]

    def _is_new(self, storage: torch.UntypedStorage) -> bool:
        page = self._pages.get(storage._cdata)
        return page.storage() is not storage if page else _is_plain(storage)

    def _page_of(self, storage: torch.UntypedStorage) -> Page | None:
        """None for memory that is not PyTorch's own, such as NumPy's, a mapped file or shared memory."""
        if (page := self._pages.get(storage._cdata)) and page.storage() is storage:
            return page
        if page:
            self._forget(page)
        if not _is_plain(storage):
            return None
        page = self._pages[storage._cdata] = Page(storage, self._dead.append)
        page.born = page.last_use = self._forecast.now
        self.resident += page.size
        return page

    def _adopt(self, made: list[torch.UntypedStorage], call: Call) -> None:
        self._bury()
        stays = self.level.is_out_of_sight()
        for page in filter(None, map(self._page_of, made)):
            self._forecast.use(call, page)
            page.stays |= stays
        self._demand = max(self._demand, self.resident + self.out)
        self.most_held = max(self.most_held, self.resident + self.out)

    def _search(self) -> int:
        """Free garbage, and find the tensors that no operation has touched since the pager started."""
        before = self._room(poll=True)
        gc.collect()
        self.level.tighten()
        if not self._has_searched:
            self._has_searched = True
            plain = [one for one in gc.get_objects() if type(one) in (Tensor, torch.nn.Parameter)]
            plain += [one.grad for one in plain if one.is_leaf and one.grad is not None]
            for storage in self._large(plain):
                self._page_of(storage)
        gained = self._room(poll=True) - before
        return self._page_out(1) + (gained if gained >= self.smallest else 0)

    def _stay(self, tensor: Tensor) -> None:
        with self.still():
            for page in filter(None, map(self._page_of, self._large([tensor]))):
                if page.is_out:
                    self._make_room(page.size)
                    self._fetch(page)
                page.stays = True

    def _bury(self) -> None:
        while self._dead:
            if self._pages.get((page := self._dead.popleft()).key) is page:
                self._forget(page)

    def _forget(self, page: Page) -> None:
        del self._pages[page.key]
        self._forecast.free(page)
        self.level.forget(page)
        if page.is_out:
            self.out -= page.size
        else:
            self.resident -= page.size
        page.is_out = False

    def _verdict(self, operation: Operation, held: list[Page], refused: int) -> BeyondPaging:
        own = refused + sum(page.size for page in held if not page.is_out)
        other = max(self._capacity - self._room(poll=True) - (own - refused), 0)
        name = operation.function.__name__.partition(".")[0]
        reason = f"one operation, {name}, needs at least {format_size(own)}"
        if other > self._capacity / 10:
            reason += f" beside {format_size(other)} that cannot be paged, {self.level.unpaged}"
        return BeyondPaging(reason, max(own + other, self._capacity + 1))

    def _before_fork(self) -> None:
        self._lock.acquire()
        self._bury()
        self.level.before_fork([page for page in self._pages.values() if page.is_out])

    def _after_fork(self, *, in_child: bool) -> None:
        self.level.after_fork(in_child=in_child)
        if in_child:
            self._lock = threading.RLock()
        else:
            self._lock.release()


def _has_memory(tensor: Tensor) -> bool:
    return torch._C._has_storage(tensor) and not tensor._is_zerotensor()


def _is_plain(storage: torch.UntypedStorage) -> bool:
    """Every storage on a GPU says that it is shared."""
    is_shared = storage.device.type == "cpu" and storage.is_shared()
    return bool(storage.resizable() and storage.data_ptr()) and not is_shared


def _first(pages: Iterator[Page], size: int) -> Sequence[Page]:
    """Take from the pages until they have this size."""
    taken = []
    while size > 0 and (page := next(pages, None)):
        taken.append(page)
        size -= page.size
    return taken
