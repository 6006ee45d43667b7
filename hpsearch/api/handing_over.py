"""This module gives a study the functions, classes and objects of a running script or notebook.

Each is pickled into the work folder, with all that it uses, and is from then on named like code in a file.
"""

import argparse
import dataclasses
import dis
import hashlib
import inspect
import sys
import uuid
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np

from hpsearch.api.held_data import PLAIN, digest_of_contents
from hpsearch.config import references
from hpsearch.errors import InputError
from hpsearch.util.files import replacing

KEYS = ("task", "objective", "sampler", "pruner")  # These keys of a study may hold an object.


def name_of(thing: Any) -> str:
    while isinstance(thing, partial):
        thing = thing.func
    name: str = getattr(thing, "__name__", type(thing).__name__)
    return name if name.isidentifier() else "objective"


def reference_to(key: str, thing: Any, folder: Path) -> str:
    name, is_for_trials = name_of(thing), key in ("task", "objective")
    uses = _Uses(name, thing if is_for_trials else None)
    header = references.Header(
        python=sys.implementation.cache_tag,
        path=[str(Path(entry).absolute()) for entry in sys.path],
        modules=sorted(uses.modules),
        digests=uses.digests,
        contents=uses.contents,
    )
    # A run that is refused for changed code must leave the study's own file as it is.
    version = (
        _digest(sorted([*uses.digests.items(), *uses.contents.items()]))
        if is_for_trials
        else uuid.uuid4().hex
    )
    path = folder / version / f"{key}{references.PICKLED}"
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(header.model_dump_json().encode() + b"\n")
        try:
            cloudpickle.dump(thing, file)
        except OSError:
            raise
        except Exception as error:
            culprits = [used for used, value in uses.values.items() if used != name and not _pickles(value)]
            cause = f"{culprits[-1]}, which it uses," if culprits else "it"
            raise InputError(
                f"{key}: {name} must be sent to other processes, but {cause} cannot be pickled ({error}); "
                "make such things inside the function"
            ) from None
    if not is_for_trials:
        references.handed_over[f"{path}:{name}"] = thing
    return f"{path}:{name}"


class _Uses:
    """This finds what an object uses from the script, with digests that are the same from run to run.

    A pickle's bytes are not: they hold line numbers, addresses and the order of sets.
    """

    def __init__(self, name: str, thing: Any) -> None:
        self.modules: set[str] = set()
        self.values: dict[str, Any] = {}
        self.digests: dict[str, str] = {}
        self.contents: dict[str, str] = {}
        self._inside: set[int] = set()
        self._name = name  # This names the value that is being looked into.
        self.digests[name] = _digest(self._essence(thing))

    def _essence(self, thing: Any) -> Any:
        if isinstance(thing, PLAIN):
            return repr(thing)
        if id(thing) in self._inside:
            return "itself"
        self._inside.add(id(thing))
        essence = _digest([self._essence(part) for part in self._parts(thing)])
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
            yield from (thing.co_code, thing.co_names, thing.co_consts)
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
            yield _content(thing)
        else:
            is_namespace = isinstance(thing, argparse.Namespace | SimpleNamespace)
            is_own = is_namespace or dataclasses.is_dataclass(thing) or not _is_imported(type(thing))
            if not is_own and (data := digest_of_contents(thing)):
                self.contents[self._name] = _digest([self.contents.get(self._name), data])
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
                    self.digests[name] = _digest(self._essence(namespace[name]))
                    self._name = outer


_EMPTY_CELL = CellType()


def _is_imported(thing: FunctionType | type) -> bool:
    return thing.__module__ != "__main__" and "<" not in thing.__qualname__


def _content(array: Any) -> Any:
    try:
        numbers = np.asarray(array.detach().cpu() if hasattr(array, "detach") else array)
    except TypeError:  # NumPy lacks this type.
        return repr(array.shape)
    return numbers.tolist() if numbers.dtype.hasobject else hashlib.sha256(numbers.tobytes()).hexdigest()


def _digest(essence: Any) -> str:
    return hashlib.sha256(repr(essence).encode()).hexdigest()[:16]


def _pickles(thing: Any) -> bool:
    try:
        cloudpickle.dumps(thing)
    except Exception:
        return False
    return True
