"""A learner is a model with its optimizer. It adds up micro-batches' gradients, then makes one update."""

import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hpsearch.config.study import Precision
from hpsearch.devices.transfer import is_plain, to_device
from hpsearch.protocol.jobs import Coupling
from hpsearch.tasks.task import Indices, Loss
from hpsearch.training.feeding.batches import Batches
from hpsearch.training.step import averaging, modules
from hpsearch.training.step.network import Network
from hpsearch.training.step.optimizers import make_optimizer

_SMALLEST_LOSS_SCALE = 2.0**-14


class Diverged(Exception):
    pass


class Learner(Network):
    def __init__(
        self,
        batches: Batches,
        params: Mapping[str, Any],
        precision: Precision,
        coupling: Coupling,
        seed: int,
        dataset: Any,
    ) -> None:
        runtime = batches.runtime

        def build() -> nn.Module:
            runtime.seed(seed)
            return batches.task.model(params)

        super().__init__(runtime.mapping(build), batches, precision)
        self._frozen_parts = modules.frozen_parts(self.model)
        # A first call gives lazy ones their shapes.
        if any(map(nn.parameter.is_lazy, self.model.parameters())):
            self.model.eval()
            with torch.no_grad():
                self.forward(dataset, np.array([0]), np.array([seed]))
        runtime.own(parameter for parameter in self.model.parameters() if parameter.requires_grad)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self._uses_fp16())
        self.coupling = coupling
        self.begin_step()
        modules.allow_lone_examples(self.model)

        self._max_norm = params["max_grad_norm"] or math.inf
        self._average_decay = params.get("weight_average", 0)
        self.step_loss = (0.0, 0.0)  # These are the sum and the weight of the latest step's loss.
        self._loss: Tensor | float = 0.0
        self._weight: Tensor | float = 0.0
        # A step that is redone for a gradient that was not finite gets checks that wait for the device.
        self._careful = False
        self.renew_optimizer(params)

    def _uses_fp16(self) -> bool:
        """Return whether fp16 is used, as autocast does for cuDNN's recurrent layers even in bf16."""
        is_recurrent = any(isinstance(module, nn.RNNBase) for module in self.model.modules())
        on_a_gpu = self.device.type == "cuda"
        return self.precision == "fp16" or (self.precision == "bf16" and on_a_gpu and is_recurrent)

    def take_snapshot(self) -> modules.Snapshot:
        return modules.Snapshot(self.model, self.coupling.moving)

    def begin_step(self) -> None:
        """Note the model as it is now, for an abandoned step to go back to."""
        vars(self).pop("snapshot", None)  # There may be no room for two.
        self.snapshot = self.take_snapshot()

    def training(self, lean: bool) -> AbstractContextManager[None]:
        """Put the model in training mode, and return the context for a training micro-batch."""
        self.model.train()
        for part in self._frozen_parts:
            part.eval()
        # A whole step takes the same kernels in any memory, and so gives the same bits.
        return self.runtime.fast_paths(lean or self.coupling.in_training)

    def renew_optimizer(self, params: Mapping[str, Any]) -> None:
        vars(self).pop("optimizer", None)  # There may be no room for two.
        own = self.task.optimizer(self.model, params)
        self.optimizer, self._takes_sparse = own or make_optimizer(self.model, params), own is not None
        self._has_modes = all(callable(getattr(self.optimizer, mode, None)) for mode in ("train", "eval"))
        # Validation swaps other weights in.
        self.uses_other_weights = self._has_modes or bool(self._average_decay)
        self._set_optimizer_mode("train")

    def accumulate(
        self, dataset: Any, indices: Indices, seeds: Indices, of: int, lean: bool, *, recomputes: bool = False
    ) -> Loss:
        """Add the gradient of a micro-batch, from a step of `of` examples. One of no weight adds nothing."""
        blocks = list(self.task.recomputable(self.model)) if recomputes else []
        with self.training(lean), modules.recomputing(blocks):
            total, weight = self.forward(dataset, indices, seeds)[:2]
            after_forward = self.take_snapshot() if blocks else None
            if isinstance(weight, Tensor) and not weight.is_cpu and total.requires_grad and not self._careful:
                total = torch.where(weight.to(total.device) == 0, 0.0, total)
            elif weight == 0:  # The micro-batch's mean, and so its gradient, may be 0 / 0.
                total = torch.zeros((), device=self.device, requires_grad=True)
            self.scaler.scale(total.float() / of).backward()  # type: ignore[no-untyped-call]
        if after_forward:  # Recomputation has updated running statistics a second time.
            after_forward.restore(shapes=True)
        self.add(total.detach().float(), weight.detach() if isinstance(weight, Tensor) else weight)
        return Loss(total.detach(), weight)

    def add(self, loss: Tensor | float, weight: Tensor | float) -> None:
        self._loss, self._weight = self._loss + loss, self._weight + weight

    def totals(self) -> tuple[float, float]:
        """Return the sum and the weight of the step's loss so far."""
        return float(self._loss), float(self._weight)

    @property
    def scaling(self) -> tuple[float, bool]:
        """These decide how a gradient is computed, so all ranks must have the same."""
        return self.scaler.get_scale(), self._careful

    @scaling.setter
    def scaling(self, scaling: tuple[float, bool]) -> None:
        scale, self._careful = scaling
        if scale != self.scaler.get_scale():
            self.scaler.load_state_dict(self.scaler.state_dict() | {"scale": scale})

    def finish_gradient(self, examples: int) -> bool:
        """Scale the gradient to the step's mean loss, and clip it. Return False to have the step redone."""
        self.scaler.unscale_(self.optimizer)
        weight = to_device(torch.as_tensor(self._weight, dtype=torch.float32), self.device)
        if (isinstance(self._weight, Tensor) or self._weight != examples) and (
            gradients := self._gradients()
        ):
            torch._foreach_mul_(gradients, torch.where(weight > 0, examples / weight, 0.0))
        norm = self.clip()
        self.batches.ready_the_next()
        # This is the step's only wait for the device.
        loss, length, weighs = torch.stack([torch.as_tensor(self._loss), norm, weight]).tolist()
        if not math.isfinite(loss):
            raise Diverged(f"the training loss became {loss}")
        self.step_loss = (loss, weighs)
        if not weighs:
            self.model.zero_grad()
        if math.isfinite(length) or not weighs:
            return True
        # Skipping the step, as is usual, would let the split decide which examples are learnt from.
        if self._careful and (
            not self.scaler.is_enabled() or self.scaler.get_scale() <= _SMALLEST_LOSS_SCALE
        ):
            raise Diverged(f"the gradient's norm became {length}")
        self.scaler.update(self.scaler.get_scale() / (2 if self._careful else 1))
        self._careful = True
        return False

    def clip(self) -> Tensor:
        """Clip the gradient, and return the norm that it had."""
        gradients = self._gradients()
        norm = nn.utils.get_total_norm(gradients)
        if self._careful and norm.isinf():  # The norm's square may be all that overflowed.
            norm = torch.stack([gradient.norm(dtype=torch.float64) for gradient in gradients]).norm()
        if gradients and self._max_norm < math.inf:
            torch._foreach_mul_(gradients, (self._max_norm / (norm + 1e-6)).clamp(max=1).float())
        return norm.to(self.device, torch.float32)

    def update(self, step: int) -> None:
        if learns := any(parameter.grad is not None for parameter in self.model.parameters()):
            self.step_optimizer(step)
        self.scaler.update(None if learns else self.scaler.get_scale())
        self.begin_step()
        self._careful = False
        self.clear()

    def step_optimizer(self, step: int = 0) -> None:
        self.optimizer.step()
        if self._average_decay:
            averaging.update(self.optimizer, self._average_decay, step)

    def clear(self) -> None:
        self.model.zero_grad()
        self._loss = self._weight = 0.0

    def abandon_step(self) -> None:
        self.clear()
        self.snapshot.restore(shapes=self.coupling.in_buffers)

    @contextmanager
    def for_use(self) -> Iterator[None]:
        """Swap in the averaged weights, or those of an optimizer with modes, such as a schedule-free one."""
        self._set_optimizer_mode("eval")
        self._swap_averages()
        yield
        self._swap_averages()
        self._set_optimizer_mode("train")

    def weights(self) -> dict[str, Any]:
        """Return the weights as they were when the step began, even while another thread is in mid-step."""
        weights, before = self.model.state_dict(), self.snapshot.values
        weights.update({name: before[name] for name in weights if before.get(name) is not None})
        return weights

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self.weights(),
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
            "strides": {place: value.stride() for place, value, _ in self._optimizer_tensors()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        modules.load_weights(self.model, state.pop("model"), self.device)
        self.optimizer.load_state_dict(state.pop("optimizer"))
        strides = state.pop("strides", {})
        # A fused optimizer needs its state laid out as it was. None may stay in the checkpoint's mapped file.
        for place, value, parameter in list(self._optimizer_tensors()):
            usual = parameter.stride() if parameter.shape == value.shape else value.stride()
            if value.is_cpu or tuple(strides.get(place, usual)) != value.stride():
                fresh = value.new_empty_strided(value.shape, strides.get(place, usual))
                self.optimizer.state[parameter][place[1]] = fresh.copy_(value)
        if scaler := state.pop("scaler"):
            self.scaler.load_state_dict(scaler)
        self.begin_step()

    def _optimizer_tensors(self) -> Iterator[tuple[tuple[int, str], Tensor, Tensor]]:
        """Yield each tensor of the optimizer's state, with its place there and its parameter."""
        for index, parameter in enumerate(
            p for group in self.optimizer.param_groups for p in group["params"]
        ):
            own = self.optimizer.state.get(parameter)
            for key, value in own.items() if isinstance(own, dict) else ():
                if is_plain(value) and 0 not in value.stride():
                    yield (index, key), value, parameter

    def _gradients(self) -> list[Tensor]:
        """Return the optimised parameters' gradients, as dense tensors that can be scaled in place."""
        found = []
        for parameter in (p for group in self.optimizer.param_groups for p in group["params"]):
            if parameter.grad is not None and parameter.grad.is_sparse:
                parameter.grad = (
                    parameter.grad.coalesce() if self._takes_sparse else parameter.grad.to_dense()
                )
            if parameter.grad is not None:
                found.append(parameter.grad._values() if parameter.grad.is_sparse else parameter.grad)
        return found

    def _swap_averages(self) -> None:
        if self._average_decay:
            averaging.swap(self.optimizer)

    def _set_optimizer_mode(self, mode: str) -> None:
        if self._has_modes:
            getattr(self.optimizer, mode)()
