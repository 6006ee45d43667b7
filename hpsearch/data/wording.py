"""Users' text inside our messages: quoted, short, and free of control characters."""

from collections.abc import Sequence
from typing import SupportsInt


def quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


def listed(texts: Sequence[str], most: int = 6) -> str:
    shown = ", ".join(map(quoted, texts[:most]))
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def counted(count: SupportsInt, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that it cannot drive a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
