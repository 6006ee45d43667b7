"""This module saves the attributes that training changes in a task, in its model and in its datasets.

Each has a path, such as `task.schedule.count`. What differs from its first mark is saved. A new process
builds the same objects again, and those take it back in place, so that all references to them stay true.
"""

import copy
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from types import FunctionType, GeneratorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from hpsearch.errors import InputError
from hpsearch.tasks.task import Task
from hpsearch.training.feeding.purity import globals_of
from hpsearch.training.saving.marks import PLAIN, Mark, Path, RebuiltObjects, mark, packed, unpacked

_CODE = type | ModuleType | FunctionType | MethodType
_VALUES = "data"  # This stands in a path for a tensor's values.
_OF_A_MODULE = ("_modules", "_parameters", "_buffers")
_NO_STATE = {*vars(nn.Module()), "_logged", "progress", "forward"} - {*_OF_A_MODULE}
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_MOST_ITEMS, _FEW_ITEMS = 1000, 16  # A mark covers this many of a collection's items, or a few in a dataset.


class _Attribute(NamedTuple):
    value: Any
    mark: Mark | None


class OwnState:
    def __init__(
        self, task: Task, datasets: Sequence[Any], given: Mapping[str, Any], model: nn.Module | None = None
    ) -> None:
        """Find the state, but not in what is `given`. The model's `state_dict` is left to the learner."""
        self._package, self._model = type(task).__module__.partition(".")[0], model
        self._known, self._owners = RebuiltObjects(), list[Path]()
        for name, value in {**given, "study": task.study}.items():
            self._known.add((name,), value)
        roots = {"task": task, "model": model} | dict(zip(("train", "validation"), datasets, strict=True))
        if task.study.task:  # The built-in CNN has no such state.
            self._find_owners(roots | {"class": type(task), "file": globals_of(type(task))})
        first = self._attributes()
        self._first = self._started = self._latest = {path: one.mark for path, one in first.items()}
        # A closure may share one of these, so one that was changed in place is restored in place.
        self._collections = {
            path: one.value for path, one in first.items() if type(one.value) in (list, dict)
        }
        self._moving: list[Path] | None = None
        self._held: dict[Path, Any] = {}
        self._saved: dict[str, Any] | None = None
        self._restored: set[Path] = set()
        self._trained: set[Path] = set()  # They have changed since `on_start`, in any process.

    def after_gradient(self, unlimited: Callable[[], AbstractContextManager[None]]) -> None:
        """After the first gradient, note which attributes a forward pass changes."""
        if self._moving is None:
            with unlimited():
                self._moving = [path for path, now in self.marks().items() if now != self._latest.get(path)]

    def hold(self) -> None:
        """Copy those attributes between steps, so that a stop in mid-step saves them as they are now."""
        self._held = {}
        for path in self._moving or ():
            owner = self._owner_of(path)
            if isinstance(owner, Tensor):
                self._held[path] = owner.detach().clone() if path[-1] == _VALUES else owner.requires_grad
            elif path[-1] in _namespace(owner):
                with suppress(Exception):  # A file or a client cannot be saved either.
                    value = _namespace(owner)[path[-1]]
                    is_kept = isinstance(value, Tensor) or self._known.path_of(value)
                    copier = copy.copy if isinstance(value, Sized) else copy.deepcopy
                    self._held[path] = value if is_kept else copier(value)

    def marks(self) -> dict[Path, Mark | None]:
        return {path: one.mark for path, one in self._attributes().items()}

    def first_marks(self) -> dict[Path, Mark | None]:
        return dict(self._first)

    def changes(self, sent: dict[Path, Mark | None]) -> dict[str, Any] | None:
        """Return what differs from the marks `sent`, for another rank to `apply`. Bring those up to date."""
        now = self._attributes()
        changed = {path: one for path, one in now.items() if one.mark and one.mark != sent.get(path)}
        sent |= {path: one.mark for path, one in changed.items()}
        return self._packed(changed, {}) if changed else None

    def apply(self, changes: dict[str, Any]) -> None:
        self._load(changes)

    @contextmanager
    def undone(self) -> Iterator[None]:
        """Afterwards, put the small attributes back as they were."""
        small = {
            path: one.value for path, one in self._attributes().items() if one.mark and one.mark.is_small
        }
        before = {path: packed(value, self._known) for path, value in small.items()}
        for parts in before.values():
            parts["tensors"] = [tensor.clone() for tensor in parts["tensors"]]
        yield
        for path, one in self._attributes().items():
            if path in before and one.mark != self._first[path]:
                self._put(path, unpacked(before[path], self._known), one.value is self._collections.get(path))
            elif path not in self._first and isinstance(one.value, PLAIN) and path[0] != "class":
                del _namespace(self._owner_of(path))[path[-1]]

    def load_state_dict(self, saved: dict[str, Any] | None) -> None:
        if saved:
            self._restored, self._trained, self._saved = self._load(saved), set(saved["trained"]), saved

    def after_on_start(self) -> None:
        """Restore the trained state again, since `on_start` may renew only what training left alone."""
        saved, self._saved = self._saved, None
        if saved and saved["again"]:
            for path in self._trained & self._restored - self._load(saved, set(saved["again"])):
                raise _refusal(path, "cannot be restored, since on_start has not made its object again")
        self._started = self._latest = {path: one.mark for path, one in self._checked().items()}

    def state_dict(self) -> dict[str, Any] | None:
        now = self._checked()
        changed = {
            path: one
            for path, one in now.items()
            if one.mark
            and (
                one.mark != self._first.get(path)
                or one.mark != self._started.get(path)
                or path in self._restored
            )
        }
        for path in list(changed):
            # The attribute's owner is an object that no process makes for itself.
            if self._known.at(path[:-1]) is None and path[:-1] not in self._started:
                if self._latest.get(path, now[path].mark) != changed.pop(path).mark:
                    raise _refusal(path, "changes in an object that cannot be pickled; make that in on_start")
            elif now[path].mark != self._started.get(path):
                self._trained.add(path)
        self._latest = {path: one.mark for path, one in now.items()}
        if not changed:
            return None
        trained = self._trained & changed.keys()
        again = [
            path for path, one in changed.items() if path in trained or (one.mark and one.mark.has_tensors)
        ]
        return self._packed(changed, self._held) | {"trained": list(trained), "again": again}

    def _packed(self, changed: dict[Path, _Attribute], held: dict[Path, Any]) -> dict[str, Any]:
        values = packed({path: held.get(path, one.value) for path, one in changed.items()}, self._known)
        in_place = [
            path
            for path in changed.keys() & self._collections
            if changed[path].value is self._collections[path]
        ]
        return values | {"in place": in_place}

    def _checked(self) -> dict[Path, _Attribute]:
        attributes = self._attributes()
        for path, (value, its_mark) in attributes.items():
            if its_mark is None and path[0] != "file" and _has_a_place(value):
                kind = type(value).__name__
                raise _refusal(path, f"is a {kind}, whose place cannot be saved; go by run.step instead")
        return attributes

    def _find_owners(self, roots: Mapping[str, Any]) -> None:
        pending: deque[tuple[Path, Any]] = deque(((name,), root) for name, root in roots.items())
        while pending:
            path, value = pending.popleft()
            if isinstance(value, PLAIN) or self._known.path_of(value):
                continue
            if path in (("class",), ("file",)) or path[-1] in _OF_A_MODULE or self._is_an_owner(value):
                self._known.add(path, value)
                self._owners.append(path)
                pending += (((*path, key), item) for key, item in _items(value))
            elif isinstance(value, _CODE | Tensor) or path in (("train",), ("validation",)):
                self._known.add(path, value)
            elif type(value) in (list, tuple, dict) and len(value) <= _FEW_ITEMS:
                items = value.values() if isinstance(value, dict) else value
                pending += (((*path, str(place)), item) for place, item in enumerate(items))

    def _is_an_owner(self, value: Any) -> bool:
        """Return whether its attributes are saved singly. A library's object is saved whole if it changes."""
        if isinstance(value, _CODE | Tensor | Mapping | Sequence) or not hasattr(value, "__dict__"):
            return False
        is_usual = isinstance(value, Task | nn.Module | Dataset | SimpleNamespace)
        return (
            is_usual or hasattr(type(value), "state_dict") or _is_users(type(value).__module__, self._package)
        )

    def _attributes(self) -> dict[Path, _Attribute]:
        found: dict[Path, _Attribute] = {}
        weights = self._model.state_dict(keep_vars=True) if self._model is not None and self._owners else {}
        with_learner, entered = set(map(id, weights.values())), set[int]()
        pending = deque((path, self._known.at(path)) for path in self._owners)
        while pending:
            path, owner = pending.popleft()
            is_data = path[0] in ("train", "validation") or _is_indexed(owner)
            for key, value in _items(owner):
                is_a_cache = is_data and _is_a_cache(value)
                if not (is_a_cache or (isinstance(value, Tensor) and id(value) in with_learner)):
                    its_mark = mark(value, self._known, _FEW_ITEMS if is_data else _MOST_ITEMS)
                    found[*path, key] = _Attribute(value, its_mark)
                    # What lies beside a lock or a file is saved on its own.
                    has_parts = type(value) is dict or self._is_an_owner(value)
                    if its_mark is None and has_parts and id(value) not in entered:
                        entered.add(id(value))
                        pending.append(((*path, key), value))
        for path, tensor in list(self._known.tensors.items()):
            found[*path, "requires_grad"] = _Attribute(tensor.requires_grad, Mark(tensor.requires_grad))
            if id(tensor) not in with_learner:
                found[*path, _VALUES] = _Attribute(values := tensor.detach(), mark(values, self._known, 0))
        return found

    def _load(self, saved: dict[str, Any], only: set[Path] | None = None) -> set[Path]:
        """Restore the values. Return the saved paths, except those of `only` that have no owner here."""
        values: dict[Path, Any] = unpacked(saved, self._known)
        wanted = values.keys() if only is None else only
        lacking = {
            path
            for path in values
            if path in wanted and not self._put(path, values[path], path in saved["in place"])
        }
        return values.keys() - (set() if only is None else lacking)

    def _put(self, path: Path, value: Any, in_place: bool) -> bool:
        first: Any = self._collections.get(path, ())
        if in_place and type(first) is type(value):
            first.clear()
            (first.update if isinstance(first, dict) else first.extend)(value)
            value = first
        if (owner := self._owner_of(path)) is None:
            return False
        if isinstance(owner, Tensor) and path[-1] == _VALUES and owner.shape == value.shape:
            with torch.no_grad():
                owner.copy_(value)
        elif isinstance(owner, type | Tensor):
            setattr(owner, path[-1], value)
        else:
            _namespace(owner)[path[-1]] = value
        return True

    def _owner_of(self, path: Path) -> Any:
        if (owner := self._known.at(path[:-1])) is not None or len(path) < 3:
            return owner
        outer = self._owner_of(path[:-1])
        return None if outer is None else _namespace(outer).get(path[-2])


def _namespace(owner: Any) -> Any:
    return owner if isinstance(owner, dict) else getattr(owner, "__dict__", {})


def _items(owner: Any) -> list[tuple[str, Any]]:
    left_out = _NO_STATE if isinstance(owner, nn.Module | Task) else ()
    return [
        (key, value)
        for key, value in list(_namespace(owner).items())
        if isinstance(key, str) and not key.startswith("__") and key not in left_out
        if not (isinstance(owner, type) and hasattr(value, "__get__"))
    ]


def _is_a_cache(value: Any) -> bool:
    """Tell a dataset's cache, which goes by index or holds arrays, from its settings, which go by name."""
    if not isinstance(value, dict):
        return False
    return not all(isinstance(key, str) and isinstance(value[key], PLAIN) for key in list(value)[:_FEW_ITEMS])


def _is_indexed(owner: Any) -> bool:
    return hasattr(type(owner), "__getitem__") and not isinstance(owner, nn.Module | dict)


def _has_a_place(value: Any) -> bool:
    """Return whether the value is an iterator that may go on, and is not a file."""
    if isinstance(value, GeneratorType):
        return value.gi_frame is not None
    module = type(value).__module__
    return isinstance(value, Iterator) and module.startswith(("builtins", "itertools", "torch"))


@cache
def _is_users(module: str, package: str) -> bool:
    top, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None)
    return top != "hpsearch" and (
        top in (package, "__main__") or bool(file and not file.startswith(_LIBRARIES))
    )


def name_of(path: Path) -> str:
    return ".".join(part for part in path if part not in _OF_A_MODULE)


def _refusal(path: Path, trouble: str) -> InputError:
    return InputError(f"a paused trial could not go on as it was: {name_of(path)} {trouble}")
