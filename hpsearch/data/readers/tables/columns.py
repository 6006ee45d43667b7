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
_SPLIT_FLAGS = {"istest", "istrain", "isval", "isvalid", "isvalidation", "test", "train", "validation"}
_AS_A_LIST = {"sequence": ", or to a list for a pair", "label": ", or to a list of them"}
_MOST_PARTS = 12
_FEWEST_FLAGS = 3  # of two such columns, one is likely to be the class


def wanted_names(options: ReadOptions) -> list[str]:
    keys = [key for key in ReadOptions.model_fields if key.endswith("_column")]
    return [name for key in keys for name in _as_list(getattr(options, key)) if isinstance(name, str)]


def _as_list(given: list[str | int] | str | int | None) -> list[str | int]:
    return given if isinstance(given, list) else [] if given is None or given is False else [given]


class Columns:
    def __init__(self, table: Table, options: ReadOptions) -> None:
        self._table, self._options = table, options
        self._plain = [recognise.plain(name) for name in table.names] if table.names is not None else []
        self.notes: list[str] = []
        """Doubts about what was chosen."""

    def name(self, column: int) -> str:
        return (self._table.names[column] if self._table.names else "") or str(column + 1)

    def describe(self, *columns: int) -> str:
        names = [
            quoted(name) if self._plain and self._plain[c] and (name := self.name(c)) else str(c + 1)
            for c in columns
        ]
        more = f" and {len(names) - 6:,} more" if names[6:] else ""
        return f"column{'s' * (len(names) > 1)} {', '.join(names[:6])}{more}"

    def given(self, key: str) -> list[int]:
        """The columns that the option `key` names."""
        found = [self._find(key, value) for value in _as_list(getattr(self._options, key))]
        if len(set(found)) < len(found):
            raise Misread(f"data.{key} names a column twice")
        return found

    def _find(self, key: str, value: str | int) -> int:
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

    def sequences(self) -> list[int]:
        if given := self.given("sequence_column"):
            return given
        likely = recognise.sequence_columns(self._table.sample)
        named = [c for c in self._named(recognise.SEQUENCE_NAMES) if not likely or not self._is_numeric(c)]
        found = named or [c for c in likely if c not in self._named(recognise.LABEL_NAMES)]
        if not found:
            raise Misread(
                f"none of its columns looks like sequences ({self._listed()}); set data.sequence_column"
            )
        return [self._only(found, "sequence_column")]

    def splits(self, taken: Collection[int]) -> list[int]:
        """The column with the file's own split, if it has one. It is known by its words."""
        if self._options.split_column is not None or self._options.rules == 1:
            return self.given("split_column")
        found = self._like_splits(taken)
        for column in [] if found else self._hints_of_a_split(taken):
            self.notes.append(
                f"{self.describe(column)} does not say train, validation or test, so the records are split "
                "anew; set data.group_column to keep its parts whole, or data.split_column = false"
            )
        found = [column for column in found if column in self._named(recognise.SPLIT_NAMES)] or found
        return [self._only(found, "split_column")] if found else []

    def _hints_of_a_split(self, taken: Collection[int]) -> list[int]:
        """The columns whose names or cells speak of one."""

        def hints(column: int) -> bool:
            words = set(self._cells(column))
            return len(words) <= _MOST_PARTS and any(map(recognise.mentions_a_split, words))

        named, labels = self._named(recognise.SPLIT_NAMES | _SPLIT_FLAGS), self._named(recognise.LABEL_NAMES)
        free = (column for column in range(self._table.width) if column not in taken and column not in labels)
        return [column for column in free if column in named or hints(column)]

    def note_other_sequences(self, taken: Collection[int]) -> None:
        unused = (column for column in range(self._table.width) if column not in taken)
        others = [column for column in unused if recognise.might_be_sequences(self._cells(column))]
        if others and self._options.sequence_column is None:
            self.notes.append(
                f"{self.describe(*others)} may hold sequences too, and is not used; "
                "set data.sequence_column to choose, or to a list for a pair"
            )

    def labels(self, taken: Collection[int], *, guess: bool = True) -> list[int]:
        if given := self.given("label_column"):
            if used := [column for column in given if column in taken]:
                raise Misread(
                    f"data.label_column: {self.describe(used[0])} is already used for something else"
                )
            return given
        free = [c for c in range(self._table.width) if c not in taken and self._may_be_labels(c)]
        measured = []
        if self._options.rules > 1:
            free = sorted(set(free) - {*self._like_splits(taken), *self._named(_SPLIT_FLAGS)})
            measured = [column for column in free if recognise.are_measurements(self._cells(column))]
        found = [column for column in self._named(recognise.LABEL_NAMES) if column not in taken]
        if not found and guess:
            # Among a few rows, even labels can be all different.
            is_doubtful = len(free) > 1 or len(self._table.sample) >= 20
            found = [column for column in free if not (is_doubtful and self._is_unique(column))] or measured
            if len(found) >= _FEWEST_FLAGS and all(map(self._has_flags, found)):
                return found
            if self._options.rules > 1:  # counts, and values like >100, may be all different too
                passed_over = (column for column in free if column not in found and column not in measured)
                measured = measured + [c for c in passed_over if recognise.are_mostly_numbers(self._cells(c))]
        if len(found) == 1 and measured and found[0] not in measured:
            self.notes.append(
                f"the labels were taken from {self.describe(*found)}, and not from the numbers in "
                f"{self.describe(*measured)}; set data.label_column to choose"
            )
        return [self._only(found, "label_column")] if found else []

    def per_position(self, sequence: int) -> list[int]:
        """Those with a mark for each letter of this one."""
        others = [column for column in range(self._table.width) if column != sequence]
        return [c for c in others if recognise.are_per_position(self._cells(c), self._cells(sequence))]

    def id(self, taken: Collection[int]) -> int | None:
        if given := self.given("id_column"):
            return given[0]
        free = [column for column in range(self._table.width) if column not in taken]
        named = self._named({"id"}) + self._named(recognise.ID_NAMES) + self._named_like_ids()
        unnamed = [c for c in free if not (self._plain and self._plain[c]) and not self._is_numeric(c)]
        if self._options.rules > 1:
            unnamed = [column for column in unnamed if not recognise.are_measurements(self._cells(column))]
        found = [c for c in named if c in free] or [c for c in unnamed if self._is_unique(c)]
        return found[0] if found else None

    def has_no_ids(self, column: int) -> bool:
        return self._has_flags(column) or column in self._named(recognise.LABEL_NAMES) + self._like_splits([])

    def _may_be_labels(self, column: int) -> bool:
        if not self._plain:
            return any(self._cells(column))
        name = self._plain[column]
        is_id = name in recognise.ID_NAMES or (column in self._named_like_ids() and self._is_unique(column))
        return not (is_id or _INDEX_NAME.fullmatch(name) or name in _NEVER_LABELS)

    def _like_splits(self, taken: Collection[int]) -> list[int]:
        labels = self._named(recognise.LABEL_NAMES)
        free = [column for column in range(self._table.width) if column not in taken and column not in labels]
        named = self._named(recognise.SPLIT_NAMES)
        return [c for c in free if recognise.are_split_words(self._cells(c), or_some=c in named)]

    def _has_flags(self, column: int) -> bool:
        return recognise.numbers_in(self._cells(column)) in ({0}, {1}, {0, 1})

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
            several = _AS_A_LIST.get(what, "")
            raise Misread(
                f"the {what}s could be in {self._listed(found)}; set data.{key} to a name or number{several}"
            )
        return found[0]
