"""Labels from a separate file, with any split and groups: by each record's id, or else line by line."""

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hpsearch.config.data import ReadOptions
from hpsearch.data.readers import cells, recognise
from hpsearch.data.readers.faults import Misread, blamed_on
from hpsearch.data.readers.files import DataFile, blocks
from hpsearch.data.readers.formats import open_table
from hpsearch.data.readers.table import Chunk, Table, chunked
from hpsearch.data.readers.tables.columns import Columns, wanted_names
from hpsearch.targets.label_cells import number_in
from hpsearch.util.text import quoted

_COLUMN_NAMES = recognise.ID_NAMES | recognise.SPLIT_NAMES


class LabelTable:
    """Holds a hash of each id, not its text: 12 bytes a row, and 4 for each further column."""

    def __init__(self, path: Path, options: ReadOptions, known: Collection[str]) -> None:
        """`known` has the fields that the records' own file gives."""
        with blamed_on(path), closing(DataFile.with_options(path, options)) as file:
            table, may_have_ids = _open(file, options, "ids" in known)
            columns = Columns(table, options)
            groups = [] if "groups" in known else columns.given("group_column")
            identifier, labels = _ids_and_labels(table, columns, groups, may_have_ids)
            self.by_line = identifier is None
            taken = [*labels, *groups, *([] if identifier is None else [identifier])]
            splits = [] if "splits" in known else columns.splits(taken)
            fields = {"labels": labels, "splits": splits, "groups": groups}
            self.origins = {
                field: f"{columns.describe(*found)} of the labels table" + ", by line" * self.by_line
                for field, found in fields.items()
                if found
            }
            self._field_of = np.array([field for field, found in fields.items() for _ in found])
            self.names = [columns.name(column) if table.names else "label" for column in labels]
            self.names = self.names if len(set(self.names)) == len(labels) else [*map(columns.name, labels)]
            self.layout = table.layout
            self._read(table, identifier, labels + splits + groups)
            notes = [*file.notes.values(), *columns.notes, *_doubts(table, identifier)]
            self.notes = [f"the labels table: {note}" for note in notes]
        self._given = dict.fromkeys(self.origins, 0)

    def _read(self, table: Table, identifier: int | None, columns: list[int]) -> None:
        vocabulary, keys, rows = {"": 0}, [], []
        for chunk in table.read(columns if identifier is None else [identifier, *columns]):
            row = []
            for names, found in map(cells.distinct, chunk.columns[-len(columns) :]):
                known = [vocabulary.setdefault(name.strip(), len(vocabulary)) for name in names]
                row.append(np.array(known, np.int32)[found])
            rows.append(np.column_stack(row))
            keys += [] if identifier is None else [_keys(chunk.columns[0])]
        self._texts, self._indices = cells.from_text([*vocabulary]), np.concatenate(rows)
        if identifier is None:
            return
        order = np.argsort(np.concatenate(keys), kind="stable")
        self._keys, self._indices = np.concatenate(keys)[order], self._indices[order]
        clashes = (self._keys[1:] == self._keys[:-1]) & (self._indices[1:] != self._indices[:-1]).any(1)
        if clashes.any():
            clash = int(order[1:][clashes].min())
            for chunk in table.read([identifier]):
                if clash < len(ids := cells.to_text(chunk.columns[0])):
                    cause = f"the id {quoted(ids[clash])} has two {' or '.join(self.origins)}"
                    raise Misread(f"{cause}; for two labels, write a;b in one row", chunk.place(clash, 0))
                clash -= len(ids)

    def look_up(self, field: str, *forms_of_id: pa.Array) -> list[pa.Array]:
        """Each record's cells under the first form of its id that the table has, else empty ones."""
        indices = np.zeros((len(forms_of_id[0]), len(self._field_of)), np.int32)
        for keys in map(_keys, forms_of_id):
            at = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
            new = ~indices.any(1) & (self._keys[at] == keys)
            indices[new] = self._indices[at[new]]
        return self._cells(field, indices)

    def next_lines(self, field: str, records: pa.Array) -> list[pa.Array]:
        """The cells of so many records. Any surplus on either side is for `require_all_used` to tell."""
        rows = (self._given[field] + np.arange(len(records))) % len(self._indices)
        self._given[field] += len(records)
        return self._cells(field, self._indices[rows])

    def _cells(self, field: str, indices: NDArray[np.int32]) -> list[pa.Array]:
        return [cells.take(self._texts, column) for column in indices.T[self._field_of == field]]

    def require_all_used(self) -> None:
        if self.by_line and (records := self._given["labels"]) != len(self._indices):
            raise Misread(
                f"has {records:,} records, and data.labels has {len(self._indices):,} lines of labels, "
                "without ids to match them by; call a header 'label', and leave no label's line empty"
            )


def _open(file: DataFile, options: ReadOptions, has_ids: bool) -> tuple[Table, bool]:
    """The table, and whether its first column may hold ids. `has_ids` says if the records have any."""
    table = open_table(file, wanted_names(options), None)
    if table.format not in ("CSV", "TSV") or options.rules == 1:
        return table, has_ids
    first, *rest = table.sample
    numeric = [column for column, found in enumerate(zip(*rest, strict=True)) if recognise.numbers_in(found)]
    has_names = table.width > 1 and not _COLUMN_NAMES.isdisjoint(map(recognise.plain, first))
    if table.names is None and (has_names or any(number_in(first[column]) is None for column in numeric)):
        table = open_table(file, [*wanted_names(options), *first], None)
    if table.names is None:
        firsts = [row[0] for row in table.sample]
        has_ids &= 2 * len(set(firsts)) > len(firsts) and not recognise.are_measurements(firsts)
    # No label has a tab in it, though a list or a vector may.
    has_tabs = table.format == "TSV" and len(numeric) < table.width and all(map(all, table.sample))
    is_one_column = table.width == 1 or not (table.names or has_ids or has_tabs)
    if is_one_column and options.label_column is None:
        return _whole_lines(file, table.names), False
    return table, has_ids


def _whole_lines(file: DataFile, names: list[str] | None) -> Table:
    """A label may have spaces or commas in it."""

    def rows() -> Iterator[tuple[int, list[str]]]:
        lines = (
            line.decode().strip() for line in chain.from_iterable(map(io.BytesIO, blocks(file.short_lines())))
        )
        found = ((n, [_unquoted(line.replace("\t", " "))]) for n, line in enumerate(lines, 1) if line)
        return islice(found, bool(names), None)

    def read(columns: Sequence[int]) -> Iterator[Chunk]:
        return chunked(rows(), columns, "line")

    return Table("text", names, [row for _, row in islice(rows(), 1)], read)


def _unquoted(line: str) -> str:
    return line[1:-1] if line.count('"') == 2 and line[0] == line[-1] == '"' else line


def _ids_and_labels(
    table: Table, columns: Columns, taken: list[int], may_have_ids: bool
) -> tuple[int | None, list[int]]:
    if table.width == 1:
        return None, [0]
    identifier = columns.id(given := taken + columns.given("label_column"))
    if identifier is None and (not may_have_ids or 0 in given or columns.has_no_ids(0)):
        labels = columns.labels(taken)
    else:
        labels = columns.labels([*taken, identifier := identifier or 0])
    if not labels:
        raise Misread("needs a column of ids and one of labels; set data.id_column and data.label_column")
    return identifier, labels


def _doubts(table: Table, identifier: int | None) -> Iterator[str]:
    ids = [] if identifier is None else [row[identifier].strip() for row in table.sample]
    if ids and ids == list(map(str, range(len(ids)))) and table.names and not table.names[identifier or 0]:
        yield "its unnamed column counts from 0, and is taken for ids; remove it if it only numbers lines"


def _keys(ids: pa.Array) -> NDArray[np.uint64]:
    return cells.hashes(pc.ascii_trim(ids.view(pa.large_string()), " \t>@").view(cells.CELLS))
