"""Telling what a cell is: a familiar column name, or a sequence."""

import re
from collections.abc import Sequence
from statistics import median

from hpsearch.data.alphabet import COMMON_BASES
from hpsearch.data.readers.table import SAMPLE_CELL

SEQUENCE_NAMES = {"sequence", "sequences", "seq", "seqs"}
LABEL_NAMES = {"label", "labels", "class", "classes", "target", "y", "classlabel"}
ID_NAMES = {
    "id",
    "ids",
    "name",
    "accession",
    "header",
    "identifier",
    "seqid",
    "sequenceid",
    "readid",
    "seqname",
}

_IUPAC = set("ACGTURYSWKMBDHVN")
_FILLER = re.compile(r"[ \n\xa0.~*-]")


def plain(name: str) -> str:
    """A column name without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold()) or name.strip()


def letters_of(cell: str) -> str:
    """The start of the cell without filler, or nothing if it has other characters or reads like prose."""
    start = cell[:SAMPLE_CELL].strip()
    letters = _FILLER.sub("", start)
    if not (letters.isascii() and letters.isalpha()):
        return ""
    return letters if " " not in start or letters.isupper() or _share_of_bases(letters) > 0.8 else ""


def is_nucleotides(cell: str) -> bool:
    """True even with a misprint in it, so that a broken row is refused and not taken for a title."""
    letters = _FILLER.sub("", cell[:SAMPLE_CELL].strip())
    return _share_of_bases(letters) >= 0.75 or (len(letters) >= 8 and set(letters.upper()) <= _IUPAC)


def is_surely_sequence(cell: str) -> bool:
    letters = letters_of(cell)
    return len(letters) >= 8 if is_nucleotides(cell) else len(letters) >= 20 and " " not in cell.strip()


def sequence_columns(rows: Sequence[Sequence[str]]) -> list[int]:
    """The columns with the best claim to hold the sequences."""
    claims = [_claim([cell for cell in column if cell.strip()]) for column in zip(*rows, strict=True)]
    return [index for index, claim in enumerate(claims) if claim and claim == max(claims)]


def _claim(column: list[str]) -> int:
    """3: surely sequences; 2: short, but too varied for labels; 1: short bases; 0: anything else."""
    found = [letters for cell in column if (letters := cell if is_nucleotides(cell) else letters_of(cell))]
    if not found or 2 * len(found) < len(column):
        return 0
    length = median(map(len, found))
    bases = 2 * sum(map(is_nucleotides, found)) > len(found)
    capitals = 2 * sum(map(str.isupper, found)) > len(found)
    varied = 2 * len(set(found)) > len(found)
    if length >= (8 if bases else 30):
        return 3
    if length >= 3 and varied and (bases or capitals or length >= 8):
        return 2
    return int(length >= 3 and bases)


def _share_of_bases(letters: str) -> float:
    return sum(map(letters.upper().count, COMMON_BASES)) / max(1, len(letters))
