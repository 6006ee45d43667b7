"""What hpsearch needs to know to train a model."""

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
from torch.utils.data import ConcatDataset, default_collate

from hpsearch.config.study import Direction, StudyConfig
from hpsearch.errors import InputError
from hpsearch.protocol.jobs import Device
from hpsearch.targets import KINDS, Classes, Target
from hpsearch.tasks.randomness import seed_generators

Indices = NDArray[np.int64]
Sums = dict[str, tuple[float, float]]  # Each curve has a total, and the weight of that.


class Loss(NamedTuple):
    """A micro-batch's loss. A step's loss is the total of `sum` over the total of `weight`."""

    sum: Tensor
    weight: Tensor | float  # how many things were summed: examples, or tokens
    outputs: Tensor | None = None  # a row per example, for `Task.metrics`
    targets: Tensor | None = None


@dataclass(frozen=True)
class Facts:
    """What a task tells of its data. It is stored with the study."""

    labels: Sequence[str] = ()
    fingerprint: str = ""  # by default, of the content of the [data] files
    summary: str = ""
    warnings: Sequence[str] = ()
    alphabet: str | None = None
    target: Target | None = None  # as `hpsearch.data.load` found it; by default, of the task's kind
    flanks: tuple[str, str] = ("", "")  # All training sequences begin and end with these letters.


@dataclass(frozen=True)
class Inputs:
    """A file as `Task.read` gives it to `evaluate` and `predict`."""

    dataset: Any
    ids: Iterable[str] | None = None  # one for each record of the file; by default 1, 2, 3
    usable: Iterable[bool] | None = None  # for each record, whether the dataset has it
    warnings: Sequence[str] = ()


@dataclass
class Run:
    """A trial in training, as a task's hooks see it."""

    id: str  # unique to the trial, and the same in each of its processes
    number: int
    params: Mapping[str, Any]
    folder: Path  # its own, for your files
    model: nn.Module
    optimizer: torch.optim.Optimizer
    is_refit: bool
    steps: int  # updates in the whole trial
    step: int = 0  # updates so far
    epoch: float = 0
    loss: float = math.nan  # of the latest step
    learning_rate: float = math.nan  # of that step, in the optimizer's first group


class Task:
    """A model and its data. Only `datasets` and `model` must be written: the rest suits its `target`."""

    target: Any = "auto"
    """One of "class", "number" or "multilabel". By default, as [data] or the metric implies."""

    metric: str = "accuracy"
    """Unless the study file names one: "loss", or a key of what `metrics` returns."""
    direction: Direction | None = None
    """Needed only for a metric of your own."""
    size_parameters: Sequence[str] = ()
    """The parameters that decide memory. For numbers, larger must mean more."""
    packed: bool = False
    """Whether a micro-batch costs the sum of its examples' sizes, not their count times the largest."""

    # Set before any method is called.
    study: StudyConfig
    cache: Path
    """A folder for `prepare` to fill. It is new whenever the code, [data] or [options] change."""
    shared_cache: Path
    """The cache of all studies, for `hpsearch.data.load`."""
    stored: Facts | None = None
    """The study's `facts`, once it exists. An exported model has these, and no data."""
    device: Device
    """Set only for `space` and `examples_per_epoch`: the device on which the study is created."""
    progress: Callable[[str, int, int], None]
    """Call with (what, done, total) to show a progress bar during `prepare`."""

    _logged: Sums | None = None  # while a trial trains

    def prepare(self) -> None:
        """Slow work that all trials share, such as tokenising. It runs once, under a lock."""

    def facts(self) -> Facts:
        return Facts()

    def space(self) -> Mapping[str, Any]:
        """Default settings, written as in [params], of your parameters and any training parameters."""
        return {}

    def examples_per_epoch(self) -> int | None:
        """The default of the study's key; None for the whole training set."""
        return None

    def datasets(self, params: Mapping[str, Any]) -> tuple[Any, Any]:
        """The training and the validation set: anything with `len` and `[index]`."""
        raise NotImplementedError(f"{type(self).__name__} needs a datasets(self, params) method")

    def model(self, params: Mapping[str, Any]) -> nn.Module:
        """A new model, on the CPU."""
        raise NotImplementedError(f"{type(self).__name__} needs a model(self, params) method")

    def sizes(self, dataset: Any, params: Mapping[str, Any]) -> ArrayLike | None:
        """Each example's size, such as its length. None has them found from the examples' tensors."""
        return None

    def batch(self, dataset: Any, indices: Indices, seeds: Indices) -> Any:
        """A micro-batch. Its tensors, in any nest of tuples, lists and dicts, are moved to the device.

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
        """The summed loss and its weight, for training and for validation."""
        inputs, targets = batch
        target = target_of(self)
        outputs = target.in_units(model(inputs))
        return Loss(*target.loss(outputs, targets), outputs, targets)

    def metrics(self, dataset: Any, outputs: Tensor, targets: Tensor) -> Mapping[str, float]:
        """Metrics by name, from the `outputs` and `targets` of every example, in the dataset's order."""
        return target_of(self).metrics(outputs.detach().float().numpy(), targets.double().numpy())

    def records(self, dataset: Any) -> ArrayLike | None:
        """If examples are windows of longer records, each one's record: ascending, from 0.

        The outputs of a record's windows are then averaged.
        """
        return None

    def optimizer(self, model: nn.Module, params: Mapping[str, Any]) -> torch.optim.Optimizer | None:
        """Your own optimizer, or None for the one that the `optimizer` parameter names."""
        return None

    def learning_rate_scheduler(
        self, optimizer: torch.optim.Optimizer, params: Mapping[str, Any], steps: int
    ) -> LRScheduler | None:
        """Your own, stepped after each of the `steps` updates; or None for the `schedule` parameter's."""
        return None

    def recomputable(self, model: nn.Module) -> Iterable[nn.Module]:
        """Blocks whose activations are better recomputed than paged, when they do not fit."""
        return ()

    def describe_example(self, dataset: Any, index: int, size: int) -> str:
        """How a message about memory names an example."""
        return f"example {index} (size {size:,})"

    # Hooks. A trial may have several processes, and `on_start` and `on_end` are called in each.

    def on_start(self, run: Run) -> None:
        """Before a process's first step. `run.step` is 0 unless it has resumed."""

    def on_update(self, run: Run) -> None:
        """After each update. It may change the model."""

    def on_validation(self, run: Run, metrics: Mapping[str, float]) -> None:
        """After each validation, with the new point of each curve."""

    def on_end(self, run: Run, outcome: str) -> None:
        """With "complete", "pruned", "diverged", "error", or "paused" if another process may go on."""

    def log(self, name: str, value: SupportsFloat) -> None:
        """Add to a curve of your own. Each validation records the mean of the values since the one before."""
        if self._logged is not None:
            total, count = self._logged.get(name, (0, 0))
            number = float(value.detach() if isinstance(value, Tensor) else value)
            self._logged[name] = (total + number, count + 1)

    # The rest serves refit, evaluate, predict and export. A search never calls it.

    def join(self, train: Any, validation: Any) -> Any:
        """Both as one dataset for `batch`, in that order."""
        return ConcatDataset([train, validation])

    def test_set(self, params: Mapping[str, Any]) -> Any:
        """The dataset that `evaluate` uses unless given a file; None if there is none."""
        return None

    def read(self, path: Path, params: Mapping[str, Any], labelled: bool) -> Inputs:
        raise InputError(f"{type(self).__name__} needs a read(self, path, params, labelled) method for files")

    def predict(self, model: nn.Module, batch: Any) -> Tensor:
        """A row of outputs for each example of a batch that may have no labels."""
        return target_of(self).in_units(model(batch[0] if isinstance(batch, list | tuple) else batch))

    def columns(self, outputs: Tensor, probabilities: bool) -> Mapping[str, Sequence[Any]]:
        """The columns that `predict` writes for these rows of outputs."""
        return target_of(self).columns(outputs.detach().double().numpy(), probabilities)

    def export(self, model: nn.Module, folder: Path) -> None:
        """Add files, such as a tokeniser, to an exported model. There, this folder is the `cache`."""


def defines(task: Task, *methods: str) -> bool:
    """Return whether the task has its own version of any of these methods."""
    return any(getattr(type(task), name) is not getattr(Task, name) for name in methods)


def target_of(task: Task) -> Target:
    """As the study stored it; before that, one of the kind that the task states or implies."""
    if task.stored and task.stored.target:
        return task.stored.target
    study, labels = getattr(task, "study", None), task.stored.labels if task.stored else ()
    stated = [task.target, study.data.target if study and study.data else None]
    if not defines(task, "metrics"):
        metric = study.metrics[0] if study and study.metrics else task.metric
        stated += [name for name, kind in KINDS.items() if metric in kind.directions]
    kinds = (KINDS[name] for name in stated if isinstance(name, str) and name in KINDS)
    return next(kinds, Classes)(labels)
