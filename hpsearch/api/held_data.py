"""This module digests the data that a library's object holds, alike in every run of a script.

An object such as a logger or a tracker's client also holds times, addresses and ids. So arrays count
wherever they are, and plain values only inside a collection, such as a dataset or a `DataLoader`.
"""

import copyreg
import pickle
import random
from collections import UserDict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from xxhash import xxh3_64

PLAIN = bool | int | float | complex | str | bytes | range | PurePath | np.generic | None
_CODE = type | ModuleType | FunctionType | BuiltinFunctionType | MethodType
_GENERATORS = random.Random | np.random.RandomState | np.random.Generator


def digest_of_contents(thing: Any) -> str:
    """Return "" if the object holds no data."""
    digest, is_empty = xxh3_64(), True
    for part in _data(thing):
        digest.update(part)
        is_empty = False
    return "" if is_empty else digest.hexdigest()


def _data(root: Any) -> Iterator[Any]:
    pending, seen = [(root, False)], {}
    while pending:
        thing, is_data = pending.pop()
        if isinstance(thing, PLAIN):
            yield from [repr(thing).encode()] if is_data else ()
        elif id(thing) not in seen and not isinstance(thing, _CODE | _GENERATORS):
            seen[id(thing)] = thing  # This keeps its id from being used again.
            if isinstance(thing, bytearray | pickle.PickleBuffer):
                yield thing.raw() if isinstance(thing, pickle.PickleBuffer) else thing
            else:
                is_data = is_data or _is_collection(thing)
                pending += [(part, is_data) for part in _parts(thing)]


def _is_collection(thing: Any) -> bool:
    kind = type(thing)
    is_sized = hasattr(kind, "__len__") or hasattr(kind, "shape")
    has_items = hasattr(kind, "__getitem__") or hasattr(kind, "__iter__")
    is_plumbing = isinstance(thing, Mapping | list | tuple | set | frozenset) and not isinstance(
        thing, UserDict
    )
    return is_sized and has_items and not is_plumbing


def _parts(thing: Any) -> list[Any]:
    """Return what a pickle of the object would hold."""
    if isinstance(thing, set | frozenset):
        return sorted((item for item in thing if isinstance(item, PLAIN)), key=repr)
    if isinstance(thing, list | tuple | dict):
        return [*thing, *thing.values()] if isinstance(thing, dict) else list(thing)
    with suppress(Exception):  # What cannot be pickled is named when the whole is.
        if hasattr(thing, "requires_grad"):
            return _values_of_a_tensor(thing)
        if type(thing).__name__ == "Generator":  # This is PyTorch's, whose module is not imported here.
            return []
        reducer = copyreg.dispatch_table.get(type(thing))
        parts = (reducer(thing) if reducer else thing.__reduce_ex__(5))[1:]
        return [list(part) if isinstance(part, Iterator) else part for part in parts]
    return []


def _values_of_a_tensor(tensor: Any) -> list[Any]:
    """Weights that will be trained are drawn anew in every run, and are no data."""
    if tensor.requires_grad:
        return []
    dense = tensor.cpu().to_dense()
    return [(dense.float() if dense.is_floating_point() and dense.itemsize < 4 else dense).numpy()]
