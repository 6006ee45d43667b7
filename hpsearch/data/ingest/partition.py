"""Splits are seeded and stratified, and keep related records together."""

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from hpsearch.data.store import NO_GROUP

TRAIN, VALIDATION, TEST = range(3)
_MIXED = -1
_BLOCK = 2**16  # Working in blocks keeps temporary arrays small.


def partition(
    keys: NDArray[np.uint64], targets: NDArray[np.int32], validation: float, test: float, seed: int
) -> NDArray[np.int8]:
    """Each record gets TRAIN, VALIDATION or TEST. Records with equal keys form a unit, and stay together.

    The order of the records makes no difference. `keys` is overwritten, to save memory.
    """
    order, firsts = runs(_shuffled(keys, seed))
    del keys
    sizes = np.diff(firsts, append=np.int32(len(order)))
    strata = common_values(targets[order], firsts)  # Units of several classes are a stratum of their own.
    del firsts
    by_stratum = _stable_order(strata)
    splits = np.empty(len(sizes), np.int8)
    for units in np.split(by_stratum, np.flatnonzero(np.diff(strata[by_stratum])) + 1):
        splits[units] = _share_out(sizes[units], validation, test)
    assignment = np.empty(len(order), np.int8)
    assignment[order] = np.repeat(splits, sizes)
    return assignment


def runs(keys: NDArray[np.uint64]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """It gives the order that sorts `keys`, and where in that order each distinct key starts."""
    order = np.argsort(keys).astype(np.int32)
    firsts = [np.zeros(1, np.int32)]
    for start in range(1, len(keys), _BLOCK):
        ordered = keys[order[start - 1 : start + _BLOCK]]
        firsts.append((np.flatnonzero(ordered[1:] != ordered[:-1]) + start).astype(np.int32))
    return order, np.concatenate(firsts)


def common_values(values: NDArray[np.int32], firsts: NDArray[np.int32]) -> NDArray[np.int32]:
    """Each run gets the value that all its members have, or -1 where they differ."""
    common = values[firsts]
    changes = np.concatenate([[False], values[1:] != values[:-1]])
    changes[firsts] = False
    common[np.searchsorted(firsts, np.flatnonzero(changes).astype(np.int32), "right") - 1] = _MIXED
    return common


def join_groups(identities: NDArray[np.uint64], groups: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Records get equal keys if any chain of shared groups and shared sequences links them."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    distinct, nodes = np.unique(identities, return_inverse=True)
    grouped = np.flatnonzero(groups != NO_GROUP)
    order, firsts = runs(groups[grouped])
    members = nodes[grouped[order]].astype(np.int32)
    leaders = np.repeat(members[firsts], np.diff(firsts, append=len(members)))
    links = coo_array((np.ones(len(members), bool), (leaders, members)), shape=(len(distinct),) * 2)
    _, components = connected_components(links, directed=False)
    _, smallest = np.unique(components, return_index=True)
    keys: NDArray[np.uint64] = distinct[smallest][components][nodes]
    return keys


def stratified_sample(targets: NDArray[np.int32], size: int, seed: int) -> NDArray[np.intp]:
    """The indices ascend. The classes keep their proportions, and the rare ones are present."""
    shuffle = np.argsort(_shuffled(np.arange(len(targets), dtype=np.uint64), seed))
    order = shuffle[_stable_order(targets[shuffle])]
    quantiles = np.concatenate([np.arange(count) / max(count, 1) for count in np.bincount(targets)])
    return np.sort(order[np.argsort(quantiles, kind="stable")[:size]])


def _stable_order(values: NDArray[np.int32]) -> NDArray[np.int32]:
    # NumPy sorts 16-bit integers in linear time.
    narrow = values.astype(np.int16) if values.max() < 2**15 else values
    return np.argsort(narrow, kind="stable").astype(np.int32)


def _shuffled(keys: NDArray[np.uint64], seed: int) -> NDArray[np.uint64]:
    """SplitMix64 scrambles the keys one to one, in place. Unlike NumPy's generators, it never changes."""
    keys += np.uint64(xxh3_64_intdigest(str(seed).encode()))
    for block in np.split(keys, range(_BLOCK, len(keys), _BLOCK)):
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
            block ^= block >> np.uint64(shift)
            block *= np.uint64(factor)
    return keys


def _share_out(sizes: NDArray[np.int32], validation: float, test: float) -> NDArray[np.int8]:
    """Of one stratum's shuffled units, training gets one first, and then validation."""
    total = int(sizes.sum())
    # A unit too big for the smaller splits goes first, so that it lands in training.
    order = np.argsort(sizes <= max(1, total * (validation + test)), kind="stable")
    middles = np.cumsum(sizes[order]) - sizes[order] / 2
    first, second = np.searchsorted(middles, [total * (1 - validation - test), total * (1 - test)])
    if validation and len(sizes) > 1:
        first = min(first, len(sizes) - 1)
    first = max(first, 1)
    second = max(second, first + 1 if validation else first)
    splits = np.full(len(sizes), TRAIN, np.int8)
    splits[order[first:second]] = VALIDATION
    splits[order[second:]] = TEST
    return splits
