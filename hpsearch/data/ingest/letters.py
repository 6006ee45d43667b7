"""Sequences as people type them become the codes that a store holds."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hpsearch.data.alphabet import COMMON_BASES, SYMBOLS
from hpsearch.data.readers import cells
from hpsearch.data.readers.faults import FileFault
from hpsearch.data.readers.files import line_feeds
from hpsearch.data.readers.table import Locator
from hpsearch.data.rows import RowWriter
from hpsearch.data.store import MAX_RECORD_LENGTH, FileReport

_SPACE, _GAP, _FOREIGN = 253, 254, 255
_JOINT = b"\xff"  # It joins the sequences of a pair. No UTF-8 text has it, and its code is padding's.
_SLICE = 2**18  # So many bytes stay in the processor's cache through several passes.
_UNICODE_SPACE = r"[\p{Z}\p{Cf}]"
# R, pandas, SQL and Excel write these for a missing value. "NA" and "NAN" would pass as bases.
_MISSING = cells.from_text(["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None", "\\N"])
_COMMON_CODES = bytes(map(SYMBOLS.index, COMMON_BASES))


def _code_of(byte: int) -> int:
    if byte == _JOINT[0]:
        return 0
    symbol = chr(byte).upper() if byte < 128 else "?"
    if symbol.isspace():
        return _SPACE
    return _GAP if symbol in "-.~" else SYMBOLS.index(symbol) if symbol in SYMBOLS else _FOREIGN


_CODES = bytes(map(_code_of, range(256)))


def write_sequences(
    columns: Sequence[pa.Array], locate: Locator, writer: RowWriter, report: FileReport
) -> NDArray[np.int64]:
    """White space and gaps are left out, and the lengths that remain are returned."""
    text, offsets = cells.to_buffers(_joined(*map(_tidied, columns)))

    def locate_byte(position: int) -> str:
        row = int(np.searchsorted(offsets, position, "right")) - 1
        return locate(row, line_feeds(text[offsets[row] : position]))

    ends = offsets.copy()
    before = writer.written
    for start in range(0, len(text), _SLICE):
        codes, dropped = _encode(text[start : start + _SLICE])
        for code, count in _census(codes):
            if code == _GAP:
                report.gaps += count
            elif code == _FOREIGN:
                position = start + int(np.argmax(codes == code))
                character = text[position : position + 4].tobytes().decode(errors="replace")[0]
                raise FileFault(f"{character!r} cannot be part of a sequence", locate_byte(position))
            elif code not in (0, _SPACE):
                symbol = SYMBOLS[code]
                report.symbols[symbol] = report.symbols.get(symbol, 0) + count
                if symbol not in report.first_seen:
                    report.first_seen[symbol] = locate_byte(start + int(np.argmax(codes == code)))
        if dropped is not None:
            ends -= np.searchsorted(np.flatnonzero(dropped) + start, offsets)
            codes = codes[~dropped]
        writer.write(codes)
    lengths = np.diff(ends)
    if lengths.max() > MAX_RECORD_LENGTH:
        cause = f"a record has more than the limit of {MAX_RECORD_LENGTH:,} letters"
        raise FileFault(cause, locate(int(lengths.argmax())))
    writer.end_rows(before + ends[1:])
    return lengths


def _joined(first: pa.Array, second: pa.Array | None = None) -> pa.Array:
    """Half a pair counts as no sequence."""
    if second is None:
        return first
    halves = zip(first.to_pylist(), second.to_pylist(), strict=True)
    return cells.from_bytes(
        [_JOINT.join(pair) if all(h.strip(b"-.~ \t\n") for h in pair) else b"" for pair in halves]
    )


def _tidied(sequences: pa.Array) -> pa.Array:
    """Markers of missing values are emptied, and white space beyond ASCII is removed."""
    if cells.lengths(sequences).min() <= 4:
        sequences = pc.if_else(pc.is_in(sequences, _MISSING), cells.EMPTY, sequences)
    if cells.to_buffers(sequences)[0].max(initial=0) >= 128:
        text = sequences.view(pa.large_string())
        sequences = pc.replace_substring_regex(text, _UNICODE_SPACE, "").view(cells.CELLS)
    return sequences


def _encode(text: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[np.bool_] | None]:
    """It gives each byte's code and, unless all are letters, says which to drop."""
    lower = text | np.uint8(32)
    if lower.min() >= ord("a") and lower.max() <= ord("z"):
        return text & np.uint8(31), None  # This is five times as fast as the table.
    codes = np.frombuffer(text.tobytes().translate(_CODES), np.uint8)
    return codes, codes >= _SPACE


def _census(codes: NDArray[np.uint8]) -> list[tuple[int, int]]:
    """`bincount` is slow, so it gets only the codes that are not of a common base."""
    counts = dict.fromkeys(_COMMON_CODES, 0)
    for code in counts:
        counts[code] = int(np.count_nonzero(codes == code))
        if sum(counts.values()) == len(codes):
            break
    else:
        rest = np.frombuffer(codes.tobytes().translate(None, _COMMON_CODES), np.uint8)
        counts |= {code: count for code, count in enumerate(np.bincount(rest).tolist()) if count}
    return [(code, count) for code, count in counts.items() if count]
