"""A data file becomes a stream of UTF-8 with plain line ends, however it was packed and encoded."""

import codecs
import io
import tempfile
import zipfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
from numpy.typing import NDArray

from hpsearch.data.cache import ProgressCallback, no_progress
from hpsearch.data.readers.faults import FileFault
from hpsearch.data.store import MAX_RECORD_LENGTH
from hpsearch.util.text import encoding_of, listed, text_before

CHUNK_BYTES = 2**21
MAX_BLOCK = MAX_RECORD_LENGTH + MAX_RECORD_LENGTH // 10  # The tenth is room for line ends.
MAX_LINE = 2**27  # A row takes ten times its size to parse, so only FASTA may have longer lines.
ENCODING_ADVICE = 'save it as UTF-8, or set [data] encoding, as in data.encoding = "{}"'

_BESIDE_THE_DATA = (".", "readme", "licen", "thumbs.db", "desktop.ini")


class DataFile:
    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        self.progress: ProgressCallback = no_progress
        self.notes: dict[str, str] = {}
        """Readers note here what they assumed or left out, by kind, so that each is said once."""
        self._open_files = ExitStack()
        self._is_text = True
        try:
            with path.open("rb") as file:
                self._zip_member = _only_member(file)
                self._compression = "zip" if self._zip_member else _compression(file.read(4096))
        except OSError as error:
            raise FileFault(str(error.strerror)) from None
        self.first_bytes = next(self._unpacked(4096), b"")
        self.encoding = encoding_of(self.first_bytes, encoding or "utf-8")

    def close(self) -> None:
        self._open_files.close()

    def layout(self) -> dict[str, str]:
        """The layout says how the file was saved, where that is not as plain UTF-8."""
        layout = {"compression": self._compression} if self._compression else {}
        if self._is_text and self.encoding != "utf-8":
            layout["encoding"] = self.encoding
        return layout

    def report_progress(self, done: int, total: int) -> None:
        self.progress(f"Reading {self.path.name}", done, total)

    def seekable(self) -> IO[bytes]:
        """Binary formats need this, because their index is at the end."""
        self._is_text = False
        if not self._compression:
            return self._open_files.enter_context(self.path.open("rb"))
        unpacked = self._open_files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        unpacked.writelines(self._unpacked(CHUNK_BYTES))
        return unpacked

    @cached_property
    def opening(self) -> bytes:
        """The opening is enough text to tell the format by. Its last line may be cut off."""
        return at_least(2**16, self.text())

    def text(self) -> Generator[bytes, None, None]:
        """Each chunk has whole UTF-8 characters, and each line ends with a line feed alone."""
        decoder = codecs.getincrementaldecoder(self.encoding)()
        line_ends = io.IncrementalNewlineDecoder(None, translate=True)
        line = 1
        for raw in chain(self._unpacked(CHUNK_BYTES), [b""]):
            try:
                text = line_ends.decode(decoder.decode(raw, final=not raw), final=not raw)
            except UnicodeError as error:
                line += line_ends.decode(text_before(error), final=True).count("\n")
                cause = f"is not {self.encoding.upper()} text; {ENCODING_ADVICE.format('cp1252')}"
                raise FileFault(cause, f"line {line}") from None
            # Byte order marks and DOS end-of-file marks also turn up inside files that `cat` has joined.
            chunk = text.replace("\ufeff", "").replace("\x1a", "").encode()
            line += line_feeds(chunk)
            yield chunk

    def blocks(self, boundary: bytes = b"\n", longest_line: int | None = None) -> Iterator[bytes]:
        """The text is cut only before a record, which begins after the line feed that starts `boundary`.

        A record's first line may have `longest_line` bytes, which must be more than a chunk has.
        """
        pending: list[bytes | memoryview] = []
        for chunk in _refusing_long_lines(self.text(), boundary[1:], longest_line or MAX_LINE):
            if cut := chunk.rfind(boundary) + 1:
                pending.append(memoryview(chunk)[:cut])
                yield _drained(pending)
            pending.append(chunk[cut:])
            if sum(map(len, pending)) > MAX_BLOCK:
                raise FileFault(f"a record has more than the limit of {MAX_RECORD_LENGTH:,} letters")
        if any(pending):
            pending.append(b"\n")
            yield _drained(pending)

    def _unpacked(self, size: int) -> Iterator[bytes]:
        from xopen import xopen

        total = self.path.stat().st_size
        with self.path.open("rb") as raw:
            stream: IO[bytes] = raw
            if self._zip_member:
                stream = _opened_member(raw, self._zip_member)
            elif self._compression:
                stream = xopen(raw, "rb", threads=0, format=self._compression)
            with closing(stream):
                while chunk := _read(stream, size):
                    self.report_progress(raw.tell(), total)
                    yield chunk
        self.report_progress(total, total)


def at_least(size: int, chunks: Iterable[bytes]) -> bytes:
    """The first chunks are joined until they have `size` bytes, or until there are no more."""
    joined = b""
    for chunk in chunks:
        if len(joined := joined + chunk) >= size:
            break
    return joined


def lines_of(blocks: Iterable[bytes]) -> Iterator[bytes]:
    return chain.from_iterable(map(io.BytesIO, blocks))


def line_feeds(text: bytes | NDArray[np.uint8]) -> int:
    """NumPy counts several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def _refusing_long_lines(chunks: Iterable[bytes], prefix: bytes, limit: int) -> Iterator[bytes]:
    """The limit holds for lines that begin with `prefix`, and is checked before a line is in memory."""
    line, size, has_prefix = 1, 0, False
    for chunk in chunks:
        if size == 0:
            has_prefix = chunk.startswith(prefix)
        end = chunk.find(b"\n")
        size += len(chunk) if end < 0 else end
        if size > limit and has_prefix:
            advice = "" if prefix else "; sequences so long can be read from FASTA"
            raise FileFault(f"is longer than the limit of {limit:,} bytes{advice}", f"line {line}")
        if last := chunk.rfind(b"\n") + 1:
            line, size = line + line_feeds(chunk), len(chunk) - last
            has_prefix = chunk.startswith(prefix, last)
        yield chunk


def _drained(parts: list[bytes | memoryview]) -> bytes:
    """The list is emptied first, so that a long record is not held twice while it is parsed."""
    joined = b"".join(parts)
    parts.clear()
    return joined


def _read(stream: IO[bytes], size: int) -> bytes:
    try:
        return stream.read(size)
    except MemoryError:
        raise
    except Exception as error:  # Each decompressor has error types of its own.
        raise FileFault(f"is damaged or cut short: {error}") from None


def _compression(start: bytes) -> str | None:
    """xopen's own detection believes a file's name, misses pzstd and does not say what it found."""
    from filetype import match
    from filetype.types import archive

    if start.startswith(b"BZh") and not b"1" <= start[3:4] <= b"9":  # filetype takes such text for bzip2.
        return None
    kind = match(start, [archive.Gz(), archive.Bz2(), archive.Xz(), archive.Zstd()])
    return kind.extension if kind else None


def _only_member(file: IO[bytes]) -> str | None:
    """A zip archive must hold one data file. A workbook has the same form, but counts as no archive."""
    try:
        members = zipfile.ZipFile(file).infolist() if file.read(2) == b"PK" else None
    except zipfile.BadZipFile:
        members = None
    file.seek(0)
    names = [member.filename for member in members or [] if not member.is_dir()]
    if members is None or "[Content_Types].xml" in names:
        return None
    if "mimetype" in names:
        raise FileFault("is an OpenDocument file; save it as xlsx or CSV")
    files = [name for name in names if not PurePosixPath(name).name.lower().startswith(_BESIDE_THE_DATA)]
    if len(files) != 1:
        advice = f"{listed(files)}; unpack it, and name the file to read" if files else "no data"
        raise FileFault(f"is a zip archive with {advice}")
    return files[0]


def _opened_member(file: IO[bytes], name: str) -> IO[bytes]:
    try:
        return zipfile.ZipFile(file).open(name)
    except (RuntimeError, zipfile.BadZipFile) as error:  # It has a password, or an unusual compression.
        raise FileFault(f"is a zip archive that must be unpacked first: {error}") from None
