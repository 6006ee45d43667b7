"""Convolutions of each read on its own: packed reads are moved apart, with zeros between them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hpsearch.tasks.cnn import fourier
from hpsearch.tasks.cnn.reads import Reads, bucket


class Stem(nn.Conv1d):
    """The first convolution, as one matrix product: it has too few channels for the usual kernels."""

    def forward(self, encoding: Tensor, reads: Reads) -> Tensor:  # type: ignore[override]
        size, letters = self.kernel_size[0], self.in_channels
        slots, width = reads.in_one_row(dilation=1, gap=size // 2)
        row = reads.codes.new_zeros(width + size).scatter_(0, slots + (size - 1) // 2, reads.codes)
        windows = encoding.index_select(0, row).flatten().unfold(0, size * letters, letters)
        windows = windows.index_select(0, functional.pad(slots, (0, len(reads.codes) - reads.used)))
        return functional.linear(windows, self.weight.mT.flatten(1), self.bias)


class ReadConv(nn.Conv1d):
    def forward(self, features: Tensor, reads: Reads) -> Tensor:  # type: ignore[override]
        size, dilation = self.kernel_size[0], self.dilation[0]
        centre = (size - 1) // 2
        # Taps that reach past the longest read would only ever see zeros.
        reach = (reads.longest - 1) // dilation
        left, right = min(centre, reach), min(size // 2, reach)
        weight = self.weight[..., centre - left : centre + right + 1]
        slots, width = reads.in_one_row(dilation if right else 1, gap=right)
        if features.is_cpu and not torch.is_autocast_enabled("cpu") and fourier.suits(weight):
            tiles = width // fourier.TILE + 1
            row = _spread(features, fourier.tiled(slots + left, tiles + 1), fourier.TILE * (tiles + 1))
            row = fourier.FourierConv.apply(row, weight)  # type: ignore[no-untyped-call]
            assert self.bias is not None
            return _collect(row, fourier.tiled(slots, tiles), len(features)) + self.bias
        width = bucket(width + 1)
        row = _spread(features, slots + left, width + left + right)
        # As one image row with channels last, which is the layout of the fastest kernels.
        row = functional.conv2d(row[None, None].permute(0, 3, 1, 2), weight[:, :, None], self.bias)
        return _collect(row.permute(0, 2, 3, 1).reshape(width, -1), slots, len(features))


def _spread(features: Tensor, slots: Tensor, width: int) -> Tensor:
    return _rearrange(features, *_indices(slots, width, len(features)))


def _collect(row: Tensor, slots: Tensor, positions: int) -> Tensor:
    return _rearrange(row, *reversed(_indices(slots, len(row), positions)))


def _indices(slots: Tensor, width: int, positions: int) -> tuple[Tensor, Tensor]:
    """Each slot's position, and each position's slot. Those without one get the last."""
    sources = slots.new_full((width,), positions - 1)
    sources.scatter_(0, slots, torch.arange(len(slots), device=slots.device))
    return sources, functional.pad(slots, (0, positions - len(slots)), value=width - 1)


class _Rearrange(torch.autograd.Function):
    """Rows by index, each used at most once. The last row is spare on both sides, and stands for zeros.

    Knowing the inverse makes the backward pass a gather too, several times faster than a scatter.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, index: Tensor, inverse: Tensor) -> Tensor:
        ctx.save_for_backward(inverse)
        return _gather(rows, index)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _gather(gradient.contiguous(), *ctx.saved_tensors), None, None


_rearrange: Callable[..., Tensor] = _Rearrange.apply


def _gather(rows: Tensor, index: Tensor) -> Tensor:
    rows.data[-1].zero_()  # behind autograd's back, as nothing depends on it; appending a row would copy all
    return rows.index_select(0, index)
