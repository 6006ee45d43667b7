"""From stores to saved splits: the slow half of `load`, done once."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128

from hpsearch.config.data import DataOptions
from hpsearch.data.alphabet import Alphabet
from hpsearch.data.cache import Progress
from hpsearch.data.ingest import checks
from hpsearch.data.ingest.identity import identities
from hpsearch.data.ingest.partition import join_groups, partition, stratified_sample
from hpsearch.data.split import SPLITS, Split
from hpsearch.data.store import Store, common_alphabet
from hpsearch.errors import InputError
from hpsearch.util.text import listed

# The shares of `train` that go to validation and to test, by whether each has a file of its own.
_SHARES = {(False, False): (0.2, 0.1), (False, True): (0.1, 0.0), (True, False): (0, 0), (True, True): (0, 0)}


def prepare(
    stores: dict[str, Store], options: DataOptions, seed: int, folder: Path, progress: Progress
) -> None:
    alphabet = common_alphabet(stores.values(), options.alphabet)
    labels = _vocabulary(stores)
    assignment, overlaps = _assign(stores, labels, alphabet, seed, progress)
    assignment.tofile(folder / "assignment")
    splits: dict[str, Split] = {}
    sizes = []
    for part, name in enumerate(SPLITS):
        store = stores.get(name, stores["train"])
        rows = np.flatnonzero(assignment == part if store is stores["train"] else store.usable())
        if not len(rows):
            continue
        split = Split.cut(
            store.sequences, rows, store.targets(labels)[rows], options.max_length, options.windows
        )
        sizes.append(f"{len(split):,} {name}")
        if name == "validation" and len(split) > options.max_validation:
            sizes[-1] = f"{options.max_validation:,} (of {len(split):,}) {name}"
            split = split.subset(stratified_sample(split.targets, options.max_validation, seed))
        split.save(folder / name)
        del split, rows
        splits[name] = Split.open(folder / name, store.sequences)
    if "validation" not in splits:
        raise InputError(
            f"{stores['train'].name}: too little to split: no class has two records that differ in "
            "sequence and group; add records, or give a validation file"
        )
    trained = np.bincount(splits["train"].targets, minlength=len(labels))
    weights = _balanced(trained) if options.class_weights == "balanced" else None
    unit = "windows" if options.windows else "records"
    facts = {
        "alphabet": alphabet.name,
        "labels": labels,
        "class_weights": weights,
        "fingerprint": _fingerprint(stores, splits, [alphabet.letters, labels, weights]),
        "warnings": [*_warnings(stores, splits, labels, options), *overlaps],
        "summary": f"{', '.join(sizes)} {unit}; {len(labels):,} classes; {alphabet.name}",
    }
    (folder / "data.json").write_text(json.dumps(facts))


def _vocabulary(stores: dict[str, Store]) -> list[str]:
    """The sorted labels of every split, once it is plain that they are classes to train on."""
    counts = {}
    for name, store in stores.items():
        store.require_labels()
        counts[name] = store.class_counts()
    train = counts["train"]
    checks.refuse_ids_as_labels(stores["train"], train)
    if len(train) < 2:
        raise InputError(
            f"{stores['train'].name}: two classes are needed, and it has only {listed([*train])}"
        )
    for name, classes in counts.items():
        unknown = [label for label in classes if label not in train]
        if 2 * sum(classes[label] for label in unknown) >= sum(classes.values()):
            raise InputError(
                f"{stores[name].name}: its labels {listed(unknown)} are not among "
                f"those of the training data, {listed([*train])}"
            )
    return sorted({label for classes in counts.values() for label in classes})


def _assign(
    stores: dict[str, Store], labels: list[str], alphabet: Alphabet, seed: int, progress: Progress
) -> tuple[NDArray[np.int8], list[str]]:
    """The split of each record of `train`, and warnings about sequences that occur twice."""
    keys = {name: identities(s.sequences, alphabet, progress)[s.usable()] for name, s in stores.items()}
    targets = {name: store.targets(labels)[store.usable()] for name, store in stores.items()}
    warnings = [*checks.leak_warnings(keys), *checks.conflict_warnings(_joined(keys), _joined(targets))]
    train, usable = stores["train"], stores["train"].usable()
    if len(train.groups):
        keys["train"] = join_groups(keys["train"], train.groups[usable])
    validation, test = _SHARES["validation" in stores, "test" in stores]
    assignment = np.full(len(train), -1, np.int8)
    assignment[usable] = partition(keys.pop("train"), targets["train"], validation, test, seed)
    return assignment, warnings


def _joined(arrays: dict[str, NDArray[Any]]) -> NDArray[Any]:
    return np.concatenate([*arrays.values()]) if len(arrays) > 1 else arrays["train"]


def _balanced(counts: NDArray[np.intp]) -> list[float]:
    """Weights under which every class counts the same and the mean example weighs 1."""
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
    stores: dict[str, Store], splits: dict[str, Split], labels: list[str], options: DataOptions
) -> Iterator[str]:
    for store in stores.values():
        yield from store.notes()
    if options.max_length is None:
        yield from checks.length_warnings(np.concatenate([split.lengths for split in splits.values()]))
    yield from checks.class_warnings(stores["train"].class_counts(), options.class_weights != "none")
    yield from checks.spelling_warnings(labels)
    for name in "train", "validation":
        counts = np.bincount(splits[name].targets, minlength=len(labels))
        if absent := [labels[target] for target in np.flatnonzero(counts == 0)]:
            yield f"the {name} split has no record of {listed(absent)}"
