"""A study's data is parsed and split once, and is mapped from the cache after that."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hpsearch.data.alphabet import Alphabet
from hpsearch.data.cache import ProgressCallback, built_once, content_hash, key_of, no_progress, stamp
from hpsearch.data.rows import mapped
from hpsearch.data.split import SPLITS, Split
from hpsearch.data.store import Store
from hpsearch.data_options import DataOptions, ReadOptions, Source, source_files
from hpsearch.errors import InputError
from hpsearch.targets.choosing import restored_target
from hpsearch.targets.classes import Classes
from hpsearch.targets.target import Target


@dataclass(frozen=True, eq=False)
class SequenceData:
    alphabet: Alphabet
    labels: list[str]
    train: Split
    validation: Split
    test: Split | None
    class_weights: NDArray[np.float32] | None
    fingerprint: str
    """It follows the examples, labels and splits, whatever the files' names or formats."""
    warnings: list[str]
    summary: str
    source: Store
    """The store holds the records of the `train` key."""
    assignment: NDArray[np.int8]
    """Each of those records has its split's index in SPLITS, or -1 if it was skipped."""
    target: Target = field(default_factory=Classes)
    near: dict[str, float] = field(default_factory=dict)
    """Validation and test each have their share of records with a near neighbour in training."""

    def splits(self) -> dict[str, Split]:
        return {name: split for name in SPLITS if (split := getattr(self, name)) is not None}


def open_store(
    source: Source, options: DataOptions, cache: Path, progress: ProgressCallback, *, labelled: bool = True
) -> Store:
    """The source is parsed now if the cache lacks its store. With `labelled=False`, labels are ignored."""
    files = source_files(source)
    paths = [path for path, _ in files]
    inputs = paths + ([options.labels] if options.labels and labelled else [])
    stamps = [stamp(path) for path in inputs]
    by_line = bool(options.labels) and source == options.train and len(files) == 1
    key = key_of(
        [content_hash(path, cache) for path in inputs],
        [label for _, label in files],
        options.model_dump(include=set(ReadOptions.model_fields) - {"labels"}),
        [labelled, by_line],
    )

    def build(folder: Path) -> None:
        from hpsearch.data.ingest.parse import ingest

        ingest(files, options, folder, progress, labelled=labelled, by_line=by_line)
        for path, before in zip(inputs, stamps, strict=True):
            if stamp(path) != before:
                raise InputError(f"{path}: changed while it was being read; try again once it is complete")

    return Store(built_once(cache / "stores" / key, build), paths)


def open_stores(options: DataOptions, cache: Path, progress: ProgressCallback) -> dict[str, Store]:
    """Each split that is given as files has a store of its own."""
    return {
        name: open_store(source, options if name == "train" else options.ungrouped(), cache, progress)
        for name, source in options.sources().items()
    }


def load(
    options: DataOptions, cache: Path, seed: int, progress: ProgressCallback | None = None
) -> SequenceData:
    """The first call reads and splits the data, and later ones only map files from `cache`."""
    progress = progress or no_progress
    stores = open_stores(options, cache, progress)
    key = key_of(
        # File names are in the key only because warnings quote them.
        {name: [s.folder.name, *(path.name for path, _ in s.files)] for name, s in stores.items()},
        options.model_dump(exclude={*SPLITS, *ReadOptions.model_fields}),
        seed,
    )

    def build(folder: Path) -> None:
        from hpsearch.data.ingest.prepare import prepare

        prepare(stores, options, seed, folder, progress)

    folder = built_once(cache / "splits" / key, build)
    facts = json.loads((folder / "data.json").read_text())

    def split(name: str) -> Split:
        return Split.open(folder / name, stores.get(name, stores["train"]).sequences)

    return SequenceData(
        alphabet=Alphabet.named(facts["alphabet"]),
        labels=facts["labels"],
        train=split("train"),
        validation=split("validation"),
        test=split("test") if (folder / "test").exists() else None,
        class_weights=np.array(facts["class_weights"], np.float32) if facts["class_weights"] else None,
        fingerprint=facts["fingerprint"],
        warnings=facts["warnings"],
        summary=facts["summary"],
        source=stores["train"],
        assignment=mapped(folder / "assignment", np.int8),
        target=restored_target(facts["target"], facts["labels"], facts["target_facts"]),
        near=facts["near"],
    )
