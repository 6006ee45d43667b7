"""Labels from a separate table of id and label."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hpsearch.config.data import ReadOptions
from hpsearch.data.readers import cells
from hpsearch.data.readers.columns import Columns, wanted_names
from hpsearch.data.readers.faults import Misread, blamed_on
from hpsearch.data.readers.formats import open_table
from hpsearch.data.readers.text import DataFile
from hpsearch.util.text import quoted


class LabelTable:
    """Holds a hash of each id, not its text: 12 bytes a row."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        with blamed_on(path), closing(DataFile(path, options.encoding)) as file:
            table = open_table(file, wanted_names(options), None)
            columns = Columns(table, options)
            identifier = columns.id([columns.given("label_column")]) or 0
            if (label := columns.label([identifier])) is None:
                raise Misread(
                    "needs a column of ids and one of labels; set data.id_column and data.label_column"
                )
            self.origin = f"{columns.describe(label)} of the labels table"
            vocabulary, keys, indices = {"": 0}, [], []
            for chunk in table.read([identifier, label]):
                names, found = cells.distinct(chunk.columns[1])
                known = [vocabulary.setdefault(name.strip(), len(vocabulary)) for name in names]
                keys.append(_keys(chunk.columns[0]))
                indices.append(np.array(known, np.int32)[found])
            self.notes = [f"the labels table: {note}" for note in file.notes.values()]
            order = np.argsort(np.concatenate(keys), kind="stable")
            self._keys, self._indices = np.concatenate(keys)[order], np.concatenate(indices)[order]
            self._labels = cells.from_text([*vocabulary])
            clashes = (self._keys[1:] == self._keys[:-1]) & (self._indices[1:] != self._indices[:-1])
            if clashes.any():
                row = int(order[1:][clashes].min())
                for chunk in table.read([identifier]):
                    if row < len(ids := cells.to_text(chunk.columns[0])):
                        raise Misread(f"the id {quoted(ids[row])} has two labels", chunk.place(row, 0))
                    row -= len(ids)

    def look_up(self, *forms_of_id: pa.Array) -> pa.Array:
        """Each record's label under the first form of its id that the table has, else an empty cell."""
        indices = np.zeros(len(forms_of_id[0]), np.int32)
        for ids in forms_of_id:
            keys = _keys(ids)
            at = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
            indices = np.where((indices == 0) & (self._keys[at] == keys), self._indices[at], indices)
        return cells.take(self._labels, indices)


def _keys(ids: pa.Array) -> NDArray[np.uint64]:
    return cells.hashes(pc.ascii_trim(ids.view(pa.large_string()), " \t>@").view(cells.CELLS))
