"""This module makes the optimizers that the `optimizer` parameter names."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # These coefficients are from Jordan et al., "Muon".
_ADAMW_RMS = 0.2  # Updates are scaled to AdamW's size, so that one learning rate suits both.


def make_optimizer(model: nn.Module, params: Mapping[str, Any]) -> torch.optim.Optimizer:
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    matrices = [parameter for parameter in trainable if parameter.ndim > 1]
    decayed = {"params": matrices, "weight_decay": params["weight_decay"]}
    # Biases and norms do not decay.
    vectors = {"params": [p for p in trainable if p.ndim <= 1], "weight_decay": 0.0}
    kind, rate = params["optimizer"], params["learning_rate"]
    if kind == "sgd":
        return torch.optim.SGD([decayed, vectors], rate, momentum=0.9)
    # The fused kernels are faster and need no temporaries.
    fused = all(p.is_floating_point() and p.is_contiguous() for p in trainable) or None
    if kind != "muon":
        adam = torch.optim.AdamW if kind == "adamw" else torch.optim.Adam
        return adam([decayed, vectors], rate, fused=fused)
    tables = {
        module.weight for module in model.modules() if isinstance(module, nn.Embedding | nn.EmbeddingBag)
    }
    hidden = set(matrices[1:-1]) - tables
    groups = [
        decayed | {"params": [p for p in matrices if (p in hidden) == is_hidden], "hidden": is_hidden}
        for is_hidden in (True, False)
    ]
    return Muon([*groups, vectors], {"lr": rate, "hidden": False, "fused": fused})


class Muon(torch.optim.Optimizer):
    """Muon uses orthogonalised momentum for the hidden layers' weights, and AdamW for the rest.

    PyTorch's own takes no convolutions, and rounds to bf16, which is slow on most processors and would
    turn the rounding of a split step into a different answer.
    """

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        self._update()
        return loss

    @torch.no_grad()
    def _update(self) -> None:
        for group in self.param_groups:
            parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
            if parameters:
                (self._muon if group["hidden"] else self._adamw)(parameters, group)

    def _muon(self, parameters: list[Any], group: Mapping[str, Any]) -> None:
        gradients = [parameter.grad for parameter in parameters]
        torch._foreach_lerp_(self._states(parameters, "momentum"), gradients, 1 - _MOMENTUM)
        torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
        alike = defaultdict(list)
        for parameter in parameters:
            alike[parameter.shape].append(parameter)
        for same in alike.values():
            at_once = max(2**20 // same[0].numel(), 1)  # Stacking a few MB of them saves calls.
            for start in range(0, len(same), at_once):
                self._orthogonal(same[start : start + at_once], group)

    def _orthogonal(self, parameters: list[Any], group: Mapping[str, Any]) -> None:
        gradients, momenta = [p.grad for p in parameters], self._states(parameters, "momentum")
        ahead = torch.stack(gradients).lerp_(torch.stack(momenta), _MOMENTUM)  # This is Nesterov's momentum.
        updates = _orthogonalised(ahead.flatten(2))
        size = group["lr"] * _ADAMW_RMS * max(updates.shape[1:]) ** 0.5
        torch._foreach_add_(parameters, updates.reshape(ahead.shape).unbind(), alpha=-size)

    def _adamw(self, parameters: list[Any], group: Mapping[str, Any]) -> None:
        for parameter in parameters:
            if "step" not in self.state[parameter]:
                self.state[parameter]["step"] = torch.zeros(
                    (), device=parameter.device if group["fused"] else "cpu"
                )
        adamw(
            parameters,
            [parameter.grad for parameter in parameters],
            self._states(parameters, "exp_avg"),
            self._states(parameters, "exp_avg_sq"),
            [],
            [self.state[parameter]["step"] for parameter in parameters],
            **{key: group[key] for key in ("lr", "weight_decay", "fused")},
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

    def _states(self, parameters: list[Tensor], name: str) -> list[Tensor]:
        for parameter in parameters:
            if name not in self.state[parameter]:
                self.state[parameter][name] = torch.zeros_like(parameter)
        return [self.state[parameter][name] for parameter in parameters]


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Return the matrices with their singular values brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    first, third, fifth = _NEWTON_SCHULZ
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=third, alpha=fifth), matrices, beta=first)
    return matrices
