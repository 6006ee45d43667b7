"""A separate file may give the labels, and any split or groups, by each record's id or line by line."""

from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hpsearch.data.readers import cells, flags, recognise
from hpsearch.data.readers.faults import PER_POSITION, FileFault, naming_the_file
from hpsearch.data.readers.files import DataFile, lines_of
from hpsearch.data.readers.formats import open_table
from hpsearch.data.readers.table import NumberedRow, Table, chunked
from hpsearch.data.readers.tables.columns import Columns
from hpsearch.data.readers.tables.delimited import open_delimited
from hpsearch.data_options import ReadOptions
from hpsearch.targets.label_cells import number_in
from hpsearch.util.text import quoted

_COLUMN_NAMES = recognise.ID_NAMES | recognise.SPLIT_NAMES


class LabelTable:
    """It holds a hash of each id, and not its text, so that a row with one label takes 12 bytes."""

    def __init__(self, path: Path, options: ReadOptions, known_fields: Collection[str]) -> None:
        """The records' own file gives the `known_fields`, so they are not looked for here."""
        options = options.model_copy(update={"sheet": None})  # It names a sheet of the records' own file.
        with naming_the_file(path), closing(DataFile(path, options.encoding)) as file:
            table, may_have_ids = _open(file, options, records_have_ids="ids" in known_fields)
            columns = Columns(table, options)
            groups = [] if "groups" in known_fields else columns.given("group_column")
            ids, labels = ([], [0]) if table.width == 1 else _ids_and_labels(columns, groups, may_have_ids)
            self._splits = {} if "splits" in known_fields else columns.splits(labels + groups + ids)
            splits = [*self._splits]
            fields = {"labels": labels, "splits": splits, "groups": groups}
            self.by_line, self.layout = not ids, table.layout
            whose = "of the labels table, by line" if self.by_line else "of the labels table"
            self.origins = {
                name: f"{columns.describe(*found)} {whose}" for name, found in fields.items() if found
            }
            self.names = [*map(columns.name, labels)] if table.names or labels[1:] else ["label"]
            self._field_of = np.array([name for name, found in fields.items() for _ in found])
            self._read(table, ids, labels + splits + groups)
            notes = [*file.notes.values(), *_doubts_about_ids(table, ids)]
            self.notes = [f"the labels table: {note}" for note in notes]
        self._lines_given = dict.fromkeys(self.origins, 0)

    def _read(self, table: Table, ids: list[int], columns: list[int]) -> None:
        vocabulary, hashes, rows = {"": 0}, [], []
        for chunk in table.read(ids + columns):
            row = []
            for texts, found in map(cells.distinct, chunk.columns[len(ids) :]):
                known = [vocabulary.setdefault(text.strip(), len(vocabulary)) for text in texts]
                row.append(np.array(known, np.int32)[found])
            rows.append(np.column_stack(row))
            if ids:
                hashes.append(_hashes(chunk.columns[0]))
        self._texts, self._indices = cells.from_text([*vocabulary]), np.concatenate(rows)
        if self.by_line:
            return
        order = np.argsort(np.concatenate(hashes), kind="stable")
        self._hashes, self._indices = np.concatenate(hashes)[order], self._indices[order]
        clashes = (self._hashes[1:] == self._hashes[:-1]) & (self._indices[1:] != self._indices[:-1]).any(1)
        if clashes.any():
            clash = int(order[1:][clashes].min())
            for chunk in table.read(ids):
                if clash < len(texts := cells.to_text(chunk.columns[0])):
                    cause = f"the id {quoted(texts[clash])} has two {' or '.join(self.origins)}"
                    raise FileFault(f"{cause}; for two labels, write a;b in one row", chunk.locate(clash))
                clash -= len(texts)

    def look_up(self, field: str, *forms_of_id: pa.Array) -> list[pa.Array]:
        """A record gets the cells under the first form of its id that the table has, or else empty ones."""
        indices = np.zeros((len(forms_of_id[0]), len(self._field_of)), np.int32)
        for hashes in map(_hashes, forms_of_id):
            at = np.minimum(np.searchsorted(self._hashes, hashes), len(self._hashes) - 1)
            is_new = ~indices.any(1) & (self._hashes[at] == hashes)
            indices[is_new] = self._indices[at[is_new]]
        return self._cells(field, indices)

    def lacks(self, *forms_of_id: pa.Array) -> NDArray[np.bool_]:
        places = ((hashes, np.searchsorted(self._hashes, hashes)) for hashes in map(_hashes, forms_of_id))
        return np.asarray(np.all([self._hashes.take(at, mode="clip") != hashes for hashes, at in places], 0))

    def next_lines(self, field: str, records: pa.Array) -> list[pa.Array]:
        """Too few lines start over, since `require_all_used` needs the full count of the records."""
        rows = (self._lines_given[field] + np.arange(len(records))) % len(self._indices)
        self._lines_given[field] += len(records)
        return self._cells(field, self._indices[rows])

    def _cells(self, field: str, indices: NDArray[np.int32]) -> list[pa.Array]:
        found = [cells.take(self._texts, column) for column in indices.T[self._field_of == field]]
        return flags.as_words([*self._splits.values()], *found) if field == "splits" else found

    def require_all_used(self) -> None:
        if self.by_line and (records := self._lines_given["labels"]) != len(self._indices):
            raise FileFault(
                f"has {records:,} records, and data.labels has {len(self._indices):,} lines of labels, "
                "without ids to match them by; call a header 'label', and leave no label's line empty"
            )


def _open(file: DataFile, options: ReadOptions, records_have_ids: bool) -> tuple[Table, bool]:
    """It also says whether the first column may hold ids. No sequences help to find this table's header."""
    table, may_have_ids = open_table(file, options), records_have_ids
    if table.format == "FASTA":
        raise FileFault(f"is FASTA, so as data.labels it {PER_POSITION}")
    if table.format not in ("CSV", "TSV"):
        return table, may_have_ids
    first, *rest = table.sample
    numeric = [column for column, found in enumerate(zip(*rest, strict=True)) if recognise.numbers_in(found)]
    has_names = table.width > 1 and not _COLUMN_NAMES.isdisjoint(map(recognise.plain, first))
    if table.names is None and (has_names or any(number_in(first[column]) is None for column in numeric)):
        table = open_delimited(file, options, header=first)
    if table.names is None:
        firsts = [row[0] for row in table.sample]
        if 2 * len(set(firsts)) <= len(firsts) or recognise.are_measurements(firsts):
            may_have_ids = False
    # No label has a tab in it, though a list or a vector may.
    has_tabs = table.format == "TSV" and len(numeric) < table.width and all(map(all, table.sample))
    is_one_column = table.width == 1 or not (table.names or may_have_ids or has_tabs)
    if is_one_column and options.label_column is None:
        return _whole_lines(file, table.names), False
    return table, may_have_ids


def _whole_lines(file: DataFile, names: list[str] | None) -> Table:
    """A label may have spaces or commas in it, so its line is not cut into cells."""

    def rows() -> Iterator[NumberedRow]:
        lines = (line.decode().strip().replace("\t", " ") for line in lines_of(file.blocks()))
        found = ((number, [_unquoted(line)]) for number, line in enumerate(lines, 1) if line)
        return islice(found, 1 if names else 0, None)

    sample = [row for _, row in islice(rows(), 1)]
    return Table("text", names, sample, lambda columns: chunked(rows(), columns, "line"))


def _unquoted(line: str) -> str:
    return line[1:-1] if line.count('"') == 2 and line[0] == line[-1] == '"' else line


def _ids_and_labels(columns: Columns, groups: list[int], may_have_ids: bool) -> tuple[list[int], list[int]]:
    taken = groups + columns.given("label_column")
    ids = columns.ids(taken)
    if not ids and may_have_ids and 0 not in taken and columns.may_be_ids(0):
        ids = [0]
    if not (labels := columns.labels(groups + ids)):
        raise FileFault("needs a column of ids and one of labels; set data.id_column and data.label_column")
    return ids, labels


def _doubts_about_ids(table: Table, ids: list[int]) -> Iterator[str]:
    for column in ids:
        counts_from_0 = all(row[column].strip() == str(index) for index, row in enumerate(table.sample))
        if counts_from_0 and table.names and not table.names[column]:
            yield "its unnamed column counts from 0, and is taken for ids; remove it if it only numbers lines"


def _hashes(ids: pa.Array) -> NDArray[np.uint64]:
    return cells.hashes(pc.ascii_trim(ids.view(pa.large_string()), " \t>@").view(cells.CELLS))
