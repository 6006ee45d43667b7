"""This module cuts a script's task down to what predicting needs, since the rest may be private.

It changes the script's classes and functions in place, so it is only for a process that is about to end.
"""

import dis
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from hpsearch.tasks.task import Task

_FOR_TRAINING = {
    *("prepare", "facts", "space", "examples_per_epoch", "datasets", "join", "test_set", "export"),
    *("optimizer", "learning_rate_scheduler", "on_start", "on_update", "on_validation", "on_end"),
}
_SECRET = re.compile("TOKEN|KEY|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_WHOLE, _EMPTY = ("whole", None), CellType()


class Needs:
    """This finds the code that an exported task may run: its predicting methods, and all that they name."""

    def __init__(self, kind: type[Task], first: set[str] | None = None) -> None:
        self._bases = [
            base for base in kind.__mro__ if not base.__module__.startswith(("hpsearch", "builtins"))
        ]
        self.names = (set(vars(Task)) - _FOR_TRAINING if first is None else first) | {"__init__"}
        self.texts: set[Any] = set()  # These constants may be keys of [options].
        self._functions: list[FunctionType] = []
        # This records how each global name is used.
        self._uses: defaultdict[str, set[tuple[str, Any]]] = defaultdict(set)
        self._seen: dict[int, Any] = {}
        self._follow_members()

    def prune(self) -> None:
        for base in self._bases:
            for name in [name for name in vars(base) if name[:2] != "__" and name not in self.names]:
                if base.__module__ == "__main__" and not name.startswith("_abc"):
                    delattr(base, name)
        own = [function for function in self._functions if function.__globals__.get("__name__") == "__main__"]
        for function in own:
            function.__code__ = _without_folders(function.__code__)
        for names in {id(function.__globals__): function.__globals__ for function in own}.values():
            if "__file__" in names:
                names["__file__"] = Path(names["__file__"]).name
            for name in names.keys() & self._uses.keys():
                names[name] = _used_part(names[name], self._uses[name])

    def _follow_members(self) -> None:
        while members := [
            value
            for base in self._bases
            for name, value in vars(base).items()
            if (name in self.names or (name[:2] == "__" and callable(value))) and id(value) not in self._seen
        ]:
            for member in members:
                self._follow(member)

    def _follow(self, thing: Any) -> None:
        if id(thing) in self._seen:
            return
        self._seen[id(thing)] = thing
        if not isinstance(thing, ModuleType) and not any(thing is base for base in self._bases):
            for part in self._parts(thing):
                self._follow(part)

    def _parts(self, thing: Any) -> Iterator[Any]:
        modules = {"__main__", *(base.__module__ for base in self._bases)}
        if isinstance(thing, FunctionType):
            yield from (cell.cell_contents for cell in thing.__closure__ or () if cell != _EMPTY)
            if thing.__globals__.get("__name__") in modules:
                self._functions.append(thing)
                yield from (thing.__globals__.get(name) for name in list(self._read(thing.__code__)))
                yield from (thing.__defaults__, thing.__kwdefaults__)
        elif isinstance(thing, property | cached_property | classmethod | staticmethod | partial):
            yield from (getattr(thing, name, None) for name in ("fget", "fset", "func", "__func__"))
        elif isinstance(thing, list | tuple | dict) and len(thing) <= 100:
            yield from thing.values() if isinstance(thing, dict) else thing
        elif isinstance(thing, type):
            yield from (*thing.__bases__, *vars(thing).values()) if thing.__module__ in modules else ()
        elif type(thing).__module__ in modules:
            yield from (type(thing), getattr(thing, "__dict__", None))

    def _read(self, code: CodeType) -> Iterator[str]:
        """Note what the code uses, and yield the global names among that."""
        self.names |= {*code.co_names, *(text for text in code.co_consts if isinstance(text, str))}
        self.texts |= {text for text in (*code.co_consts, *code.co_names) if isinstance(text, str)}
        steps = [
            step for step in dis.get_instructions(code) if step.opname not in ("EXTENDED_ARG", "PRECALL")
        ]
        for place, (step, following) in enumerate(pairwise(steps)):
            if isinstance(step.argval, CodeType):
                yield from self._read(step.argval)
            elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                self._uses[step.argval].add(_use(steps[place - 1], following, steps[place + 2 : place + 3]))
                yield step.argval


def needed_options(kind: type[Task], options: dict[str, Any]) -> dict[str, Any]:
    """Return the options without those that only training names, or none if predicting reads none."""
    predicting, training = Needs(kind), Needs(kind, set(_FOR_TRAINING))
    private = training.texts - predicting.texts if {"options", "study"} & predicting.texts else options.keys()
    return {key: value for key, value in options.items() if key not in private}


def _use(before: dis.Instruction, after: dis.Instruction, then: list[dis.Instruction]) -> tuple[str, Any]:
    last = then[0] if then else after
    if after.opname == "LOAD_ATTR":
        return "attribute", after.argval
    if after.opname == "LOAD_CONST" and (last.opname == "BINARY_SUBSCR" or last.argrepr == "[]"):
        return "item", after.argval
    return ("length", None) if (before.argval, after.opname, after.arg) == ("len", "CALL", 1) else _WHOLE


def _used_part(value: Any, uses: set[tuple[str, Any]]) -> Any:
    """Return only the part of the value that uses like `X.shape`, `config["width"]` or `len(rows)` need."""
    if secrets := [name for name, text in os.environ.items() if _is_a_secret(value, name, text)]:
        return _FromTheEnvironment(secrets[0])
    kinds, keys = {kind for kind, _ in uses}, [key for _, key in uses]
    if kinds == {"length"} and hasattr(value, "__len__"):
        return range(len(value))
    if kinds == {"item"} and type(value) is dict:
        return {key: value[key] for key in keys if key in value}
    if kinds == {"attribute"} and not isinstance(value, ModuleType | type):
        parts = {key: getattr(value, key, getattr) for key in keys}
        return value if any(map(callable, parts.values())) else SimpleNamespace(**parts)
    return value


def _is_a_secret(value: Any, name: str, text: str) -> bool:
    return isinstance(value, str) and len(text) >= 8 and value == text and bool(_SECRET.search(name))


class _FromTheEnvironment:
    """This unpickles as the variable's value in the environment of whoever opens the model, or as None."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return os.getenv, (self._name,)


def _without_folders(code: CodeType) -> CodeType:
    constants = tuple(_without_folders(one) if isinstance(one, CodeType) else one for one in code.co_consts)
    return code.replace(co_filename=Path(code.co_filename).name, co_consts=constants)
