"""These layers convolve each read on its own."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hpsearch.tasks.cnn import fourier
from hpsearch.tasks.cnn.layer_inputs import LayerInputs
from hpsearch.tasks.cnn.reads import Reads
from hpsearch.tasks.cnn.rows import Row, Window, find_slots, find_sources


class Stem(nn.Conv1d):
    """The first convolution is one matrix product, since it has too few channels for the usual kernels."""

    def window(self, reads: Reads) -> Window:
        return Window((self.kernel_size[0] - 1) // 2, self.kernel_size[0] // 2, dilation=1)

    def forward(self, encoding: Tensor, codes: Tensor, prepared: LayerInputs) -> Tensor:  # type: ignore[override]
        size, letters = self.kernel_size[0], self.in_channels
        row, (weight, bias) = prepared.row(self.window(prepared.reads)), prepared.weights(self)
        patches = row.spread(encoding.index_select(0, codes)).flatten().unfold(0, size * letters, letters)
        patches = row.collect(patches)
        return functional.linear(patches, weight.mT.flatten(1), bias)


class ReadConv(nn.Conv1d):
    def window(self, reads: Reads) -> Window:
        size, dilation = self.kernel_size[0], self.dilation[0]
        # Taps that reach past the longest read would only ever see zeros.
        reach = (reads.longest - 1) // dilation
        left, right = min((size - 1) // 2, reach), min(size // 2, reach)
        return Window(left, right, dilation if right else 1)

    def forward(self, features: Tensor, prepared: LayerInputs) -> Tensor:  # type: ignore[override]
        window, (weight, bias) = self.window(prepared.reads), prepared.weights(self)
        centre = (self.kernel_size[0] - 1) // 2
        weight = weight[..., centre - window.left : centre + window.right + 1]
        if features.is_cpu and not torch.is_autocast_enabled("cpu") and fourier.suits(weight):
            return _by_fourier(features, weight, prepared.reads, window) + bias
        row = prepared.row(window)
        # The row becomes an image with channels last, which is the layout of the fastest kernels.
        image = row.spread(features)[None, None].permute(0, 3, 1, 2)
        image = functional.conv2d(image, weight[:, :, None], bias)
        return row.collect(image.permute(0, 2, 3, 1).flatten(0, 2))


class Pointwise(nn.Linear):
    """This layer is a 1x1 convolution."""

    def forward(self, features: Tensor, prepared: LayerInputs) -> Tensor:  # type: ignore[override]
        return functional.linear(features, *prepared.weights(self))


def _by_fourier(features: Tensor, weight: Tensor, reads: Reads, window: Window) -> Tensor:
    def tiled(slots: Tensor, tiles: int) -> Row:
        slots, width = fourier.tiled(slots, tiles), fourier.TILE * tiles
        slots[reads.used :] = width - 1
        return Row(slots, find_sources(reads, slots, width))

    slots, tiles = find_slots(reads, [window])[0], window.filled(reads) // fourier.TILE + 1
    values = tiled(slots + window.left, tiles + 1).spread(features)
    values = fourier.FourierConv.apply(values, weight)  # type: ignore[no-untyped-call]
    return tiled(slots, tiles).collect(values)
