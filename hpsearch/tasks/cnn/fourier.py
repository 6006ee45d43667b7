"""This module convolves in three matrix products, by the Fourier transform of short tiles (overlap-save).

With nine taps it takes two multiplications for each output and pair of channels, not nine. It is as exact as
the direct sum in fp32, but not in 16 bits.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hpsearch.tasks import fast_paths

TILE = 24  # A tile has this many outputs.
TAPS = range(3, TILE + 2)  # With these numbers of taps, a tile needs inputs from only the next one.


def suits(weight: Tensor) -> bool:
    """Return whether the taps suit, and there is room to keep the filters' large transforms for backward."""
    outputs, inputs, taps = weight.shape
    return taps in TAPS and fast_paths.affordable(
        len(_transforms(taps)[0]) * outputs * inputs * weight.itemsize
    )


def tiled(slots: Tensor, tiles: int) -> Tensor:
    """Return where a row's slots lie when it is laid out as [place in the tile, tile]."""
    return slots % TILE * tiles + slots // TILE


class FourierConv(torch.autograd.Function):
    """Rows of [TILE, tiles + 1] inputs become rows of [TILE, tiles] outputs. `weight` is [out, in, tap]."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor) -> Tensor:
        outputs, inputs, taps = weight.shape
        analysis, of_taps, synthesis = (rows.new_tensor(matrix) for matrix in _transforms(taps))
        rows = rows.view(TILE, -1)
        spectra = torch.mm(analysis[:, :TILE], rows[:, :-inputs])
        spectra.addmm_(analysis[:, TILE:], rows[: taps - 1, inputs:])
        spectra = spectra.view(len(analysis), -1, inputs)
        filters = torch.mm(of_taps, weight.reshape(-1, taps).T).view(-1, outputs, inputs)
        ctx.save_for_backward(spectra, filters, analysis, of_taps, synthesis)
        return torch.mm(synthesis, torch.bmm(spectra, filters.mT).flatten(1)).view(-1, outputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        spectra, filters, analysis, of_taps, synthesis = ctx.saved_tensors
        (products, outputs, inputs), taps = filters.shape, of_taps.shape[1]
        gradient = torch.mm(synthesis.T, gradient.reshape(TILE, -1)).view(products, -1, outputs)
        weight = torch.mm(of_taps.T, torch.bmm(gradient.mT, spectra).flatten(1)).T
        gradient = torch.bmm(gradient, filters).flatten(1)
        rows = gradient.new_empty(TILE, gradient.shape[1] + inputs)
        rows[:, -inputs:] = 0
        rows[:, :-inputs].addmm_(analysis[:, :TILE].T, gradient, beta=0)
        rows[: taps - 1, inputs:].addmm_(analysis[:, TILE:].T, gradient)
        return rows.view(-1, inputs), weight.reshape(outputs, inputs, taps)


@cache
def _transforms(taps: int) -> tuple[NDArray[np.float64], ...]:
    """Return the transforms of a tile's inputs and of the taps, and the inverse for its outputs."""
    length = TILE + taps - 1
    frequencies = -(-length // 2)
    # Shifted by a half, every frequency is complex; a complex product takes three real ones (Gauss).
    angles = np.pi / frequencies * np.outer(np.arange(frequencies) + 0.5, np.arange(length))
    cos, sin = np.cos(angles), np.sin(angles)
    analysis = np.vstack([cos - sin, cos, -sin])
    of_taps = np.vstack([cos, sin - cos, cos + sin])[:, :taps]
    synthesis = np.vstack([cos - sin, -sin, -cos])[:, :TILE].T / frequencies
    return analysis, of_taps, np.ascontiguousarray(synthesis)
