"""This module keeps an exponential moving average of the weights.

It is kept among the optimizer's state, and so is probed and checkpointed with that.
"""

import torch
from torch import Tensor
from torch.optim import Optimizer

_KEY = "hpsearch_average"


@torch.no_grad()
def update(optimizer: Optimizer, decay: float, step: int) -> None:
    """Update the averages after the optimizer's step, which makes its state only where there is none."""
    for parameter in (p for group in optimizer.param_groups for p in group["params"] if p.grad is not None):
        if _KEY not in optimizer.state[parameter]:
            optimizer.state[parameter][_KEY] = parameter.clone()
    if pairs := _pairs(optimizer):
        weights, averages = zip(*pairs, strict=True)
        # At first the average forgets faster, or a short trial's would be mostly its initial weights.
        torch._foreach_lerp_(averages, weights, 1 - min(decay, (1 + step) / (10 + step)))


@torch.no_grad()
def swap(optimizer: Optimizer) -> None:
    """Put the averages into the model, or back again."""
    for weights, average in _pairs(optimizer):
        spare = weights.detach() + 0
        weights.copy_(average)
        average.copy_(spare)


def _pairs(optimizer: Optimizer) -> list[tuple[Tensor, Tensor]]:
    return [(p, own[_KEY]) for p, own in optimizer.state.items() if isinstance(own, dict) and _KEY in own]
