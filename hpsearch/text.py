"""Keeping users' text text."""

import re

_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def for_terminal(text: str) -> str:
    """With control characters other than line ends and tabs spelled out."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


def for_spreadsheet(cell: object) -> object:
    """With an apostrophe before anything that a spreadsheet would run as a formula."""
    risky = isinstance(cell, str) and (
        cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    )
    return f"'{cell}" if risky and not _PLAIN_NUMBER.fullmatch(str(cell)) else cell


def aligned(rows: list[list[str]]) -> str:
    """A table in columns, never wrapped or cut."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
