"""A file of any format as batches of sequences with their labels, ids, groups and splits."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from hpsearch.config.data import DataOptions, ReadOptions
from hpsearch.data.cache import Progress
from hpsearch.data.readers import cells, recognise
from hpsearch.data.readers.faults import Misread, NotInFile, blamed_on
from hpsearch.data.readers.files import DataFile
from hpsearch.data.readers.formats import open_table
from hpsearch.data.readers.kmers import Kmers
from hpsearch.data.readers.sequences import fasta, headers
from hpsearch.data.readers.table import Place, Table
from hpsearch.data.readers.tables.columns import Columns, wanted_names
from hpsearch.data.readers.tables.label_table import LabelTable
from hpsearch.data.store import FileReport
from hpsearch.util.text import quoted

_HEADERS_SAMPLED = 200_000
_RECORDS_SAMPLED, _LONGEST_SAMPLED = 200, 2**20
_PER_POSITION = "has a label for each position of the sequence, and hpsearch predicts for whole records"


class Batch(NamedTuple):
    """Each field has a list of columns, which is empty if the file lacks it."""

    place: Place
    sequences: Sequence[pa.Array]
    labels: Sequence[pa.Array] = ()
    ids: Sequence[pa.Array] = ()
    groups: Sequence[pa.Array] = ()
    splits: Sequence[pa.Array] = ()


class Labelling(NamedTuple):
    """How one file of a source gets its labels."""

    wanted: bool
    whole_file: str | None  # its class, if it has one
    by_line: bool  # whether it is the file that labels without ids would belong to


class _Field(NamedTuple):
    """Where one field of a batch comes from."""

    origin: str
    columns: list[int]
    convert: Callable[..., list[pa.Array]] = lambda *columns: list(columns)


def read_batches(
    path: Path, options: ReadOptions, report: FileReport, progress: Progress, labelling: Labelling
) -> Iterator[Batch]:
    """Also fills in the report's layout and notes."""
    with closing(DataFile.with_options(path, options, progress)) as file:
        table = open_table(file, wanted_names(options), options.sheet)
        chosen = _Fields(table, options, report, labelling)
        fields, kmers = chosen.fields, None
        report.layout = {"format": table.format, **file.layout(), **table.layout}
        report.decimal_commas = (chosen.label_table or table).layout.get("separator") == "semicolon"
        report.layout |= {name: field.origin for name, field in fields.items() if field.origin}
        # Sequences come first, because readers look at the first column for rows that need care.
        columns = list(dict.fromkeys(column for field in fields.values() for column in field.columns))
        for chunk in table.read(columns):
            found = dict(zip(columns, chunk.columns, strict=True))
            batch = Batch(
                chunk.place, **{n: f.convert(*map(found.get, f.columns)) for n, f in fields.items()}
            )
            if options.rules > 1:
                kmers = kmers or _first_look(batch, report)
                batch = batch._replace(sequences=[*map(_joined, batch.sequences, kmers, [chunk.place] * 2)])
            yield batch
        if chosen.label_table:
            chosen.label_table.require_all_used()
        report.notes.extend(file.notes.values())


def _first_look(batch: Batch, report: FileReport) -> list[Kmers | None]:
    """How each column of sequences is written."""
    kmers = [Kmers.found_in(_sample(column)) for column in batch.sequences]
    for found in filter(None, kmers):
        report.layout["k-mers"] = f"overlapping {found.size}-mers, joined into sequences"
    sequences = cells.from_bytes(_sample(batch.sequences[0]))
    sequences = cells.to_text(sequences if kmers[0] is None else _joined(sequences, kmers[0], batch.place))
    for column in batch.labels[:1]:
        if recognise.are_per_position(cells.to_text(cells.from_bytes(_sample(column))), sequences):
            raise Misread(f"{report.layout['labels']} {_PER_POSITION}; a task of your own can tag positions")
    return kmers


def _sample(column: pa.Array) -> list[bytes]:
    first = column[:_RECORDS_SAMPLED]
    sizes = cells.lengths(first).tolist()
    return [cell.as_py() if size < _LONGEST_SAMPLED else b"" for cell, size in zip(first, sizes, strict=True)]


def _joined(column: pa.Array, kmers: Kmers | None, place: Place) -> pa.Array:
    return column if kmers is None else cells.from_bytes([*kmers.joined(column.to_pylist(), place)])


class _Fields:
    """Chooses them, from the options and from what the file's start shows."""

    def __init__(self, table: Table, options: ReadOptions, report: FileReport, labelling: Labelling) -> None:
        self._table, self._options, self._report = table, options, report
        self._has_headers = table.names is fasta.COLUMNS
        self._reads_labels = labelling.wanted and labelling.whole_file is None
        self.label_table: LabelTable | None = None
        self.fields: dict[str, _Field] = {}
        self._id, self._no_labels = self._from_headers() if self._has_headers else self._from_columns()
        for name, key in ("groups", "group_pattern"), ("splits", "split_pattern"):
            if getattr(options, key) is not None:
                self.fields[name] = self._matching(key)
        if labelling.wanted and (label := labelling.whole_file) is not None:
            self.fields["labels"] = _Field(
                f"{quoted(label)} for the whole file",
                self.fields["sequences"].columns[:1],
                lambda column: [cells.from_text([label] * len(column))],
            )
        elif labelling.wanted and "labels" not in self.fields:
            self._find_labels(labelling.by_line)

    def _from_headers(self) -> tuple[int, str]:
        """Returns the column of ids, and what to say if no labels are found."""
        table, options, (sequence, header) = self._table, self._options, range(2)
        for key in "group_column", "split_column":
            if getattr(options, key) and not (self._reads_labels and options.labels):
                pattern = key.replace("column", "pattern")
                raise Misread(f"is {table.format}, which has no columns; set data.{pattern}, not {key}")
        if options.is_pair:
            raise Misread(f"is {table.format}, with one sequence a record; pairs are read from a table")
        self.fields["sequences"] = _Field("", [sequence])
        self.fields["ids"] = _Field("", [header], lambda texts: [headers.first_words(texts)])
        texts = [row[header] for row in table.sample]
        if options.split_column is None and options.rules > 1 and headers.has_split_words(texts):
            self.fields["splits"] = _matched("a word in the headers", headers.SPLIT_PATTERN, header)
        elif options.split_column is options.split_pattern is None and (
            some := headers.with_split_words(texts)
        ):
            self._report.notes.append(
                f"some headers, like {quoted(some[0].strip())}, may name a split, but the records are "
                r"split anew; to keep it, set data.split_pattern to a pattern like '\b(test)\b'"
            )
        return header, (
            f"set data.label_pattern to find them in headers like {quoted(texts[0].strip())}, "
            "or data.labels to a table of id and label, or give one file per class; "
            "hpsearch init tries the usual patterns"
        )

    def _from_columns(self) -> tuple[int | None, str]:
        options, columns = self._options, Columns(self._table, self._options)
        chosen = {"sequences": columns.sequences(), "labels": [], "groups": columns.given("group_column")}
        taken = [*chosen["sequences"], *chosen["groups"], *columns.given("id_column")]
        has_own_labels = self._reads_labels and options.labels is None
        if options.split_pattern is None:
            chosen["splits"] = columns.splits(
                taken + (columns.given("label_column") if has_own_labels else [])
            )
        if has_own_labels:
            chosen["labels"] = columns.labels(
                taken + chosen.get("splits", []), guess=not options.label_pattern
            )
            self._report.label_names = list(map(columns.name, chosen["labels"])) or ["label"]
        identifier = columns.id(chosen["sequences"] + chosen["labels"])
        chosen["ids"] = [] if identifier is None else [identifier]
        columns.note_other_sequences([column for found in chosen.values() for column in found])
        self.fields = {
            name: _Field(columns.describe(*found), found) for name, found in chosen.items() if found
        }
        self._report.notes.extend(columns.notes)
        if (
            has_own_labels
            and not chosen["labels"]
            and (marks := columns.per_position(chosen["sequences"][0]))
        ):
            return identifier, f"{columns.describe(marks[0])} {_PER_POSITION}"
        return identifier, "no column looks like labels rather than ids; set data.label_column"

    def _find_labels(self, may_be_by_line: bool) -> None:
        options, report = self._options, self._report
        if options.label_pattern is not None:
            self.fields["labels"] = self._matching("label_pattern")
        elif options.labels is None:
            report.why_unlabelled = self._no_labels
        else:
            table = LabelTable(options.labels, options, self.fields.keys())
            if table.by_line and not may_be_by_line:
                raise NotInFile(
                    "labels",
                    "labels by line serve only a single train file; give records ids, or a label column",
                )
            self.label_table, report.label_names = table, table.names
            report.notes.extend(table.notes)
            self.fields |= {field: self._looked_up(table, field) for field in table.origins}

    def _looked_up(self, table: LabelTable, field: str) -> _Field:
        origin = table.origins[field]
        if table.by_line:
            return _Field(origin, self.fields["sequences"].columns[:1], partial(table.next_lines, field))
        column = [self._id_column("labels")]
        if self._has_headers:
            return _Field(origin, column, lambda ids: table.look_up(field, ids, headers.first_words(ids)))
        return _Field(origin, column, partial(table.look_up, field))

    def _matching(self, key: str) -> _Field:
        pattern = getattr(self._options, key)
        return _matched(f"{key} '{pattern}'", pattern, self._id_column(key))

    def _id_column(self, key: str) -> int:
        if self._id is None:
            raise Misread(f"{key} needs each record's id, and no column holds ids; set data.id_column")
        return self._id


def _matched(origin: str, pattern: str, column: int) -> _Field:
    return _Field(
        origin, [column], lambda texts: [cells.from_text(headers.matches(pattern, cells.to_text(texts)))]
    )


def guessed_label_patterns(options: DataOptions) -> dict[str, list[str]]:
    """For a lone FASTA or FASTQ file with no labels so far, the patterns that find some, with those."""
    if not isinstance(options.train, Path) or options.label_pattern or options.labels:
        return {}
    with blamed_on(options.train), closing(DataFile.with_options(options.train, options)) as file:
        table = open_table(file, wanted_names(options), options.sheet)
        if table.names is not fasta.COLUMNS:
            return {}
        # Files are often sorted by class, so their start says too little.
        texts = (text for chunk in table.read([1]) for text in cells.to_text(chunk.columns[0]))
        return headers.label_patterns(list(islice(texts, _HEADERS_SAMPLED)))
