"""A CPU's level down: files, for a micro-batch's activations and for an optimizer's state."""

import mmap
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.overrides import TorchFunctionMode

from hpsearch.training import spill
from hpsearch.training.spill import Fetch, Put


class Activations:
    """Micro-batches take turns in one file, since writing over its pages is faster than getting new ones."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()

    @contextmanager
    def rows(self, spare: int) -> Iterator[Put]:
        """Write rows of bytes one after another, from the file's start."""
        if self._mappings:  # a saved tensor lives on, perhaps as a gradient, and must not be written over
            self._leave_file()
        file = self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        end = 0

        def put(content: Tensor) -> Fetch:
            nonlocal end
            start, view, written = end, content.numpy().data, 0
            end += -(-len(view) // mmap.ALLOCATIONGRANULARITY) * mmap.ALLOCATIONGRANULARITY
            spill.reserve(file.fileno(), end, self._folder, spare)
            while written < len(view):  # one call writes at most 2 GB
                written += os.pwrite(file.fileno(), view[written:], start + written)
            return partial(self._mapped, file, start, len(view))

        try:
            yield put
        except spill.NoRoomToSpill:
            self._leave_file()
            raise

    def _mapped(self, file: IO[bytes], start: int, size: int) -> Tensor:
        """Reading it would take the time, and the memory, of a second copy."""
        pages = mmap.mmap(file.fileno(), size, mmap.MAP_SHARED | mmap.MAP_POPULATE, offset=start)
        self._mappings.add(pages)
        return torch.frombuffer(pages, dtype=torch.uint8)

    def _leave_file(self) -> None:
        """It is gone once nothing maps it."""
        if self._file is not None:
            self._file.close()
        self._file = None
        self._mappings.clear()


@contextmanager
def optimizer_state(optimizer: Optimizer, folder: Path, spare: int) -> Iterator[None]:
    """Map its tensors from files. The optimizer cannot tell, so any makes the same updates as ever."""
    in_file = partial(_zeros_like, folder=folder, spare=spare)
    _move_state(optimizer, in_file)
    with nullcontext() if any(optimizer.state.values()) else _MakeInFiles(in_file):
        yield
    _move_state(optimizer, in_file)


def _move_state(optimizer: Optimizer, in_file: Callable[[Tensor], Tensor]) -> None:
    for state in optimizer.state.values():
        for key, value in state.items() if isinstance(state, dict) else ():
            if _is_worth_a_file(value) and not value.untyped_storage().filename:
                state[key] = in_file(value).copy_(value)


class _MakeInFiles(TorchFunctionMode):
    """An optimizer makes all of its state in its first step, where there is no room for that."""

    def __init__(self, in_file: Callable[[Tensor], Tensor]) -> None:
        self._in_file = in_file

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if args and _is_worth_a_file(args[0]) and (kwargs or {}).keys() <= {"memory_format"}:
            if func in (torch.zeros_like, torch.empty_like):
                return self._in_file(args[0])
            if func in (torch.ones_like, torch.full_like):
                return self._in_file(args[0]).fill_(args[1] if args[1:] else 1)
            if func in (torch.clone, Tensor.clone):
                return self._in_file(args[0]).copy_(args[0].detach())
        return func(*args, **(kwargs or {}))


def _is_worth_a_file(value: object) -> bool:
    return spill.is_plain(value) and value.nbytes >= spill.SMALLEST


def _zeros_like(tensor: Tensor, folder: Path, spare: int) -> Tensor:
    strides = torch.empty_like(tensor, device="meta").stride()
    return spill.zeros(tensor.shape, tensor.dtype, folder, spare).as_strided(tensor.shape, strides)
