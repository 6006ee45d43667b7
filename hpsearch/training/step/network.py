"""A network is a task's model on a device, in a given precision."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from hpsearch.config.study import Precision
from hpsearch.devices.precision import autocast, exact_for_now
from hpsearch.devices.transfer import to_device, to_host
from hpsearch.errors import HpsearchError, InputError
from hpsearch.memory.oom import classify
from hpsearch.tasks.task import Indices, Loss, Sums, Task
from hpsearch.training.feeding.batches import Batches, Forecast, Selection
from hpsearch.util.seeds import derive


def task_loss(task: Task, model: nn.Module, batch: Any) -> Loss:
    result = task.loss(model, batch)
    if not isinstance(result, tuple) or not isinstance(result[0], Tensor) or result[0].ndim:
        raise InputError(f"{type(task).__name__}.loss must return (the summed loss, how many were summed)")
    return Loss(*result)


class Network:
    """A `lean` micro-batch is one above the budget: it runs in whatever way takes the least memory."""

    def __init__(self, model: nn.Module, batches: Batches, precision: Precision) -> None:
        self.batches, self.task, self.runtime = batches, batches.task, batches.runtime
        self.device, self.precision = self.runtime.torch_device, precision
        self.model = model.to(self.device)
        self.logged: list[tuple[Sums, float]] = []  # Each micro-batch adds what it logs, with its weight.
        self._needs_pairs = False

    @torch.no_grad()
    def evaluate(self, dataset: Any, indices: Indices, lean: bool = False) -> Loss:
        self.model.eval()
        with self.runtime.fast_paths(lean):
            loss = self.forward(dataset, indices, seeds=indices)
        self.batches.ready_the_next()
        return Loss(*to_host(loss))

    @torch.no_grad()
    def predict(self, dataset: Any, indices: Indices, lean: bool = False) -> Loss:
        """Return only the outputs, in the same form as `evaluate` does."""

        def outputs(batch: Any) -> Loss:
            return Loss(torch.zeros(()), 1, self.task.predict(self.model, batch).cpu())

        self.model.eval()
        with self.runtime.fast_paths(lean):
            return self._call(outputs, dataset, indices, seeds=indices)

    def forward(self, dataset: Any, indices: Indices, seeds: Indices) -> Loss:
        task, outer = self.task, self.task._logged
        task._logged = None if outer is None else {}
        try:
            loss = self._call(lambda batch: task_loss(task, self.model, batch), dataset, indices, seeds)
        finally:
            own, task._logged = task._logged, outer
        if own:
            self.logged.append((own, float(torch.as_tensor(loss.weight).detach())))
        return loss

    def foresee(self, stage: str, following: Forecast) -> None:
        """Tell `batches` what it will be asked for, which is a pair where one example will not do."""

        def as_asked() -> Iterator[Selection]:
            for indices, seeds in following():
                copies = 2 if self._needs_pairs and len(indices) == 1 else 1
                yield indices.repeat(copies), seeds.repeat(copies)

        self.batches.expect(stage, as_asked)

    def abandon_step(self) -> None:
        """Undo what a failed micro-batch left behind."""

    @contextmanager
    def in_fp32(self) -> Iterator[None]:
        before, self.precision = self.precision, "fp32"
        try:
            with exact_for_now(self.device):
                yield
        finally:
            self.precision = before

    def _call(self, compute: Callable[[Any], Loss], dataset: Any, indices: Indices, seeds: Indices) -> Loss:
        """Some models cannot take one example, say for a `squeeze()`. They get it twice, at half weight."""

        def run(copies: int) -> Loss:
            self.runtime.refresh()
            batch = self.batches.take(dataset, indices.repeat(copies), seeds.repeat(copies))
            self.runtime.seed(derive(int(seeds[0]), "forward"))
            with autocast(self.device, self.precision):
                return compute(to_device(batch, self.device))

        if len(indices) > 1:
            return run(1)
        lone = None if self._needs_pairs else _unless_it_fails(lambda: run(1))
        if isinstance(lone, Loss) and (self.model.training or _has_rows(lone, 1)):
            return lone
        pair = _unless_it_fails(lambda: run(2))
        if isinstance(lone, Loss) and not (isinstance(pair, Loss) and _has_rows(pair, 2)):
            return lone
        if isinstance(pair, Exception):
            raise lone if isinstance(lone, Exception) else pair
        self._needs_pairs = True
        rows = (None if part is None else part[: len(part) // 2] for part in (pair.outputs, pair.targets))
        return Loss(pair.sum / 2, pair.weight / 2, *rows)


def _unless_it_fails(run: Callable[[], Loss]) -> Loss | Exception:
    try:
        return run()
    except Exception as error:
        if classify(error) or isinstance(error, HpsearchError):
            raise
        return error


def _has_rows(loss: Loss, count: int) -> bool:
    return not isinstance(loss.outputs, Tensor) or loss.outputs.shape[:1] == (count,)
