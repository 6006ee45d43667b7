"""A group joins a task's processes, one for each device: by NCCL on GPUs, and by gloo on the CPU.

It is not PyTorch's default group, since libraries in the task would then begin to distribute by themselves.
"""

import os
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor

from hpsearch.devices import parcels
from hpsearch.memory.oom import classify
from hpsearch.protocol.jobs import Device
from hpsearch.util.units import MB

_LARGEST_BUCKET, _BUCKET_SHARE = 32 * MB, 32  # Tensors travel in buckets, of at most this part of the limit.
_NEVER = timedelta(days=7)  # The worker notices a hang, by `hang_timeout`.
_NOTICE_SECONDS = 10


class Group:
    """Rank 0 leads, and has a line to each other rank. Each of those has one, to the leader."""

    def __init__(self, rank: int, device: Device, lines: list[socket.socket], meeting_file: str) -> None:
        self.rank, self.size, self.lines = rank, device.ranks, lines
        self._device, self._meeting_file = device, meeting_file
        self._bucket = min(device.capacity // _BUCKET_SHARE, _LARGEST_BUCKET)
        self._backend: Any = None

    def connect(self) -> None:
        """Meet the others. This makes the backend's threads and buffers, so call it before any limit."""
        distributed: Any = torch.distributed
        store = distributed.FileStore(self._meeting_file, self.size)
        store.set_timeout(_NEVER)
        with _until_the_cause_is_known():
            if self._device.kind == "cuda":
                os.environ["NCCL_SOCKET_IFNAME"] = "lo"  # No other host has any business with the ranks.
                kind, options = distributed.ProcessGroupNCCL, distributed.ProcessGroupNCCL.Options()
            else:
                kind, options = distributed.ProcessGroupGloo, distributed.ProcessGroupGloo._Options()
                options._devices, options._threads = [kind.create_device(hostname="127.0.0.1")], 1
            options._timeout = _NEVER
            self._backend = kind(store, self.rank, self.size, options)
        first = [torch.ones(self._bucket // 4, device=self._device.kind)]
        self.broadcast(first)
        self.add_up(first)

    def send(self, message: Any) -> None:
        """Send any object down every line."""
        parcel = parcels.Parcel.of(message)
        with _until_the_cause_is_known():
            for line in self.lines:
                parcels.send(line, parcel)

    def receive(self, line: socket.socket) -> Any:
        with _until_the_cause_is_known():
            parcel = parcels.receive(line)
        return parcel.open()

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Give the others' tensors the values of the leader's."""
        self._exchange(tensors, lambda flat: self._backend.broadcast([flat.view(torch.uint8)]), self.rank > 0)

    def add_up(self, tensors: Iterable[Tensor]) -> None:
        """Add the others' tensors to the leader's."""
        real = (torch.view_as_real(tensor) if tensor.is_complex() else tensor for tensor in tensors)
        self._exchange(real, lambda flat: self._backend.reduce([flat]), self.rank == 0)

    def dismiss(self) -> None:
        self.lines = []  # Their watchers then end the other ranks.

    @torch.no_grad()
    def _exchange(self, tensors: Iterable[Tensor], collective: Callable[[Tensor], Any], takes: bool) -> None:
        """Go through copies, which are few and dense, and which a pager sees being made."""
        for bucket in _buckets(tensors, self._bucket):
            flat = torch.cat([piece.reshape(-1) for piece in bucket])
            with _until_the_cause_is_known():
                collective(flat).wait()
            if takes:
                parts = flat.split_with_sizes([piece.numel() for piece in bucket])
                shaped = [part.view(piece.shape) for part, piece in zip(parts, bucket, strict=True)]
                torch._foreach_copy_(bucket, shaped)


def _buckets(tensors: Iterable[Tensor], most: int) -> Iterator[list[Tensor]]:
    """Yield lists of tensors of one type and about `most` bytes. A larger tensor is cut into rows."""
    filling, sizes = defaultdict[torch.dtype, list[Tensor]](list), defaultdict[torch.dtype, int](int)
    for tensor in filter(Tensor.numel, tensors):
        rows = max(len(tensor) * most // tensor.nbytes, 1) if tensor.nbytes > most else 0
        for piece in tensor.tensor_split(-(-len(tensor) // rows)) if rows else [tensor]:
            if sizes[kind := piece.dtype] and sizes[kind] + piece.nbytes > most:
                yield filling.pop(kind)
                sizes[kind] = 0
            filling[kind].append(piece)
            sizes[kind] += piece.nbytes
    yield from filling.values()


@contextmanager
def _until_the_cause_is_known() -> Iterator[None]:
    """Hold back an error that another rank's end may have caused, so that its watcher tells the cause."""
    try:
        yield
    except (RuntimeError, EOFError, ConnectionError) as error:
        time.sleep(0 if classify(error) else _NOTICE_SECONDS)
        raise
