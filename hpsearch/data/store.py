"""The parsed records of one source, memory-mapped. Unusable records keep their place in it."""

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

NO_LABEL = -1
NO_GROUP = 0
MAX_RECORD_LENGTH = 300_000_000  # the longest human chromosome has 249 million bases
MAX_CLASSES = 100_000  # Pfam has about 25,000 families


@dataclass
class FileReport:
    """What was understood of one file. It holds no path, since a copy of the file shares the store."""

    layout: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    records: int = 0
    gaps: int = 0
    symbols: dict[str, int] = field(default_factory=dict)
    first_seen: dict[str, str] = field(default_factory=dict)
    """The place of each symbol's first use, for the message if the alphabet turns out to lack it."""
    why_unlabelled: str | None = None


class Store:
    def __init__(self, folder: Path, paths: list[Path]) -> None:
        facts = json.loads((folder / "store.json").read_text())
        self.folder = folder
        self.name = ", ".join(str(path) for path in paths)
        self.files = [
            (path, FileReport(**report)) for path, report in zip(paths, facts["files"], strict=True)
        ]
        self.digest: str = facts["digest"]
        """A hash of the sequences and labels, whatever form they came in."""
        self.labels: list[str] = facts["labels"]
        self.label_indices: NDArray[np.int32] = mapped(folder / "labels", np.int32)
        self.groups: NDArray[np.uint64] = mapped(folder / "groups", np.uint64)
        """A hash of each record's group; empty if no groups were asked for."""
        self.sequences = Rows(folder / "sequences")
        self._ids = Rows(folder / "ids")

    def __len__(self) -> int:
        return len(self.sequences)

    def id(self, row: int) -> str:
        """The record's own id, or else its number, counted from 1."""
        return self._ids[row].tobytes().decode(errors="replace").strip() or str(row + 1)

    def usable(self) -> NDArray[np.bool_]:
        """Which records have a sequence and, if there are labels at all, a label."""
        offsets = self.sequences.offsets
        has_sequence = offsets[1:] > offsets[:-1]
        return has_sequence & (self.label_indices != NO_LABEL) if self.labels else has_sequence

    def usable_lengths(self) -> NDArray[np.int32]:
        return np.diff(self.sequences.offsets).astype(np.int32)[self.usable()]

    def class_counts(self) -> dict[str, int]:
        """The usable records of each class, sorted by label."""
        if not self.labels:
            return {}
        counts = np.bincount(self.label_indices[self.usable()], minlength=len(self.labels))
        return {label: n for label, n in sorted(zip(self.labels, counts.tolist(), strict=True)) if n}

    def targets(self, vocabulary: Sequence[str]) -> NDArray[np.int32]:
        """Each record's index in `vocabulary`, or NO_LABEL."""
        index = {label: target for target, label in enumerate(vocabulary)}
        table = np.array([*(index.get(label, NO_LABEL) for label in self.labels), NO_LABEL], np.int32)
        return table[self.label_indices]

    def notes(self) -> Iterator[str]:
        return (f"{path.name}: {note}" for path, report in self.files for note in report.notes)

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
        """A file that is plainly DNA or RNA. Bases are amino acids' letters too, so only the mix tells."""
        for path, report in self.files:
            if sum(report.symbols.values()) >= 100 and Alphabet.detect(report.symbols).name != "protein":
                return path
        return None


def common_alphabet(stores: Iterable[Store], name: str) -> Alphabet:
    """The alphabet with this name, or for "auto" the one that the stores are written in."""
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
