"""One streaming pass turns a source's files into a store."""

import json
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh3_128

from hpsearch.data.cache import ProgressCallback
from hpsearch.data.ingest.labels import LabelWriter, trimmed
from hpsearch.data.ingest.letters import write_sequences
from hpsearch.data.ingest.partition import TRAIN
from hpsearch.data.readers import cells, recognise
from hpsearch.data.readers.faults import FileFault, naming_the_file
from hpsearch.data.readers.fields import LabelRequest, RecordChunk, read_records
from hpsearch.data.readers.table import Locator
from hpsearch.data.rows import Rows, RowWriter, mapped
from hpsearch.data.store import NO_GROUP, NO_SPLIT, FileReport
from hpsearch.data_options import ReadOptions
from hpsearch.targets.label_cells import NO_LABEL, is_missing
from hpsearch.util import units
from hpsearch.util.text import quoted

_SKIPPED_SEQUENCE = "skipped {} with no sequence"
_SKIPPED_LABEL = "skipped {} with no label"
_UNLISTED = "skipped {} that the labels table lacks"
_UNGROUPED = "no group for {}"
_UNSPLIT = "skipped {} in no split"


def ingest(
    files: list[tuple[Path, str | None]],
    options: ReadOptions,
    folder: Path,
    progress: ProgressCallback,
    *,
    labelled: bool,
    by_line: bool,
) -> None:
    reports = []
    with ExitStack() as stack:
        writer = _StoreWriter(folder, stack, options)
        for path, label in files:
            with naming_the_file(path):
                report = FileReport()
                incomplete = _IncompleteRecords()
                request = LabelRequest(labelled, label, by_line)
                chunks = read_records(path, options, request, report, progress)
                with closing(_read_ahead(chunks)) as stream:
                    for chunk in stream:
                        writer.append(chunk, report, incomplete)
                incomplete.report_in(report)
                reports.append(report)
    _settle_own_splits(folder / "own_splits", writer.splits_seen, reports)
    sequences = Rows(folder / "sequences")
    digest = xxh3_128(json.dumps(writer.labels.texts).encode())
    for column in sequences.values, sequences.offsets, mapped(folder / "labels", np.int32):
        digest.update(column.data)
    facts = {"files": list(map(asdict, reports)), "labels": writer.labels.texts, "digest": digest.hexdigest()}
    (folder / "store.json").write_text(json.dumps(facts))


def _settle_own_splits(path: Path, seen: set[int], reports: list[FileReport]) -> None:
    """One word alone is no split. Where no record is marked for training, the unmarked ones are meant."""
    if len(seen) < 2:
        path.write_bytes(b"")
        for report in reports:
            report.layout.pop("splits", None)
    elif TRAIN not in seen and NO_SPLIT in seen:
        np.maximum(np.fromfile(path, np.int8), TRAIN).tofile(path)
        for report in reports:
            report.notes = [note for note in report.notes if " in no split, " not in note]


def _read_ahead(chunks: Iterator[RecordChunk]) -> Generator[RecordChunk, None, None]:
    """Another core decompresses and parses the next chunk while this one is being stored."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = pool.submit(next, chunks, None)
            yield chunk


class _IncompleteRecords:
    """It counts one file's records that lack something, and remembers the first of each kind."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}
        self._first: dict[str, str] = {}

    def add(self, message: str, lacking: NDArray[np.bool_], locate: Locator) -> None:
        if count := int(np.count_nonzero(lacking)):
            self._counts[message] = self._counts.get(message, 0) + count
            if message not in self._first:
                self._first[message] = locate(int(lacking.argmax()))

    def report_in(self, report: FileReport) -> None:
        """The counts become notes, but a file in which every record lacks the same thing is refused."""
        with_sequence = report.records - self._counts.get(_SKIPPED_SEQUENCE, 0)
        if not with_sequence:
            raise FileFault("has no sequences")
        if self._counts.get(_SKIPPED_LABEL, 0) + self._counts.get(_UNLISTED, 0) == with_sequence:
            self._counts = {
                key: n for key, n in self._counts.items() if key not in (_SKIPPED_LABEL, _UNLISTED)
            }
            report.why_unlabelled = f"{report.layout['labels']} gives none for any record"
        elif self._counts.get(_UNGROUPED) == report.records:
            raise FileFault(f"{report.layout['groups']} gives no group for any record")
        elif self._counts.get(_UNSPLIT) == report.records:
            raise FileFault(f"{report.layout['splits']} gives no split for any record")
        notes = {}
        for message, count in self._counts.items():
            first = "at" if count == 1 else "the first at"
            notes[message] = f"{message.format(units.count(count, 'record'))}, {first} {self._first[message]}"
        report.empty_labels = notes.pop(_SKIPPED_LABEL, "")
        report.notes.extend(notes.values())


class _StoreWriter:
    def __init__(self, folder: Path, stack: ExitStack, options: ReadOptions) -> None:
        self.labels = LabelWriter(folder, stack, options)
        self.splits_seen: set[int] = set()
        self._sequences = stack.enter_context(RowWriter(folder / "sequences", np.uint8))
        self._ids = stack.enter_context(RowWriter(folder / "ids", np.uint8))
        self._groups = stack.enter_context((folder / "groups").open("wb"))
        self._unlisted = stack.enter_context((folder / "unlisted").open("wb"))
        self._own_splits = stack.enter_context((folder / "own_splits").open("wb"))

    def append(self, chunk: RecordChunk, report: FileReport, incomplete: _IncompleteRecords) -> None:
        count = len(chunk.sequences[0])
        report.records += count
        has_sequence = write_sequences(chunk.sequences, chunk.locate, self._sequences, report) > 0
        incomplete.add(_SKIPPED_SEQUENCE, ~has_sequence, chunk.locate)

        for unlisted in chunk.unlisted:
            incomplete.add(_UNLISTED, has_sequence & unlisted, chunk.locate)
            self._unlisted.write(unlisted.data)
            has_sequence &= ~unlisted
        labels = self.labels.append(chunk, has_sequence, report)
        if chunk.labels:
            incomplete.add(_SKIPPED_LABEL, has_sequence & (labels == NO_LABEL), chunk.locate)

        for names, indices in map(cells.distinct, chunk.groups):
            groups = np.array([_group_hash(name) for name in names], np.uint64)[indices]
            incomplete.add(_UNGROUPED, groups == NO_GROUP, chunk.locate)
            self._groups.write(groups.data)

        splits = _own_splits(chunk, report)
        incomplete.add(_UNSPLIT, splits == NO_SPLIT, chunk.locate)
        self.splits_seen.update(np.unique(splits[has_sequence]).tolist())
        self._own_splits.write(splits.data)

        ends = np.full(count, self._ids.written)
        for text, offsets in map(cells.to_buffers, chunk.ids):
            self._ids.write(text)
            ends += offsets[1:]
        self._ids.end_rows(ends)


def _own_splits(chunk: RecordChunk, report: FileReport) -> NDArray[np.int8]:
    """A file without a split of its own is all for training."""
    if not chunk.splits:
        return np.zeros(len(chunk.sequences[0]), np.int8)
    words, indices = cells.distinct(chunk.splits[0])
    splits = [recognise.SPLIT_WORDS.get(recognise.split_word(word), NO_SPLIT) for word in words]
    for index, word in enumerate(words):
        if splits[index] == NO_SPLIT and not is_missing(word):
            raise FileFault(
                f"{quoted(word)} in {report.layout['splits']} is not train, validation or test; give folds "
                "as groups, or set data.split_column = false to split anew",
                chunk.locate(int(np.argmax(indices == index))),
            )
    return np.array(splits, np.int8)[indices]


def _group_hash(cell: str) -> int:
    group = trimmed(cell)
    return xxh3_64_intdigest(group.encode()) if group else NO_GROUP
