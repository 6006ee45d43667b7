"""Each field of a record comes from a column, from its header or id, or from a table of labels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hpsearch.data.cache import ProgressCallback
from hpsearch.data.readers import cells, flags, recognise
from hpsearch.data.readers.faults import (
    PER_POSITION,
    SPLIT_ANEW,
    Ambiguous,
    Choice,
    FileFault,
    NotInFile,
    naming_the_file,
)
from hpsearch.data.readers.files import DataFile
from hpsearch.data.readers.formats import open_table
from hpsearch.data.readers.kmers import Kmers
from hpsearch.data.readers.label_table import LabelTable
from hpsearch.data.readers.sequences import headers
from hpsearch.data.readers.sequences.headers import HEADER, SEQUENCE, SequenceTable
from hpsearch.data.readers.table import Chunk, Locator, Table
from hpsearch.data.readers.tables.columns import Columns
from hpsearch.data.store import FileReport
from hpsearch.data_options import DataOptions, ReadOptions
from hpsearch.util.text import listed, quoted

_HEADERS_SAMPLED = 200_000  # Files are often sorted by class, so their start says too little.
_RECORDS_SAMPLED, _LONGEST_SAMPLED = 200, 2**20
_ANNOTATION = "the line under each sequence"


class RecordChunk(NamedTuple):
    """Each field has a list of columns, which is empty if the file lacks it."""

    locate: Locator
    sequences: Sequence[pa.Array]
    labels: Sequence[pa.Array] = ()
    ids: Sequence[pa.Array] = ()
    groups: Sequence[pa.Array] = ()
    splits: Sequence[pa.Array] = ()
    unlisted: Sequence[NDArray[np.bool_]] = ()
    """A record is unlisted if the table of labels lacks its id."""


class LabelRequest(NamedTuple):
    """It says how one file of a source gets its labels."""

    is_wanted: bool
    class_of_file: str | None
    may_be_by_line: bool
    """Labels without ids can belong only to a single training file."""


class _Field(NamedTuple):
    origin: str
    """Messages and `inspect` say in these words where the field comes from."""
    columns: list[int]
    convert: Callable[..., list[Any]] = lambda *columns: list(columns)


def read_records(
    path: Path, options: ReadOptions, request: LabelRequest, report: FileReport, progress: ProgressCallback
) -> Iterator[RecordChunk]:
    """It also fills in the report's layout and notes."""
    with closing(DataFile(path, options.encoding)) as file:
        table = open_table(file, options)
        file.progress = progress  # Telling the format looked only at the start, which is no progress.
        fields = _Fields(table, options, request, report)
        report.layout = {"format": table.format, **file.layout(), **table.layout, **fields.origins()}
        report.decimal_commas = (fields.label_table or table).layout.get("separator") == "semicolon"
        kmers = None
        for index, chunk in enumerate(fields.read()):
            if index == 0 and "k-mers" not in options.as_written:
                kmers = [Kmers.found_in(_sample(column)) for column in chunk.sequences]
            if kmers and any(kmers):
                chunk = _with_kmers_joined(chunk, kmers, report)
            if index == 0 and chunk.labels:
                _refuse_labels_by_position(chunk, report)
            yield chunk
        if fields.label_table:
            fields.label_table.require_all_used()
        if report.why_unlabelled and "annotation" in file.notes:
            report.why_unlabelled = f"{_ANNOTATION} {PER_POSITION}; or {report.why_unlabelled}"
        report.notes.extend(file.notes.values())


def label_pattern_of(options: DataOptions) -> str | None:
    """Only a lone FASTA or FASTQ file without labels gets one, if its headers allow just one reading."""
    if not isinstance(options.train, Path) or options.label_pattern or options.labels:
        return None
    with naming_the_file(options.train), closing(DataFile(options.train, options.encoding)) as file:
        if not isinstance(table := open_table(file, options), SequenceTable):
            return None
        texts = (text for chunk in table.read([HEADER]) for text in cells.to_text(chunk.columns[0]))
        patterns = headers.label_patterns(list(islice(texts, _HEADERS_SAMPLED)))
        choices = [
            Choice("label_pattern", pattern, listed(labels, 4)) for pattern, labels in patterns.items()
        ]
        if "annotation" in file.notes and patterns.keys().isdisjoint(headers.NAMED):
            cause = f"{_ANNOTATION} {PER_POSITION}"
            raise (
                Ambiguous(f"{cause}. To learn a part of the headers instead", choices)
                if choices
                else FileFault(cause)
            )
        if choices[1:]:
            raise Ambiguous("the labels could be in several parts of the headers", choices)
        return next(iter(patterns), None)


def _with_kmers_joined(chunk: RecordChunk, kmers: list[Kmers | None], report: FileReport) -> RecordChunk:
    sequences = list(chunk.sequences)
    for index, found in enumerate(kmers):
        if found:
            report.layout["k-mers"] = f"overlapping {found.size}-mers, joined into sequences"
            sequences[index] = cells.from_bytes([*found.joined(sequences[index].to_pylist(), chunk.locate)])
    return chunk._replace(sequences=sequences)


def _refuse_labels_by_position(chunk: RecordChunk, report: FileReport) -> None:
    if recognise.are_per_position(_sample(chunk.labels[0]), _sample(chunk.sequences[0])):
        raise FileFault(f"{report.layout['labels']} {PER_POSITION}")


def _sample(column: pa.Array) -> list[str]:
    first = column[:_RECORDS_SAMPLED]
    sized = zip(first, cells.lengths(first).tolist(), strict=True)
    return [cell.as_py().decode(errors="replace") if size < _LONGEST_SAMPLED else "" for cell, size in sized]


class _Fields:
    """The fields are chosen from the options, and from what the file's start shows."""

    def __init__(self, table: Table, options: ReadOptions, request: LabelRequest, report: FileReport) -> None:
        self._table, self._options, self._report = table, options, report
        self._reads_labels = request.is_wanted and request.class_of_file is None
        self._fields: dict[str, _Field] = {}
        self.label_table: LabelTable | None = None
        why_unlabelled = self._from_headers() if isinstance(table, SequenceTable) else self._from_columns()
        for name, key in ("groups", "group_pattern"), ("splits", "split_pattern"):
            if getattr(options, key) is not None:
                self._fields[name] = self._matching(key)
        if not request.is_wanted or "labels" in self._fields:
            return
        if (label := request.class_of_file) is not None:
            self._fields["labels"] = _Field(
                f"{quoted(label)} for the whole file",
                self._fields["sequences"].columns[:1],
                lambda column: [cells.from_text([label] * len(column))],
            )
        elif options.label_pattern is not None:
            self._fields["labels"] = self._matching("label_pattern")
        elif options.labels is not None:
            self._from_label_table(options.labels, request.may_be_by_line)
        else:
            report.why_unlabelled = why_unlabelled

    def origins(self) -> dict[str, str]:
        return {name: field.origin for name, field in self._fields.items() if field.origin}

    def read(self) -> Iterator[RecordChunk]:
        # Sequences come first, because readers look at the first column for rows that need care.
        columns = list(dict.fromkeys(column for field in self._fields.values() for column in field.columns))

        def as_records(chunk: Chunk) -> RecordChunk:
            found = dict(zip(columns, chunk.columns, strict=True))
            fields = {name: one.convert(*map(found.get, one.columns)) for name, one in self._fields.items()}
            return RecordChunk(chunk.locate, **fields)

        return map(as_records, self._table.read(columns))

    def _from_headers(self) -> str:
        """It returns what to say if no labels are found."""
        table, options = self._table, self._options
        for key in "group_column", "split_column":
            if getattr(options, key) and not (self._reads_labels and options.labels):
                pattern = key.replace("column", "pattern")
                raise FileFault(f"is {table.format}, which has no columns; set data.{pattern}, not {key}")
        if options.is_pair:
            raise FileFault(f"is {table.format}, with one sequence a record; pairs are read from a table")
        self._fields["sequences"] = _Field("", [SEQUENCE])
        self._fields["ids"] = _Field("", [HEADER], lambda texts: [headers.first_words(texts)])
        texts = [row[HEADER] for row in table.sample]
        if options.split_column is None and options.split_pattern is None:
            self._splits_from_headers(texts)
        return (
            f"set data.label_pattern to find them in headers like {quoted(texts[0].strip())}, "
            "or data.labels to a table of id and label, or give one file per class; "
            "hpsearch init tries the usual patterns"
        )

    def _splits_from_headers(self, texts: list[str]) -> None:
        heeds_hints = "hints" not in self._options.as_written
        patterns: dict[str | None, str] = (
            {None: headers.SPLIT_PATTERN} if headers.has_split_words(texts) else {}
        )
        patterns |= headers.flag_patterns(texts).items() if heeds_hints else ()

        def convert(column: pa.Array) -> list[pa.Array]:
            return flags.as_words([*patterns], *(_found(pattern, column) for pattern in patterns.values()))

        if patterns:
            origin = " and ".join(quoted(key) if key else "a word" for key in patterns)
            self._fields["splits"] = _Field(f"{origin} in the headers", [HEADER], convert)
        elif heeds_hints and (some := headers.with_split_words(texts))[1:]:  # One record is no split.
            words = "|".join(sorted(set(headers.matches(headers.SPLIT_PATTERN, some))))
            choices = [
                Choice("split_pattern", rf"(?<![^\W_])({words})(?![^\W_])", "keep that split"),
                Choice("split_column", "false", SPLIT_ANEW),
            ]
            raise Ambiguous(f"some headers, like {quoted(some[0].strip())}, may name a split", choices)

    def _from_columns(self) -> str:
        """It returns what to say if no labels are found."""
        options, columns = self._options, Columns(self._table, self._options)
        sequences, groups, labels, splits = columns.sequences(), columns.given("group_column"), [], {}
        taken = sequences + groups + columns.given("id_column")
        has_own_labels = self._reads_labels and options.labels is None
        if options.split_pattern is None:
            splits = columns.splits(taken + columns.given("label_column") if has_own_labels else taken)
        if has_own_labels:
            labels = columns.labels([*taken, *splits], guess=not options.label_pattern)
            self._report.label_names = list(map(columns.name, labels)) or ["label"]
        ids = columns.ids(sequences + labels)
        chosen = {"sequences": sequences, "labels": labels, "groups": groups, "splits": [*splits], "ids": ids}
        self._fields = {name: _Field(columns.describe(*some), some) for name, some in chosen.items() if some}
        if splits:
            self._fields["splits"] = self._fields["splits"]._replace(
                convert=partial(flags.as_words, [*splits.values()])
            )
        columns.require_no_other_sequences(sequences, [*taken, *labels, *splits, *ids])
        if has_own_labels and not labels and (marks := columns.labels_by_position(sequences[0])):
            return f"{columns.describe(marks[0])} {PER_POSITION}"
        return "no column looks like labels rather than ids; set data.label_column"

    def _from_label_table(self, path: Path, may_be_by_line: bool) -> None:
        table = self.label_table = LabelTable(path, self._options, self._fields.keys())
        if table.by_line and not may_be_by_line:
            cause = "labels by line serve only a single train file; give records ids, or a label column"
            raise NotInFile("labels", cause)
        self._report.label_names = table.names
        self._report.notes.extend(table.notes)
        columns = self._fields["sequences"].columns[:1] if table.by_line else self._id_column("labels")
        for name, origin in table.origins.items():
            convert = (
                partial(table.next_lines, name) if table.by_line else partial(self._look_up, table, name)
            )
            self._fields[name] = _Field(origin, columns, convert)
        if not table.by_line and "unlisted ids" not in self._options.as_written:
            self._fields["unlisted"] = _Field("", columns, lambda ids: [table.lacks(*self._forms_of(ids))])

    def _look_up(self, table: LabelTable, field: str, ids: pa.Array) -> list[pa.Array]:
        return table.look_up(field, *self._forms_of(ids))

    def _forms_of(self, ids: pa.Array) -> list[pa.Array]:
        """A table of labels may have a record's whole header, or its first word."""
        return [ids, headers.first_words(ids)] if isinstance(self._table, SequenceTable) else [ids]

    def _matching(self, key: str) -> _Field:
        pattern = getattr(self._options, key)
        return _Field(f"{key} '{pattern}'", self._id_column(key), lambda texts: [_found(pattern, texts)])

    def _id_column(self, key: str) -> list[int]:
        if "ids" not in self._fields:
            raise FileFault(f"{key} needs each record's id, and no column holds ids; set data.id_column")
        return self._fields["ids"].columns


def _found(pattern: str, texts: pa.Array) -> pa.Array:
    return cells.from_text(headers.matches(pattern, cells.to_text(texts)))
