"""Nests of tensors: moving them to a device, and storing them without pickle."""

import copy
import dataclasses
import json
import zlib
from collections.abc import Callable, Mapping, MutableMapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from hpsearch.util.files import replacing

FORMAT = "1"


class Damaged(Exception):
    """A file is missing, cut short or altered."""


def to_device(nest: Any, device: torch.device) -> Any:
    if device.type == "cpu":
        return nest
    if isinstance(nest, Tensor):
        if device.type == "cuda" and nest.is_cpu and not nest.is_sparse:
            # Not pin_memory(), which keeps the strides of an expanded or sliced tensor.
            nest = torch.empty_like(nest, pin_memory=True).copy_(nest)
        return nest.to(device, non_blocking=True)
    if isinstance(nest, MutableMapping):
        moved = copy.copy(nest)
        moved.update({key: to_device(value, device) for key, value in nest.items()})
        return moved
    if isinstance(nest, list | tuple):
        items = [to_device(item, device) for item in nest]
        return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)
    if dataclasses.is_dataclass(nest) and not isinstance(nest, type):
        return dataclasses.replace(nest, **to_device(vars(nest), device))
    return nest.to(device) if hasattr(nest, "to") else nest


def save(nest: Any, path: Path) -> None:
    """Atomically, as safetensors; the nest's shape and a checksum go in its metadata."""
    tensors: dict[str, Tensor] = {}
    shape = json.dumps(_flatten(nest, "", tensors, {}))
    total = zlib.crc32(shape.encode())
    for name in sorted(tensors):
        total = _add_checksum(total, name, tensors[name])
    with replacing(path) as scratch:
        save_file(tensors, scratch, {"hpsearch": FORMAT, "shape": shape, "crc32": str(total)})
        scratch.chmod(path.parent.stat().st_mode & 0o666)  # safetensors makes it private


def load(path: Path) -> Any:
    tensors: dict[str, Tensor] = {}
    return _unflatten(json.loads(verify(path, tensors.__setitem__)), tensors)


def verify(path: Path, keep: Callable[[str, Tensor], None] = lambda *_: None) -> str:
    """Read one tensor at a time and return the nest's shape. Raises Damaged."""
    try:
        # Not mapped: the whole file would count against the limit for as long as one tensor lives.
        with safe_open(path, framework="pt", backend="pread") as file:
            metadata = file.metadata() or {}
            shape: str = metadata.get("shape", "")
            total = zlib.crc32(shape.encode())
            for name in sorted(file.keys()):
                tensor = file.get_tensor(name)
                total = _add_checksum(total, name, tensor)
                keep(name, tensor)
    except (SafetensorError, FileNotFoundError) as error:
        raise Damaged(f"{path.name}: {error}") from None
    if metadata.get("crc32") != str(total):
        raise Damaged(f"{path.name}: its checksum is wrong")
    return shape


def _flatten(nest: Any, name: str, tensors: dict[str, Tensor], seen: dict[Any, Any]) -> Any:
    def child(key: Any, value: Any) -> Any:
        return _flatten(value, f"{name}/{key}" if name else str(key), tensors, seen)

    if isinstance(nest, Tensor):
        identity = (nest.device, nest.data_ptr(), nest.shape, nest.stride(), nest.dtype)
        if identity not in seen:  # tied weights are stored once
            partial = nest.is_cpu and nest.nbytes < nest.untyped_storage().nbytes()
            tensors[name] = nest.detach().to("cpu", copy=partial).contiguous()
            seen[identity] = name
        return {"tensor": seen[identity]}
    if isinstance(nest, Mapping):
        return {"dict": [[key, child(key, value)] for key, value in nest.items()]}
    if isinstance(nest, list | tuple):
        return {"tuple" if isinstance(nest, tuple) else "list": [child(*item) for item in enumerate(nest)]}
    return nest.item() if hasattr(nest, "item") else nest


def _unflatten(shape: Any, tensors: dict[str, Tensor]) -> Any:
    match shape:
        case {"tensor": name}:
            return tensors[name]
        case {"dict": items}:
            return {key: _unflatten(value, tensors) for key, value in items}
        case {"list": items}:
            return [_unflatten(item, tensors) for item in items]
        case {"tuple": items}:
            return tuple(_unflatten(item, tensors) for item in items)
    return shape


def _add_checksum(total: int, name: str, tensor: Tensor) -> int:
    total = zlib.crc32(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode(), total)
    return zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, total) if tensor.numel() else total
