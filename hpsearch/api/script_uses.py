"""This module finds what an object uses from its script, with digests that are the same from run to run.

A pickle's bytes are not: they hold line numbers, addresses and the order of sets.
"""

import argparse
import dataclasses
import dis
import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from hpsearch.api.held_data import PLAIN, digest_of_contents
from hpsearch.config.space import RANGE_METHODS

_EMPTY_CELL = CellType()


class Uses:
    """`digests` tell any two versions apart, and `boundless` ignores the bounds in calls of `suggest_*`."""

    def __init__(self, name: str, thing: Any) -> None:
        self._root, self._data = (name, thing), dict[int, tuple[Any, Any]]()
        self.modules: set[str] = set()
        self.boundless = self._walk(_without_bounds)
        self.digests = self._walk(lambda code: (code.co_code, code.co_names, code.co_consts))

    def _walk(self, parts_of_code: Callable[[CodeType], tuple[Any, ...]]) -> dict[str, str]:
        self.values: dict[str, Any] = {}
        self.contents: dict[str, str] = {}
        self._found: dict[str, str] = {}
        self._inside: set[int] = set()
        self._parts_of_code = parts_of_code
        self._name, thing = self._root  # This names the value that is being looked into.
        self._found[self._name] = digest(self._essence(thing))
        return self._found

    def _once(self, read: Callable[[Any], Any], data: Any) -> Any:
        """Data may be large, so both walks share one reading of it."""
        if id(data) not in self._data:
            self._data[id(data)] = data, read(data)
        return self._data[id(data)][1]

    def _essence(self, thing: Any) -> Any:
        if isinstance(thing, PLAIN):
            return repr(thing)
        if id(thing) in self._inside:
            return "itself"
        self._inside.add(id(thing))
        essence = digest([self._essence(part) for part in self._parts(thing)])
        self._inside.remove(id(thing))
        return essence

    def _parts(self, thing: Any) -> Iterator[Any]:
        if isinstance(thing, ModuleType):
            self.modules.add(thing.__name__)
        elif isinstance(thing, FunctionType | type) and _is_imported(thing):
            self.modules.add(thing.__module__)
            yield thing.__qualname__
        elif isinstance(thing, FunctionType):
            self._follow_names(thing.__code__, thing.__globals__)
            yield from (thing.__code__, thing.__defaults__, thing.__kwdefaults__)
            yield from (cell.cell_contents for cell in thing.__closure__ or () if cell != _EMPTY_CELL)
        elif isinstance(thing, CodeType):
            yield from self._parts_of_code(thing)
        elif isinstance(thing, type):
            own = vars(thing).items()
            yield from (
                thing.__bases__,
                {name: one for name, one in own if name[:2] != "__" or callable(one)},
            )
        elif inspect.ismethod(thing) or isinstance(thing, classmethod | staticmethod):
            yield from (thing.__func__, getattr(thing, "__self__", None))
        elif isinstance(thing, property | cached_property):
            yield thing.fget if isinstance(thing, property) else thing.func
        elif isinstance(thing, partial):
            yield from (thing.func, thing.args, thing.keywords)
        elif isinstance(thing, Mapping) and type(thing).__module__ in ("builtins", "collections"):
            yield from thing.items()
        elif isinstance(thing, list | tuple):
            yield from thing
        elif isinstance(thing, set | frozenset):
            yield from sorted(map(self._essence, thing))
        elif hasattr(thing, "__array__") and hasattr(thing, "shape"):  # NumPy, PyTorch or pandas made it.
            yield self._once(_content, thing)
        else:
            is_namespace = isinstance(thing, argparse.Namespace | SimpleNamespace)
            is_own = is_namespace or dataclasses.is_dataclass(thing) or not _is_imported(type(thing))
            if not is_own and (data := self._once(digest_of_contents, thing)):
                self.contents[self._name] = digest([self.contents.get(self._name), data])
            yield type(thing)
            yield getattr(thing, "__dict__", None) if is_own else None

    def _follow_names(self, code: CodeType, namespace: dict[str, Any]) -> None:
        if namespace.get("__name__") != "__main__":  # The digest of its file will do.
            self.modules.add(namespace.get("__name__", ""))
            return
        for step in dis.get_instructions(code):
            name = step.argval
            if step.opname == "IMPORT_NAME":
                self.modules.add(name)
            elif isinstance(name, CodeType):
                self._follow_names(name, namespace)
            elif (
                step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in namespace and name not in self.values
            ):
                self.values[name] = namespace[name]
                if not name.startswith("__"):
                    outer, self._name = self._name, name
                    self._found[name] = digest(self._essence(namespace[name]))
                    self._name = outer


def _is_imported(thing: FunctionType | type) -> bool:
    return thing.__module__ != "__main__" and "<" not in thing.__qualname__


def _content(array: Any) -> Any:
    try:
        numbers = np.asarray(array.detach().cpu() if hasattr(array, "detach") else array)
    except TypeError:  # NumPy lacks this type.
        return repr(array.shape)
    return numbers.tolist() if numbers.dtype.hasobject else hashlib.sha256(numbers.tobytes()).hexdigest()


def digest(essence: Any) -> str:
    return hashlib.sha256(repr(essence).encode()).hexdigest()[:16]


def _without_bounds(code: CodeType) -> tuple[Any, ...]:
    """Return the code's steps, but not the numbers between the name of a `suggest_*` method and its call."""
    steps, is_range = list[Any](), False
    for step in dis.get_instructions(code):
        is_constant = step.opcode in dis.hasconst
        value = code.co_consts[step.arg or 0] if is_constant else step.argval
        is_range = (is_range and "CALL" not in step.opname) or (
            step.opcode in dis.hasname and value in RANGE_METHODS
        )
        if is_range and type(value) in (int, float) and (is_constant or step.opname == "LOAD_SMALL_INT"):
            steps.append(None)
        elif step.opname != "EXTENDED_ARG":
            steps.append((step.opname, value if is_constant else (step.argrepr or step.arg)))
    return tuple(steps)
