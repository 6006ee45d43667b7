"""A CPU pages out to a nameless file, which is mapped over each page's own addresses.

A page keeps its address, so NumPy, other threads and native code can go on using it.
"""

import ctypes
import fcntl
import mmap
import operator
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

import torch

from hpsearch.memory import host, process
from hpsearch.memory.heap import Holes
from hpsearch.memory.limit import DataLimit
from hpsearch.memory.oom import BeyondPaging, Sign
from hpsearch.paging.interception import strangers
from hpsearch.paging.page import Level, Page, Slot, Space, borrowed, rounded_up
from hpsearch.util.units import MB, format_size

_MAP_FIXED, _MREMAP_TO_A_FIXED_PLACE = 0x10, 3
_GET_SEALS = 1034  # Conda's Python lacks this constant of fcntl.
_ANONYMOUS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
_FAILED = ctypes.c_void_p(-1).value
_HUGE_PAGE = 2 * MB
# Without room for its buffers, MKL takes a kernel that rounds differently, and oneDNN never recovers.
_WORKSPACE, _WORKSPACE_OF_A_THREAD = 32 * MB, 20 * MB
_LEAST_LEFT, _PART_LEFT = 64 * MB, 0.1  # At least this much of the disk's free room is left alone.

_libc = ctypes.PyDLL(None, use_errno=True)  # Calls through it keep Python's lock.
_libc.mmap.restype = _libc.mremap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.mremap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_libc.memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]


class Disk(Level):
    device = torch.device("cpu")
    ooms = (Sign.HOST, Sign.DEVICE)
    reserve = 0.2
    reads_in_place = True
    seconds_between_polls = 0
    unpaged = "such as Python's objects, NumPy's arrays and small tensors"

    def __init__(self, folder: Path, limit: DataLimit) -> None:
        super().__init__()
        self.folder, self.limit = folder, limit
        self.spare = 0  # This much of the disk is left for checkpoints.
        self._file: IO[bytes] | None = None
        self._space, self._end = Space(), 0
        self._children: dict[int, set[Slot]] = {}  # Each child holds a pipe open, and maps these slots.
        self._retired: list[Slot] = []
        self._private: set[Page] = set()
        self._holes = Holes()
        self._childs_end: int | None = None

    def open(self, stay: Callable[[torch.Tensor], None]) -> None:
        # The kernel would count a file that safetensors or torch.load maps, and refuse a large one.
        torch.UntypedStorage.from_file = staticmethod(self.limit.lifted()(torch._C.StorageBase.from_file))  # type: ignore[method-assign, attr-defined]
        self.limit.workspace = _WORKSPACE + _WORKSPACE_OF_A_THREAD * torch.get_num_threads()
        self.limit.refresh(force=self.limit.is_in_force)

    def tighten(self) -> None:
        process.set_allocator(frugal=True)
        process.trim()
        self._holes.set_aside()

    def close(self) -> None:
        self._leave_file()
        self._holes.give_back(self.room()[0] // 2)
        self.limit.workspace = 0
        self.limit.refresh(force=self.limit.is_in_force)

    def room(self) -> tuple[int, int]:
        capacity = self.limit.allowed or 2**60
        return capacity - self.limit.used(), capacity

    def is_overdrawn(self) -> bool:
        if not self.limit.is_in_force:
            return False
        if (used := self.limit.used()) > self.limit.allowed:
            self.tighten()
            self.limit.refresh(force=True)
            if (used := self.limit.used()) > self.limit.allowed:
                return True
        self.limit.sampled_peak = max(self.limit.sampled_peak, used)
        return False

    def writes_in_place(self, page: Page) -> bool:
        """Write in place only to a page that may not fit, since fetching it and paging it out is faster."""
        return page.size > self.limit.allowed / 4 and page not in self._private

    def generators(self) -> list[torch.Generator]:
        return [torch.default_generator]

    def page_out(self, pages: Sequence[Page]) -> list[Page]:
        moved: list[Page] = []
        try:
            with self._timed():
                moved.extend(filter(self._move_out, pages))
        except BeyondPaging:
            if not moved:
                raise
        return moved

    def fetch(self, page: Page) -> None:
        """Copy the page elsewhere and move the copy into place at once, as other threads may be reading."""
        start, size = _span(page)
        with self._timed():
            spacious = _map(None, size + _HUGE_PAGE, _ANONYMOUS)
            copy = spacious + (start - spacious) % _HUGE_PAGE  # Huge pages survive the move if they line up.
            _libc.madvise(copy, size, mmap.MADV_HUGEPAGE)
            ctypes.memmove(copy, start, size)
            _checked(_libc.mremap(copy, size, size, _MREMAP_TO_A_FIXED_PLACE, start))
            _libc.munmap(spacious, copy - spacious)
            _libc.munmap(copy + size, spacious + _HUGE_PAGE - copy)
        page.point_at(page.kept)
        self._release(page)

    @contextmanager
    def fetching_ahead(self, page: Page) -> Iterator[None]:
        _libc.madvise(*_span(page), mmap.MADV_WILLNEED)
        yield

    def forget(self, page: Page) -> None:
        if page.slot:
            with process.without_limit():  # The allocator gets back the kind of memory that it gave.
                _map(*_span(page), _ANONYMOUS | _MAP_FIXED)
                self._release(page)

    def before_fork(self, pages: Sequence[Page]) -> None:
        """Make these pages copy-on-write from now on, as all other memory is after a fork."""
        if not (slots := {page.slot for page in pages if page.slot and page.slot.space is self._space}):
            return
        assert self._file
        with self.limit.lifted():
            for page in pages:
                if page.slot and page not in self._private:
                    _map(*_span(page), mmap.MAP_PRIVATE | _MAP_FIXED, self._file.fileno(), page.slot.start)
                    self._private.add(page)
        parents_end, self._childs_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._children[parents_end] = slots

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._leave_file()
            if not self.limit.is_in_force:  # Nothing will put the limit in force again in the child.
                self.limit.allowed = 0
        elif self._childs_end is not None:
            os.close(self._childs_end)
            self._reclaim()
        self._childs_end = None

    def _move_out(self, page: Page) -> bool:
        start, size = _span(page)
        if (storage := page.storage()) is None or size <= 0:
            return False
        slot = self._take(size)
        assert self._file
        descriptor, content = self._file.fileno(), memoryview((ctypes.c_char * size).from_address(start))
        numpy_may_have_it = page.was_fetched or not storage.resizable()
        is_watched = not (numpy_may_have_it or strangers())
        try:
            written = 0
            while written < size:  # One call writes at most 2 GB.
                written += os.pwrite(descriptor, content[written:], slot.start + written)
            copy = _map(None, size, mmap.MAP_SHARED, descriptor, slot.start)
        except OSError as error:
            slot.give_back()
            raise BeyondPaging(
                f"the disk of {self.folder} takes no more tensors ({error.strerror})"
            ) from None
        # A thread that the pager cannot see may have written meanwhile. No Python runs between these calls.
        compare = partial(_libc.memcmp, copy, start, 0 if is_watched else size)
        move = partial(_libc.mremap, copy, size, size, _MREMAP_TO_A_FIXED_PLACE, start)
        if next(filter(None, map(operator.call, (compare, move)))) != start:
            _libc.munmap(copy, size)
            slot.give_back()
            return False
        # We hold the memory now, so that its allocator cannot have it back while a file lies there.
        page.slot, page.kept, page.is_clean = slot, borrowed(page.address, page.size, storage.device), True
        page.point_at(page.kept)
        return True

    def _release(self, page: Page) -> None:
        assert page.slot
        if page in self._private:
            self._private.remove(page)
            self._retired.append(page.slot)
            self.limit.mapped -= page.slot.size
        else:
            page.slot.give_back()
        page.slot, page.kept, page.is_clean = None, None, False

    def _take(self, size: int) -> Slot:
        self._reclaim()
        if not (slot := self._space.take(size)):
            self._grow(size - self._space.free_before(self._end))
            slot = self._space.take(size)
        assert slot
        return slot

    def _grow(self, size: int) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile(dir=self.folder, buffering=0)  # noqa: SIM115
            free = shutil.disk_usage(self.folder).free
            with suppress(OSError):  # Only a file in memory, as on tmpfs, can have seals.
                fcntl.fcntl(self._file, _GET_SEALS)
                free = min(free, host.room())
            has_room = free - size > max(self.spare, _LEAST_LEFT, _PART_LEFT * (free + self._end))
            if has_room:
                os.posix_fallocate(self._file.fileno(), self._end, size)
        except OSError as error:
            raise BeyondPaging(
                f"the disk of {self.folder} takes no more tensors ({error.strerror})"
            ) from None
        if not has_room:
            wanted = format_size(self._end + size)
            raise BeyondPaging(f"the disk of {self.folder} has no room for {wanted} of tensors")
        self._space.add(self._end, self._end + size)
        self._end += size

    def _reclaim(self) -> None:
        """Free the retired slots that no child maps any more."""
        for pipe in list(self._children):
            with suppress(BlockingIOError):
                os.read(pipe, 1)
                os.close(pipe)
                del self._children[pipe]
        retired, self._retired = self._retired, []
        for slot in retired:
            if any(slot in slots for slots in self._children.values()):
                self._retired.append(slot)
            else:
                slot.give_back()

    def _leave_file(self) -> None:
        """Close the file, which is gone once nothing maps it."""
        for pipe in self._children:
            os.close(pipe)
        if self._file:
            self._file.close()
        self._file, self._space, self._end, self._children, self._retired = None, Space(), 0, {}, []

    @contextmanager
    def _timed(self) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds += time.perf_counter() - began


def _span(page: Page) -> tuple[int, int]:
    """Return the start and size of the system's memory pages that lie wholly within this page."""
    start = rounded_up(page.address, mmap.PAGESIZE)
    return start, (page.address + page.size - start) // mmap.PAGESIZE * mmap.PAGESIZE


def _map(address: int | None, size: int, flags: int, descriptor: int = -1, offset: int = 0) -> int:
    return _checked(_libc.mmap(address, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, descriptor, offset))


def _checked(address: int) -> int:
    if address == _FAILED:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return address
