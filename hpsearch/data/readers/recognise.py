"""These tests tell what a cell is: a familiar column name, a sequence, a number or the name of a split."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from hpsearch.data.alphabet import COMMON_BASES
from hpsearch.data.readers.table import SAMPLE_CELL
from hpsearch.targets.label_cells import is_missing, number_in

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
SPLIT_NAMES = {"split", "set", "subset", "fold", "partition"}
# Each word has its index in SPLITS.
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], 0),
    **dict.fromkeys(["validation", "validate", "valid", "val", "dev", "development"], 1),
    **dict.fromkeys(["test", "testing", "holdout", "heldout", "independent", "independenttest"], 2),
}

_IUPAC = set("ACGTURYSWKMBDHVN")
_SEQUENCE = re.compile(r"[ACDEFGHIKLMNPQRSTVWYX*-]{8,}|[ACGUN-]{8,}")
_ITEM = re.compile(r"[^\s,;|\[\]]+")
_FILLER = re.compile(r"[ \n\xa0.~*-]")


def plain(name: str) -> str:
    """Letter case, spaces and punctuation make no difference to a column's name."""
    return re.sub(r"[\W_]", "", name.casefold()) or name.strip()


def letters_of(cell: str) -> str:
    """A cell has none if its start has anything but letters and filler, or reads like prose."""
    start = cell[:SAMPLE_CELL].strip()
    letters = _FILLER.sub("", start)
    if not (letters.isascii() and letters.isalpha()):
        return ""
    return letters if " " not in start or letters.isupper() or _share_of_bases(letters) > 0.8 else ""


def is_nucleotides(cell: str) -> bool:
    """A misprint is allowed, so that a broken row is refused and not taken for a title."""
    letters = _FILLER.sub("", cell[:SAMPLE_CELL].strip())
    return _share_of_bases(letters) >= 0.75 or (len(letters) >= 8 and set(letters.upper()) <= _IUPAC)


def is_surely_sequence(cell: str) -> bool:
    letters = letters_of(cell)
    return len(letters) >= 8 if is_nucleotides(cell) else len(letters) >= 20 and " " not in cell.strip()


def sequence_columns(rows: Sequence[Sequence[str]]) -> list[int]:
    """Several columns are returned if their claims are equally good."""
    claims = [_claim([cell for cell in column if cell.strip()]) for column in zip(*rows, strict=True)]
    return [index for index, claim in enumerate(claims) if claim and claim == max(claims)]


def _claim(column: list[str]) -> int:
    """Sure sequences get 4, words too varied for labels 3, peptides that repeat 2, and short bases 1."""
    found = [letters for cell in column if (letters := cell if is_nucleotides(cell) else letters_of(cell))]
    if not found or 2 * len(found) < len(column):
        return 0
    length = median(map(len, found))
    bases = 2 * sum(map(is_nucleotides, found)) > len(found)
    capitals = 2 * sum(map(str.isupper, found)) > len(found)
    varied = 2 * len(set(found)) > len(found)
    if length >= (8 if bases else 30):
        return 4
    if length >= 3 and varied and (bases or capitals or length >= 8):
        return 3
    return 2 if might_be_sequences(column) else int(length >= 3 and bases)


def split_word(cell: str) -> str:
    """ "Training set" becomes "training", as SPLIT_WORDS has it."""
    return plain(unicodedata.normalize("NFKC", cell[:100])).removesuffix("set")


def are_split_words(column: Sequence[str], *, among_others: bool) -> bool:
    words = {split_word(cell) for cell in set(column) if not is_missing(cell)}
    return not words.isdisjoint(SPLIT_WORDS) and (among_others or words <= SPLIT_WORDS.keys())


def mentions_a_split(text: str) -> bool:
    return not {"train", "training", "test", "testing"}.isdisjoint(re.split(r"[\W_]+", text[:200].lower()))


def are_amounts(column: Sequence[str]) -> bool:
    """A few cells may be like <0.1. Numbers that only count the rows are none."""
    numbers = [number for number in map(number_in, column) if number is not None]
    counts_rows = len(numbers) > 2 and all(later == one + 1 for one, later in pairwise(numbers))
    return len(numbers) >= 0.8 * len(column) and not counts_rows


def are_flags(column: Sequence[str]) -> bool:
    return numbers_in(column) in ({0}, {1}, {0, 1})


def might_be_sequences(column: Sequence[str]) -> bool:
    """The cells may repeat, as the peptides beside many receptors do."""
    cells = [cell for cell in column if cell]
    return len(set(cells)) > 1 and all(map(_SEQUENCE.fullmatch, cells))


def numbers_in(column: Sequence[str]) -> set[float]:
    """The set is empty if the column has anything but numbers and missing values."""
    found = {number_in(cell) for cell in set(column) if not is_missing(cell)}
    return set() if None in found else {number for number in found if number is not None}


def are_measurements(column: Sequence[str]) -> bool:
    numbers = numbers_in(column)
    return len(numbers) > 2 and any(number % 1 for number in numbers)


def are_per_position(labels: Sequence[str], sequences: Sequence[str]) -> bool:
    """Such a label has a mark, or an item, for each letter. A few short ones may do so by chance."""
    lengths = [(len("".join(text.split())), label) for text, label in zip(sequences, labels, strict=True)]
    equal = [(n, label) for n, label in lengths if n in (len(label.strip()), len(_ITEM.findall(label)))]
    sizes = {size for size, _ in equal}
    return 2 * len(equal) > len(labels) and len(set(equal)) > 3 and (len(sizes) > 3 or min(sizes) >= 20)


def _share_of_bases(letters: str) -> float:
    return sum(map(letters.upper().count, COMMON_BASES)) / max(1, len(letters))
