"""A task's model on a device, in a precision."""

from typing import Any

import torch
from torch import Tensor, nn

from hpsearch.config import Precision
from hpsearch.errors import InputError
from hpsearch.seeds import derive
from hpsearch.tasks.task import Indices, Loss, Task
from hpsearch.trial.runtime import Runtime
from hpsearch.trial.tensors import to_device


def autocast(device: torch.device, precision: Precision) -> torch.autocast:
    dtype = torch.float16 if precision == "fp16" else torch.bfloat16
    return torch.autocast(device.type, dtype, enabled=precision != "fp32")


def forbid_tf32() -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


def task_loss(task: Task, model: nn.Module, batch: Any) -> Loss:
    result = task.loss(model, batch)
    if not isinstance(result, tuple) or not isinstance(result[0], Tensor) or result[0].ndim:
        raise InputError(f"{type(task).__name__}.loss must return (the summed loss, how many were summed)")
    return Loss(*result)


class Network:
    def __init__(self, task: Task, model: nn.Module, runtime: Runtime, precision: Precision) -> None:
        self.task, self.runtime, self.precision = task, runtime, precision
        self.device = runtime.torch_device
        self.model = model.to(self.device)

    def forward(self, dataset: Any, indices: Indices, seeds: Indices) -> Loss:
        batch = self._batch(dataset, indices, seeds)
        self.runtime.seed(derive(int(seeds[0]), "forward"))
        with autocast(self.device, self.precision):
            return task_loss(self.task, self.model, batch)

    @torch.no_grad()
    def evaluate(self, dataset: Any, indices: Indices) -> Loss:
        self.model.eval()
        loss = self.forward(dataset, indices, seeds=indices)
        return Loss(*(part.cpu() if isinstance(part, Tensor) else part for part in loss))  # type: ignore[arg-type]

    @torch.no_grad()
    def predict(self, dataset: Any, indices: Indices) -> Loss:
        """Outputs alone, in the form of `evaluate`."""
        self.model.eval()
        with autocast(self.device, self.precision):
            outputs = self.task.predict(self.model, self._batch(dataset, indices, seeds=indices))
        return Loss(torch.zeros(()), len(indices), outputs.cpu())

    def abandon_step(self) -> None:
        """Undo what a failed micro-batch left behind."""

    def _batch(self, dataset: Any, indices: Indices, seeds: Indices) -> Any:
        self.runtime.refresh()
        return to_device(self.task.batch(dataset, indices, seeds), self.device)
