"""The one streaming pass from files to a store."""

import json
import unicodedata
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh3_128

from hpsearch.config.data import ReadOptions
from hpsearch.data.cache import Progress
from hpsearch.data.ingest.letters import write_sequences
from hpsearch.data.readers import cells
from hpsearch.data.readers.batches import Batch, read_batches
from hpsearch.data.readers.faults import Misread, blamed_on
from hpsearch.data.readers.table import Place
from hpsearch.data.rows import Rows, RowWriter, mapped
from hpsearch.data.store import MAX_CLASSES, NO_GROUP, NO_LABEL, FileReport
from hpsearch.util import units

_SKIPPED_SEQUENCE = "skipped {} with no sequence"
_SKIPPED_LABEL = "skipped {} with no label"
_UNGROUPED = "no group for {}"
_INVISIBLE = str.maketrans("\xa0", " ", "\0\u200b\ufeff")


def ingest(
    files: list[tuple[Path, str | None]],
    options: ReadOptions,
    folder: Path,
    progress: Progress,
    *,
    labelled: bool,
) -> None:
    reports = []
    with ExitStack() as stack:
        writer = _StoreWriter(folder, stack)
        for path, label in files:
            with blamed_on(path):
                report = FileReport()
                tally = _Tally()
                batches = read_batches(path, options, report, progress, labelled=labelled, label=label)
                with closing(_read_ahead(batches)) as stream:
                    for batch in stream:
                        writer.append(batch, report, tally)
                tally.close(report)
                reports.append(asdict(report))
    sequences = Rows(folder / "sequences")
    digest = xxh3_128(json.dumps([*writer.vocabulary]).encode())
    for column in sequences.values, sequences.offsets, mapped(folder / "labels", np.int32):
        digest.update(column.data)
    facts = {"files": reports, "labels": [*writer.vocabulary], "digest": digest.hexdigest()}
    (folder / "store.json").write_text(json.dumps(facts))


def _read_ahead(batches: Iterator[Batch]) -> Generator[Batch, None, None]:
    """Decompress and parse the next batch on another core while this one is being stored."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


class _Tally:
    """Counts one file's records that lack something, and remembers the first of each kind."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}
        self._first: dict[str, str] = {}

    def add(self, message: str, lacking: NDArray[np.bool_], place: Place) -> None:
        if count := int(np.count_nonzero(lacking)):
            self._counts[message] = self._counts.get(message, 0) + count
            if message not in self._first:
                self._first[message] = place(int(lacking.argmax()), 0)

    def close(self, report: FileReport) -> None:
        """Note the counts in the report, or refuse a file in which every record lacks the same thing."""
        with_sequence = report.records - self._counts.get(_SKIPPED_SEQUENCE, 0)
        if not with_sequence:
            raise Misread("has no sequences")
        if self._counts.get(_SKIPPED_LABEL) == with_sequence:
            del self._counts[_SKIPPED_LABEL]
            report.why_unlabelled = f"{report.layout['labels']} gives none for any record"
        if self._counts.get(_UNGROUPED) == report.records:
            raise Misread(f"{report.layout['groups']} gives no group for any record")
        for message, count in self._counts.items():
            first = "at" if count == 1 else "the first at"
            report.notes.append(
                f"{message.format(units.count(count, 'record'))}, {first} {self._first[message]}"
            )


class _StoreWriter:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.vocabulary: dict[str, int] = {}
        self._sequences = stack.enter_context(RowWriter(folder / "sequences", np.uint8))
        self._ids = stack.enter_context(RowWriter(folder / "ids", np.uint8))
        self._labels = stack.enter_context((folder / "labels").open("wb"))
        self._groups = stack.enter_context((folder / "groups").open("wb"))

    def append(self, batch: Batch, report: FileReport, tally: _Tally) -> None:
        count = len(batch.sequences)
        report.records += count
        has_sequence = write_sequences(batch.sequences, batch.place, self._sequences, report) > 0
        tally.add(_SKIPPED_SEQUENCE, ~has_sequence, batch.place)

        labels = np.full(count, NO_LABEL, np.int32)
        if batch.labels is not None:
            names, indices = cells.distinct(batch.labels)
            labels = np.array([self._index_of(name) for name in names], np.int32)[indices]
            tally.add(_SKIPPED_LABEL, has_sequence & (labels == NO_LABEL), batch.place)
            if len(self.vocabulary) > MAX_CLASSES:
                cause = f"{report.layout['labels']} passes the limit of {MAX_CLASSES:,} classes; is it an id?"
                raise Misread(cause, batch.place(int(np.argmax(labels >= MAX_CLASSES)), 0))
        self._labels.write(labels.data)

        if batch.groups is not None:
            names, indices = cells.distinct(batch.groups)
            groups = np.array([_group_hash(name) for name in names], np.uint64)[indices]
            tally.add(_UNGROUPED, groups == NO_GROUP, batch.place)
            self._groups.write(groups.data)

        ends = np.full(count, self._ids.written)
        if batch.ids is not None:
            text, offsets = cells.to_buffers(batch.ids)
            self._ids.write(text)
            ends += offsets[1:]
        self._ids.end_rows(ends)

    def _index_of(self, cell: str) -> int:
        label = _trimmed(cell)
        return self.vocabulary.setdefault(label, len(self.vocabulary)) if label else NO_LABEL


def _trimmed(cell: str) -> str:
    """Without the differences that nobody can see: space around it, kinds of space, composed accents."""
    return unicodedata.normalize("NFC", cell.translate(_INVISIBLE).strip())


def _group_hash(cell: str) -> int:
    group = _trimmed(cell)
    return xxh3_64_intdigest(group.encode()) if group else NO_GROUP
