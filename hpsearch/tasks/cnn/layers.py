"""Layers over packed reads. Features are [position, channel], and no read sees another."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hpsearch.tasks.cnn.reads import Reads, bucket


class ReadConv(nn.Conv1d):
    """A "same" convolution of each read on its own: reads are moved apart, with zeros between them."""

    def forward(self, features: Tensor, reads: Reads) -> Tensor:  # type: ignore[override]
        size, dilation = self.kernel_size[0], self.dilation[0]
        centre = (size - 1) // 2
        # Taps that reach past the longest read would only ever see zeros.
        reach = (reads.longest - 1) // dilation
        left, right = min(centre, reach), min(size // 2, reach)
        weight = self.weight[:, None, :, centre - left : centre + right + 1].transpose(1, 2)
        gap, margin = right * dilation, (left + right) * dilation

        slots = reads.positions() + reads.owner * gap
        width = bucket(len(features) + len(reads.seeds) * gap)
        source = slots.new_full((width + margin,), len(features))
        source[slots + left * dilation] = reads.positions()

        spread = _Rearrange.apply(features, source, slots + left * dilation)  # type: ignore[no-untyped-call]
        # As one image row with channels last, which is the layout of the fastest kernels.
        row = functional.conv2d(
            spread[None, None].permute(0, 3, 1, 2), weight, self.bias, dilation=(1, dilation if margin else 1)
        )
        result = row.permute(0, 2, 3, 1).reshape(width, -1)
        packed: Tensor = _Rearrange.apply(result, slots, source[left * dilation :][:width])  # type: ignore[no-untyped-call]
        return packed


class _Rearrange(torch.autograd.Function):
    """Rows by index, each used at most once; one past the last row means zeros.

    Knowing the inverse makes the backward pass a gather too, several times faster than a scatter.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, index: Tensor, inverse: Tensor) -> Tensor:
        ctx.save_for_backward(inverse)
        return _gather(rows, index)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _gather(gradient, *ctx.saved_tensors), None, None


def _gather(rows: Tensor, index: Tensor) -> Tensor:
    return torch.cat([rows, rows.new_zeros(1, rows.shape[1])]).index_select(0, index)


class PositionNorm(nn.LayerNorm):
    def forward(self, features: Tensor, reads: Reads) -> Tensor:  # type: ignore[override]
        return super().forward(features).to(features.dtype)  # CUDA's autocast would leave it in fp32


class MaskedBatchNorm(nn.BatchNorm1d):
    def forward(self, features: Tensor, reads: Reads) -> Tensor:  # type: ignore[override]
        return functional.pad(super().forward(features[: reads.used]), (0, 0, 0, len(features) - reads.used))


def max_pool(features: Tensor, reads: Reads) -> Tensor:
    # In fp32, since CUDA has no bf16 kernel for this backward pass.
    return functional.embedding_bag(
        reads.positions()[: reads.used], features.float(), reads.bounds[:-2], mode="max"
    )


def mean_pool(features: Tensor, reads: Reads) -> Tensor:
    sums = features.new_zeros(len(reads.seeds) + 1, features.shape[1], dtype=torch.float32)
    return sums.index_add(0, reads.owner, features.float())[:-1] / reads.bounds.diff()[:-1, None]
