"""A sequence's header holds its id, and may hold its label, group and split."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import pyarrow as pa

from hpsearch.data.readers import cells, recognise
from hpsearch.data.readers.table import Chunk, Table

SEQUENCE, HEADER = range(2)

# The word must be alone in its field. In "VALIDATION=False" it is a key.
SPLIT_PATTERN = rf"(?i)(?<![^\s|;,:=_])({'|'.join(recognise.SPLIT_WORDS)})(?![^\s|;,_])"

_MOST_FIELDS = 12
_NAMED = r"(?i)\b(?:label|class|target)[=:]([^\s|;,\]]+)"
_NAMED_WITH_SPACES = r"(?i)\b(?:label|class|target)[=:](.+?)(?=[\s;,]+\w+=|[|\]]|$)"
_USUAL_PATTERNS = (
    _NAMED,
    _NAMED_WITH_SPACES,
    r"^(.+)$",
    r"\|([^|]+)$",
    r"\t([^\t]+)$",
    r"^\S+\s+(.+)$",
    r"^\S+\s+(\S+)",
    r"^([^|]+)\|",
    r"_([^_\s]+)(?:\s|$)",
    r"^([^_\s]+)_",
)


class SequenceTable(Table):
    """Its two columns are the sequences and their headers."""

    @classmethod
    def of(cls, format: str, first_headers: Sequence[bytes], chunks: Callable[[], Iterator[Chunk]]) -> Self:
        def read(columns: Sequence[int]) -> Iterator[Chunk]:
            return (Chunk([both[column] for column in columns], locate) for both, locate in chunks())

        return cls(format, ["sequence", "header"], [["", header.decode()] for header in first_headers], read)


def first_words(headers: pa.Array) -> pa.Array:
    return cells.from_bytes([(header.split(None, 1) or [b""])[0] for header in headers.to_pylist()])


def matches(pattern: str, texts: Sequence[str]) -> list[str]:
    """A text gives what the pattern's group finds, or else the whole match, or else ""."""
    compiled = re.compile(pattern)
    return [(found and found[compiled.groups]) or "" for found in map(compiled.search, map(str.strip, texts))]


def has_split_words(headers: Sequence[str]) -> bool:
    return all(matches(SPLIT_PATTERN, headers))


def with_split_words(headers: Sequence[str]) -> list[str]:
    """None is returned if they are so few that the word is likely to be a part of a description."""
    found = [header for header, word in zip(headers, matches(SPLIT_PATTERN, headers), strict=True) if word]
    return found if 20 * len(found) >= len(headers) else []


def label_patterns(headers: Sequence[str]) -> dict[str, list[str]]:
    """Each pattern finds a label in all the headers, and comes with those labels. The likeliest is first."""
    ranked: dict[str, tuple[int, list[str]]] = {}
    for pattern in dict.fromkeys([*_USUAL_PATTERNS, *_field_patterns(headers[0])]):
        if not all(matches(pattern, headers[:100])) or "" in (counts := Counter(matches(pattern, headers))):
            continue
        labels = [*counts]
        is_split = any(matches(SPLIT_PATTERN, labels[:100])) and has_split_words(labels)
        if len(labels) < 2 or is_split or any(labels == known for _, known in ranked.values()):
            continue
        is_few, numbers = len(labels) <= len(headers) / 2, recognise.numbers_in(labels)
        if is_few and with_split_words(labels):  # The labels are like "Nucleus" and "Nucleus test".
            ranked[pattern] = 5, labels
        elif pattern == _NAMED_WITH_SPACES and is_few:  # A label that is cut short would look right.
            ranked[pattern] = -1, labels
        elif pattern == _NAMED and (is_few or numbers):
            ranked[pattern] = 0, labels
        elif is_few:  # Whole numbers may be folds, or lengths.
            ranked[pattern] = (1 if not numbers else 2 if len(numbers) == 2 else 3), labels
        elif recognise.are_measurements(labels):
            ranked[pattern] = 4, labels
    return {pattern: ranked[pattern][1] for pattern in sorted(ranked, key=lambda pattern: ranked[pattern][0])}


def _field_patterns(header: str) -> Iterator[str]:
    """Each key=value of the header gives a pattern, and so does each of its fields."""
    for key in re.findall(r"\b(\w+)=", header)[:_MOST_FIELDS]:
        yield rf"\b{key}=([^\s|;\]]+)"
    for separator in "|", r"\t", ";", ",", ":", " ":
        for index in range(1, min(len(re.findall(f"[{separator}]", header)) + 1, _MOST_FIELDS)):
            yield f"^(?:[^{separator}]*[{separator}]){{{index}}}([^{separator}]+)"
