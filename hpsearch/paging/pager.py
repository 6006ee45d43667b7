"""The pager runs each operation with its pages at hand, and again with more room after an OOM."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, TypeVar

import torch
from torch import UntypedStorage

from hpsearch.memory.oom import BeyondPaging, classify, requested_bytes
from hpsearch.paging.forecast import Call
from hpsearch.paging.interception import Interception
from hpsearch.paging.operations import Operation, tensors_in
from hpsearch.paging.page import Level, Page
from hpsearch.paging.pages import BATCH, Pages
from hpsearch.util.units import format_size

Result = TypeVar("Result")
_NOTHING = nullcontext()


class Pager:
    """The pager knows tensors and operations, and nothing of weights, activations or optimizers."""

    def __init__(self, level: Level, check: Callable[[Level], bool]) -> None:
        self.level, self.pages = level, Pages(level, check)
        self.interception = Interception(self._run, torch.device(level.device.type))
        self.on_refusal: Callable[[Exception], None] = lambda _: None  # An OOM goes on to the code above.
        self._lock = threading.RLock()
        self._demand = 0
        os.register_at_fork(
            before=self._before_fork,
            after_in_parent=partial(self._after_fork, in_child=False),
            after_in_child=partial(self._after_fork, in_child=True),
        )

    @property
    def is_on(self) -> bool:
        return self.interception.is_on

    def start(self, reserve: float | None = None) -> None:
        """Start paging. With a reserve of 0, nothing moves until an operation runs out of memory."""
        was_on = self.is_on
        if not self.interception.start():
            return
        if not was_on:
            self.pages.reserve, self.pages.has_searched = 0, False
            self.level.open(lambda tensor: self._stay(self.pages.large([tensor])))
            UntypedStorage.resize_ = lambda storage, size: self._resize(storage, size)  # type: ignore[method-assign, assignment, arg-type]
        self.pages.keep_free(self.level.reserve if reserve is None else reserve)

    def start_throughout(self, reserve: float | None) -> None:
        self.interception.cover_compiled_code()
        self.start(reserve)

    def step_aside(self) -> bool:
        """Bring every page back and stop, if there is room for that. Return whether the pager is off."""
        if not self.is_on or not self.interception.can_stop():
            return not self.is_on
        with self.still():
            if self.pages.out and self.pages.room(poll=True) < self.pages.out:
                return False
            try:
                for page in self.pages:
                    if page.is_out and page.storage() is not None:
                        self.pages.fetch(page)
            except Exception as error:
                if classify(error) not in self.level.ooms:
                    raise
                return False
            for page in self.pages:
                self.level.forget(page)
            self.level.close()
        self.interception.stop()
        del UntypedStorage.resize_
        return True

    def figures(self) -> dict[str, Any]:
        most, held, seconds = self.pages.most_out, self.pages.most_held, self.level.seconds
        return {"is_on": self.is_on, "most": most, "most_held": held, "seconds": seconds}

    def size(self) -> int:
        """Return the bytes of all pages that are alive."""
        with self._lock:
            return sum(page.size for page in self.pages)

    def room(self) -> int:
        with self._lock:
            return self.pages.room(poll=True)

    def take_demand(self) -> int:
        """Return the most that all pages together have needed since the last call."""
        demand, self._demand = self._demand, 0
        return demand

    def would_fit(self, demand: int) -> bool:
        with self._lock:
            return demand <= self.room() + self.pages.resident - self.level.reserve * self.pages.capacity / 2

    @contextmanager
    def still(self) -> Iterator[None]:
        """Inside this no page moves by itself, and this thread's operations are not seen."""
        with self._lock, torch._C._DisableTorchDispatch():
            yield

    def _run(self, operation: Operation) -> Any:
        try:
            if not (operation.traits.is_over_lists and operation.args[0]):
                return self._run_one(operation)
            with self._lock:
                self.pages.room()
            results = [self._run_one(part) for part in operation.parts(int(BATCH * self.pages.capacity))]
            return [tensor for result in results for tensor in result] if results[0] else results[0]
        except Exception as error:
            if classify(error) in self.level.ooms:
                self.on_refusal(error)
            raise

    def _run_one(self, operation: Operation) -> Any:
        if not (inputs := self.pages.large(operation.inputs())):
            return self._attempt(operation, None, [])
        held: list[Page] = []
        # Threads take turns, since each operation may need all the room there is.
        with self._lock if operation.traits.is_built_in else _NOTHING:
            try:
                with self._lock:
                    call, held = self._begin(operation, inputs)
                    ahead = self._prepare(operation, call, held)
                with ahead:
                    return self._attempt(operation, call, held)
            finally:
                for page in held:
                    page.users -= 1

    def _begin(self, operation: Operation, inputs: list[UntypedStorage]) -> tuple[Call, list[Page]]:
        """Note the call in the forecast. Return it, and the pages that must be resident for it."""
        traits, level, held = operation.traits, self.level, []
        pages, written = self.pages.of(inputs), self.pages.of(self.pages.large(operation.written()))
        call = self.pages.forecast.begin(operation.function, pages)
        # A page can be fetched ahead only while threads take turns, or another thread might use it.
        call.is_brief = traits.is_brief or not traits.is_built_in
        stay = traits.lingers or level.is_out_of_sight()
        for page in pages:
            must_be_here = page in written and (traits.resizes or not level.writes_in_place(page))
            if stay or must_be_here or not level.reads_in_place:
                page.users, page.stays = page.users + 1, page.stays or stay
                held.append(page)
            elif page.is_out:
                self.pages.expect(page)
        return call, held

    def _prepare(self, operation: Operation, call: Call, held: list[Page]) -> AbstractContextManager[None]:
        """Make room and fetch the missing pages. Return the context in which to run the operation."""
        pages = self.pages
        self._demand = max(self._demand, pages.resident + pages.out + call.need)
        missing = [page for page in held if page.is_out]
        coming = None if call.is_brief else pages.coming()
        room_ahead = coming.size if coming and not self.level.reads_in_place else 0
        # Making room for a page sooner than at the last chance would push out more than it must.
        is_last_chance = coming and room_ahead and coming.next_use <= pages.forecast.next_long_call()
        pages.make_room(
            call.need + sum(page.size for page in missing) + (room_ahead if is_last_chance else 0)
        )
        for page in missing:
            self._persistently(operation, held, page.size, partial(pages.fetch, page))
        for page in pages.of(pages.large(operation.written())):
            page.is_clean = False
        if not (coming and coming.is_out) or (room_ahead and pages.spare() < call.need + room_ahead):
            return _NOTHING
        return pages.fetching_ahead(coming)

    def _attempt(self, operation: Operation, call: Call | None, held: list[Page]) -> Any:
        traits, pages, foreseen = operation.traits, self.pages, call.need if call else 0
        undo, is_first = operation.undoing(self.level.generators), True

        def run() -> tuple[Any, list[UntypedStorage]]:
            nonlocal is_first
            if not is_first:
                undo()
            is_first = False
            result = operation()
            made = list(filter(pages.is_new, pages.large(tensors_in([result]))))
            if made and traits.makes and traits.is_repeatable and self.level.is_overdrawn():
                raise MemoryError(f"Tried to allocate {sum(map(len, made))} bytes")
            return result, made

        (result, made), freed = (
            self._persistently(operation, held, foreseen, run) if traits.is_repeatable else (run(), 0)
        )
        if call:
            call.need = max(sum(map(len, made)), foreseen + freed if freed else 0)
        if made:
            with self._lock:
                pages.adopt(made, call or pages.forecast.begin(operation.function, []))
                self._demand = max(self._demand, pages.resident + pages.out)
                # Code outside PyTorch may hold the addresses of other tensors while it allocates one.
                if call or self.level.reads_in_place or not operation.function.__name__.startswith("empty"):
                    pages.make_room(0)
        return result

    def _persistently(
        self, operation: Operation, held: list[Page], need: int, action: Callable[[], Result]
    ) -> tuple[Result, int]:
        """Retry the action with more room after each OOM. Return its result, and the bytes freed for it."""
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
                self.pages.keep_free(self.level.reserve)
                if not (
                    more := self.pages.page_out(max(refused - self.room(), freed)) or self.pages.search()
                ):
                    raise self._verdict(operation, held, refused or need)
                freed += more

    def _verdict(self, operation: Operation, held: list[Page], refused: int) -> BeyondPaging:
        inputs, room = sum(page.size for page in held if not page.is_out), self.room()
        capacity, name = self.pages.capacity, operation.function.__name__.partition(".")[0]
        own, other = inputs + refused, max(capacity - room - inputs, 0)
        reason = f"one operation, {name}, needs at least {format_size(own)}"
        if other > capacity / 10:
            reason += f" beside {format_size(other)} that cannot be paged, {self.level.unpaged}"
        return BeyondPaging(reason, max(own + other, capacity + 1))

    def _resize(self, storage: UntypedStorage, size: int) -> Any:
        """FSDP frees and regains memory so, outside any operation. A page that is out would refuse."""
        if storage.device.type != self.level.device.type:  # The compiler's storages have no memory.
            return torch._C.StorageBase.resize_(storage, size)  # type: ignore[attr-defined]
        with self.still():
            self._stay(known := [] if self.pages.is_new(storage) else [storage])
            self.pages.make_room(size)
            torch._C.StorageBase.resize_(storage, size)  # type: ignore[attr-defined]
            self.pages.of(known)  # That forgets the page, whose memory has changed.
        return storage

    def _stay(self, storages: list[UntypedStorage]) -> None:
        with self.still():
            for page in self.pages.of(storages):
                if page.is_out:
                    self.pages.make_room(page.size)
                    self.pages.fetch(page)
                page.stays = True

    def _before_fork(self) -> None:
        self._lock.acquire()
        self.level.before_fork([page for page in self.pages if page.is_out])

    def _after_fork(self, *, in_child: bool) -> None:
        self.level.after_fork(in_child=in_child)
        if in_child:
            self._lock = threading.RLock()
        else:
            self._lock.release()
