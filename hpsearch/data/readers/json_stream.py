"""A JSON array or JSON Lines are read an item at a time, by the standard decoder on a sliding window.

ijson names no line for a mistake, refuses the NaN that Python writes, and respells a label such as 1e3.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hpsearch.data.readers.faults import FileFault, naming_the_file
from hpsearch.data.readers.files import MAX_BLOCK, DataFile

_NOT_SPACE = re.compile(r"\S")
_LONGEST_TOKEN = 16  # Neither "-Infinity" nor a pair of \u escapes is longer.


def json_items(path: Path | str) -> Iterator[Any]:
    """It yields the items of a file's one array, or its values if it has several, as JSON Lines do.

    The file may be compressed. Memory follows the largest item, and not the file.
    """
    with naming_the_file(Path(path)):
        for _, item in numbered_items(DataFile(Path(path)), json.JSONDecoder(), MAX_BLOCK):
            yield item


def numbered_items(file: DataFile, decoder: json.JSONDecoder, longest: int) -> Iterator[tuple[int, Any]]:
    """Each item comes after the line on which it starts, and may have `longest` characters."""
    window = _Window(file.text(), decoder, longest)
    if window.peek() == "[" and not window.starts_with_whole_line():
        yield from _array(window)
    else:
        while window.peek():
            yield window.line(), window.value()


def _array(window: "_Window") -> Iterator[tuple[int, Any]]:
    window.take("[")
    if window.peek() == "]":
        window.take("]")
    else:
        while True:
            window.peek()
            yield window.line(), window.value()
            if window.take(",]") == "]":
                break
    if window.peek():
        raise FileFault("is not valid JSON: there is more after the array's end", f"line {window.line()}")


class _Window:
    def __init__(self, chunks: Iterator[bytes], decoder: json.JSONDecoder, limit: int) -> None:
        self._chunks, self._decoder, self._limit = chunks, decoder, limit
        self._text = ""
        self._at = self._counted = 0
        self._line = 1

    def line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def peek(self) -> str:
        """The window moves to the next character that is not white space. At the end, that is ""."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def take(self, expected: str) -> str:
        character = self.peek()
        if not character or character not in expected:
            cause = (
                f"expected {' or '.join(map(repr, expected))}" if character else "it ends inside the array"
            )
            raise FileFault(f"is not valid JSON: {cause}", f"line {self.line()}")
        self._at += 1
        return character

    def value(self) -> Any:
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_go_on = self._near_end(error.pos) or error.msg.startswith("Unterminated string")
                if not (may_go_on and self._read_more()):
                    self._at = min(error.pos, len(self._text.rstrip()))
                    raise FileFault(f"is not valid JSON: {error.msg}", f"line {self.line()}") from None
            except (RecursionError, ValueError) as error:  # The nesting is too deep, or a number is too long.
                raise FileFault(f"cannot be read as JSON: {error}", f"line {self.line()}") from None
            else:
                if not (self._near_end(end) and self._read_more()):  # "1" may be the start of "1.5e3".
                    self._at = end
                    return value

    def starts_with_whole_line(self) -> bool:
        """In JSON Lines of arrays, the first line is a whole value and more follows it."""
        while len(self._text) < 2**22 and self._read_more():
            pass
        line_end = self._text.find("\n", self._at)
        if line_end < 0 or not _NOT_SPACE.search(self._text, line_end):
            return False
        try:
            self._decoder.decode(self._text[self._at : line_end])
        except (RecursionError, ValueError):
            return False
        return True

    def _near_end(self, position: int) -> bool:
        return len(self._text) - position < _LONGEST_TOKEN

    def _read_more(self) -> bool:
        """The unread text is at least doubled, so that a long item is parsed a few times at most."""
        unread = len(self._text) - self._at
        if unread > self._limit:
            raise FileFault(
                f"an item has more than the limit of {self._limit:,} characters", f"line {self.line()}"
            )
        added, size = [], 0
        for chunk in self._chunks:
            added.append(chunk.decode())
            size += len(chunk)
            if size > min(unread, self._limit - unread):
                break
        if size:
            self.line()
            self._text = "".join([self._text[self._at :], *added])
            self._at = self._counted = 0
        return size > 0
