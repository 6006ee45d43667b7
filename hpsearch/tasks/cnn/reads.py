"""A micro-batch's reads are packed end to end, so that a long one pads no other."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hpsearch.tasks.randomness import origins, stream_offsets


def bucket(size: int) -> int:
    """Round up to one of a few sizes, since oneDNN and cuDNN build kernels anew for each shape."""
    step = max((1 << size.bit_length() - 1) // 8, 256)
    return -(-size // step) * step


class Reads(NamedTuple):
    codes: Tensor  # Every read's letters come first, then at least one of padding, up to a bucket's size.
    owner: Tensor  # This is the read at each position. The padding counts as one more read.
    bounds: Tensor  # These say where each read and the padding start, and where the padding ends.
    seeds: Tensor
    origins: Tensor  # The random numbers of each read, and of the padding, begin here.
    used: int  # This many positions are not padding.
    longest: int

    @classmethod
    def pack(cls, codes: NDArray[np.uint8], lengths: NDArray[Any], seeds: NDArray[np.int64]) -> Self:
        """Make a micro-batch from the reads' codes, which already lie end to end."""
        padding = bucket(len(codes) + 1) - len(codes)
        spans = np.append(lengths, padding)
        return cls(
            codes=torch.from_numpy(np.pad(codes, (0, padding))).long(),
            owner=torch.from_numpy(np.repeat(np.arange(len(spans)), spans)),
            bounds=torch.from_numpy(np.append(0, spans.cumsum())),
            seeds=torch.tensor(seeds),
            origins=origins(torch.from_numpy(np.append(seeds, 0))),
            used=len(codes),
            longest=int(lengths.max()),
        )

    def positions(self) -> Tensor:
        return torch.arange(len(self.codes), device=self.codes.device)

    def letter_places(self, stream: int) -> Tensor:
        """Return the place of each position's random number. A read's nth letter takes its seed's nth."""
        offsets = stream_offsets(len(self.codes), stream, self.codes.device)
        return (self.origins - self.bounds[:-1]).index_select(0, self.owner) + offsets

    def mutated(self, rate: float, letters: Tensor, draws: Tensor) -> Self:
        """Draw a share `rate` of the letters anew from `letters`, given a number for each position."""
        draws = draws / rate
        others = letters[(draws * len(letters)).clamp(max=len(letters) - 1).long()]
        return self._replace(codes=torch.where(draws < 1, others, self.codes))

    def other_strand(self, complement: Tensor, which: Tensor | None = None) -> Self:
        """Reverse-complement all reads, or those marked in `which`. The padding counts as a read."""
        mirror = (self.bounds[:-1] + self.bounds[1:] - 1)[self.owner] - self.positions()
        codes = complement[self.codes[mirror]]
        if which is not None:
            codes = torch.where(which[self.owner], codes, self.codes)
        return self._replace(codes=codes)
