"""A sequence may be written as overlapping k-mers with spaces between them, as for DNABERT."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

from hpsearch.data.readers.faults import FileFault
from hpsearch.data.readers.table import Locator
from hpsearch.util.text import quoted

_LONGEST = 12


class Kmers(NamedTuple):
    size: int
    stride: int

    @classmethod
    def found_in(cls, cells: Sequence[str]) -> Self | None:
        """Words that do not overlap, such as codons or blocks of ten, need no joining."""
        pairs = {pair for cell in cells for pair in pairwise(cell[:1000].split()[:50])}
        size = max((len(first) for first, _ in pairs), default=0)
        for stride in range(1, size if size <= _LONGEST else 0):
            fitting = sum(len(one) == size and one[stride:] == other[:-stride] for one, other in pairs)
            # Fewer could overlap by chance.
            if fitting >= max(5, 0.9 * len(pairs)) and fitting * (size - stride) >= 12:
                return cls(size, stride)
        return None

    def joined(self, cells: Sequence[bytes], locate: Locator) -> Iterator[bytes]:
        for row, cell in enumerate(cells):
            words = cell.decode(errors="replace").split()  # Text is also split at no-break spaces.
            text = " ".join(words).encode()
            if len(words) > 1 and not (text := self._overlaid(text, len(words))):
                cause = f"the other sequences are overlapping {self.size}-mers, and this is not"
                if len(words[-1]) != self.size:
                    cause = (
                        f"{quoted(words[-1])} is no {self.size}-mer; if it is a label, put a tab before it"
                    )
                raise FileFault(cause, locate(row))
            yield text

    def _overlaid(self, text: bytes, words: int) -> bytes:
        """The result is empty if the words disagree."""
        if len(text) + 1 != words * (self.size + 1):
            return b""
        sequence = bytearray((words - 1) * self.stride + self.size)
        # Each of these has one letter from every word.
        letters = [text[offset :: self.size + 1] for offset in range(self.size)]
        slices = [
            slice(offset, offset + (words - 1) * self.stride + 1, self.stride) for offset in range(self.size)
        ]
        for where, found in zip(slices, letters, strict=True):
            sequence[where] = found
        return bytes(sequence) if [sequence[where] for where in slices] == letters else b""
