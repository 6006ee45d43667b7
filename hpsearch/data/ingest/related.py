"""Similar records stay in one split. Where a split has them on both sides all the same, they are counted."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from hpsearch.data.ingest.partition import runs
from hpsearch.data.similarity import Similarity, Sketch
from hpsearch.data.split import Split

TOO_ALIKE = (
    "the records are too alike to keep similar ones in one split ({:.0%} form one group), as in a scan of "
    "one protein, so they are split singly; the scores hold for further variants of these sequences, and say "
    "nothing of unrelated ones"
)


def keys_of_groups(
    similarity: Similarity, sketch: Sketch, rows: NDArray[np.intp], identities: NDArray[np.uint64]
) -> NDArray[np.uint64]:
    """Each record gets the least identity in its group. The order of the records makes no difference."""
    order, firsts = runs(identities)
    distinct = order[firsts]
    groups = similarity.groups(sketch, rows[distinct].astype(np.int32))
    least = np.full(groups.max() + 1, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(least, groups, identities[distinct])
    keys = np.empty_like(identities)
    keys[order] = np.repeat(least[groups], np.diff(firsts, append=len(order)))
    return keys


def fills_the_splits(assignment: NDArray[np.int8], validation: float, test: float) -> bool:
    """Large groups may leave a split with far less than its share."""
    sizes, total = np.bincount(assignment, minlength=3), len(assignment)
    least = [total * (1 - validation - test) // 2, max(total * validation // 4, 1), total * test // 4]
    return bool((sizes >= least).all())


def near_shares(
    similarity: Similarity, sketches: Mapping[str, Sketch], splits: Mapping[str, Split]
) -> dict[str, float]:
    """It gives each later split's share of records with a neighbour in training."""
    later = {name: split.rows() for name, split in splits.items()}
    training, shares = (sketches["train"], later.pop("train")), dict.fromkeys(later, 0.0)
    for source, sketch in sketches.items():  # The splits that one file gives are looked up together.
        if names := [name for name in later if source == (name if name in sketches else "train")]:
            rows, is_near = np.concatenate([later[name] for name in names]), np.zeros(len(sketch.rows), bool)
            is_near[rows] = similarity.have_neighbours(sketch, rows, *training)
            shares |= {name: float(is_near[later[name]].mean()) for name in names}
    return shares
