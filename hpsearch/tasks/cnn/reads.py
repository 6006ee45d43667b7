"""A micro-batch of reads, packed end to end so that a long one pads no other."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hpsearch.tasks.randomness import uniform_at


def bucket(size: int) -> int:
    """Round up to one of a few sizes: oneDNN and cuDNN build kernels anew for each shape."""
    step = max((1 << size.bit_length() - 1) // 8, 256)
    return -(-size // step) * step


class Reads(NamedTuple):
    codes: Tensor  # every read's letters, then padding (at least one) up to a bucket's size
    owner: Tensor  # the read at each position; the padding counts as one more
    bounds: Tensor  # where each read and the padding start, and where the padding ends
    seeds: Tensor
    used: int  # positions that are not padding
    longest: int

    @classmethod
    def pack(cls, codes: NDArray[np.uint8], lengths: NDArray[Any], seeds: NDArray[np.int64]) -> Self:
        """From the reads' codes, already end to end."""
        padding = bucket(len(codes) + 1) - len(codes)
        spans = np.append(lengths, padding)
        return cls(
            codes=torch.from_numpy(np.pad(codes, (0, padding))).long(),
            owner=torch.from_numpy(np.repeat(np.arange(len(spans)), spans)),
            bounds=torch.from_numpy(np.append(0, spans.cumsum())),
            seeds=torch.tensor(seeds),
            used=len(codes),
            longest=int(lengths.max()),
        )

    def positions(self) -> Tensor:
        return torch.arange(len(self.codes), device=self.codes.device)

    def in_one_row(self, dilation: int, gap: int) -> tuple[Tensor, int]:
        """Each letter's slot in a row, and the row's width.

        Letters `dilation` apart become neighbours, so that no convolution need be dilated. Between
        reads, and at the row's end, at least `gap` slots are free.
        """
        slots = torch.add(self.positions()[: self.used], self.owner[: self.used], alpha=gap * dilation)
        phase = -(-self.used // dilation) + len(self.seeds) * gap
        return slots if dilation == 1 else slots % dilation * phase + slots // dilation, phase * dilation

    def mutated(self, rate: float, letters: Tensor) -> Self:
        """With this share of the letters drawn anew from `letters`, by each read's own seed."""
        seeds = torch.nn.functional.pad(self.seeds, (0, 1))[self.owner]
        draws = uniform_at(seeds, self.positions() - self.bounds[self.owner], stream=2) / rate
        others = letters[(draws * len(letters)).clamp(max=len(letters) - 1).long()]
        return self._replace(codes=torch.where(draws < 1, others, self.codes))

    def other_strand(self, complement: Tensor, which: Tensor | None = None) -> Self:
        """With all reads, or those marked in `which`, reverse-complemented."""
        mirror = (self.bounds[:-1] + self.bounds[1:] - 1)[self.owner] - self.positions()
        codes = complement[self.codes[mirror]]
        if which is not None:
            codes = torch.where(torch.nn.functional.pad(which, (0, 1))[self.owner], codes, self.codes)
        return self._replace(codes=codes)
