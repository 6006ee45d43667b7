"""Label cells are stored both as texts and as numbers, since their meaning is decided only later."""

import re
import unicodedata
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hpsearch.data.readers import cells
from hpsearch.data.readers.faults import FileFault
from hpsearch.data.readers.fields import RecordChunk
from hpsearch.data.readers.table import Locator
from hpsearch.data.store import FileReport
from hpsearch.data_options import ReadOptions
from hpsearch.targets.label_cells import MAX_CLASSES, NO_LABEL, number_in
from hpsearch.util.text import listed, quoted

MAX_LABEL = 100_000

_INVISIBLE = str.maketrans("\xa0", " ", "\0\u200b\ufeff")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class LabelWriter:
    def __init__(self, folder: Path, stack: ExitStack, options: ReadOptions) -> None:
        self._indices = stack.enter_context((folder / "labels").open("wb"))
        self._numbers = stack.enter_context((folder / "numbers").open("wb"))
        self._respells_booleans = "booleans" not in options.as_written
        self._names: list[str] | None = None
        # It is given up for several columns, and for very many numbers.
        self._vocabulary: dict[str, int] | None = {}
        self._has_text = False

    @property
    def texts(self) -> list[str]:
        return [*(self._vocabulary or ())]

    def append(
        self, chunk: RecordChunk, has_sequence: NDArray[np.bool_], report: FileReport
    ) -> NDArray[np.int32]:
        """It returns each record's index among the texts, or NO_LABEL if it has only empty cells."""
        self._require_same_columns(report.label_names)
        indices = np.full(len(has_sequence), NO_LABEL, np.int32)
        numbers = np.full((len(has_sequence), len(report.label_names)), np.nan, np.float32)
        for column, values in zip(chunk.labels, numbers.T, strict=False):
            texts, found = self._distinct(column, chunk.locate)
            parsed = list(map(number_in, texts))
            _note_doubts(texts, parsed, np.where(has_sequence, found, -1), chunk.locate, report)
            self._has_text |= bool(report.first_non_number)
            values[:] = np.array(parsed, np.float32)[found]  # None becomes NaN.
            np.maximum(indices, np.array(list(map(self._index_of, texts)), np.int32)[found], out=indices)
        if len(self._vocabulary or ()) > MAX_CLASSES:
            if self._has_text:
                raise FileFault(
                    f"{report.layout['labels']} passes the limit of {MAX_CLASSES:,} classes; is it an id? "
                    f"It is not all numbers ({report.first_non_number})",
                    chunk.locate(int(np.argmax(indices >= MAX_CLASSES))),
                )
            self._vocabulary = None
        self._indices.write(indices.data)
        self._numbers.write(numbers.data)
        return indices

    def _require_same_columns(self, names: list[str]) -> None:
        self._names = self._names or names
        if names != self._names and len(names + self._names) > 2:
            raise FileFault(
                f"its labels are {listed(names)}, and those of the first file {listed(self._names)}"
            )
        if len(names) > 1:
            self._vocabulary = None

    def _distinct(self, column: pa.Array, locate: Locator) -> tuple[list[str], NDArray[np.int32]]:
        if (sizes := cells.lengths(column)).max() > MAX_LABEL:
            raise FileFault(
                f"a label is longer than the limit of {MAX_LABEL:,} bytes", locate(int(sizes.argmax()))
            )
        found, indices = cells.distinct(column)
        texts = list(map(trimmed, found))
        if self._respells_booleans:  # JSON has true, Excel TRUE and pandas True.
            texts = [text.title() if text.lower() in ("true", "false") else text for text in texts]
        return texts, indices

    def _index_of(self, text: str) -> int:
        if not text or self._vocabulary is None:
            return 0 if text else NO_LABEL
        return self._vocabulary.setdefault(text, len(self._vocabulary))


def _note_doubts(
    texts: list[str],
    numbers: list[float | None],
    found: NDArray[np.int32],
    locate: Locator,
    report: FileReport,
) -> None:
    """The report keeps what a message would need, should the cells be taken as numbers."""

    def first(among: list[int]) -> str:
        rows = np.flatnonzero(np.isin(found, among))
        return f"{locate(int(rows[0]))}: {quoted(texts[found[rows[0]]])}" if len(rows) else ""

    report.first_non_number = report.first_non_number or first(
        [i for i, number in enumerate(numbers) if number is None]
    )
    if not report.decimal_commas:
        commas = [index for index, text in enumerate(texts) if "," in text and numbers[index] is not None]
        report.first_comma = report.first_comma or first(commas)
        report.commas_may_mark_thousands &= all(_THOUSANDS.fullmatch(texts[index]) for index in commas)


def trimmed(cell: str) -> str:
    """Nobody can see the space around a label, the kind of space in it, or how its accents are composed."""
    return unicodedata.normalize("NFC", cell.translate(_INVISIBLE).strip())
