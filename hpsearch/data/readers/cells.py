"""A column of text is an Arrow array of UTF-8 bytes. It has no nulls, since a missing cell is empty."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

CELLS = pa.large_binary()


def from_buffers(data: bytes | NDArray[np.uint8], offsets: NDArray[np.int64]) -> pa.Array:
    return pa.Array.from_buffers(CELLS, len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def from_bytes(cells: Sequence[bytes]) -> pa.Array:
    return from_buffers(b"".join(cells), np.cumsum([0, *map(len, cells)], dtype=np.int64))


def from_text(cells: Sequence[str]) -> pa.Array:
    return from_bytes([cell.encode(errors="replace") for cell in cells])


def slices(text: NDArray[np.uint8], starts: NDArray[np.int64], ends: NDArray[np.int64]) -> pa.Array:
    """The slices must ascend, and must not overlap."""
    with_gaps = from_buffers(text, np.column_stack([starts, ends]).ravel())
    return take(with_gaps, np.arange(0, len(with_gaps), 2))


def take(cells: pa.Array, indices: NDArray[np.integer]) -> pa.Array:
    # `pa.array` would import pandas, which takes longer than reading most files.
    buffer = pa.py_buffer(np.ascontiguousarray(indices, np.int64))
    return cells.take(pa.Array.from_buffers(pa.int64(), len(indices), [None, buffer]))


def to_text(cells: pa.Array) -> list[str]:
    return [cell.decode(errors="replace") for cell in cells.to_pylist()]


def to_buffers(cells: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The cells' bytes are not copied. The offsets say where each cell starts, and where the last ends."""
    _, offset_buffer, data = cells.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[cells.offset : cells.offset + len(cells) + 1]
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def lengths(cells: pa.Array) -> NDArray[np.int64]:
    return np.diff(to_buffers(cells)[1])


def distinct(cells: pa.Array) -> tuple[list[str], NDArray[np.int32]]:
    """The different cells come in the order of their first use, with each cell's index among them."""
    encoded = cells.dictionary_encode()
    return to_text(encoded.dictionary), np.frombuffer(encoded.indices.buffers()[1], np.int32, len(cells))


def hashes(cells: pa.Array) -> NDArray[np.uint64]:
    return np.fromiter(map(xxh3_64_intdigest, cells.to_pylist()), np.uint64, len(cells))


EMPTY = from_text([""])[0]
