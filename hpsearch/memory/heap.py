"""This module sets aside the free holes in glibc's heap, which hold nothing but count against a limit."""

import ctypes
import mmap

from hpsearch.util.units import MB

_SIZES = [32 * MB, 8 * MB, 2 * MB, MB // 2]
_NO_ACCESS = 0

_libc = ctypes.CDLL(None)
_libc.malloc.restype = _libc.sbrk.restype = ctypes.c_void_p
_libc.free.argtypes = [ctypes.c_void_p]
_libc.mprotect.argtypes = _libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class Holes:
    def __init__(self) -> None:
        self._taken: list[tuple[int, int]] = []

    def set_aside(self) -> None:
        """Allocate each hole and make it unusable. The allocator must be frugal, so that it adds none."""
        end = _libc.sbrk(0)
        for size in _SIZES:
            while (address := _libc.malloc(size)) and address + size <= end:
                _libc.madvise(*_inside(address, size), mmap.MADV_DONTNEED)
                _libc.mprotect(*_inside(address, size), _NO_ACCESS)
                self._taken.append((address, size))
            _libc.free(address)

    def give_back(self, room: int) -> None:
        while self._taken and (room := room - self._taken[-1][1]) > 0:
            if _libc.mprotect(*_inside(*self._taken[-1]), mmap.PROT_READ | mmap.PROT_WRITE):
                return
            _libc.free(self._taken.pop()[0])


def _inside(address: int, size: int) -> tuple[int, int]:
    return address + -address % mmap.PAGESIZE, size - mmap.PAGESIZE
