"""A loader is a fork of the trial's process that prepares batches, and sends them in shared memory.

That memory has no name, so it needs no room in /dev/shm and is gone with its processes however they end.
"""

import gc
import io
import os
import pickle
import signal
import socket
import struct
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn, Self

import psutil
import torch
from torch import Tensor

from hpsearch.devices.transfer import bytes_of, is_plain
from hpsearch.memory import process
from hpsearch.protocol.channel import readable
from hpsearch.util.forking import stop_sharing_files

_ALIGNMENT = 64
_NICENESS = 5  # Where cores are short, the step comes first.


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


class Refusal(NamedTuple):
    """A loader sends this in place of an answer."""

    why: str


class Loader:
    """A loader answers questions in the order in which they were asked."""

    def __init__(self, answer: Callable[..., Any]) -> None:
        self._connection, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, warnings.catch_warnings(action="ignore"):  # Python warns of forking beside threads.
            self.pid = os.fork()
            if not self.pid:
                _serve(theirs, answer)

    def ask(self, *question: Any) -> None:
        with suppress(ConnectionError):  # A loader's death is noticed in `receive`.
            _send(self._connection, Parcel.of(question))

    def has_answer(self, timeout: float) -> bool:
        return readable(self._connection, timeout)

    def receive(self) -> Parcel | Refusal:
        """Return the next answer. Raise EOFError if the loader has died."""
        parcel = _receive(self._connection)
        return Refusal(parcel.outline[1:].decode()) if parcel.outline.startswith(b"!") else parcel

    def memory(self) -> int:
        """Return the bytes that the loader shares with no other process."""
        with suppress(psutil.Error):
            return int(psutil.Process(self.pid).memory_full_info().uss)
        return 0

    def end(self) -> None:
        self._connection.close()
        with suppress(ProcessLookupError, ChildProcessError):  # The task's own code may reap children.
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)


def _serve(connection: socket.socket, answer: Callable[..., Any]) -> NoReturn:
    try:
        process.limit_data(None)
        process.set_allocator(frugal=False)
        gc.freeze()  # Collecting would copy the trial's memory, and might free what is on a GPU.
        torch.set_num_threads(1)  # The trial's pool of threads does not survive the fork.
        os.nice(_NICENESS)
        stop_sharing_files(but=[connection.fileno()])
        while True:
            _send(connection, _reply(answer, _receive(connection).open()))
    finally:
        os._exit(0)


def _reply(answer: Callable[..., Any], question: tuple[Any, ...]) -> Parcel:
    try:
        if not isinstance(result := answer(*question), Refusal):
            return Parcel.of(result)
    except Exception as error:
        result = Refusal(f"one met {type(error).__name__}: {error}")
    return Parcel(b"!" + result.why.encode(), [])  # No pickle begins with "!".


def _send(connection: socket.socket, parcel: Parcel) -> None:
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


def _receive(connection: socket.socket) -> Parcel:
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
