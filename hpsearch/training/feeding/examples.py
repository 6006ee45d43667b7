"""This module pairs a dataset with each example's size, as the task gives it or as its tensors show."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from hpsearch.data.cache import built_once, key_of
from hpsearch.errors import InputError
from hpsearch.memory.oom import classify
from hpsearch.tasks.params import TrialParams
from hpsearch.tasks.task import Task, defines

_SAMPLE = 256
_ALWAYS_READ = 20_000  # In a set of more examples, sizes are taken to be alike if the sample's are.


@dataclass(frozen=True)
class Examples:
    dataset: Any
    sizes: NDArray[Any]
    guessed: bool = False  # The sizes were found from the tensors, so their unit is unknown.

    @classmethod
    def of(
        cls, task: Task, dataset: Any, params: Mapping[str, Any], role: str, *, cached: bool = False
    ) -> Self:
        """Measure a dataset. With `cached`, keep sizes that had to be found for the study's other trials."""
        _require_indexable(dataset, role)
        if not len(dataset):
            raise InputError(f"the {role} set is empty")
        if (given := task.sizes(dataset, params)) is None:
            found = _found_sizes(task, dataset, role, params if cached else None)
            if found.min() == found.max():
                return cls(dataset, np.broadcast_to(np.int32(1), len(dataset)))
            return cls(dataset, found, guessed=True)
        sizes = np.asarray(given)
        if sizes.shape != (len(dataset),) or sizes.dtype.kind not in "iu":
            raise InputError(f"{type(task).__name__}.sizes must give one whole number for each example")
        return cls(dataset, np.maximum(sizes, 1, dtype=np.int32, casting="unsafe"))

    def like(self, task: Task, dataset: list[Any], params: Mapping[str, Any]) -> "Examples":
        """Measure further examples of a stream, in the unit of these."""
        if not self.guessed:
            given = task.sizes(dataset, params)
            return Examples(dataset, np.maximum([1] * len(dataset) if given is None else given, 1))
        counts = [math.prod(_shape(task, dataset, index)) for index in range(len(dataset))]
        largest = int(self.sizes.argmax())
        unit = max(math.prod(_shape(task, self.dataset, largest)) // int(self.sizes[largest]), 1)
        return Examples(dataset, np.maximum(np.array(counts) // unit, 1), guessed=True)


def _shape(task: Task, dataset: Any, index: int) -> tuple[int, ...]:
    return largest_shape(task.batch(dataset, np.array([index]), np.array([index])))


def _require_indexable(dataset: Any, role: str) -> None:
    if isinstance(dataset, DataLoader):
        raise InputError(
            f"the {role} set is a DataLoader; return its .dataset, and put any collate_fn in collate"
        )
    if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__"):
        raise InputError(
            f"the {role} set ({type(dataset).__name__}) cannot be indexed. Give it __len__ and __getitem__, "
            "or collect it with list(); only the training set may be an IterableDataset"
        )


def _found_sizes(task: Task, dataset: Any, role: str, params: Mapping[str, Any] | None) -> NDArray[np.int32]:
    """Size each example by the largest tensor in its own batch. If all are alike, one may stand for all."""
    alike = np.ones(1, np.int32)
    if not defines(task, "collate", "batch"):
        return alike  # The default `collate` stacks only examples of one size.

    shape = partial(_shape, task, dataset)

    def read_all() -> NDArray[np.int32]:
        if len(dataset) > _ALWAYS_READ and len(set(map(shape, _spread(len(dataset), _SAMPLE)))) == 1:
            return alike
        counts = np.empty(len(dataset), np.int64)
        for index in range(len(dataset)):
            counts[index] = math.prod(shape(index))
            task.progress(f"Finding the sizes of the {role} set", index + 1, len(dataset))
        # A sequence of vectors counts its length, not its numbers.
        ends = zip(shape(int(counts.argmin())), shape(int(counts.argmax())), strict=False)
        unit = math.prod(least for least, most in ends if least == most) or 1
        return np.maximum(counts // unit, 1).astype(np.int32)

    try:
        few = list(map(shape, _spread(len(dataset), 4)))
    except Exception as error:
        if classify(error):
            raise
        return alike  # The task may need several examples at once. A mistake will show in training.
    if not isinstance(params, TrialParams):
        return read_all()
    used = {name: params[name] for name in sorted(params.read)}  # So far, only the datasets have read any.
    used |= {"": params.repeat} if params.repeat else {}  # A repeat may have another fold.
    folder = task.shared_cache / "sizes" / key_of(task.cache.name, role, len(dataset), few, used)
    built_once(folder, lambda _: np.save(folder / "sizes.npy", read_all()))
    sizes: NDArray[np.int32] = np.load(folder / "sizes.npy")
    return sizes


def _spread(count: int, most: int) -> range:
    return range(0, count, -(-count // most))


def largest_shape(nest: Any) -> tuple[int, ...]:
    if isinstance(nest, Tensor | np.ndarray):
        return tuple(nest.shape)
    if is_dataclass(nest):
        nest = [getattr(nest, field.name) for field in fields(nest)]
    parts = nest.values() if isinstance(nest, Mapping) else nest if isinstance(nest, list | tuple) else ()
    return max(map(largest_shape, parts), key=math.prod, default=())
