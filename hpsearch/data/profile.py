"""A profile says what was understood of a study's data, for `hpsearch inspect` and `hpsearch init`."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hpsearch.data.cache import ProgressCallback
from hpsearch.data.dataset import SequenceData, load, open_stores
from hpsearch.data.ingest import checks
from hpsearch.data.split import SPLITS
from hpsearch.data.store import Store, common_alphabet
from hpsearch.data_options import DataOptions
from hpsearch.errors import InputError
from hpsearch.targets.classes import LabelsLookLikeIds
from hpsearch.targets.target import Target
from hpsearch.util.files import replacing
from hpsearch.util.text import for_spreadsheet

_BINS = 10


@dataclass(frozen=True)
class Bin:
    low: int
    high: int
    records: int


@dataclass(frozen=True)
class SourceProfile:
    files: list[dict[str, str]]
    """Each file has its path, format, columns and so on."""
    records: int
    skipped: int
    total_length: int
    """The total counts gaps. The other lengths do not, since a model never sees them."""
    gaps: int
    min_length: int
    median_length: int
    max_length: int
    histogram: list[Bin]
    classes: dict[str, int]
    """Each class, or each of several labels, has its number of records."""
    values: dict[str, dict[str, float]]
    """Each column of numbers has its min, median and max, and how many are missing."""


@dataclass(frozen=True)
class Profile:
    sources: dict[str, SourceProfile]
    alphabet: str
    warnings: list[str]
    data: SequenceData | None
    """It is None if no study could train on the files, and the first warning then says why."""


def profile(options: DataOptions, cache: Path, seed: int, progress: ProgressCallback) -> Profile:
    """Broken files are refused. Sound ones are described even if they are unfit to train on."""
    stores = open_stores(options, cache, progress)
    alphabet = common_alphabet(stores.values(), options.alphabet)
    data = None
    try:
        data = load(options, cache, seed, progress)
        warnings = data.warnings
    except LabelsLookLikeIds:
        raise
    except InputError as error:
        notes = [note for store in stores.values() for note in store.notes()]
        tail = checks.length_warnings(stores["train"].lengths(stores["train"].usable()))
        warnings = [str(error), *notes, *tail]
    sources = {
        name: _profile_source(store, data.target if data else None, options.is_pair)
        for name, store in stores.items()
    }
    return Profile(sources, alphabet.name, warnings, data)


def _profile_source(store: Store, target: Target | None, is_pair: bool) -> SourceProfile:
    targets, usable = store.parsed(target) if target else (store.label_indices, store.usable())
    lengths = store.lengths(usable)
    if is_pair:
        lengths -= 1  # The joint is no letter.
    lengths.sort()
    gaps = sum(report.gaps for _, report in store.files)
    return SourceProfile(
        files=[{"path": str(path), **report.layout} for path, report in store.files],
        records=len(lengths),
        skipped=len(store) - len(lengths),
        total_length=int(lengths.sum()) + gaps,
        gaps=gaps,
        min_length=int(lengths[0]),
        median_length=int(lengths[(len(lengths) - 1) // 2]),
        max_length=int(lengths[-1]),
        histogram=_histogram(lengths),
        classes=target.sizes(targets[usable]) if target else store.class_counts(),
        values=target.ranges(targets[usable]) if target else {},
    )


def _histogram(ordered: NDArray[np.int32]) -> list[Bin]:
    """Bins have equal ratios where a long tail would put nearly everything in the first of equal width."""
    low, end = int(ordered[0]), int(ordered[-1]) + 1
    spacing = np.geomspace if end > 4 * int(ordered[len(ordered) // 2]) else np.linspace
    edges = np.unique(spacing(low, end, _BINS + 1).round().astype(np.int32))
    counts = np.diff(np.searchsorted(ordered, edges))
    return [Bin(int(a), int(b) - 1, int(n)) for a, b, n in zip(edges, edges[1:], counts, strict=False)]


def write_split_files(data: SequenceData, folder: Path) -> list[Path]:
    """Each split gets a CSV file with its records of the `train` source, uncropped."""
    store, assignment = data.source, data.assignment
    paths = {split: folder / f"{SPLITS[split]}.csv" for split in np.unique(assignment[assignment >= 0])}
    for path in paths.values():
        if path.exists():
            raise InputError(f"{path}: already exists; choose another folder")
    targets, _ = store.parsed(data.target)

    def cells(row: int) -> dict[str, object]:
        halves = data.alphabet.decode(store.sequences[row]).split()
        names = ["sequence_1", "sequence_2"] if halves[1:] else ["sequence"]
        return {
            "id": store.id(row),
            **dict(zip(names, halves, strict=True)),
            **data.target.cells(targets[row]),
        }

    for split, path in paths.items():
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            rows = np.flatnonzero(assignment == split).tolist()
            writer.writerow(map(for_spreadsheet, cells(rows[0])))
            writer.writerows(map(for_spreadsheet, cells(row).values()) for row in rows)
    return [*paths.values()]
