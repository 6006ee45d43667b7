"""A sequence's header holds its id, and may hold its label, group and split."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import pyarrow as pa

from hpsearch.data.readers import cells, flags, recognise
from hpsearch.data.readers.table import Chunk, Table

SEQUENCE, HEADER = range(2)

# The word must be alone in its field. In "VALIDATION=False" it is a key.
SPLIT_PATTERN = rf"(?i)(?<![^\s|;,:=_])({'|'.join(recognise.SPLIT_WORDS)})(?![^\s|;,_])"

_MOST_FIELDS = 12
# A value goes on to the next key, or to the next space. A list is never cut short.
NAMED = (
    r"(?i)\b(?:label|class|target)[=:](.+?)(?=[\s;,]+\w+=|[|\]]|;?$)",
    r"(?i)\b(?:label|class|target)[=:](.+?)(?=[;,]\w+=|[;,]?\s|[|\]]|;?$)",
)
_USUAL_PATTERNS = (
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


def flag_patterns(headers: Sequence[str]) -> dict[str, str]:
    """Keys like the one in VALIDATION=True flag a split. Each comes with the pattern that finds its value."""
    keys = dict.fromkeys(key for header in headers for key in re.findall(r"\b(\w+)[=:]", header[:10_000]))
    patterns = {
        key: rf"\b{key}[=:](\w+)" for key in keys if flags.is_clear(key) and flags.split_of(key) is not None
    }
    return {
        key: pattern for key, pattern in patterns.items() if recognise.are_flags(matches(pattern, headers))
    }


def label_patterns(headers: Sequence[str]) -> dict[str, list[str]]:
    """Each pattern finds other labels in all the headers, and comes with those. A key like label= is sure."""
    readings: dict[tuple[object, ...], tuple[str, list[str]]] = {}
    for pattern in dict.fromkeys([*NAMED, *_USUAL_PATTERNS, *_field_patterns(headers[0])]):
        if readings and pattern not in NAMED and next(iter(readings.values()))[0] in NAMED:
            break
        if not all(matches(pattern, headers[:100])) or not all(found := matches(pattern, headers)):
            continue
        labels = {label: index for index, label in enumerate(dict.fromkeys(found))}
        is_few, texts = len(labels) <= len(headers) / 2, [*labels]
        is_a_target = is_few or pattern == NAMED[1] or recognise.are_measurements(texts)
        if len(labels) > 1 and is_a_target and not with_split_words(texts[:1000]):
            readings.setdefault((*map(labels.__getitem__, found), is_few or found[0]), (pattern, texts))
    return dict(readings.values())


def _field_patterns(header: str) -> Iterator[str]:
    """Each key=value of the header gives a pattern, and so does each of its fields."""
    for key in re.findall(r"\b(\w+)=", header)[:_MOST_FIELDS]:
        if flags.split_of(key) is None:
            yield rf"\b{key}=(.+?)(?=;\w+=|[\s|\]]|;?$)"
    in_lists = {mark for mark in ";," if re.search(rf"\d{mark}-?[\d.]+{mark}-?\d", header)}
    for separator in (mark for mark in ("|", r"\t", ";", ",", ":", " ") if mark not in in_lists):
        for index in range(1, min(len(re.findall(f"[{separator}]", header)) + 1, _MOST_FIELDS)):
            yield f"^(?:[^{separator}]*[{separator}]){{{index}}}([^{separator}]+)"
