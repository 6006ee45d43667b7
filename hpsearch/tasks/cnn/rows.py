"""This module spreads packed reads into a row, with zeros between them, for a convolution to run along."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hpsearch.tasks.cnn.reads import Reads, bucket


class Window(NamedTuple):
    """A window says how many taps lie on either side of a convolution's centre, and how far apart."""

    left: int
    right: int  # This is never less than `left`.
    dilation: int

    def filled(self, reads: Reads) -> int:
        """Count the slots that the reads take, with the `right` free ones that follow each."""
        return (-(-reads.used // self.dilation) + len(reads.seeds) * self.right) * self.dilation

    def width(self, reads: Reads) -> int:
        return bucket(self.filled(reads) + 1)


class Row(NamedTuple):
    """A row maps positions to slots and back. The last of each is spare, for whatever has no partner.

    Knowing both directions makes each backward pass a gather too, several times faster than a scatter.
    """

    slots: Tensor  # This is each position's slot, counted within `inner`.
    sources: Tensor  # This is the position in each slot.
    inner: slice = slice(None)  # This selects the row without its margins.

    def spread(self, features: Tensor) -> Tensor:
        """Move features into the row with its margins, which is zero where there is no letter."""
        values: Tensor = _Spread.apply(features, self)  # type: ignore[no-untyped-call]
        return values

    def collect(self, values: Tensor) -> Tensor:
        """Gather from the row without its margins. The padding gets any value, and must get no gradient."""
        features: Tensor = _Collect.apply(values, self)  # type: ignore[no-untyped-call]
        return features


def lay_out(reads: Reads, windows: Sequence[Window]) -> list[Row]:
    """Return a row for each window, in as few operations as a single row takes."""
    slots, widths = find_slots(reads, windows), [window.width(reads) for window in windows]
    margin = max(window.right for window in windows)
    sources = find_sources(reads, slots, max(widths), margin)
    return [
        Row(slots[index], sources[index, margin - left : margin + width + right], slice(left, left + width))
        for index, ((left, right, _), width) in enumerate(zip(windows, widths, strict=True))
    ]


def find_slots(reads: Reads, windows: Sequence[Window]) -> Tensor:
    """Return slots as [window, position]. Letters a dilation apart become neighbours, to avoid dilating."""
    table = [
        (w.dilation, w.right * w.dilation, w.filled(reads) // w.dilation, w.width(reads) - 1) for w in windows
    ]
    pinned = torch.tensor(table, pin_memory=reads.codes.is_cuda)  # An unpinned copy could wait for the GPU.
    dilation, gap, phase, spare = pinned.to(reads.codes.device, non_blocking=True).T[..., None]
    spaced = torch.addcmul(reads.positions(), reads.owner, gap)
    slots = spaced.floor_divide(dilation).addcmul_(spaced.remainder_(dilation), phase)
    slots[:, reads.used :] = spare
    return slots


def find_sources(reads: Reads, slots: Tensor, width: int, margin: int = 0) -> Tensor:
    """Return the inverse of `slots` along its last dimension, with a margin at each end."""
    sources = slots.new_full((*slots.shape[:-1], width + 2 * margin), len(reads.codes) - 1)
    taken = slots[..., : reads.used]
    sources[..., margin:].scatter_(-1, taken, reads.positions()[: reads.used].expand_as(taken))
    return sources


class _Spread(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, row: Row) -> Tensor:
        ctx.save_for_backward(row.slots)
        ctx.inner = row.inner
        return _gather_with_zeros(features, row.sources)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _gather_with_zeros(gradient.contiguous()[ctx.inner], *ctx.saved_tensors), None


class _Collect(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, row: Row) -> Tensor:
        ctx.save_for_backward(row.sources[row.inner])
        return values.index_select(0, row.slots)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient.contiguous().index_select(0, *ctx.saved_tensors), None


def _gather_with_zeros(values: Tensor, index: Tensor) -> Tensor:
    # Autograd need not know, as nothing depends on the spare. Appending zeros would copy all the values.
    values.data[-1].zero_()
    return values.index_select(0, index)
