"""This module pickles a task's own values, to save them and to make marks that show when one has changed.

An object that every process makes for itself is pickled as its path. Tensors are kept apart.
"""

import io
import itertools
import pickle
import weakref
from collections import deque
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import torch
from torch import Tensor, nn
from xxhash import xxh3_64

from hpsearch.devices.transfer import is_plain
from hpsearch.training.saving import tensors

Path = tuple[str, ...]

PLAIN = (bool, int, float, str, type(None))
_MOST_BYTES, _MOST_VALUES = 2**20, 4096  # Of anything larger, a mark covers only a sample.


class Mark(NamedTuple):
    digest: object
    is_small: bool = True
    has_tensors: bool = False


class RebuiltObjects:
    """This holds the objects that every process makes for itself. It keeps no tensor alive."""

    def __init__(self) -> None:
        self.tensors: weakref.WeakValueDictionary[Path, Tensor] = weakref.WeakValueDictionary()
        self._others: dict[Path, Any] = {}
        self._paths: dict[int, Path] = {}

    def add(self, path: Path, value: Any) -> None:
        (self.tensors if isinstance(value, Tensor) else self._others)[path] = value
        self._paths[id(value)] = path

    def at(self, path: Path) -> Any:
        return self._others[path] if path in self._others else self.tensors.get(path)

    def path_of(self, value: Any) -> Path | None:
        path = self._paths.get(id(value))
        return path if path and self.at(path) is value else None


def mark(value: Any, known: RebuiltObjects, most_items: int) -> Mark | None:
    """Return the value's mark, or None if it cannot be pickled, like a file or a client."""
    if isinstance(value, PLAIN) or known.path_of(value):
        return Mark(known.path_of(value) or repr(value))
    marker = _Marker(known, most_items)
    try:
        with suppress(_Enough):
            marker.dump(value)
    except Exception:
        return None
    return Mark(marker.digest.intdigest(), marker.size < _MOST_BYTES, marker.has_tensors)


def packed(value: Any, known: RebuiltObjects) -> dict[str, Any]:
    packer = _Packer(file := io.BytesIO(), known)
    packer.dump(value)
    outline = torch.frombuffer(bytearray(file.getvalue()), dtype=torch.uint8)
    return {"pickle": outline, "tensors": [tensor.detach() for _, tensor in packer.found.values()]}


def unpacked(parts: dict[str, Any], known: RebuiltObjects) -> Any:
    return _Unpacker(parts, known).load()


class _Enough(Exception):
    pass


class _Marker(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, known: RebuiltObjects, most_items: int) -> None:
        self._known, self._most_items = known, most_items
        self.digest, self.size, self._written, self.has_tensors = xxh3_64(), 0, 0, False
        super().__init__(SimpleNamespace(write=self._write))

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, PLAIN):
            return None
        if path := self._known.path_of(value):
            return repr(path)
        if is_plain(value) or isinstance(value, np.ndarray):
            self.size, self.has_tensors = self.size + value.nbytes, True
            return _sample(value)
        if isinstance(value, list | tuple | deque | dict | set) and len(value) > self._most_items:
            self.size += _MOST_BYTES
            items = value.items() if isinstance(value, dict) else value
            return [len(value), *itertools.islice(items, 0, None, len(value) // self._most_items + 1)]
        return None

    def _write(self, content: Any) -> None:
        self.digest.update(content)
        self.size, self._written = self.size + (size := memoryview(content).nbytes), self._written + size
        if self._written > _MOST_BYTES:
            raise _Enough


def _sample(values: Any) -> str:
    count = values.size if isinstance(values, np.ndarray) else values.numel()
    stride = 1 if values.nbytes <= _MOST_BYTES else count // _MOST_VALUES | 1
    if isinstance(values, np.ndarray):
        content: Any = pickle.dumps(values.flat[::stride])
    else:
        content = tensors.content(values.detach().flatten()[::stride]).data if count else b""
    return f"{tuple(values.shape)} {xxh3_64(content).hexdigest()}"


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, known: RebuiltObjects) -> None:
        super().__init__(file)
        self._known, self.found = known, dict[int, tuple[int, Tensor]]()

    def persistent_id(self, value: Any) -> Any:
        if not is_plain(value) or self._known.path_of(value):
            return self._known.path_of(value)
        place, _ = self.found.setdefault(id(value), (len(self.found), value))
        return [place, value.is_cuda, value.requires_grad and value.is_leaf, isinstance(value, nn.Parameter)]


class _Unpacker(pickle.Unpickler):
    def __init__(self, parts: dict[str, Any], known: RebuiltObjects) -> None:
        super().__init__(io.BytesIO(tensors.content(parts["pickle"]).tobytes()))
        self._tensors, self._known, self._made = parts["tensors"], known, dict[int, Tensor]()

    def persistent_load(self, reference: Any) -> Any:
        if isinstance(reference, tuple):
            return self._known.at(reference)
        place, was_on_a_gpu, trains, is_parameter = reference
        if place not in self._made:
            device = "cuda" if was_on_a_gpu and torch.cuda.is_available() else "cpu"
            tensor = self._tensors[place].to(device, copy=True)
            self._made[place] = (
                nn.Parameter(tensor, trains) if is_parameter else tensor.requires_grad_(trains)
            )
        return self._made[place]
