"""A task's model on a device; with its optimizer, gradients from micro-batches and then one update."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hpsearch.config.study import Precision
from hpsearch.errors import InputError
from hpsearch.tasks.task import Indices, Loss, Task
from hpsearch.training import modules
from hpsearch.training.optimizers import make_optimizer
from hpsearch.training.runtime import Runtime
from hpsearch.training.tensors import to_device
from hpsearch.util.seeds import derive

_SMALLEST_LOSS_SCALE = 2.0**-14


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


class Diverged(Exception):
    pass


class Learner(Network):
    def __init__(
        self,
        task: Task,
        params: Mapping[str, Any],
        runtime: Runtime,
        precision: Precision,
        seed: int,
        dataset: Any,
    ) -> None:
        runtime.seed(seed)
        super().__init__(task, task.model(params), runtime, precision)
        if any(map(nn.parameter.is_lazy, self.model.parameters())):  # a first call gives them their shapes
            self.model.eval()
            with torch.no_grad():
                self.forward(dataset, np.array([0]), np.array([seed]))
        self.optimizer = task.optimizer(self.model, params) or make_optimizer(self.model, params)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=precision == "fp16")
        self.recomputable = list(task.recomputable(self.model))
        self.buffers = modules.copy_buffers(self.model)  # as they were when the step began
        self._peak_rates = [float(group["lr"]) for group in self.optimizer.param_groups]
        self._max_norm = params["max_grad_norm"] or math.inf
        self._loss: Tensor | float = 0.0
        self._weight: Tensor | float = 0.0
        modules.allow_lone_examples(self.model)

    def accumulate(self, dataset: Any, indices: Indices, seeds: Indices, of: int, recompute: bool) -> Loss:
        """Add the gradient of a micro-batch, from a step of `of` examples."""
        self.model.train()
        with modules.recomputing(self.recomputable if recompute else ()):
            loss = self.forward(dataset, indices, seeds)
            after_forward = modules.copy_buffers(self.model) if recompute else None
            self.scaler.scale(loss.sum.float() / of).backward()  # type: ignore[no-untyped-call]
        if after_forward:  # recomputation has updated running statistics a second time
            modules.restore_buffers(self.model, after_forward)
        self._loss = self._loss + loss.sum.detach().float()
        self._weight = self._weight + loss.weight
        return Loss(loss.sum.detach(), loss.weight)

    def finish_gradient(self, examples: int) -> bool:
        """Make it the gradient of the step's mean loss, and clip it. False asks for the step again."""
        self.scaler.unscale_(self.optimizer)
        parameters = [
            p for group in self.optimizer.param_groups for p in group["params"] if p.grad is not None
        ]
        if isinstance(self._weight, Tensor):
            correction: Any = torch.where(self._weight > 0, examples / self._weight, 0.0).to(self.device)
        else:
            correction = examples / self._weight if self._weight else 0.0
        if isinstance(correction, Tensor) or correction != 1:
            for parameter in parameters:
                parameter.grad *= correction
        norm = nn.utils.clip_grad_norm_(parameters, self._max_norm)
        # The step's one wait for the device.
        loss, length = torch.stack([torch.as_tensor(self._loss), norm.float().to(self.device)]).tolist()
        if not math.isfinite(loss):
            raise Diverged(f"the training loss became {loss}")
        if math.isfinite(length):
            return True
        if not self.scaler.is_enabled() or self.scaler.get_scale() <= _SMALLEST_LOSS_SCALE:
            raise Diverged(f"the gradient's norm became {length}")
        # Skipping the step, as is usual, would let the split decide which examples are learnt from.
        self.scaler.update(self.scaler.get_scale() / 2)
        return False

    def update(self, rate: float) -> None:
        for group, peak in zip(self.optimizer.param_groups, self._peak_rates, strict=True):
            group["lr"] = peak * rate
        self.optimizer.step()
        self.scaler.update()
        self.buffers = modules.copy_buffers(self.model)
        self._clear()

    def abandon_step(self) -> None:
        self._clear()
        modules.restore_buffers(self.model, self.buffers)

    def weights(self) -> dict[str, Any]:
        """As they were when the step began, even while another thread is in the middle of it."""
        return {name: self.buffers.get(name, value) for name, value in self.model.state_dict().items()}

    def state(self) -> dict[str, Any]:
        return {
            "model": self.weights(),
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state.pop("model"))
        self.optimizer.load_state_dict(state.pop("optimizer"))
        self.scaler.load_state_dict(state.pop("scaler"))
        self.buffers = modules.copy_buffers(self.model)

    def _clear(self) -> None:
        self.model.zero_grad()
        self._loss = self._weight = 0.0
