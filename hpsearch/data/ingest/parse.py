"""The one streaming pass from files to a store."""

import json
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
from hpsearch.data.ingest.labels import LabelWriter, trimmed
from hpsearch.data.ingest.letters import write_sequences
from hpsearch.data.ingest.partition import TRAIN
from hpsearch.data.readers import cells, recognise
from hpsearch.data.readers.faults import Misread, blamed_on
from hpsearch.data.readers.fields import Batch, Labelling, read_batches
from hpsearch.data.readers.table import Place
from hpsearch.data.rows import Rows, RowWriter, mapped
from hpsearch.data.store import NO_GROUP, NO_SPLIT, FileReport
from hpsearch.targets.label_cells import NO_LABEL, is_missing
from hpsearch.util import units
from hpsearch.util.text import quoted

_SKIPPED_SEQUENCE = "skipped {} with no sequence"
_SKIPPED_LABEL = "skipped {} with no label"
_UNGROUPED = "no group for {}"
_UNSPLIT = "skipped {} in no split"


def ingest(
    files: list[tuple[Path, str | None]],
    options: ReadOptions,
    folder: Path,
    progress: Progress,
    *,
    labelled: bool,
    by_line: bool,
) -> None:
    reports = []
    with ExitStack() as stack:
        writer = _StoreWriter(folder, stack, options.rules)
        for path, label in files:
            with blamed_on(path):
                report = FileReport()
                tally = _Tally()
                batches = read_batches(path, options, report, progress, Labelling(labelled, label, by_line))
                with closing(_read_ahead(batches)) as stream:
                    for batch in stream:
                        writer.append(batch, report, tally)
                tally.close(report)
                reports.append(report)
    if len(writer.parts_seen) < 2:  # as in a file that is one of the splits
        (folder / "parts").write_bytes(b"")
        for report in reports:
            report.layout.pop("splits", None)
    elif TRAIN not in writer.parts_seen and NO_SPLIT in writer.parts_seen:  # only the others are marked
        np.maximum(np.fromfile(folder / "parts", np.int8), TRAIN).tofile(folder / "parts")
        for report in reports:
            report.notes = [note for note in report.notes if " in no split, " not in note]
    sequences = Rows(folder / "sequences")
    digest = xxh3_128(json.dumps(writer.labels.texts).encode())
    for column in sequences.values, sequences.offsets, mapped(folder / "labels", np.int32):
        digest.update(column.data)
    facts = {"files": list(map(asdict, reports)), "labels": writer.labels.texts, "digest": digest.hexdigest()}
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
        elif self._counts.get(_UNGROUPED) == report.records:
            raise Misread(f"{report.layout['groups']} gives no group for any record")
        elif self._counts.get(_UNSPLIT) == report.records:
            raise Misread(f"{report.layout['splits']} gives no split for any record")
        notes = {}
        for message, count in self._counts.items():
            first = "at" if count == 1 else "the first at"
            notes[message] = f"{message.format(units.count(count, 'record'))}, {first} {self._first[message]}"
        report.empty_labels = notes.pop(_SKIPPED_LABEL, "")
        report.notes.extend(notes.values())


class _StoreWriter:
    def __init__(self, folder: Path, stack: ExitStack, rules: int) -> None:
        self.labels = LabelWriter(folder, stack, rules)
        self.parts_seen: set[int] = set()
        self._sequences = stack.enter_context(RowWriter(folder / "sequences", np.uint8))
        self._ids = stack.enter_context(RowWriter(folder / "ids", np.uint8))
        self._groups = stack.enter_context((folder / "groups").open("wb"))
        self._parts = stack.enter_context((folder / "parts").open("wb"))

    def append(self, batch: Batch, report: FileReport, tally: _Tally) -> None:
        count = len(batch.sequences[0])
        report.records += count
        has_sequence = write_sequences(batch.sequences, batch.place, self._sequences, report) > 0
        tally.add(_SKIPPED_SEQUENCE, ~has_sequence, batch.place)

        labels = self.labels.append(batch, has_sequence, report)
        if batch.labels:
            tally.add(_SKIPPED_LABEL, has_sequence & (labels == NO_LABEL), batch.place)

        for names, indices in map(cells.distinct, batch.groups):
            groups = np.array([_group_hash(name) for name in names], np.uint64)[indices]
            tally.add(_UNGROUPED, groups == NO_GROUP, batch.place)
            self._groups.write(groups.data)

        parts = _parts(batch, report)
        tally.add(_UNSPLIT, parts == NO_SPLIT, batch.place)
        self.parts_seen.update(np.unique(parts[has_sequence]).tolist())
        self._parts.write(parts.data)

        ends = np.full(count, self._ids.written)
        for text, offsets in map(cells.to_buffers, batch.ids):
            self._ids.write(text)
            ends += offsets[1:]
        self._ids.end_rows(ends)


def _parts(batch: Batch, report: FileReport) -> NDArray[np.int8]:
    """A file without a split of its own is all for training."""
    if not batch.splits:
        return np.zeros(len(batch.sequences[0]), np.int8)
    words, indices = cells.distinct(batch.splits[0])
    parts = [recognise.SPLIT_WORDS.get(recognise.split_word(word), NO_SPLIT) for word in words]
    for index, word in enumerate(words):
        if parts[index] == NO_SPLIT and not is_missing(word):
            raise Misread(
                f"{quoted(word)} in {report.layout['splits']} is not train, validation or test; give folds "
                "as groups, or set data.split_column = false to split anew",
                batch.place(int(np.argmax(indices == index)), 0),
            )
    return np.array(parts, np.int8)[indices]


def _group_hash(cell: str) -> int:
    group = trimmed(cell)
    return xxh3_64_intdigest(group.encode()) if group else NO_GROUP
