"""Any file can become examples for a trained model, with each of its records accounted for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hpsearch.data.alphabet import Alphabet
from hpsearch.data.cache import ProgressCallback, built_once, key_of, no_progress
from hpsearch.data.dataset import open_store
from hpsearch.data.readers.faults import NotInFile
from hpsearch.data.rows import mapped
from hpsearch.data.split import Split
from hpsearch.data.store import Store
from hpsearch.data_options import DataOptions, Source
from hpsearch.errors import InputError
from hpsearch.targets.classes import Classes
from hpsearch.targets.numbers import Numbers
from hpsearch.targets.target import Target


@dataclass(frozen=True, eq=False)
class Records:
    split: Split
    """The split has the usable records in their order. Without a vocabulary, every target is -1."""
    usable: NDArray[np.bool_]
    """It says of each input record whether it is in `split`."""
    warnings: list[str]
    _store: Store

    def __len__(self) -> int:
        """Skipped records count too."""
        return len(self.usable)

    def ids(self) -> Iterator[str]:
        """A record without an id goes by its number, counted from 1."""
        return map(self._store.id, range(len(self)))


def open_records(
    source: Source,
    alphabet: Alphabet,
    cache: Path,
    options: DataOptions | None = None,
    vocabulary: Sequence[str] | Target | None = None,
    progress: ProgressCallback | None = None,
) -> Records:
    """The source is read as the study with these options read its own data.

    With a `vocabulary`, labels are required and become indices into it. Without one, they are ignored. For
    numbers or several labels, the study's `Target` takes its place.
    """
    options = options or DataOptions(train=source)
    says_where = options.label_column or options.labels or options.label_pattern
    if isinstance(vocabulary, Numbers) and not says_where and not any(map(str.isdecimal, vocabulary.labels)):
        # The file may have other columns of numbers too.
        options = options.model_copy(update={"label_column": list(vocabulary.labels)})
    store = _open_leniently(source, options, cache, progress or no_progress, vocabulary is not None)
    store.require_alphabet(alphabet)
    target = vocabulary if vocabulary is None or isinstance(vocabulary, Target) else Classes([*vocabulary])
    warnings = list(store.notes(target))
    if alphabet.name == "protein" and (file := store.nucleotide_file()):
        warnings.append(f"{file.name}: looks like nucleotides, but is read as protein")
    for path, report in store.files:
        if report.layout.get("encoding", "") == options.encoding and not store.has_ascii_ids():
            warnings.append(f"{path.name}: its ids are read as {options.encoding}, the study's data.encoding")

    def build(folder: Path) -> None:
        targets, usable = store.parsed(target) if target else (store.label_indices, store.usable())
        usable.tofile(folder / "usable")
        rows = np.flatnonzero(usable)
        Split.cut(store.sequences, rows, targets[rows], options.max_length, options.windows).save(folder)

    key = key_of(store.folder.name, repr(target), options.max_length, options.windows)
    folder = built_once(cache / "records" / key, build)
    return Records(Split.open(folder, store.sequences), mapped(folder / "usable", np.bool_), warnings, store)


def _open_leniently(
    source: Source, options: DataOptions, cache: Path, progress: ProgressCallback, labelled: bool
) -> Store:
    """The study's names of columns and sheets hold where this file has them, and the others are detected."""
    options = options.ungrouped()
    while True:
        try:
            return open_store(source, options, cache, progress, labelled=labelled)
        except InputError as error:
            cause = error.__cause__
            if not isinstance(cause, NotInFile) or (options.is_pair and cause.key == "sequence_column"):
                raise
            options = options.model_copy(update={cause.key: None})
