"""This module inspects a task's objects, to see whether a batch depends only on its examples and seeds."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpsearch.devices.transfer import is_plain

_PLAIN = bool | int | float | str | bytes | np.generic | None
_SAMPLE = 4096  # About this many of each tensor's values are compared.


class State:
    """This notes some objects' nearest attributes and collections' lengths. It is quick, not thorough."""

    def __init__(self, *roots: Any, others: Callable[[], list[Any]] = list) -> None:
        self._roots, self._others = roots, others
        self._parts = self._look()

    def has_changed(self) -> bool:
        now = self._look()
        return len(now) != len(self._parts) or any(
            one is not other and not (isinstance(one, _PLAIN) and type(one) is type(other) and one == other)
            for one, other in zip(now, self._parts, strict=True)
        )

    def _look(self) -> list[Any]:
        roots = (*self._roots, *self._others())
        parts = (part for root in roots for part in itertools.islice(_parts([root], widest=16), 200))
        return [
            one
            for part in parts
            for one in ((part, part._version) if is_plain(part) and not part.is_inference() else (part,))
        ]


def globals_of(kind: type) -> dict[str, Any]:
    """Find a class's globals through its methods, since a class that a script handed over has no module."""
    methods = (value for base in kind.__mro__ for value in vars(base).values())
    return next((method.__globals__ for method in methods if isinstance(method, FunctionType)), {})


@contextmanager
def noting_reads(thing: Any, names: set[str]) -> Iterator[None]:
    """Within this, add the name of each attribute that is read from `thing` to `names`."""
    kind: Any = type(thing)
    inherited = kind.__getattribute__

    def noted(self: Any, name: str) -> Any:
        names.add(name)
        return inherited(self, name)

    kind.__getattribute__ = noted
    try:
        yield
    finally:
        kind.__getattribute__ = inherited


def summary(batch: Any) -> list[Any]:
    """Return the batch's plain values, and a sample of each of its arrays."""
    found: list[Any] = []
    for part in itertools.islice(_parts([batch], widest=_SAMPLE), _SAMPLE):
        if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
            part = torch.tensor(part.flat[:: part.size // _SAMPLE | 1].astype(np.float64))
        if isinstance(part, Tensor) and part.layout == torch.strided and not part.is_nested:
            found += [tuple(part.shape), part.detach().flatten()[:: part.numel() // _SAMPLE | 1].clone()]
        else:
            found.append(repr(part) if isinstance(part, _PLAIN) else type(part))
    return found


def alike(one: list[Any], other: list[Any]) -> bool:
    """Return whether two summaries agree except for rounding, which differs as a loader has one thread."""

    def same(a: Any, b: Any) -> bool:
        if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
            return type(a) is type(b) and a == b
        inexact = a.is_floating_point() and (a.shape, a.dtype) == (b.shape, b.dtype)
        return torch.allclose(a, b, 1e-3, 1e-5, equal_nan=True) if inexact else torch.equal(a, b)

    return len(one) == len(other) and all(map(same, one, other))


def _parts(roots: Any, widest: int) -> Iterator[Any]:
    """Yield, breadth first, each collection's length and each value that we do not look inside."""
    pending, seen = deque(roots), set()
    while pending:
        value = pending.popleft()
        if isinstance(value, _PLAIN | Tensor | np.ndarray | type | ModuleType | FunctionType | MethodType):
            yield value
        elif isinstance(value, list | tuple | set | deque | dict):
            yield len(value)
            pending += () if len(value) > widest else value.values() if isinstance(value, dict) else value
        elif id(value) not in seen:
            seen.add(id(value))
            slots = [field.name for field in fields(value)] if is_dataclass(value) else []
            inside = getattr(value, "__dict__", None) or {name: getattr(value, name, None) for name in slots}
            pending += inside.values()
            yield len(inside) if inside else value
