"""Keeping tensors one level down until they are needed: outside the limit, and within the free disk.

Every file here has no name, so it is gone with its process however that ends.
"""

import math
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeGuard

import torch
from torch import Tensor

from hpsearch.util.files import is_disk_full
from hpsearch.util.units import MB, format_size

Fetch = Callable[[], Tensor]
Put = Callable[[Tensor], Fetch]
"""Takes a row of bytes, and returns the function that brings them back."""

SMALLEST = 2**16  # bytes; less is not worth the trip


class NoRoomToSpill(MemoryError):
    pass


def reserve(descriptor: int, size: int, folder: Path, spare: int) -> None:
    """Grow a file in `folder` to `size`, leaving `spare` bytes of the disk for checkpoints."""
    if (more := size - os.fstat(descriptor).st_size) <= 0:
        return
    refusal = NoRoomToSpill(f"the disk of {folder} has no room to spill {format_size(size)}")
    if more > shutil.disk_usage(folder).free - spare:
        raise refusal
    try:
        os.posix_fallocate(descriptor, size - more, more)  # a full disk would kill a writer to a mapping
    except OSError as error:
        raise (refusal if is_disk_full(error) else error) from None


def zeros(shape: Sequence[int], dtype: torch.dtype, folder: Path, spare: int = 0) -> Tensor:
    """A CPU tensor that lies in a file unless it is small. The system pages it in and out."""
    count = math.prod(shape)
    if count * dtype.itemsize < SMALLEST or sys.platform != "linux":  # no other system has our limit
        return torch.zeros(tuple(shape), dtype=dtype)
    with tempfile.TemporaryFile(dir=folder) as file:
        reserve(file.fileno(), count * dtype.itemsize, folder, spare)
        return torch.from_file(f"/dev/fd/{file.fileno()}", True, count, dtype=dtype).view(tuple(shape))


def spare_disk(weights: int) -> int:
    """For three checkpoints with an optimizer's state, three best epochs, and the database."""
    return 12 * weights + 64 * MB


@contextmanager
def activations(put: Put, resident: Iterable[Tensor]) -> Iterator[None]:
    """Spill what autograd saves for the backward pass, but for views of tensors that stay anyway."""
    stays = {tensor.untyped_storage() for tensor in resident if is_plain(tensor)}
    # Several operations often save the same tensor.
    spilled: weakref.WeakKeyDictionary[Any, dict[tuple[int, ...], _Spilled]] = weakref.WeakKeyDictionary()

    def pack(tensor: Tensor) -> Fetch:
        if not is_plain(tensor) or tensor.nbytes < SMALLEST or tensor.untyped_storage() in stays:
            kept = tensor.detach()  # the tensor itself would make a cycle with its graph
            return lambda: kept
        storage, shape, strides, dtype = tensor.untyped_storage(), tensor.shape, tensor.stride(), tensor.dtype
        start, stop = _span(tensor)
        known = spilled.setdefault(storage, {})
        if (key := (start, stop, tensor._version)) not in known:
            known[key] = _Spilled(put(tensor.new_empty(0, dtype=torch.uint8).set_(storage)[start:stop]))
        part, offset = known[key], tensor.storage_offset() - start // dtype.itemsize
        # With the same strides, the backward pass takes the same kernels and rounds alike.
        return lambda: part.fetch().view(dtype).as_strided(shape, strides, offset)

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda fetch: fetch()):
        yield


class _Spilled:
    """Bytes that are brought back once for all who need them at the same time."""

    def __init__(self, fetch: Fetch) -> None:
        self._fetch = fetch
        self._back: Callable[[], torch.UntypedStorage | None] = lambda: None

    def fetch(self) -> Tensor:
        if (storage := self._back()) is not None:
            return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
        content = self._fetch()
        self._back = weakref.ref(content.untyped_storage())
        return content


def is_plain(value: object) -> TypeGuard[Tensor]:
    """Whether it is a tensor whose bytes and strides say all about it."""
    if not isinstance(value, Tensor) or type(value) not in (Tensor, torch.nn.Parameter):
        return False
    unusual = value.is_nested or value.is_quantized or value.is_conj() or value.is_neg()
    return value.layout == torch.strided and not unusual


def _span(tensor: Tensor) -> tuple[int, int]:
    """The bytes of its storage that it lies in: all, if that is not much more, for its siblings' sake."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    start, whole = int(tensor.storage_offset()) * tensor.itemsize, tensor.untyped_storage().nbytes()
    length = (last + 1) * tensor.itemsize
    return (0, whole - whole % tensor.itemsize) if 2 * length > whole else (start, start + length)
