"""Which column holds what. Where two would do, we ask and do not guess."""

import re
from collections.abc import Collection

from hpsearch.config.data import ReadOptions
from hpsearch.data.readers import recognise
from hpsearch.data.readers.faults import Misread, NotInFile
from hpsearch.data.readers.table import Table
from hpsearch.errors import nearest
from hpsearch.util.text import one_line, quoted

_INDEX_NAME = re.compile(r"|unnamed\d+|index|idx|indexlevel\d+|row|rowname|x|no|#")
_NEVER_LABELS = {"length", "len", "split", "fold", "quality", "description", "note", "notes", "comment"}


def wanted_names(options: ReadOptions) -> list[str]:
    given = options.sequence_column, options.label_column, options.id_column, options.group_column
    return [name for name in given if isinstance(name, str)]


class Columns:
    def __init__(self, table: Table, options: ReadOptions) -> None:
        self._table, self._options = table, options
        self._plain = [recognise.plain(name) for name in table.names] if table.names is not None else []

    def describe(self, column: int) -> str:
        name = self._table.names[column] if self._table.names else ""
        return f"column {quoted(name) if name else column + 1}"

    def given(self, key: str) -> int | None:
        """The column that the option `key` names, if it is set."""
        value: str | int | None = getattr(self._options, key)
        if value is None:
            return None
        names = self._table.names or []
        if isinstance(value, str):
            exact = [column for column, name in enumerate(names) if name == value]
            if found := exact or self._named({recognise.plain(value)}):
                return self._only(found, key)
            if not value.isdecimal():
                hint = (
                    nearest(value, map(one_line, names)) if names else "there is no header, so give a number"
                )
                raise NotInFile(key, f"no column is named {quoted(value)}; {hint}")
        if not 1 <= int(value) <= self._table.width:
            raise NotInFile(key, f"there is no column {value}: the last is {self._table.width}")
        return int(value) - 1

    def sequence(self) -> int:
        if (given := self.given("sequence_column")) is not None:
            return given
        likely = recognise.sequence_columns(self._table.sample)
        named = [c for c in self._named(recognise.SEQUENCE_NAMES) if not likely or not self._is_numeric(c)]
        found = named or [c for c in likely if c not in self._named(recognise.LABEL_NAMES)]
        if not found:
            raise Misread(
                f"none of its columns looks like sequences ({self._listed()}); set data.sequence_column"
            )
        return self._only(found, "sequence_column")

    def label(self, taken: Collection[int | None], *, guess: bool = True) -> int | None:
        if (given := self.given("label_column")) is not None:
            if given in taken:
                raise Misread(f"data.label_column: {self.describe(given)} is already used for something else")
            return given
        found = [column for column in self._named(recognise.LABEL_NAMES) if column not in taken]
        if not found and guess:
            found = [c for c in range(self._table.width) if c not in taken and self._may_be_labels(c)]
            # Among a few rows, even labels can be all different.
            if len(found) > 1 or len(self._table.sample) >= 20:
                found = [column for column in found if not self._is_unique(column)]
        return self._only(found, "label_column") if found else None

    def id(self, taken: Collection[int | None]) -> int | None:
        if (given := self.given("id_column")) is not None:
            return given
        free = [column for column in range(self._table.width) if column not in taken]
        named = self._named({"id"}) + self._named(recognise.ID_NAMES) + self._named_like_ids()
        unnamed = [c for c in free if not (self._plain and self._plain[c]) and not self._is_numeric(c)]
        found = [c for c in named if c in free] or [c for c in unnamed if self._is_unique(c)]
        return found[0] if found else None

    def _may_be_labels(self, column: int) -> bool:
        if not self._plain:
            return any(self._cells(column))
        name = self._plain[column]
        is_id = name in recognise.ID_NAMES or (column in self._named_like_ids() and self._is_unique(column))
        return not (is_id or _INDEX_NAME.fullmatch(name) or name in _NEVER_LABELS)

    def _named(self, names: Collection[str]) -> list[int]:
        return [column for column, name in enumerate(self._plain) if name in names]

    def _named_like_ids(self) -> list[int]:
        names = self._table.names or []
        return [c for c, name in enumerate(names) if re.search(r"[\W_](?i:id)$|[a-z]I[dD]$", name)]

    def _cells(self, column: int) -> list[str]:
        return [row[column].strip() for row in self._table.sample]

    def _is_unique(self, column: int) -> bool:
        return len(set(self._cells(column))) == len(self._table.sample)

    def _is_numeric(self, column: int) -> bool:
        return all(cell.isdecimal() for cell in self._cells(column))

    def _listed(self, columns: list[int] | None = None) -> str:
        shown = range(self._table.width) if columns is None else columns
        return ", ".join(map(self.describe, shown[:8])) + (", ..." if len(shown) > 8 else "")

    def _only(self, found: list[int], key: str) -> int:
        if len(found) > 1:
            what = key.removesuffix("_column")
            raise Misread(
                f"the {what}s could be in {self._listed(found)}; set data.{key} to a name or number"
            )
        return found[0]
