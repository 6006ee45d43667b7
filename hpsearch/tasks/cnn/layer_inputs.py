"""Besides their features, the layers need rows for the convolutions, and weights in 16 bits."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hpsearch.tasks import fast_paths
from hpsearch.tasks.cnn.reads import Reads
from hpsearch.tasks.cnn.rows import Row, Window, lay_out


class LayerInputs:
    """These serve one micro-batch. What was not prepared is made when asked for, with the same result."""

    def __init__(self, reads: Reads) -> None:
        self.reads = reads
        self._rows: dict[Window, Row] = {}
        self._casts: dict[Tensor, Tensor] = {}

    def prepare(self, windows: Sequence[Window], weights: Sequence[Tensor]) -> None:
        """Prepare all layers at once if there is room, as launching a small kernel outlasts running it."""
        reads, device = self.reads, self.reads.codes.device.type
        indices = len(windows) * (len(reads.codes) + max(window.width(reads) for window in windows))
        if fast_paths.affordable(indices * torch.int64.itemsize):
            self._rows = dict(zip(windows, lay_out(reads, windows), strict=True))
        weights = [weight for weight in weights if weight.requires_grad]  # A frozen one would get a gradient.
        # The casts take room, as do gradients in both types.
        extra = 2 * sum(weight.nbytes for weight in weights)
        if weights and _autocasts(device) and fast_paths.affordable(extra):
            casts = _Cast.apply(torch.get_autocast_dtype(device), *weights)  # type: ignore[no-untyped-call]
            self._casts = dict(zip(weights, casts, strict=True))

    def row(self, window: Window) -> Row:
        return self._rows.get(window) or lay_out(self.reads, [window])[0]

    def weights(self, layer: Any) -> tuple[Tensor, Tensor]:
        """Return the layer's weight and bias, already cast or else left for autocast."""
        return self._casts.get(layer.weight, layer.weight), self._casts.get(layer.bias, layer.bias)


def _autocasts(device: str) -> bool:
    return torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)


class _Cast(torch.autograd.Function):
    """This casts many tensors in one operation, and their gradients in another."""

    @staticmethod
    def forward(ctx: Any, dtype: torch.dtype, *weights: Tensor) -> tuple[Tensor, ...]:
        ctx.dtype = weights[0].dtype
        return _copies(weights, dtype)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, *_copies(gradients, ctx.dtype)


def _copies(tensors: Sequence[Tensor], dtype: torch.dtype) -> tuple[Tensor, ...]:
    copies = [tensor.new_empty(tensor.shape, dtype=dtype) for tensor in tensors]
    # If one pair's strides differed, each tensor would get a kernel of its own.
    torch._foreach_copy_(copies, [tensor.contiguous() for tensor in tensors])
    return tuple(copies)
