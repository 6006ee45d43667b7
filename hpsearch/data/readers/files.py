"""A file as a stream of UTF-8 with plain line ends, however it was compressed and encoded."""

import codecs
import io
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO, Self

import numpy as np
from numpy.typing import NDArray

from hpsearch.config.data import ReadOptions
from hpsearch.data.cache import Progress, no_progress
from hpsearch.data.readers import zips
from hpsearch.data.readers.faults import Misread
from hpsearch.data.store import MAX_RECORD_LENGTH
from hpsearch.util.text import encoding_of

CHUNK = 2**21
MAX_BLOCK = MAX_RECORD_LENGTH + MAX_RECORD_LENGTH // 10  # with room for line ends
MAX_LINE = 2**27  # outside FASTA, since a row takes ten times its size to parse


class DataFile:
    def __init__(
        self, path: Path, encoding: str | None = None, progress: Progress = no_progress, rules: int = 1
    ) -> None:
        self.path, self.rules = path, rules
        self._progress = progress
        self._open_files = ExitStack()
        self._is_text = True
        self.notes: dict[str, str] = {}
        """What a reader had to assume or leave out, by kind, so that each is said once."""
        try:
            with path.open("rb") as file:
                self._member = zips.only_file(file)
                self.compression = "zip" if self._member else _compression(file.read(4096))
        except OSError as error:
            raise Misread(str(error.strerror)) from None
        with closing(self.content(4096, quiet=True)) as chunks:
            self.start = next(chunks, b"")
        self._chosen = encoding
        self.encoding = encoding_of(self.start, encoding)

    @classmethod
    def with_options(cls, path: Path, options: ReadOptions, progress: Progress = no_progress) -> Self:
        return cls(path, options.encoding, progress, options.rules)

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
            if self._member:
                stream = stack.enter_context(zips.opened(raw, self._member))
            elif self.compression:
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
        decoder = codecs.getincrementaldecoder(self.encoding)()
        newlines = io.IncrementalNewlineDecoder(decoder, translate=True)

        def decoded(chunk: bytes, final: bool = False) -> bytes:
            try:
                # Byte-order marks and DOS end-of-file marks also turn up inside files joined with `cat`.
                return newlines.decode(chunk, final).replace("\ufeff", "").replace("\x1a", "").encode()
            except UnicodeError:
                if self._chosen or self.encoding != "utf-8":
                    raise Misread(f"is not valid {self.encoding} text; set data.encoding") from None
                self.notes["encoding"] = (
                    "is not UTF-8, and was read as Windows-1252; if labels look wrong, set data.encoding"
                )
                decoder.errors = _WINDOWS
                return decoded(chunk, final)

        for chunk in self.content(quiet=quiet):
            ready = self.encoding == "utf-8" and newlines.getstate() == (b"", 0) and _is_plain(chunk)
            yield chunk if ready else decoded(chunk)
        yield decoded(b"", final=True)

    def short_lines(
        self, limit: int = MAX_LINE, start: bytes = b"", *, quiet: bool = False
    ) -> Generator[bytes, None, None]:
        """The same chunks, until a line that begins with `start` passes `limit`, which is above CHUNK."""
        line, size, is_limited = 1, 0, False
        with closing(self.text(quiet=quiet)) as chunks:
            for chunk in chunks:
                is_limited = is_limited if size else chunk.startswith(start)
                end = chunk.find(b"\n")
                size += len(chunk) if end < 0 else end
                if size > limit and is_limited and self.rules > 1:
                    advice = "" if start else "; sequences so long can be read from FASTA"
                    raise Misread(f"is longer than the limit of {limit:,} bytes{advice}", f"line {line}")
                if last := chunk.rfind(b"\n") + 1:
                    line, size = line + line_feeds(chunk), len(chunk) - last
                    is_limited = chunk.startswith(start, last)
                yield chunk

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
        with closing(self.short_lines(quiet=True)) as chunks:
            for block in blocks(chunks):
                head += block
                if len(head) >= size:
                    break
        return head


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


def line_feeds(text: bytes | NDArray[np.uint8]) -> int:
    """How many there are; numpy counts several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def _drain(parts: list[bytes | memoryview]) -> bytes:
    joined = b"".join(parts)
    parts.clear()
    return joined


def _compression(start: bytes) -> str | None:
    """xopen's own detection believes a file's name, misses pzstd and does not say what it found."""
    from filetype import match
    from filetype.types import archive

    if start.startswith(b"BZh") and not b"1" <= start[3:4] <= b"9":  # filetype takes it for bzip2
        return None
    kind = match(start, [archive.Gz(), archive.Bz2(), archive.Xz(), archive.Zstd()])
    return kind.extension if kind else None


def _is_plain(chunk: bytes) -> bool:
    return chunk.isascii() and b"\r" not in chunk and b"\x1a" not in chunk


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Byte by byte, since the first such byte may come late, and a joined file may have UTF-8 too."""
    assert isinstance(error, UnicodeDecodeError)
    byte = error.object[error.start : error.start + 1]
    return byte.decode("cp1252", "ignore") or byte.decode("latin-1"), error.start + 1


_WINDOWS = "hpsearch-windows-1252"
codecs.register_error(_WINDOWS, _as_windows_1252)
