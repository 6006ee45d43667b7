"""A GPU pages out to the host's memory, which is pinned and mapped so that kernels can address it.

Kernels that the pager never sees, such as Triton's, may use any page between two operations. So between
operations every page is valid on the default stream, and none is taken to be clean without a look.
"""

import ctypes
import itertools
import mmap
import os
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, UntypedStorage

from hpsearch.memory import host
from hpsearch.memory.oom import BeyondPaging, Sign
from hpsearch.paging.interception import is_a_stranger_at_work
from hpsearch.paging.page import Level, Page, Slot, Space, borrowed, rounded_up
from hpsearch.util.units import MB, format_size

_PORTABLE_AND_MAPPED = 3
_SMALLEST_BLOCK, _LEFT_TO_THE_HOST = 32 * MB, 512 * MB
_COLUMNS = 251  # A fingerprint's width is a prime, so that no usual stride keeps a value in its column.


class _Copy(NamedTuple):
    """This describes the copy of a page that lies in its slot."""

    done: Any  # This CUDA event marks the end of the copying.
    fingerprint: Tensor | None  # This is None if the page was paged out right after it was copied.


class PinnedMemory(Level):
    ooms = (Sign.DEVICE,)
    reserve = 0.1
    reads_in_place = False
    seconds_between_polls = 0.1
    unpaged = "such as workspaces, small tensors and those of other streams"

    def __init__(self) -> None:
        super().__init__()
        self._space = Space()
        self._blocks: list[tuple[mmap.mmap, int]] = []
        self._size = 0
        self._under_way: deque[tuple[Any, Any, object]] = deque()
        self._is_forked = self._guards_exports = False
        self._index = None if "," in os.environ.get("CUDA_VISIBLE_DEVICES", "") else 0

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        """Among several GPUs, this is the first that the process uses. Until then it has no index."""
        if self._index is None and torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            taken = [torch.cuda.memory_reserved(index) for index in range(torch.cuda.device_count())]
            self._index = taken.index(max(taken)) if any(taken) else None
        return torch.device("cuda") if self._index is None else torch.device("cuda", self._index)

    @cached_property
    def _up(self) -> Any:
        return torch.cuda.Stream(self.device)  # type: ignore[no-untyped-call]

    @cached_property
    def _down(self) -> Any:
        return torch.cuda.Stream(self.device)  # type: ignore[no-untyped-call]

    def open(self, stay: Callable[[Tensor], None]) -> None:
        """Make a tensor stay once it is exported, since the other library keeps its address."""

        def export(method: Callable[..., Any]) -> Callable[..., Any]:
            def staying(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
                stay(tensor)
                return method(tensor, *args, **kwargs)

            return staying

        if not self._guards_exports:
            self._guards_exports, describe = True, vars(Tensor)["__cuda_array_interface__"].fget
            Tensor.__dlpack__ = export(Tensor.__dlpack__)  # type: ignore[method-assign]
            Tensor.__cuda_array_interface__ = property(export(describe))  # type: ignore[assignment, method-assign]

    def close(self) -> None:
        if self._blocks:
            torch.cuda.synchronize(self.device)
            self._collect()
        for block, address in self._blocks:
            torch.cuda.cudart().cudaHostUnregister(address)  # type: ignore[no-untyped-call]
            block.close()
        self._space, self._blocks, self._size = Space(), [], 0

    def room(self) -> tuple[int, int]:
        if self._is_forked or not torch.cuda.is_initialized() or self.device.index is None:  # type: ignore[no-untyped-call]
            return 2**60, 2**60
        free, total = torch.cuda.mem_get_info(self.device)
        allowed = int(total * torch.cuda.get_per_process_memory_fraction(self.device))
        capacity = min(allowed, free + torch.cuda.memory_reserved(self.device))
        return capacity - torch.cuda.memory_allocated(self.device), capacity

    def is_out_of_sight(self) -> bool:
        """Return whether the current stream is not the default one, as while a CUDA graph is captured."""
        return bool(torch.cuda.current_stream(self.device) != torch.cuda.default_stream(self.device))

    def generators(self) -> list[torch.Generator]:
        can_be_asked = torch.cuda.is_initialized() and not torch.cuda.is_current_stream_capturing()  # type: ignore[no-untyped-call]
        return [torch.default_generator, *(torch.cuda.default_generators if can_be_asked else ())]

    def write_ahead(self, pages: Sequence[Page]) -> None:
        with suppress(BeyondPaging, torch.OutOfMemoryError):
            for page in pages if not self.is_out_of_sight() else ():
                if (storage := page.storage()) is not None:
                    self._write(page, storage, _fingerprint(storage))

    def page_out(self, pages: Sequence[Page]) -> list[Page]:
        if self.is_out_of_sight() or is_a_stranger_at_work():
            return []
        live = {page: storage for page in pages if (storage := page.storage()) is not None}
        clean, looks = [page for page in live if page.is_clean], []
        with suppress(torch.OutOfMemoryError):  # Without room for the comparison, all pages are written.
            same = [(_fingerprint(live[page]) == page.kept.fingerprint).all() for page in clean]
            looks = torch.stack(same).tolist() if same else []
        for page, is_same in itertools.zip_longest(clean, looks):
            page.is_clean = bool(is_same)
        try:
            for page, storage in live.items():
                if not page.is_clean:
                    self._write(page, storage)
        except BeyondPaging:
            if not any(page.is_clean for page in live):
                raise
        moved = [page for page in live if page.is_clean]
        for page in moved:
            assert page.slot
            page.kept.done.synchronize()
            page.point_at(borrowed(page.slot.start, page.size, self.device))
            page.kept = None
        self._collect()
        return moved

    def fetch(self, page: Page) -> None:
        # The page's memory belongs to the default stream, whichever stream asks for it.
        asking, default = torch.cuda.current_stream(self.device), torch.cuda.default_stream(self.device)
        with torch.cuda.stream(default):
            fresh = self._allocate(page)
            self._arrive(page, fresh, self._copy(fresh, self._slot_of(page), self._up))
        if asking != default:
            asking.wait_stream(default)

    @contextmanager
    def fetching_ahead(self, page: Page) -> Iterator[None]:
        fresh = None
        with suppress(torch.OutOfMemoryError):
            if not self.is_out_of_sight() and page.storage() is not None:
                fresh = self._allocate(page)
        done = None if fresh is None else self._copy(fresh, self._slot_of(page), self._up)
        try:
            yield
        finally:
            if fresh is not None:
                self._arrive(page, fresh, done)

    def forget(self, page: Page) -> None:
        if page.slot:
            page.slot.give_back()
        page.slot, page.kept, page.is_clean = None, None, False

    def after_fork(self, *, in_child: bool) -> None:
        self._is_forked |= in_child and bool(torch.cuda._is_in_bad_fork())

    def _write(self, page: Page, storage: UntypedStorage, fingerprint: Tensor | None = None) -> None:
        page.slot = page.slot or self._take(rounded_up(page.size, mmap.PAGESIZE))
        page.kept = _Copy(self._copy(self._slot_of(page), storage, self._down), fingerprint)
        page.is_clean = True

    def _arrive(self, page: Page, fresh: UntypedStorage, done: Any) -> None:
        torch.cuda.default_stream(self.device).wait_event(done)
        page.is_clean = False
        with suppress(torch.OutOfMemoryError):
            page.kept, page.is_clean = _Copy(done, _fingerprint(fresh)), True
        page.point_at(fresh)

    def _copy(self, target: UntypedStorage, source: UntypedStorage, stream: Any) -> Any:
        """Copy after the default stream's work so far, and alongside its next. Return the final event."""
        began, done = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
        stream.wait_stream(torch.cuda.default_stream(self.device))
        with torch.cuda.stream(stream):
            began.record()
            target.copy_(source, non_blocking=True)
            done.record()
        guard = weakref.ref(source, partial(self._before_freeing, done)) if stream is self._down else None
        self._under_way.append((began, done, guard))
        return done

    def _before_freeing(self, done: Any, source: object) -> None:
        """Make the default stream wait for the copy, so that the source is not freed before it is read."""
        if not self._is_forked:
            torch.cuda.default_stream(self.device).wait_event(done)

    def _collect(self) -> None:
        while self._under_way and self._under_way[0][1].query():
            began, done, _ = self._under_way.popleft()
            self.seconds += began.elapsed_time(done) / 1000

    def _allocate(self, page: Page) -> UntypedStorage:
        return torch.empty(page.size, dtype=torch.uint8, device=self.device).untyped_storage()

    def _slot_of(self, page: Page) -> UntypedStorage:
        assert page.slot
        return borrowed(page.slot.start, page.size, torch.device("cpu"))

    def _take(self, size: int) -> Slot:
        if not (slot := self._space.take(size)):
            self._grow(size)
            slot = self._space.take(size)
        assert slot
        return slot

    def _grow(self, least: int) -> None:
        """Pin a new block ourselves, as PyTorch rounds up to powers of two and never gives memory back."""
        room = host.room() - _LEFT_TO_THE_HOST
        size = rounded_up(max(least, min(max(_SMALLEST_BLOCK, self._size // 8), room)), mmap.PAGESIZE)
        wanted = f"{format_size(self._size + least)} of tensors"
        if least > room:
            raise BeyondPaging(f"the host's memory has no room for {wanted}")
        # A spare page of the system's keeps this block apart from the next, since no copy may span two.
        block = mmap.mmap(-1, size + mmap.PAGESIZE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        block.madvise(mmap.MADV_DONTFORK)
        address = ctypes.addressof(ctypes.c_char.from_buffer(block))
        if code := int(torch.cuda.cudart().cudaHostRegister(address, size, _PORTABLE_AND_MAPPED)):  # type: ignore[no-untyped-call]
            raise BeyondPaging(f"CUDA does not pin the host's memory for {wanted} (its error {code})")
        self._blocks.append((block, address))
        self._space.add(address, address + size)
        self._size += size


def _fingerprint(storage: UntypedStorage) -> Tensor:
    """Return sums of the storage's words, which is some fifty times as fast as copying it to the host."""
    content = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
    whole = len(content) // (8 * _COLUMNS) * 8 * _COLUMNS
    sums = content[:whole].view(torch.int64).view(-1, _COLUMNS).sum(0)
    return torch.cat([sums.view(torch.uint8), content[whole:]])
