"""Ids, labels and groups from FASTA and FASTQ headers."""

import re
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from hpsearch.data.readers import cells

_USUAL_PATTERNS = (
    r"(?i)\b(?:label|class)[=:]([^\s|;,\]]+)",
    r"^(.+)$",
    r"\|([^|]+)$",
    r"\t([^\t]+)$",
    r"^\S+\s+(.+)$",
    r"^\S+\s+(\S+)",
    r"^([^|]+)\|",
    r"_([^_\s]+)(?:\s|$)",
    r"^([^_\s]+)_",
)


def first_words(headers: pa.Array) -> pa.Array:
    return cells.from_bytes([(header.split(None, 1) or [b""])[0] for header in headers.to_pylist()])


def matches(pattern: str, texts: Sequence[str]) -> list[str]:
    """What the pattern's group, or else all of it, finds in each text; "" where it does not match."""
    compiled = re.compile(pattern)
    return [(found and found[compiled.groups]) or "" for found in map(compiled.search, map(str.strip, texts))]


def guess_label_pattern(headers: Sequence[str]) -> str | None:
    """The first usual pattern that sorts all these headers into a few classes."""
    for pattern in _USUAL_PATTERNS:
        counts = Counter(matches(pattern, headers))
        if "" not in counts and 2 <= len(counts) <= len(headers) / 2:
            return pattern
    return None
