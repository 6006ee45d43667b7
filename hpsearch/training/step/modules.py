"""This module adapts any model's recomputation, buffers, modes and batch norm to micro-batches."""

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint

from hpsearch.devices.transfer import is_plain

_LARGE_BUFFER = 2**18  # A buffer of this many numbers counts as large.
_EXTRA_STATE = "_extra_state"  # PyTorch stores a module's extra state under this key.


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


def frozen_parts(model: nn.Module) -> list[nn.Module]:
    """Return the parts that were put in `eval()` to stay. A whole pretrained model just comes that way."""
    if not model.training:
        return []
    return [
        part
        for child in model.children()
        for part in ([child] if not child.training and not _trains(child) else frozen_parts(child))
    ]


def _trains(module: nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in module.parameters())


def is_large(buffer: Tensor | None) -> bool:
    return buffer is not None and buffer.layout == torch.strided and buffer.numel() >= _LARGE_BUFFER


class Snapshot:
    """A snapshot copies what a forward pass may change, named as in `state_dict`.

    That is the extra state, the small buffers, and what is `moving`; if that is unknown, every buffer.
    """

    def __init__(self, model: nn.Module, moving: Collection[str] | None) -> None:
        self.values: dict[str, Any] = {}
        self._places: list[tuple[nn.Module, str, str]] = []
        for prefix, module in model.named_modules():
            start = f"{prefix}." if prefix else ""
            own: dict[str, Any] = {
                name: None if value is None else value.detach().clone()
                for name, value in [*module._buffers.items(), *(module._parameters.items() if moving else ())]
                if start + name in (moving or ())
                or (name in module._buffers and (moving is None or not is_large(value)))
            }
            if type(module).get_extra_state is not nn.Module.get_extra_state:
                own[_EXTRA_STATE] = copy.deepcopy(module.get_extra_state())
            self.values |= {start + name: value for name, value in own.items()}
            self._places += [(module, name, start + name) for name in own]

    @torch.no_grad()
    def restore(self, *, shapes: bool) -> None:
        """Restore the copies. Without `shapes`, leave grown buffers, whose length may be kept elsewhere."""
        for module, name, key in self._places:
            value, now = self.values[key], getattr(module, name, None)
            if name == _EXTRA_STATE:
                module.set_extra_state(copy.deepcopy(value))
            elif now is not None and value is not None and now.shape == value.shape:
                _write(now, value)
            elif shapes:
                setattr(module, name, None if value is None else value.clone())


def _write(tensor: Tensor, value: Tensor) -> None:
    is_expanded = tensor.layout == torch.strided and 0 in tensor.stride()
    if not is_expanded:  # An expanded tensor cannot have been written to.
        tensor.copy_(value)


def load_weights(model: nn.Module, weights: Mapping[str, Any], device: torch.device) -> None:
    """Load weights as `load_state_dict` does, but give a buffer the shape that it had grown to."""
    for prefix, module in model.named_modules():
        for name, buffer in module._buffers.items():
            stored = weights.get(f"{prefix}.{name}".lstrip("."))
            if not isinstance(stored, Tensor) or (buffer is not None and nn.parameter.is_lazy(buffer)):
                continue
            if buffer is None or buffer.shape != stored.shape or (is_plain(buffer) and 0 in buffer.stride()):
                setattr(module, name, stored.to(device, copy=True))
    # Writing to frozen weights that are mapped from a file would bring them into memory.
    same = {
        name: own
        for name, own in model.named_parameters()
        if is_plain(own)
        and own.is_cpu
        and not own.requires_grad
        and name in weights
        and torch.equal(own, weights[name])
    }
    model.load_state_dict({**weights, **same})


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
