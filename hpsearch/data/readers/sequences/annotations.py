"""FASTA records in which lines of annotation follow the sequence, with a mark for each of its letters.

The marks are often letters too. Read as a wrapped sequence, they would give the answer away.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise

from hpsearch.data.readers.faults import Misread
from hpsearch.data.readers.table import SAMPLE_ROWS, Place
from hpsearch.util.text import quoted

_MOST_LAYERS = 4
_LONGEST = 2**20  # an annotated record is a protein or an RNA, and a longer one is slow to look through
_FILLER = re.compile(rb"[NnXx.-]")  # a sequence has runs of these too


def count_layers(bodies: Sequence[bytes], place: Place, notes: dict[str, str]) -> int:
    """1 for plain sequences, 2 with one annotation, and so on. A body is all that follows a header."""
    short = (body for body in bodies if len(body) < _LONGEST and body.strip())
    records = [_lines(body) for body in islice(short, SAMPLE_ROWS)]
    for layers in range(2, _MOST_LAYERS + 1):
        cut = [lines for lines in records if _repeats(lines, layers)]
        if cut and len(cut) >= 0.9 * len(records) and _is_no_wrapping(cut, layers):
            row = next(row for row, body in enumerate(bodies) if _lines(body) == cut[0])
            first = place(row, 1 + len(cut[0]) // layers)
            notes["annotation"] = f"the annotation under each sequence, as at {first}, was left out"
            return layers
    if _end_in_labels(records):
        raise Misread(
            f"the last line of each record, like {quoted(records[0][-1].decode())}, looks like a label and "
            "not like a part of the sequence; move it into the header",
            place(0, len(records[0])),
        )
    return 1


def first_layers(bodies: Sequence[bytes], layers: int, place: Place) -> Iterator[bytes]:
    for row, body in enumerate(bodies):
        if not _repeats(lines := _lines(body), layers):
            cause = "the other records have an annotation as long as their sequence, and this one has not"
            raise Misread(cause, place(row, 0))
        yield b"\n".join([b"", *lines[: len(lines) // layers]])


def _lines(body: bytes) -> list[bytes]:
    return list(filter(None, map(bytes.strip, body.split(b"\n"))))


def _repeats(lines: list[bytes], layers: int) -> bool:
    widths = list(map(len, lines))
    return widths == widths[: len(widths) // layers] * layers


def _is_no_wrapping(records: list[list[bytes]], layers: int) -> bool:
    """Wrapping gives all lines but the last one width. With one width, it takes marks unlike the letters."""
    widths = [{len(line) for line in lines} for lines in records]
    if len(set(chain(*widths))) > 2 or any(len(own) > 1 for own in widths):
        return True
    first, later = [lines[0] for lines in records], [lines[len(lines) // layers] for lines in records]
    return _has_few_marks(first, later) or _share_repeated(later) > max(0.5, _share_repeated(first) + 0.3)


def _has_few_marks(first: list[bytes], later: list[bytes]) -> bool:
    """Far fewer kinds than the sequences have of letters. A run of one of those letters is a tail."""
    letters, marks = (Counter(b"".join(line[:200] for line in lines).upper()) for lines in (first, later))
    common = {letter for letter, count in letters.items() if count >= letters.total() / 100}
    is_tail = len(marks) == 1 and marks.keys() <= common
    return marks.total() >= 100 and len(marks) <= len(common) / 2 and not is_tail


def _share_repeated(lines: list[bytes]) -> float:
    """Of the neighbouring pairs of letters; 0 if they are few, or all one letter, as in a tail."""
    pairs = [pair for line in lines for pair in pairwise(_FILLER.sub(b"", line[:200]))]
    is_telling = len(pairs) >= 50 and len({first for first, _ in pairs}) > 1
    return sum(first == second for first, second in pairs) / len(pairs) if is_telling else 0.0


def _end_in_labels(records: list[list[bytes]]) -> bool:
    """The same few last lines, which no wrapping explains."""
    if any(len(lines) < 2 for lines in records) or not 1 < len({r[-1] for r in records}) <= len(records) / 4:
        return False
    is_ragged = len({len(lines[-2]) for lines in records}) > 2
    return is_ragged or all(lines[0].isupper() and not lines[-1].isupper() for lines in records)
