"""A trial's processes send one another objects with tensors in shared memory.

That memory has no name, so it needs no room in /dev/shm and is gone with its processes however they end.
"""

import io
import os
import pickle
import socket
import struct
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from hpsearch.devices.transfer import bytes_of, is_plain
from hpsearch.memory import process

_ALIGNMENT = 64


class Parcel(NamedTuple):
    """A parcel holds any object, with its tensors kept apart so that they are not pickled."""

    outline: bytes
    tensors: list[Tensor]

    @classmethod
    def of(cls, content: Any) -> Self:
        packer = _Packer(outline := io.BytesIO())
        packer.found = {}
        packer.dump(content)
        return cls(outline.getvalue(), [tensor for _, tensor in packer.found.values()])

    def open(self) -> Any:
        unpacker = _Unpacker(io.BytesIO(self.outline))
        unpacker.tensors = self.tensors
        return unpacker.load()


class _Packer(pickle.Pickler):
    found: dict[int, tuple[int, Tensor]]  # This has each tensor and its place, by the tensor's identity.

    def persistent_id(self, value: Any) -> int | None:
        if not is_plain(value) or not value.is_cpu or value.requires_grad or not value.numel():
            return None
        return self.found.setdefault(id(value), (len(self.found), value))[0]


class _Unpacker(pickle.Unpickler):
    tensors: list[Tensor]

    def persistent_load(self, place: int) -> Tensor:
        return self.tensors[place]


def send(connection: socket.socket, parcel: Parcel) -> None:
    """Send a file that has the tensors' bytes and then their layouts, and say where the layouts start."""
    with process.file_in_memory() as file:
        layouts = []
        for tensor in parcel.tensors:
            dense = tensor if tensor.is_contiguous() else tensor.clone()  # A clone stays channels-last.
            layouts.append((file.tell(), dense.dtype, dense.shape, dense.stride()))
            file.write(bytes_of(dense).numpy().data)
            file.write(bytes(-dense.nbytes % _ALIGNMENT))
        size = file.tell()
        pickle.dump((parcel.outline, layouts), file)
        file.flush()
        socket.send_fds(connection, [struct.pack("q", size)], [file.fileno()])


def receive(connection: socket.socket) -> Parcel:
    """Return the next parcel. Raise EOFError if the other side is gone."""
    try:
        message, (descriptor,), *_ = socket.recv_fds(connection, 8, 1)
    except (ConnectionError, ValueError):
        raise EOFError from None
    with os.fdopen(descriptor, "rb") as file:
        size = file.seek(*struct.unpack("q", message))
        outline, layouts = pickle.load(file)
        if not layouts:
            return Parcel(outline, [])
        memory = torch.UntypedStorage.from_file(f"/dev/fd/{descriptor}", True, size)
    tensors = [
        torch.empty(0, dtype=dtype).set_(
            memory[start : start + shape.numel() * dtype.itemsize], 0, shape, strides
        )
        for start, dtype, shape, strides in layouts
    ]
    return Parcel(outline, tensors)
