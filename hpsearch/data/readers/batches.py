"""A file of any format as batches of sequences with their labels, ids and groups."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from hpsearch.data.cache import Progress
from hpsearch.data.readers.columns import Columns, wanted_names
from hpsearch.data.readers.formats import open_table
from hpsearch.data.readers.table import Place
from hpsearch.data.readers.text import DataFile
from hpsearch.data.store import FileReport
from hpsearch.data_options import ReadOptions


class Batch(NamedTuple):
    place: Place
    sequences: pa.Array
    labels: pa.Array | None = None
    ids: pa.Array | None = None
    groups: pa.Array | None = None


def read_batches(
    path: Path,
    options: ReadOptions,
    report: FileReport,
    progress: Progress,
    *,
    labelled: bool,
    label: str | None,
) -> Iterator[Batch]:
    file = DataFile(path, options.encoding, progress)
    table = open_table(file, wanted_names(options), options.sheet)
    columns = Columns(table, options)
    sequence = columns.sequence()
    labels = columns.label([sequence])
    if labels is None:
        report.why_unlabelled = "no column holds them"
    else:
        report.layout["labels"] = columns.describe(labels)
    for chunk in table.read([sequence] if labels is None else [sequence, labels]):
        yield Batch(chunk.place, *chunk.columns)
    report.notes.extend(file.notes.values())
