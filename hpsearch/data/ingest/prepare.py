"""Stores are cut into saved splits here, which is the slow half of `load`."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128

from hpsearch.data.cache import ProgressCallback
from hpsearch.data.ingest import checks, related
from hpsearch.data.ingest.identity import identities
from hpsearch.data.ingest.partition import TRAIN, join_groups, partition, stratified_sample
from hpsearch.data.similarity import Similarity
from hpsearch.data.split import SPLITS, Split
from hpsearch.data.store import NO_GROUP, NO_SPLIT, Store, common_alphabet
from hpsearch.data_options import DataOptions
from hpsearch.errors import InputError
from hpsearch.targets.choosing import chosen_target
from hpsearch.targets.target import Target
from hpsearch.util.units import count

# These shares of `train` go to validation and to test, by whether the user gave each of those.
_SHARES = {(False, False): (0.2, 0.1), (False, True): (0.1, 0.0), (True, False): (0, 0), (True, True): (0, 0)}


def prepare(
    stores: dict[str, Store], options: DataOptions, seed: int, folder: Path, progress: ProgressCallback
) -> None:
    alphabet = common_alphabet(stores.values(), options.alphabet)
    target, doubts = _target(stores, options)
    targets, usable = {}, {}
    for name, store in stores.items():
        targets[name], usable[name] = store.parsed(target)
    keys = {name: identities(s.sequences, alphabet, progress)[usable[name]] for name, s in stores.items()}
    strata = {name: target.strata(targets[name][usable[name]]) for name in stores}
    conflicts = [*checks.conflict_warnings(_joined(keys), _joined(strata))] if target.kind == "class" else []
    similarity = Similarity(alphabet, options.similar_share, stores["train"].sequences, folder.parent)
    sketches = {name: similarity.sketch(store.sequences, progress) for name, store in stores.items()}
    grouped = (
        None
        if options.similarity == "off"
        else partial(related.keys_of_groups, similarity, sketches["train"])
    )
    assignment, leaks = _assign(stores["train"], usable["train"], keys, strata.pop("train"), seed, grouped)
    assignment.tofile(folder / "assignment")
    splits: dict[str, Split] = {}
    sizes = []
    for index, name in enumerate(SPLITS):
        source = name if name in stores else "train"
        rows = np.flatnonzero(assignment == index if source == "train" else usable[name])
        if not len(rows):
            continue
        sequences = stores[source].sequences
        split = Split.cut(sequences, rows, targets[source][rows], options.max_length, options.windows)
        sizes.append(f"{len(split):,} {name}")
        if name == "validation" and len(split) > options.max_validation:
            sizes[-1] = f"{options.max_validation:,} (of {len(split):,}) {name}"
            split = split.subset(
                stratified_sample(target.strata(split.targets), options.max_validation, seed)
            )
        split.save(folder / name)
        del split, rows
        splits[name] = Split.open(folder / name, sequences)
    if "validation" not in splits:
        raise InputError(
            f"{stores['train'].name}: too little to split: no class has two records that differ in "
            "sequence and group; add records, or give a validation file"
        )
    target, labels, weights = target.fitted(splits["train"].targets), list(target.labels), None
    if options.class_weights == "balanced":
        weights = _balanced(np.bincount(splits["train"].targets, minlength=len(labels)))
    unit = "windows" if options.windows else "records"
    own = ", by the file's own split" if len(stores["train"].own_splits) else ""
    facts = {
        "alphabet": alphabet.name,
        "labels": labels,
        "target": target.kind,
        "target_facts": target.learned(),
        "class_weights": weights,
        "near": related.near_shares(similarity, sketches, splits),
        "fingerprint": _fingerprint(stores, splits, [alphabet.letters, labels, weights]),
        "warnings": [*doubts, *_warnings(stores, splits, target, options), *leaks, *conflicts],
        "summary": f"{', '.join(sizes)} {unit}{own}; {target.summary()}; {alphabet.name}",
    }
    (folder / "data.json").write_text(json.dumps(facts))


def _target(stores: dict[str, Store], options: DataOptions) -> tuple[Target, list[str]]:
    for store in stores.values():
        store.require_labels()
    kind = "class" if options.target == "auto" and isinstance(options.train, dict) else options.target
    target, doubts = chosen_target({name: store.label_cells() for name, store in stores.items()}, kind)
    if options.class_weights != "none" and target.kind != "class":
        raise InputError(f"data.class_weights is for classes, and the target is {target.summary()}")
    return target, doubts


def _assign(
    train: Store,
    usable: NDArray[np.bool_],
    keys: dict[str, NDArray[np.uint64]],
    strata: NDArray[np.int32],
    seed: int,
    grouped: Callable[[NDArray[np.intp], NDArray[np.uint64]], NDArray[np.uint64]] | None,
) -> tuple[NDArray[np.int8], list[str]]:
    """It gives the split of each record of `train`, and warnings about sequences that are in two splits.

    `keys` has the identities of each source's usable records, and is used up.
    """
    assignment = np.full(len(train), NO_SPLIT, np.int8)
    assignment[usable] = train.own_splits[usable] if len(train.own_splits) else TRAIN
    to_split = assignment == TRAIN
    if len(train.own_splits):
        own, all_keys = assignment[usable], keys.pop("train")
        own_keys = {name: all_keys[own == index] for index, name in enumerate(SPLITS) if (own == index).any()}
        advice = "set data.split_column = false to split anew"
        if "train" not in own_keys:
            raise InputError(f"{train.name}: its own split leaves nothing to train on; {advice}")
        if twice := sorted(own_keys.keys() & keys.keys()):
            raise InputError(
                f"{train.name}: has its own {twice[0]} split; leave out data.{twice[0]}, or {advice}"
            )
        keys = {name: (own_keys | keys)[name] for name in SPLITS if name in own_keys | keys}
        strata = strata[own == TRAIN]
    leaks = [*checks.leak_warnings(keys, "split" if len(train.own_splits) else "file")]
    if len(train.groups):
        given = np.where(usable & ~to_split, train.groups, NO_GROUP)
        if shared := np.count_nonzero(np.intersect1d(train.groups[to_split], given) != NO_GROUP):
            leaks.append(
                f"the file's own split has {count(int(shared), 'group')} both in training and outside it"
            )
    validation, test = _SHARES["validation" in keys, "test" in keys]

    def split_by(units: NDArray[np.uint64]) -> NDArray[np.int8]:
        units = join_groups(units, train.groups[to_split]) if len(train.groups) else units
        return partition(units, strata, validation, test, seed)

    if grouped and validation:
        units = grouped(np.flatnonzero(to_split), keys["train"])
        has_links = not np.array_equal(units, keys["train"])
        assignment[to_split] = found = split_by(units.copy())
        if not has_links or related.fills_the_splits(found, validation, test):
            return assignment, leaks
        leaks.append(related.TOO_ALIKE.format(np.unique(units, return_counts=True)[1].max() / len(units)))
    assignment[to_split] = split_by(keys.pop("train"))
    return assignment, leaks


def _joined(arrays: dict[str, NDArray[Any]]) -> NDArray[Any]:
    return np.concatenate([*arrays.values()]) if len(arrays) > 1 else arrays["train"]


def _balanced(counts: NDArray[np.intp]) -> list[float]:
    """Under these weights every class counts the same, and the mean example weighs 1."""
    per_class = int(counts.sum()) / int(np.count_nonzero(counts))
    return [per_class / count if count else 1.0 for count in counts.tolist()]


def _fingerprint(stores: dict[str, Store], splits: dict[str, Split], facts: object) -> str:
    digest = xxh3_128(json.dumps([facts, {name: store.digest for name, store in stores.items()}]).encode())
    for name, split in splits.items():
        digest.update(name.encode())
        for column in split.starts, split.lengths, split.targets:
            digest.update(column.data)
    return digest.hexdigest()


def _warnings(
    stores: dict[str, Store], splits: dict[str, Split], target: Target, options: DataOptions
) -> Iterator[str]:
    for store in stores.values():
        yield from store.notes(target)
    if options.max_length is None:
        yield from checks.length_warnings(np.concatenate([split.lengths for split in splits.values()]))
    if target.kind == "class":
        yield from checks.class_warnings(stores["train"].class_counts(), options.class_weights != "none")
    yield from checks.spelling_warnings(target.labels)
    yield from target.warnings({name: split.targets for name, split in splits.items()})
