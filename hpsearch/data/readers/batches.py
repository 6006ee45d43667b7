"""A file of any format as batches of sequences with their labels, ids and groups."""

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from hpsearch.config.data import DataOptions, ReadOptions
from hpsearch.data.cache import Progress
from hpsearch.data.readers import cells, fasta, headers
from hpsearch.data.readers.columns import Columns, wanted_names
from hpsearch.data.readers.faults import Misread, blamed_on
from hpsearch.data.readers.formats import open_table
from hpsearch.data.readers.label_table import LabelTable
from hpsearch.data.readers.table import Place, Table
from hpsearch.data.readers.text import DataFile
from hpsearch.data.store import FileReport
from hpsearch.util.text import quoted

_HEADERS_SAMPLED = 200_000


class Batch(NamedTuple):
    place: Place
    sequences: pa.Array
    labels: pa.Array | None = None
    ids: pa.Array | None = None
    groups: pa.Array | None = None


class _Field(NamedTuple):
    """Where one field of a batch comes from."""

    origin: str
    column: int
    convert: Callable[[pa.Array], pa.Array] = lambda column: column


def read_batches(
    path: Path,
    options: ReadOptions,
    report: FileReport,
    progress: Progress,
    *,
    labelled: bool,
    label: str | None,
) -> Iterator[Batch]:
    """Also fills in the report's layout and notes. `label` is the class of the whole file, if it has one."""
    with closing(DataFile(path, options.encoding, progress)) as file:
        table = open_table(file, wanted_names(options), options.sheet)
        choose = _header_fields if table.names is fasta.COLUMNS else _column_fields
        fields = choose(table, options, report, labelled and label is None)
        if labelled and label is not None:
            whole_file = _Field(f"{quoted(label)} for the whole file", fields["sequences"].column)
            fields["labels"] = whole_file._replace(
                convert=lambda column: cells.from_text([label] * len(column))
            )
        report.layout = {"format": table.format, **file.layout(), **table.layout}
        report.layout |= {name: field.origin for name, field in fields.items() if field.origin}
        # Sequences come first, because readers look at the first column for rows that need care.
        columns = list(dict.fromkeys(field.column for field in fields.values()))
        for chunk in table.read(columns):
            found = dict(zip(columns, chunk.columns, strict=True))
            yield Batch(chunk.place, **{name: f.convert(found[f.column]) for name, f in fields.items()})
        report.notes.extend(file.notes.values())


def _header_fields(
    table: Table, options: ReadOptions, report: FileReport, labelled: bool
) -> dict[str, _Field]:
    sequence, header = range(2)
    fields = {"sequences": _Field("", sequence), "ids": _Field("", header, headers.first_words)}
    if options.group_column is not None:
        raise Misread(f"is {table.format}, which has no columns; set data.group_pattern, not group_column")
    if options.group_pattern is not None:
        fields["groups"] = _matching("group_pattern", options.group_pattern, header)
    if not labelled:
        return fields
    if options.label_pattern is not None:
        fields["labels"] = _matching("label_pattern", options.label_pattern, header)
    elif options.labels is not None:
        fields["labels"] = _looked_up(options.labels, options, report, header, by_first_word=True)
    else:
        report.why_unlabelled = (
            f"set data.label_pattern to find them in headers like {quoted(table.sample[0][header].strip())}, "
            "or data.labels to a table of id and label, or give one file per class; "
            "hpsearch init tries the usual patterns"
        )
    return fields


def _column_fields(
    table: Table, options: ReadOptions, report: FileReport, labelled: bool
) -> dict[str, _Field]:
    columns = Columns(table, options)
    sequence, group = columns.sequence(), columns.given("group_column")
    taken = [sequence, group, columns.given("id_column")]
    label = None
    if labelled and options.labels is None:
        label = columns.label(taken, guess=options.label_pattern is None)
    identifier = columns.id([sequence, label])
    chosen = {"sequences": sequence, "labels": label, "ids": identifier, "groups": group}
    fields = {name: _Field(columns.describe(c), c) for name, c in chosen.items() if c is not None}

    def id_column(key: str) -> int:
        if identifier is None:
            raise Misread(f"{key} needs each record's id, and no column holds ids; set data.id_column")
        return identifier

    if options.group_pattern is not None:
        fields["groups"] = _matching("group_pattern", options.group_pattern, id_column("group_pattern"))
    if labelled and label is None:
        if options.labels is not None:
            fields["labels"] = _looked_up(options.labels, options, report, id_column("labels"))
        elif options.label_pattern is not None:
            fields["labels"] = _matching("label_pattern", options.label_pattern, id_column("label_pattern"))
        else:
            report.why_unlabelled = "no column looks like classes rather than ids; set data.label_column"
    return fields


def _matching(key: str, pattern: str, column: int) -> _Field:
    return _Field(
        f"{key} '{pattern}'",
        column,
        lambda texts: cells.from_text(headers.matches(pattern, cells.to_text(texts))),
    )


def _looked_up(
    path: Path, options: ReadOptions, report: FileReport, column: int, *, by_first_word: bool = False
) -> _Field:
    labels = LabelTable(path, options)
    report.notes.extend(labels.notes)
    if by_first_word:
        return _Field(labels.origin, column, lambda ids: labels.look_up(ids, headers.first_words(ids)))
    return _Field(labels.origin, column, labels.look_up)


def guessed_label_pattern(options: DataOptions) -> str | None:
    """For a lone FASTA or FASTQ file with no labels so far, a usual pattern that finds some."""
    if not isinstance(options.train, Path) or options.label_pattern or options.labels:
        return None
    with blamed_on(options.train), closing(DataFile(options.train, options.encoding)) as file:
        table = open_table(file, wanted_names(options), options.sheet)
        if table.names is not fasta.COLUMNS:
            return None
        # Files are often sorted by class, so their start says too little.
        texts = (text for chunk in table.read([1]) for text in cells.to_text(chunk.columns[0]))
        return headers.guess_label_pattern(list(islice(texts, _HEADERS_SAMPLED)))
