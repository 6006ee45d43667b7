"""This module moves batches to a device and results back, with as few waits as possible."""

import copy
import dataclasses
from collections.abc import MutableMapping, Sequence
from typing import Any, TypeGuard

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from hpsearch.util.units import MB

_SMALL = 4 * MB  # Beside a larger copy, a wait hardly counts.


def to_device(nest: Any, device: torch.device) -> Any:
    if device.type == "cpu":
        return nest
    if isinstance(nest, Tensor):
        return (pinned(nest) if device.type == "cuda" else nest).to(device, non_blocking=True)
    if isinstance(nest, MutableMapping):
        moved = copy.copy(nest)
        moved.update({key: to_device(value, device) for key, value in nest.items()})
        return moved
    if isinstance(nest, PackedSequence):  # Its `batch_sizes` must stay on the host.
        data, *orders = to_device([nest.data, nest.sorted_indices, nest.unsorted_indices], device)
        return PackedSequence(data, nest.batch_sizes, *orders)
    if isinstance(nest, list | tuple):
        return getattr(nest, "_make", type(nest))([to_device(item, device) for item in nest])
    if dataclasses.is_dataclass(nest) and not isinstance(nest, type):
        twin = copy.copy(nest)  # This avoids the constructor, which may take other arguments.
        for name in {*getattr(nest, "__dict__", ()), *(field.name for field in dataclasses.fields(nest))}:
            if hasattr(nest, name):
                object.__setattr__(twin, name, to_device(getattr(nest, name), device))
        return twin
    return nest.to(device) if hasattr(nest, "to") else nest


def pinned(tensor: Tensor) -> Tensor:
    """Return the tensor in pinned memory, from which a GPU copies without making the host wait."""
    if not tensor.is_cpu or tensor.layout != torch.strided or tensor.is_nested or tensor.is_pinned():
        return tensor
    # We avoid pin_memory(), which keeps the strides of an expanded or sliced tensor.
    return torch.empty_like(tensor, pin_memory=True).copy_(tensor)


def to_host(values: Sequence[Any]) -> list[Any]:
    """Move tensors to the host. The small ones go in one copy, since each copy waits for the device."""
    small = {
        index: value
        for index, value in enumerate(values)
        if is_plain(value) and not value.is_cpu and 0 < value.nbytes < _SMALL
    }
    order = sorted(small, key=lambda index: -small[index].itemsize)  # This order keeps each tensor aligned.
    if len(order) > 1:
        rows = [bytes_of(small[index].detach().contiguous()) for index in order]
        for index, row in zip(order, torch.split(torch.cat(rows).cpu(), list(map(len, rows))), strict=True):
            small[index] = row.view(small[index].dtype).view(small[index].shape)
    values = [small.get(index, value) for index, value in enumerate(values)]
    return [value.cpu() if isinstance(value, Tensor) else value for value in values]


def bytes_of(dense: Tensor) -> Tensor:
    """Return the bytes of a tensor without gaps, in the order in which they lie in memory."""
    return dense.as_strided((dense.numel(),), (1,)).view(torch.uint8)


def is_plain(value: object) -> TypeGuard[Tensor]:
    """Return whether the value is a tensor that its bytes and strides describe fully."""
    if not isinstance(value, Tensor) or type(value) not in (Tensor, torch.nn.Parameter):
        return False
    unusual = value.is_nested or value.is_quantized or value.is_conj() or value.is_neg()
    return value.layout == torch.strided and not unusual
