"""A store maps the parsed records of one source. Unusable records keep their place in it."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hpsearch.data.alphabet import Alphabet
from hpsearch.data.rows import Rows, mapped
from hpsearch.errors import InputError
from hpsearch.targets.classes import class_sizes
from hpsearch.targets.label_cells import NO_LABEL, LabelCells
from hpsearch.targets.metrics import Array
from hpsearch.targets.target import Target
from hpsearch.util.text import quoted
from hpsearch.util.units import count

NO_GROUP = 0
NO_SPLIT = -1
MAX_RECORD_LENGTH = 300_000_000  # The longest human chromosome has 249 million bases.


@dataclass
class FileReport:
    """It says what was understood of a file, but not its path, since a copy shares the store."""

    layout: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    records: int = 0
    gaps: int = 0
    symbols: dict[str, int] = field(default_factory=dict)
    first_seen: dict[str, str] = field(default_factory=dict)
    """The place of each symbol's first use is kept, in case the alphabet turns out to lack it."""
    why_unlabelled: str | None = None
    label_names: list[str] = field(default_factory=lambda: ["label"])
    empty_labels: str = ""
    """This note is kept apart, because the target decides whether an empty label skips its record."""
    decimal_commas: bool = False
    """A comma in a number is surely the decimal sign where semicolons separate the cells."""
    first_non_number: str = ""
    first_comma: str = ""
    commas_may_mark_thousands: bool = True
    """These three are as in `LabelCells`, without the file's name."""


class Store:
    def __init__(self, folder: Path, paths: list[Path]) -> None:
        facts = json.loads((folder / "store.json").read_text())
        self.folder = folder
        self.name = ", ".join(str(path) for path in paths)
        self.files = [
            (path, FileReport(**report)) for path, report in zip(paths, facts["files"], strict=True)
        ]
        self.digest: str = facts["digest"]
        """The digest follows the sequences and labels, whatever form they came in."""
        self.labels: list[str] = facts["labels"]
        self.label_indices: NDArray[np.int32] = mapped(folder / "labels", np.int32)
        self.own_splits: NDArray[np.int8] = mapped(folder / "own_splits", np.int8)
        """If the source has a split of its own, each record has its index in SPLITS, or NO_SPLIT."""
        self.groups: NDArray[np.uint64] = mapped(folder / "groups", np.uint64)
        """If groups were asked for, each record has a hash of its group."""
        self.sequences = Rows(folder / "sequences")
        self._unlisted = mapped(folder / "unlisted", np.bool_)
        self._ids = Rows(folder / "ids")

    def __len__(self) -> int:
        return len(self.sequences)

    def id(self, row: int) -> str:
        """A record without an id goes by its number, counted from 1."""
        return self._ids[row].tobytes().decode(errors="replace").strip() or str(row + 1)

    def has_ascii_ids(self) -> bool:
        return bool(self._ids.values.max(initial=0) < 128)

    @property
    def is_labelled(self) -> bool:
        return any("labels" in report.layout and not report.why_unlabelled for _, report in self.files)

    def label_cells(self) -> LabelCells:
        """The cells of records without a sequence are blanked, so that they have no say."""
        names, indices = self.files[0][1].label_names, self.label_indices
        numbers = mapped(self.folder / "numbers", np.float32).reshape(len(self), len(names))
        if not (present := self._present()).all():
            indices = np.where(present, indices, NO_LABEL)
            numbers = np.where(present[:, None], numbers, np.nan)
        texts = [
            f"{path}, {report.first_non_number}" for path, report in self.files if report.first_non_number
        ]
        commas = [f"{path}, {report.first_comma}" for path, report in self.files if report.first_comma]
        return LabelCells(
            self.name,
            self.files[0][1].layout.get("labels", "the label"),
            names,
            self.labels,
            indices,
            numbers,
            first_non_number=next(iter(texts), ""),
            first_comma=next(iter(commas), ""),
            commas_may_mark_thousands=all(report.commas_may_mark_thousands for _, report in self.files),
        )

    def parsed(self, target: Target) -> tuple[Array, NDArray[np.bool_]]:
        """It gives each record's targets, and says which records can be trained on or scored."""
        self.require_labels()
        targets = target.parse(self.label_cells())
        if not (usable := self._present() & target.is_known(targets)).any():
            raise InputError(f"{self.name}: every record's label is missing")
        return targets, usable

    def usable(self) -> NDArray[np.bool_]:
        """Without a target, a record is usable if it has a sequence and, in a labelled store, any label."""
        return self._present() & (self.label_indices != NO_LABEL) if self.is_labelled else self._present()

    def _present(self) -> NDArray[np.bool_]:
        offsets = self.sequences.offsets
        has_sequence = offsets[1:] > offsets[:-1]
        if len(self._unlisted) and self.is_labelled:
            has_sequence &= ~self._unlisted
        return has_sequence & (self.own_splits != NO_SPLIT) if len(self.own_splits) else has_sequence

    def lengths(self, usable: NDArray[np.bool_]) -> NDArray[np.int32]:
        return np.diff(self.sequences.offsets).astype(np.int32)[usable]

    def class_counts(self) -> dict[str, int]:
        return dict(class_sizes(self.label_cells())) if self.labels else {}

    def notes(self, target: Target | None = None) -> Iterator[str]:
        usable = self.parsed(target)[1] if target else self.usable()
        skips_empty = (self._present() & ~usable & (self.label_indices == NO_LABEL)).any()
        for path, report in self.files:
            notes = list(report.notes)
            if skips_empty and report.empty_labels:
                notes.append(report.empty_labels)
            if target and target.kind == "number":
                notes.extend(_doubt_about_quantity(report.label_names, target.labels))
            yield from (f"{path.name}: {note}" for note in notes)
        if marked := np.count_nonzero(self.usable() & ~usable):
            files = ", ".join(path.name for path, _ in self.files)
            yield f"{files}: skipped {count(int(marked), 'record')} with a label marked as missing"

    def require_labels(self) -> None:
        for path, report in self.files:
            if report.why_unlabelled:
                raise InputError(f"{path}: has no labels: {report.why_unlabelled}")

    def require_alphabet(self, alphabet: Alphabet) -> None:
        for path, report in self.files:
            for symbol, place in report.first_seen.items():
                if symbol not in alphabet:
                    raise InputError(f"{path}, {place}: {symbol!r} is not in the {alphabet.name} alphabet")

    def nucleotide_file(self) -> Path | None:
        """Bases are amino acids' letters too, so only their mix tells that a file is DNA or RNA."""
        for path, report in self.files:
            if sum(report.symbols.values()) >= 100 and Alphabet.detect(report.symbols).name != "protein":
                return path
        return None


def _doubt_about_quantity(columns: Sequence[str], predicted: Sequence[str]) -> Iterator[str]:
    """A single column of numbers is taken under any name."""
    its, ours = columns[0], predicted[0]
    if len(columns) == len(predicted) == 1 and its.casefold() != ours.casefold() and not its.isdecimal():
        yield f"its column {quoted(its)} is taken for {quoted(ours)}; check that they measure the same"


def common_alphabet(stores: Iterable[Store], name: str) -> Alphabet:
    """With the name "auto", the letters of all the stores decide together."""
    stores = list(stores)
    files = [file for store in stores for file in store.files]
    counts = sum((Counter(report.symbols) for _, report in files), Counter[str]())
    alphabet = Alphabet.detect(counts) if name == "auto" else Alphabet.named(name)
    for store in stores:
        store.require_alphabet(alphabet)
        if name == "auto" and alphabet.name == "protein" and (path := store.nucleotide_file()):
            raise InputError(
                f"{path}: looks like nucleotides, and the other data like protein; set data.alphabet"
            )
    return alphabet
