"""What the writer and the reader of a store agree on."""

from dataclasses import dataclass, field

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
