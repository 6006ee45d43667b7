"""Small simulated data sets, and a way to see what was read from a file."""

import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hpsearch.data import Alphabet, SequenceData, load
from hpsearch.data.cache import no_progress
from hpsearch.data.dataset import open_store
from hpsearch.data.store import Store, common_alphabet
from hpsearch.data_options import DataOptions

Pairs = list[tuple[str, str]]


def reads(count: int, labels: Iterable[str] = ("pos", "neg"), length: int = 30, seed: int = 0) -> Pairs:
    generator, names = random.Random(seed), list(labels)
    return [("".join(generator.choices("ACGT", k=length)), names[n % len(names)]) for n in range(count)]


def lines(template: str, pairs: Pairs) -> str:
    """One line per pair, from a template with {s}equence, {l}abel and {n}umber."""
    return "".join(template.format(s=s, l=label, n=n) + "\n" for n, (s, label) in enumerate(pairs))


def as_csv(pairs: Pairs) -> str:
    return "sequence,label\n" + lines("{s},{l}", pairs)


def reverse_complement(sequence: str) -> str:
    return sequence[::-1].translate(str.maketrans("ACGT", "TGCA"))


class Desk:
    """A folder with a cache. Its files have no extension, since formats are told by content."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.cache = folder, folder / "cache"

    def write(self, content: str | bytes, name: str = "data") -> Path:
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def store(self, content: str | bytes | Path, **keys: Any) -> Store:
        options = DataOptions(train=content if isinstance(content, Path) else self.write(content), **keys)
        store = open_store(options.train, options, self.cache, no_progress)
        common_alphabet([store], options.alphabet)
        return store

    def read(self, content: str | bytes | Path, **keys: Any) -> Pairs:
        """Every record, with "" for a missing sequence or label."""
        store = self.store(content, **keys)
        labels = [*store.labels, ""]
        return [
            (Alphabet.decode(codes), labels[index])
            for codes, index in zip(store.sequences, store.label_indices, strict=True)
        ]

    def load(self, train: Pairs | str, seed: int = 0, **keys: Any) -> SequenceData:
        """`validation` and `test` are pairs too."""
        for name in {"validation", "test"} & keys.keys():
            keys[name] = self.write(as_csv(keys[name]), name)
        text = train if isinstance(train, str) else as_csv(train)
        return load(DataOptions(train=self.write(text, "train"), **keys), self.cache, seed)


def pairs_of(data: SequenceData, name: str) -> Pairs:
    split = data.splits()[name]
    return [(Alphabet.decode(split[i][0]), data.labels[split[i][1]]) for i in range(len(split))]
