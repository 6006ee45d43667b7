"""Records that overlap, or are close mutants of one another, are found in time that is linear in the letters.

Each record has a few *anchors*: of its words, the one with the least hash in each of several bins. Similar
records are likely to share one. Two that do are laid along one another there, and their letters compared.
"""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpsearch.data.alphabet import SYMBOLS, Alphabet
from hpsearch.data.cache import ProgressCallback, no_progress
from hpsearch.data.rows import Rows

_IDENTITY = 0.8  # Where two records overlap, at least this share of their letters must agree.
_BINS = 16
_LONGEST_COMPARED, _SHORTEST_MIDDLE = 2000, 20
_BLOCK, _PAIRS = 2**16, 2**13  # So many letters stay in the processor's cache, and so many pairs are small.
_BASE, _NONE = 0x9E3779B97F4A7C15, np.uint64(2**64 - 1)
_PLACES = np.arange(_BLOCK, dtype=np.uint64)

Numbers = NDArray[np.integer[Any]]


class Sketch(NamedTuple):
    rows: Rows
    anchors: NDArray[np.uint64]
    """They lie in a file as [bin, record]. Each has its hash, then its position, and last its strand."""
    place_bits: int


class Similarity:
    def __init__(self, alphabet: Alphabet, share: float, training: Rows, folder: Path) -> None:
        """Two records are similar if their agreeing letters are this `share` of the shorter one's."""
        self._share, self._folder, self._complement = share, folder, alphabet.complement
        is_protein = alphabet.complement is None
        self._least_overlap, self._flanks = 10 if is_protein else 24, _shared_flanks(training)
        # Words are as short as they can be while few records share an anchor by chance.
        needed = 4 * max(len(training.values), 1) * max(len(training) / 2000, 1)
        self._word = max(math.ceil(math.log(needed, 14 if is_protein else 4)), 4 if is_protein else 8)
        self._codes = np.arange(len(SYMBOLS), dtype=np.uint8)
        if not is_protein:
            self._codes[SYMBOLS.index("U")] = SYMBOLS.index("T")
        # Letters get scattered numbers, and a base's is the negative of its complement's.
        numbers = (np.arange(len(SYMBOLS)) ** 3 % 113).astype(np.int8)
        signed = numbers[self._codes] - (0 if self._complement is None else numbers[self._complement])
        self._signed = signed.tobytes().ljust(256)
        self._rising, self._falling = (
            np.cumprod(np.full(_BLOCK + self._word, base, np.uint64))
            for base in (_BASE, pow(_BASE, -1, 2**64))
        )
        self._unknown = bytes([SYMBOLS.index("X" if is_protein else "N")])

    def sketch(self, rows: Rows, progress: ProgressCallback = no_progress) -> Sketch:
        with tempfile.TemporaryFile(dir=self._folder) as file:
            # A full disk would kill a writer to the mapping, and here it only raises an error.
            file.writelines([np.full(len(rows), _NONE).data] * _BINS)
            file.flush()
            anchors = np.asarray(np.memmap(file, np.uint64, "r+", shape=(_BINS, len(rows))))
        sketch = Sketch(rows, anchors, int(np.diff(rows.offsets).max()).bit_length() + 1)
        starts = range(0, len(rows.values) - self._word + 1, _BLOCK)
        for start in starts:
            first, found = self._anchors(sketch, start)
            kept = anchors[:, first : first + len(found)]  # A record may span several blocks.
            np.minimum(kept, found.T, out=kept)
            progress("Finding similar records", start, starts[-1])
        return sketch

    def groups(self, sketch: Sketch, rows: Numbers) -> NDArray[np.int32]:
        """These records get equal numbers if any chain of similar ones links them."""
        groups = np.arange(len(rows), dtype=np.int32)
        for anchors in sketch.anchors:
            ones, others = _pairs(*_sorted(anchors[rows], max(sketch.place_bits, len(rows).bit_length())))
            ones, others = ones[are_apart := groups[ones] != groups[others]], others[are_apart]
            if (alike := self._are_alike(sketch, anchors, rows[ones], sketch, anchors, rows[others])).any():
                from scipy.sparse import coo_array, csgraph  # Most small files need not wait for this import.

                links = (np.ones(alike.sum(), bool), (groups[ones[alike]], groups[others[alike]]))
                _, joined = csgraph.connected_components(coo_array(links, (len(rows),) * 2), directed=False)
                groups = joined[groups]
        return groups

    def have_neighbours(
        self, sketch: Sketch, rows: Numbers, other: Sketch, among: Numbers
    ) -> NDArray[np.bool_]:
        """It says of these records whether each is similar to one `among` the other sketch's."""
        found = np.zeros(len(rows), bool)
        bits = max(sketch.place_bits, other.place_bits, max(len(rows), len(among)).bit_length())
        for turn, (ours, theirs) in enumerate(zip(sketch.anchors, other.anchors, strict=True)):
            hashes, order = _sorted(theirs[among], bits)
            wanted, left = _sorted(np.where(found, _NONE, ours[rows]), bits)
            first, end = (np.searchsorted(hashes, wanted, side) for side in ("left", "right"))
            left, first, end = left[end > first], first[end > first], end[end > first]
            tried = among[order[first + (end - first) * turn // _BINS]]  # Each turn tries another of many.
            found[left] = self._are_alike(sketch, ours, rows[left], other, theirs, tried)
        return found

    def _anchors(self, sketch: Sketch, start: int) -> tuple[int, Numbers]:
        """It gives the first record in this block of words, and each record's anchors within the block.

        Running sums give two polynomials of each word's letters, in a base and in its inverse. Their product
        is the same at any position and on either strand, so it is the hash of a word of bases.
        """
        size, offsets = self._word, sketch.rows.offsets
        codes = sketch.rows.values[start : start + _BLOCK + size - 1].tobytes()
        letters = np.frombuffer(codes.translate(self._signed), np.int8).astype(np.uint64)
        count, sums = len(letters) - size + 1, np.zeros(len(letters) + 1, np.uint64)

        def polynomials(powers: Numbers) -> NDArray[np.uint64]:
            np.multiply(letters, powers[: len(letters)], out=sums[1:])
            np.cumsum(sums, out=sums)
            return sums[size:] - sums[:-size]

        has_strands, forward = self._complement is not None, polynomials(self._rising)
        backward = polynomials(self._falling) if has_strands else self._falling[size : size + count]
        hashes = forward * backward
        hashes &= ~np.uint64(_BLOCK - 1)
        hashes |= _PLACES[:count]
        first, last = np.searchsorted(offsets, [start, start + count - 1], "right") - 1
        heads, ends = self._middles(offsets[first : last + 1] - start, offsets[first + 1 : last + 2] - start)
        # The odd stretches have the words within the records' middles, and the even ones lie between them.
        edges = np.column_stack([heads, np.maximum(heads, ends - size + 1)]).ravel().clip(0, count)
        least = np.full((len(edges) + 1) * _BINS, _NONE)
        cells = np.repeat(np.arange(0, len(least), _BINS), np.diff(edges, prepend=0, append=count))
        cells += (hashes >> np.uint64(60)).view(np.int64)
        np.minimum.at(least, cells, hashes)
        least = least.reshape(-1, _BINS)[1::2]
        places = (least & np.uint64(_BLOCK - 1)).view(np.int64).clip(max=count - 1)
        marks = 2 * (places - heads[:, None])
        if has_strands:
            here = forward[places] * self._falling[places]
            marks += -backward[places] * self._rising[size - 1 :][places] < here
        found = least >> np.uint64(16) << np.uint64(20) & _NONE << np.uint64(sketch.place_bits)
        return first, np.where(least == _NONE, _NONE, found | marks.view(np.uint64))

    def _middles(self, starts: Numbers, ends: Numbers) -> tuple[Numbers, Numbers]:
        """Adapters that all records share say nothing of any two, so they are left out."""
        head, tail = self._flanks
        is_long = ends - starts > head + tail
        return starts + head * is_long, ends - tail * is_long

    def _are_alike(
        self, sketch: Sketch, ours: Numbers, rows: Numbers, other: Sketch, theirs: Numbers, tried: Numbers
    ) -> NDArray[np.bool_]:
        from rapidfuzz.distance import Levenshtein
        from rapidfuzz.process import cpdist

        found = np.zeros(len(rows), bool)
        for part in (slice(start, start + _PAIRS) for start in range(0, len(rows), _PAIRS)):
            one, two = self._around(sketch, ours, rows[part]), self._around(other, theirs, tried[part])
            before, after = np.minimum(one.before, two.before), np.minimum(one.after, two.after)
            shorter = np.minimum(one.before + one.after, two.before + two.after)
            back, on = (side.clip(max=_LONGEST_COMPARED // 2) for side in (before, after))
            texts = [[*self._texts(side, back, on)] for side in (one, two)]
            known = np.maximum(*(np.fromiter(map(len, side), int) for side in texts))
            identity = 1 + 1e-9 - cpdist(*texts, scorer=Levenshtein.distance) / known.clip(1)
            overlap, shorter = (letters - (back + on - known) for letters in (before + after, shorter))
            needed = np.maximum(self._share * shorter, np.minimum(self._least_overlap, _IDENTITY * shorter))
            found[part] = (identity >= _IDENTITY) & (identity * overlap >= needed) & (known >= self._word)
        return found

    def _around(self, sketch: Sketch, anchors: Numbers, rows: Numbers) -> "_Anchored":
        marks = (anchors[rows] & np.uint64(2**sketch.place_bits - 1)).astype(np.int64)
        starts, ends = self._middles(sketch.rows.offsets[rows], sketch.rows.offsets[rows + 1])
        is_reversed = marks % 2 == 1
        points = starts + marks // 2 + self._word * is_reversed
        before = np.where(is_reversed, ends - points, points - starts)
        return _Anchored(sketch.rows.values, points, is_reversed, before, ends - starts - before)

    def _texts(self, side: "_Anchored", before: Numbers, after: Numbers) -> Iterator[bytes]:
        """Unknown letters are left out, since padding with them says nothing of any two records."""
        strands = self._codes, self._codes if self._complement is None else self._complement
        forward, reverse = (one.tobytes().ljust(256) for one in strands)
        columns, letters = (side.points, side.is_reversed, before, after), side.values.data
        for point, is_reversed, back, on in zip(*(column.tolist() for column in columns), strict=True):
            if is_reversed:
                yield bytes(letters[point - on : point + back]).translate(reverse, self._unknown)[::-1]
            else:
                yield bytes(letters[point - back : point + on]).translate(forward, self._unknown)


class _Anchored(NamedTuple):
    """On its anchor's strand, each record has so many letters before and after the word's start."""

    values: NDArray[np.uint8]
    points: Numbers
    is_reversed: NDArray[np.bool_]
    before: Numbers
    after: Numbers


def _sorted(anchors: NDArray[np.uint64], bits: int) -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
    """It uses up the anchors, and gives their hashes and order. Sorting both at once is fastest."""
    count = np.count_nonzero(anchors != _NONE)
    np.bitwise_and(anchors, _NONE << np.uint64(bits), out=anchors, where=anchors != _NONE)
    anchors |= np.arange(len(anchors), dtype=np.uint32)
    anchors.sort()
    order = anchors[:count].astype(np.uint32) & np.uint32(2 ** min(bits, 31) - 1)
    anchors >>= np.uint64(bits)
    return anchors[:count], order


def _pairs(hashes: NDArray[np.uint64], order: Numbers) -> tuple[Numbers, Numbers]:
    """Of the records that share an anchor, each is paired with the next."""
    is_same = hashes[1:] == hashes[:-1]
    return order[:-1][is_same], order[1:][is_same]


def _shared_flanks(rows: Rows) -> tuple[int, int]:
    """All records begin and end with so many equal letters. Around a short middle, they are a wild type."""
    starts, ends = rows.offsets[:-1][is_present := np.diff(rows.offsets) > 0], rows.offsets[1:][is_present]
    room = min(int((ends - starts).min()), _LONGEST_COMPARED)

    def shared(edges: Numbers, step: int) -> int:
        return next((count for count in range(room) if np.ptp(rows.values[edges + step * count])), room)

    head, tail = shared(starts, 1), shared(ends - 1, -1)
    return (head, tail) if np.median(ends - starts) - head - tail >= _SHORTEST_MIDDLE else (0, 0)
