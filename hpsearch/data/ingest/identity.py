"""A sequence's identity is a hash that its copies and its reverse complement share."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hpsearch.data.alphabet import Alphabet
from hpsearch.data.cache import ProgressCallback
from hpsearch.data.readers.cells import from_buffers, hashes
from hpsearch.data.rows import Rows

_BLOCK = 2**20


def identities(sequences: Rows, alphabet: Alphabet, progress: ProgressCallback) -> NDArray[np.uint64]:
    result = np.empty(len(sequences), np.uint64)
    for first, last in _blocks(sequences.offsets):
        offsets = sequences.offsets[first : last + 1]
        codes = sequences.values[offsets[0] : offsets[-1]]
        result[first:last] = hashes(_canonical(codes, offsets - offsets[0], alphabet))
        progress("Finding duplicates", last, len(sequences))
    return result


def _blocks(offsets: NDArray[np.int64]) -> Iterator[tuple[int, int]]:
    """A block of rows fits in the processor's cache, unless it is one longer row."""
    first = 0
    while first < len(offsets) - 1:
        last = max(first + 1, int(np.searchsorted(offsets, offsets[first] + _BLOCK)) - 1)
        yield first, last
        first = last


def _canonical(codes: NDArray[np.uint8], offsets: NDArray[np.int64], alphabet: Alphabet) -> pa.Array:
    """Each sequence is given by whichever strand sorts first, with U as T."""
    if alphabet.complement is None:
        return from_buffers(codes, offsets)
    complement = alphabet.complement.tobytes().ljust(256)
    forward = codes.tobytes().replace(alphabet.encode("U").tobytes(), alphabet.encode("T").tobytes())
    reverse = pc.binary_reverse(from_buffers(forward.translate(complement), offsets))
    return pc.min_element_wise(from_buffers(forward, offsets), reverse)
