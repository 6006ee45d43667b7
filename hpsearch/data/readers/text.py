"""A file as a stream of UTF-8 with plain line ends, however it was compressed and encoded."""

import codecs
import io
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO, Literal

from hpsearch.data.cache import Progress, no_progress
from hpsearch.data.readers.faults import Misread
from hpsearch.data.store import MAX_RECORD_LENGTH

CHUNK = 2**21
MAX_BLOCK = MAX_RECORD_LENGTH + MAX_RECORD_LENGTH // 10  # with room for line ends

_COMPRESSIONS: dict[bytes, Literal["gz", "bz2", "xz", "zst"]] = {
    b"\x1f\x8b": "gz",
    **{b"BZh%d" % level: "bz2" for level in range(1, 10)},
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zst",
    b"\x50\x2a\x4d\x18": "zst",  # pzstd starts with a skippable frame
}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


class DataFile:
    def __init__(self, path: Path, encoding: str | None = None, progress: Progress = no_progress) -> None:
        self.path = path
        self._progress = progress
        self._open_files = ExitStack()
        self._is_text = True
        self.notes: dict[str, str] = {}
        """What a reader had to assume or leave out, by kind, so that each is said once."""
        try:
            with path.open("rb") as file:
                magic = file.read(8)
        except OSError as error:
            raise Misread(str(error.strerror)) from None
        self.compression = next((c for start, c in _COMPRESSIONS.items() if magic.startswith(start)), None)
        with closing(self.content(4096, quiet=True)) as chunks:
            self.start = next(chunks, b"")
        self._chosen = encoding
        self.encoding = _marked_encoding(self.start) or encoding or _unmarked_encoding(self.start)

    def close(self) -> None:
        self._open_files.close()

    def layout(self) -> dict[str, str]:
        """How the file was saved, where that is not plain UTF-8."""
        unusual = self._is_text and self.encoding != "utf-8"
        found = {"compression": self.compression, "encoding": self.encoding if unusual else None}
        return {name: value for name, value in found.items() if value}

    def seekable(self) -> IO[bytes]:
        """For binary formats, which have their index at the end."""
        self._is_text = False
        if not self.compression:
            return self._open_files.enter_context(self.path.open("rb"))
        unpacked = self._open_files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        unpacked.writelines(self.content())
        return unpacked

    def report(self, done: int, total: int) -> None:
        self._progress(f"Reading {self.path.name}", done, total)

    def content(self, size: int | None = None, *, quiet: bool = False) -> Generator[bytes, None, None]:
        """The decompressed content, in chunks."""
        from xopen import xopen

        total = self.path.stat().st_size
        with ExitStack() as stack:
            stream: IO[bytes]
            stream = raw = stack.enter_context(self.path.open("rb"))
            if self.compression:
                stream = stack.enter_context(xopen(raw, "rb", threads=0, format=self.compression))
            while True:
                try:
                    chunk = stream.read(size or CHUNK)
                except MemoryError:
                    raise
                except Exception as error:  # each decompressor has error types of its own
                    raise Misread(f"is damaged or cut short: {error}") from None
                if not quiet:
                    self.report(raw.tell(), total)
                if not chunk:
                    return
                yield chunk

    def text(self, *, quiet: bool = False) -> Generator[bytes, None, None]:
        """Chunks of whole UTF-8 characters, in which every line ends with a line feed alone."""
        guessing = self.encoding == "utf-8" and not self._chosen
        decoder = codecs.getincrementaldecoder(self.encoding)(_WINDOWS if guessing else "strict")
        newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
        try:
            for chunk in self.content(quiet=quiet):
                if self.encoding == "utf-8" and newlines.getstate() == (b"", 0) and _is_plain(chunk):
                    yield chunk
                    continue
                if guessing:
                    self._note_guess(newlines.getstate()[0] + chunk)
                yield _without_marks(newlines.decode(chunk))
            yield _without_marks(newlines.decode(b"", final=True))
        except UnicodeError:
            raise Misread(f"is not valid {self.encoding} text; set data.encoding") from None

    def opening(self) -> bytes:
        """The first text, enough to tell the format by."""
        opening = b""
        with closing(self.text(quiet=True)) as chunks:
            for chunk in chunks:
                if len(opening := opening + chunk) >= 2**16:
                    break
        return opening

    def head(self, size: int = 2**18) -> bytes:
        """The first lines, whole: at least `size` bytes of them if the file has as many."""
        head = b""
        with closing(self.text(quiet=True)) as chunks:
            for block in blocks(chunks):
                head += block
                if len(head) >= size:
                    break
        return head

    def _note_guess(self, chunk: bytes) -> None:
        try:
            codecs.utf_8_decode(chunk, "strict", False)
        except UnicodeDecodeError:
            self.notes["encoding"] = (
                "is not UTF-8, and was read as Windows-1252; if labels look wrong, set data.encoding"
            )


def blocks(chunks: Iterable[bytes], boundary: bytes = b"\n") -> Iterator[bytes]:
    """The same text, cut only after the line feed with which `boundary` starts."""
    pending: list[bytes | memoryview] = []
    for chunk in chunks:
        if cut := chunk.rfind(boundary) + 1:
            pending.append(memoryview(chunk)[:cut])
            yield _drain(pending)
        pending.append(chunk[cut:])
        if sum(map(len, pending)) > MAX_BLOCK:
            raise Misread(f"a record has more than the limit of {MAX_RECORD_LENGTH:,} letters")
    if any(pending):
        pending.append(b"\n")
        yield _drain(pending)


def _drain(parts: list[bytes | memoryview]) -> bytes:
    joined = b"".join(parts)
    parts.clear()
    return joined


def _is_plain(chunk: bytes) -> bool:
    return chunk.isascii() and b"\r" not in chunk and b"\x1a" not in chunk


def _without_marks(text: str) -> bytes:
    """Byte-order marks and DOS end-of-file marks also turn up inside files that were joined with `cat`."""
    return text.replace("\ufeff", "").replace("\x1a", "").encode()


def _marked_encoding(start: bytes) -> str | None:
    return next((name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark)), None)


def _unmarked_encoding(start: bytes) -> str:
    """In UTF-16, every other byte of Latin text is zero."""
    even, odd = (half.count(0) / max(1, len(half)) for half in (start[::2], start[1::2]))
    if max(even, odd) > 0.7 and min(even, odd) < 0.1:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    byte = error.object[error.start : error.start + 1]
    return byte.decode("cp1252", "ignore") or byte.decode("latin-1"), error.start + 1


_WINDOWS = "hpsearch-windows-1252"
codecs.register_error(_WINDOWS, _as_windows_1252)
