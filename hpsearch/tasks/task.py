"""A task tells hpsearch what it needs to know to train a model."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, SupportsFloat

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import ConcatDataset, IterableDataset, default_collate

from hpsearch.config.study import Direction, StudyConfig
from hpsearch.errors import InputError
from hpsearch.protocol.jobs import Device
from hpsearch.targets.choosing import KINDS
from hpsearch.targets.classes import Classes
from hpsearch.targets.target import Target
from hpsearch.tasks.randomness import seed_generators

Indices = NDArray[np.int64]
Sums = dict[str, tuple[float, float]]  # Each curve has a total, and the weight of that.


class Loss(NamedTuple):
    """This is a micro-batch's loss. A step's loss is the total of `sum` over the total of `weight`."""

    sum: Tensor
    weight: Tensor | float  # This many things were summed, such as examples or tokens.
    outputs: Tensor | None = None  # `Task.metrics` gets these, with a row for each example.
    targets: Tensor | None = None


@dataclass(frozen=True)
class Facts:
    """A task tells these facts about its data, and they are stored with the study."""

    labels: Sequence[str] = ()
    fingerprint: str = ""  # The default is a digest of the content of the [data] files.
    summary: str = ""
    warnings: Sequence[str] = ()
    alphabet: str | None = None
    target: Target | None = None  # `hpsearch.data.load` finds this. The default is of the task's kind.
    flanks: tuple[str, str] = ("", "")  # All training sequences begin and end with these letters.


@dataclass(frozen=True)
class Inputs:
    """`Task.read` gives a file to `evaluate` and `predict` in this form."""

    dataset: Any
    ids: Iterable[str] | None = None  # Each record of the file has one. The default is 1, 2, 3 and so on.
    usable: Iterable[bool] | None = None  # This says for each record whether the dataset has it.
    warnings: Sequence[str] = ()


@dataclass
class Run:
    """A run is a trial in training, as a task's hooks see it."""

    id: str  # This is unique to the trial, and the same in each of its processes.
    number: int
    params: Mapping[str, Any]
    folder: Path  # The trial has this folder to itself, for your files.
    model: nn.Module
    optimizer: torch.optim.Optimizer
    is_refit: bool
    steps: int  # The whole trial has this many updates.
    step: int = 0  # This many updates are done.
    epoch: float = 0
    loss: float = math.nan  # This is the latest step's loss.
    learning_rate: float = math.nan  # This is the latest step's rate, in the optimizer's first group.
    repeat: int = 0  # This says which run of these parameters it is, from 0.


class Task:
    """A task is a model and its data. Only `datasets` and `model` are needed; the rest suits `target`."""

    target: Any = "auto"
    """This is "class", "number" or "multilabel". By default, [data] or the metric implies it."""

    metric: str = "accuracy"
    """This is "loss", or a key of what `metrics` returns. The study file may name another."""
    direction: Direction | None = None
    """This is needed only for a metric of your own."""
    size_parameters: Sequence[str] = ()
    """These parameters decide how much memory is needed. A larger number must mean more memory."""
    packed: bool = False
    """A packed micro-batch costs the sum of its examples' sizes, not their count times the largest."""

    # These are set before any method is called.
    study: StudyConfig
    cache: Path
    """`prepare` fills this folder. It is new whenever the code, [data] or [options] change."""
    shared_cache: Path
    """All studies share this cache, which is for `hpsearch.data.load`."""
    stored: Facts | None = None
    """These are the study's `facts`, once the study exists. An exported model has these, and no data."""
    device: Device
    """The study is created on this device. It is set only for `space` and `examples_per_epoch`."""
    progress: Callable[[str, int, int], None]
    """Call this with (what, done, total) to show a progress bar during `prepare`."""

    _logged: Sums | None = None  # This is set while a trial trains.

    def prepare(self) -> None:
        """Do slow work that all trials share, such as tokenising. This runs once, under a lock."""

    def facts(self) -> Facts:
        return Facts()

    def space(self) -> Mapping[str, Any]:
        """Return default settings for your parameters and any training ones, written as in [params]."""
        return {}

    def examples_per_epoch(self) -> int | None:
        """Return the default for the study's key of this name, or None for the whole training set."""
        return None

    def datasets(self, params: Mapping[str, Any]) -> tuple[Any, Any]:
        """Return the training and the validation set, which may be anything with `len` and `[index]`."""
        raise NotImplementedError(f"{type(self).__name__} needs a datasets(self, params) method")

    def model(self, params: Mapping[str, Any]) -> nn.Module:
        """Return a new model, on the CPU."""
        raise NotImplementedError(f"{type(self).__name__} needs a model(self, params) method")

    def sizes(self, dataset: Any, params: Mapping[str, Any]) -> ArrayLike | None:
        """Return each example's size, such as its length, or None to have it found from the tensors."""
        return None

    def batch(self, dataset: Any, indices: Indices, seeds: Indices) -> Any:
        """Make a micro-batch. Its tensors, in any nest of tuples, lists and dicts, are moved to the device.

        Randomness that follows from each example's own seed is the same however a step is split.
        """
        examples = []
        for index, seed in zip(indices.tolist(), seeds.tolist(), strict=True):
            seed_generators(seed)
            examples.append(dataset[index])
        return self.collate(examples)

    def collate(self, examples: list[Any]) -> Any:
        return default_collate(examples)

    def loss(self, model: nn.Module, batch: Any) -> Loss | tuple[Tensor, Tensor | float]:
        """Return the summed loss and its weight, for training and for validation."""
        inputs, targets = batch
        target = target_of(self)
        outputs = target.in_units(model(inputs))
        return Loss(*target.loss(outputs, targets), outputs, targets)

    def metrics(self, dataset: Any, outputs: Tensor, targets: Tensor) -> Mapping[str, float]:
        """Return metrics by name, from every example's `outputs` and `targets` in the dataset's order."""
        return target_of(self).metrics(outputs.detach().float().numpy(), targets.double().numpy())

    def records(self, dataset: Any) -> ArrayLike | None:
        """If examples are windows of longer records, return each one's record, ascending from 0.

        The outputs of a record's windows are then averaged.
        """
        return None

    def optimizer(self, model: nn.Module, params: Mapping[str, Any]) -> torch.optim.Optimizer | None:
        """Return your own optimizer, or None for the one that the `optimizer` parameter names."""
        return None

    def learning_rate_scheduler(
        self, optimizer: torch.optim.Optimizer, params: Mapping[str, Any], steps: int
    ) -> LRScheduler | None:
        """Return a scheduler to step after each of the `steps` updates, or None to follow `schedule`."""
        return None

    def recomputable(self, model: nn.Module) -> Iterable[nn.Module]:
        """Return the blocks whose activations are better recomputed than paged, when they do not fit."""
        return ()

    def describe_example(self, dataset: Any, index: int, size: int) -> str:
        """Return the words with which a message about memory names an example."""
        return f"example {index} (size {size:,})"

    # The hooks follow. A trial may have several processes, and each calls `on_start` and `on_end`.

    def on_start(self, run: Run) -> None:
        """This is called before a process's first step. `run.step` is 0 unless the trial has resumed."""

    def on_update(self, run: Run) -> None:
        """This is called after each update, and may change the model."""

    def on_validation(self, run: Run, metrics: Mapping[str, float]) -> None:
        """This is called after each validation, with the new point of each curve."""

    def on_end(self, run: Run, outcome: str) -> None:
        """`outcome` is "complete", "pruned", "diverged", "error", or "paused" if the trial may go on."""

    def log(self, name: str, value: SupportsFloat) -> None:
        """Add to a curve of your own. Each validation records the mean of the values since the one before."""
        if self._logged is not None:
            total, count = self._logged.get(name, (0, 0))
            number = float(value.detach() if isinstance(value, Tensor) else value)
            self._logged[name] = (total + number, count + 1)

    # The rest serves refit, evaluate, predict and export. A search never calls it.

    def join(self, train: Any, validation: Any) -> Any:
        """Return both sets as one dataset for `batch`, in that order."""
        if isinstance(train, IterableDataset):
            raise InputError(f"to refit on a stream, give {type(self).__name__} a join that returns a stream")
        return ConcatDataset([train, validation])

    def test_set(self, params: Mapping[str, Any]) -> Any:
        """Return the dataset that `evaluate` uses unless it is given a file, or None if there is none."""
        return None

    def read(self, path: Path, params: Mapping[str, Any], labelled: bool) -> Inputs:
        raise InputError(f"{type(self).__name__} needs a read(self, path, params, labelled) method for files")

    def predict(self, model: nn.Module, batch: Any) -> Tensor:
        """Return a row of outputs for each example of a batch that may have no labels."""
        return target_of(self).in_units(model(batch[0] if isinstance(batch, list | tuple) else batch))

    def columns(self, outputs: Tensor, probabilities: bool) -> Mapping[str, Sequence[Any]]:
        """Return the columns that `predict` writes for these rows of outputs."""
        return target_of(self).columns(outputs.detach().double().numpy(), probabilities)

    def export(self, model: nn.Module, folder: Path) -> None:
        """Add files, such as a tokeniser, to an exported model. There, this folder is the `cache`."""


def defines(task: Task, *methods: str) -> bool:
    """Return whether the task has its own version of any of these methods."""
    return any(getattr(type(task), name) is not getattr(Task, name) for name in methods)


def target_of(task: Task) -> Target:
    """Return the study's stored target or, before there is one, the kind that the task states or implies."""
    if task.stored and task.stored.target:
        return task.stored.target
    study, labels = getattr(task, "study", None), task.stored.labels if task.stored else ()
    stated = [task.target, study.data.target if study and study.data else None]
    if not defines(task, "metrics"):
        metric = study.metrics[0] if study and study.metrics else task.metric
        stated += [name for name, kind in KINDS.items() if metric in kind.directions]
    kinds = (KINDS[name] for name in stated if isinstance(name, str) and name in KINDS)
    return next(kinds, Classes)(labels)
