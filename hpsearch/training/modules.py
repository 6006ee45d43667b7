"""Adapting any model to micro-batches: recomputation, buffers and batch norm."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint


@contextmanager
def recomputing(modules: Iterable[nn.Module]) -> Iterator[None]:
    """Within this, these modules keep only their inputs, and run again in the backward pass."""
    originals = {module: vars(module).get("forward") for module in modules}
    for module in originals:
        module.forward = partial(checkpoint, module.forward, use_reentrant=False)
    try:
        yield
    finally:
        for module, original in originals.items():
            del module.forward
            if original:
                module.forward = original


def copy_buffers(model: nn.Module) -> dict[str, Tensor]:
    return {name: buffer.detach().clone() for name, buffer in model.named_buffers()}


@torch.no_grad()
def restore_buffers(model: nn.Module, copies: dict[str, Tensor]) -> None:
    for name, buffer in model.named_buffers():
        if name in copies and buffer.shape == copies[name].shape:
            buffer.copy_(copies[name])


def batch_norms(model: nn.Module) -> list[nn.Module]:
    return [module for module in model.modules() if isinstance(module, _BatchNorm)]


def allow_lone_examples(model: nn.Module) -> None:
    """Batch norm refuses one value per channel; let it use its running statistics for such a call."""

    def before(norm: nn.Module, inputs: tuple[Any, ...]) -> None:
        if inputs and norm.training and inputs[0].numel() == inputs[0].shape[1]:
            paused.add(norm.eval())

    def after(norm: nn.Module, *_: Any) -> None:
        if norm in paused:
            paused.remove(norm.train())

    paused: set[nn.Module] = set()
    for norm in batch_norms(model):
        norm.register_forward_pre_hook(before)
        norm.register_forward_hook(after, always_call=True)


def unused_parameters(model: nn.Module) -> str | None:
    """After a backward pass, a warning that names the trainable parameters without a gradient."""
    trainable = {name: value for name, value in model.named_parameters() if value.requires_grad}
    names = [name for name, value in trainable.items() if value.grad is None]
    if not names:
        return None
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return (
        f"{len(names)} of {len(trainable)} trainable parameters get no gradient: {listed}. "
        "Look for no_grad, detach or a layer that forward does not call."
    )
