"""Users' text inside our messages: quoted, short, and free of control characters."""

from collections.abc import Sequence

from hpsearch.text import for_terminal


def quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


def listed(texts: Sequence[str], most: int = 6) -> str:
    shown = ", ".join(map(quoted, texts[:most]))
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def one_line(text: str) -> str:
    return for_terminal(text).replace("\n", "\\n").replace("\t", "\\t")
