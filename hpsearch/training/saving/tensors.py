"""This module stores nests of tensors without pickle."""

import json
import zlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import save as serialize
from safetensors.torch import save_file
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from hpsearch.devices import mapped
from hpsearch.devices.transfer import bytes_of
from hpsearch.errors import InputError
from hpsearch.util.files import replacing

FORMAT = "1"
_SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple, "set": set, "bytes": bytes}


class Damaged(Exception):
    """A file is missing, cut short or altered."""


def save(nest: Any, path: Path) -> None:
    """Write a safetensors file atomically, with the nest's shape and a checksum in its metadata."""
    found: dict[str, Tensor] = {}
    shape = json.dumps(_flatten(nest, "", found, {}))
    with replacing(path) as scratch:
        tensors = {name: _on_its_own(tensor, path.parent) for name, tensor in found.items()}
        save_file(tensors, scratch, {"hpsearch": FORMAT, "shape": shape, "crc32": _checksum(shape, tensors)})
        scratch.chmod(path.parent.stat().st_mode & 0o666)  # safetensors makes the file private.


def load(path: Path) -> Any:
    """Read a nest, or raise Damaged. Its tensors are mapped from the file, so copy those that will change."""
    try:
        with safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, FileNotFoundError) as error:
        raise Damaged(f"{path.name}: {error}") from None
    if metadata.get("crc32") != _checksum(metadata.get("shape", ""), tensors):
        raise Damaged(f"{path.name}: its checksum is wrong")
    return _unflatten(json.loads(metadata["shape"]), tensors)


def require_storable(nest: Any) -> None:
    _flatten(nest, "", {}, {})


def content(tensor: Tensor) -> NDArray[Any]:
    """Return the tensor's bytes, without a copy if it is a contiguous CPU tensor."""
    # After `numpy()`, the pager could not tell the tensor's memory from NumPy's own, and would leave it.
    return np.from_dlpack(bytes_of(tensor.detach().cpu().contiguous()))


def _flatten(nest: Any, name: str, tensors: dict[str, Tensor], seen: dict[Any, Any]) -> Any:
    def child(key: Any, value: Any) -> Any:
        return _flatten(value, f"{name}/{key}" if name else str(key), tensors, seen)

    if isinstance(nest, Tensor) and nest.layout != torch.strided:
        sparse = nest.detach().to_sparse(layout=torch.sparse_coo).coalesce()
        parts = child("sparse", [sparse.indices(), sparse.values(), list(nest.shape)])
        return {"sparse": parts, "layout": str(nest.layout).removeprefix("torch.")}
    if isinstance(nest, Tensor) and _is_storable(nest.dtype) and not nest.is_quantized:
        identity = (nest.device, nest.data_ptr(), nest.shape, nest.stride(), nest.dtype)
        if identity not in seen:  # Tied weights are stored once.
            tensors[name], seen[identity] = nest.detach(), name
        return {"tensor": seen[identity]}
    if isinstance(nest, np.ndarray) and nest.dtype.kind in "biuf":
        return {"array": child("array", torch.tensor(np.ascontiguousarray(nest)).view(nest.shape))}
    if isinstance(nest, Mapping):
        return {"dict": [[child("key", key), child(key, value)] for key, value in nest.items()]}
    if kind := next((kind for kind, types in _SEQUENCES.items() if isinstance(nest, types)), None):
        return {kind: [child(*item) for item in enumerate(nest)]}
    nest = nest.item() if isinstance(nest, np.generic) else nest
    if isinstance(nest, bool | int | float | str | None):
        return nest
    what = f"a tensor of {nest.dtype}" if isinstance(nest, Tensor) else f"a {type(nest).__name__}"
    raise InputError(
        f"{name} is {what}, which a checkpoint cannot hold, since it is never pickled; "
        "keep it as tensors, arrays, numbers and text, in lists and dicts"
    )


def _unflatten(shape: Any, tensors: dict[str, Tensor]) -> Any:
    match shape:
        case {"tensor": name}:
            return tensors[name]
        case {"sparse": parts, "layout": layout}:
            sparse = torch.sparse_coo_tensor(*_unflatten(parts, tensors), check_invariants=True).coalesce()
            return sparse.to_sparse(layout=getattr(torch, layout))
        case {"array": tensor}:
            return _unflatten(tensor, tensors).numpy().copy()
        case {"dict": items}:
            return {_unflatten(key, tensors): _unflatten(value, tensors) for key, value in items}
        case dict():
            ((kind, items),) = shape.items()
            return _SEQUENCES[kind](_unflatten(item, tensors) for item in items)
    return shape


@cache
def _is_storable(dtype: torch.dtype) -> bool:
    try:
        return bool(serialize({"": torch.empty(1, dtype=dtype)}))
    except Exception:  # The kind of error depends on the version.
        return False


def _on_its_own(tensor: Tensor, folder: Path) -> Tensor:
    """Return the tensor as safetensors wants it: on the host, contiguous, and in a storage of its own.

    A copy lies in a file, since the host may have no room for all of a GPU's tensors at once.
    """
    if not (tensor.is_cpu and tensor.is_contiguous()):
        return mapped.zeros(tensor.shape, tensor.dtype, folder).copy_(tensor)
    if not tensor.numel():
        return torch.empty(tensor.shape, dtype=tensor.dtype)
    return from_dlpack(bytes_of(tensor)).view(tensor.dtype).view(tensor.shape)


def _checksum(shape: str, tensors: dict[str, Tensor]) -> str:
    total = zlib.crc32(shape.encode())
    for name, tensor in sorted(tensors.items()):
        total = zlib.crc32(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode(), total)
        total = zlib.crc32(content(tensor).data, total) if tensor.numel() else total
    return str(total)
