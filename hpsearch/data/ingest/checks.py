"""These checks warn of data that would spoil a study."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from hpsearch.data.ingest.partition import common_values, runs
from hpsearch.util.text import listed
from hpsearch.util.units import count

_RARE = 10
_IMBALANCE = 10
_LONG_TAIL = 8
_TOO_LONG = 100_000


def length_warnings(lengths: NDArray[np.integer]) -> Iterator[str]:
    longest = int(lengths.max())
    median, usual = (int(length) for length in np.quantile(lengths, [0.5, 0.99], method="lower"))
    if longest > _TOO_LONG:
        yield (
            f"the longest record has {longest:,} letters, more than most models can take at once; "
            'set data.max_length = 4096 and data.long_records = "windows"'
        )
    elif longest > _LONG_TAIL * median:
        yield (
            f"lengths have a long tail: the median is {median:,} and the longest {longest:,}, which sets "
            f"the memory that a trial needs; data.max_length = {usual} would leave 99% of records whole"
        )


def class_warnings(counts: Mapping[str, int], weighted: bool) -> Iterator[str]:
    if rare := [label for label, size in counts.items() if size < _RARE]:
        yield f"rare classes, with fewer than {_RARE} records, cannot be scored reliably: {listed(rare)}"
    ratio = max(counts.values()) / min(counts.values())
    if ratio >= _IMBALANCE and not weighted:
        yield (
            f"classes are imbalanced, {ratio:,.0f} to 1, so accuracy will flatter; "
            'consider metric = "f1_macro" and data.class_weights = "balanced"'
        )


def spelling_warnings(labels: Collection[str]) -> Iterator[str]:
    spellings = defaultdict(list)
    for label in labels:
        spellings[_meaning(label)].append(label)
    if alike := [label for group in spellings.values() if len(group) > 1 for label in group]:
        yield f"these labels differ only in spelling, and count as different classes: {listed(alike)}"


def _meaning(label: str) -> float | str:
    try:
        return number if math.isfinite(number := float(label)) else label
    except ValueError:
        return " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".,;").split())


def conflict_warnings(identities: NDArray[np.uint64], targets: NDArray[np.int32]) -> Iterator[str]:
    repeated = _repeated(identities)
    if not repeated.any():
        return
    order, firsts = runs(identities[repeated])
    if conflicts := np.count_nonzero(common_values(targets[repeated][order], firsts) < 0):
        yield f"{count(int(conflicts), 'sequence')} found under two labels (reverse complements included)"


def leak_warnings(identities: Mapping[str, NDArray[np.uint64]], unit: str) -> Iterator[str]:
    """Only splits that the user gave are compared, since those that we cut share no sequence."""
    for earlier, later in combinations(identities, 2):
        if leaks := np.count_nonzero(_among(identities[later], np.sort(identities[earlier]))):
            yield (
                f"{leaks:,} of {len(identities[later]):,} {later} records are also in the {earlier} {unit} "
                "(reverse complements included), so scores will be too high"
            )


def _repeated(keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
    ordered = np.sort(keys)
    ordered = ordered[1:][ordered[1:] == ordered[:-1]]
    return _among(keys, ordered)


def _among(keys: NDArray[np.uint64], ordered: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """This takes a fraction of the memory of `np.isin`, because the candidates are sorted."""
    if not len(ordered):
        return np.zeros(len(keys), bool)
    blocks = np.split(keys, range(2**16, len(keys), 2**16))
    return np.concatenate([ordered.take(np.searchsorted(ordered, b), mode="clip") == b for b in blocks])
