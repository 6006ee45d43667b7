"""Users' text stays text, whether a terminal, a spreadsheet or a page shows it."""

import json
import re
from collections.abc import Sequence

_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_FORMULA = r"'*(?:[\t\r]|\s*[-=+@])"  # Apostrophes count, so that ours can always be taken off again.
GUARDED_FORMULA = f"^'({_FORMULA})"
_JOINER = "\u2060"  # It is invisible, and keeps a parser from seeing a tag or an address.


def encoding_of(start: bytes, unmarked: str = "utf-8") -> str:
    """A file's byte order mark names its encoding. Without one, nothing is guessed."""
    found = json.detect_encoding(start)
    return found.removesuffix("-sig") if found in ("utf-8-sig", "utf-16", "utf-32") else unmarked


def text_before(error: UnicodeError) -> str:
    """This is what the decoder had read before it failed, which gives the line."""
    if isinstance(error, UnicodeDecodeError):
        return error.object[: error.start].decode(error.encoding, "replace")
    return ""


def for_terminal(text: str) -> str:
    """Control characters other than line ends and tabs are spelled out."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


def for_spreadsheet(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    is_risky = isinstance(cell, str) and re.match(_FORMULA, cell) and not _PLAIN_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_risky else cell


def for_markdown(text: str) -> str:
    """The text becomes one line, in which nothing is emphasis, a list, a link, an image or HTML."""
    escaped = re.sub(r"[\\`*_\[\]<>&~|#]|^[-+]", r"\\\g<0>", " ".join(text.split()))
    escaped = re.sub(r"^\d+(?=[.)]( |$))", r"\g<0>\\", escaped)
    return re.sub(r"(?i)(?=://|@)|(?<=www)(?=\.)", _JOINER, escaped)  # Escapes do not stop bare links.


def for_plot(text: str) -> str:
    """The text looks the same, but Plotly finds no tag, entity or template in it."""
    return re.sub(r"<(?=[/A-Za-z])|&(?=#?\w+;)|%(?=\{)", rf"\g<0>{_JOINER}", text)


def one_line(text: str) -> str:
    """Every control character is spelled out, and so are line ends."""
    return for_terminal(text).replace("\n", r"\n").replace("\t", r"\t")


def aligned(rows: list[list[str]]) -> str:
    """The table's columns are never wrapped or cut."""
    from rich.cells import cell_len, set_cell_size

    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(set_cell_size, row, widths)).rstrip() for row in cells)


def shortened(name: str) -> str:
    """The middle is left out, since long names often differ only at their ends."""
    return name if len(name) <= 32 else f"{name[:19]}…{name[-12:]}"


def quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


def listed(texts: Sequence[str], most: int = 6) -> str:
    shown = ", ".join(map(quoted, texts[:most]))
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"
