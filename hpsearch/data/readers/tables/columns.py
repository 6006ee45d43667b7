"""A column's name and first cells say what it holds. Where two columns would do, the user is asked."""

import re
from collections.abc import Callable, Collection

from hpsearch.data.readers import recognise
from hpsearch.data.readers.faults import FileFault, NotInFile
from hpsearch.data.readers.table import Table
from hpsearch.data_options import ReadOptions
from hpsearch.errors import nearest
from hpsearch.util.text import one_line, quoted

_INDEX_NAME = re.compile(r"|unnamed\d+|index|idx|indexlevel\d+|row|rowname|x|no|#")
_ENDS_IN_ID = re.compile(r"[\W_](?i:id)$|[a-z]I[dD]$")
_NEVER_LABELS = {"length", "len", "split", "fold", "quality", "description", "note", "notes", "comment"}
_SPLIT_FLAGS = {"istest", "istrain", "isval", "isvalid", "isvalidation", "test", "train", "validation"}
_AS_A_LIST = {"sequence": ", or to a list for a pair", "label": ", or to a list of them"}
_MOST_FOLDS = 12
_FEWEST_FLAGS = 3  # Of two columns of 0 and 1, one is likely to be the class.


class Columns:
    """A column is given by its index. Those that are `taken` already hold something else."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self._options, self._has_header = options, table.names is not None
        self._names = table.names or [""] * table.width
        self._plain = [recognise.plain(name) for name in self._names]
        self._cells = [[row[column].strip() for row in table.sample] for column in range(table.width)]
        self.doubts: list[str] = []

    def name(self, column: int) -> str:
        return self._names[column] or str(column + 1)

    def describe(self, *columns: int) -> str:
        names = [quoted(self._names[c]) if self._plain[c] else str(c + 1) for c in columns]
        more = f" and {len(names) - 6:,} more" if names[6:] else ""
        return f"{'columns' if names[1:] else 'column'} {', '.join(names[:6])}{more}"

    def given(self, key: str) -> list[int]:
        found = [self._find(key, value) for value in self._options.columns(key)]
        if len(set(found)) < len(found):
            raise FileFault(f"data.{key} names a column twice")
        return found

    def sequences(self) -> list[int]:
        if given := self.given("sequence_column"):
            return given
        likely = recognise.sequence_columns([*zip(*self._cells, strict=True)])
        named = [
            c for c in self._named(recognise.SEQUENCE_NAMES) if not likely or not self._has_whole_numbers(c)
        ]
        found = named or [c for c in likely if self._plain[c] not in recognise.LABEL_NAMES]
        if not found:
            listed = self._listed(self._free([]))
            raise FileFault(f"none of its columns looks like sequences ({listed}); set data.sequence_column")
        return self._only(found, "sequence_column")

    def splits(self, taken: Collection[int]) -> list[int]:
        """The column with the file's own split is known by its words."""
        if self._options.split_column is not None:
            return self.given("split_column")
        free = self._free([*taken, *self._named(recognise.LABEL_NAMES)])
        if found := [column for column in free if self._has_split_words(column)]:
            named = [column for column in found if self._plain[column] in recognise.SPLIT_NAMES]
            return self._only(named or found, "split_column")
        for column in filter(self._hints_at_a_split, free):
            self.doubts.append(
                f"{self.describe(column)} does not say train, validation or test, so the records are split "
                "anew; set data.group_column to keep its parts whole, or data.split_column = false"
            )
        return []

    def labels(self, taken: Collection[int], *, guess: bool = True) -> list[int]:
        if given := self.given("label_column"):
            if used := [column for column in given if column in taken]:
                described = self.describe(used[0])
                raise FileFault(f"data.label_column: {described} is already used for something else")
            return given
        free = [column for column in self._free(taken) if self._may_be_labels(column)]
        measured = self._where(recognise.are_measurements, free)
        found = [column for column in self._named(recognise.LABEL_NAMES) if column not in taken]
        if not found and guess:
            # Among a few rows, even labels can be all different.
            may_be_ids = len(free) > 1 or len(self._cells[0]) >= 20
            found = [column for column in free if not (may_be_ids and self._is_unique(column))] or measured
            if len(found) >= _FEWEST_FLAGS and all(map(self._has_flags, found)):
                return found
            # Counts, and values like >100, may be all different too.
            passed_over = sorted({*free} - {*found, *measured})
            measured = measured + self._where(recognise.are_mostly_numbers, passed_over)
        if len(found) == 1 and measured and found[0] not in measured:
            self.doubts.append(
                f"the labels were taken from {self.describe(*found)}, and not from the numbers in "
                f"{self.describe(*measured)}; set data.label_column to choose"
            )
        return self._only(found, "label_column")

    def ids(self, taken: Collection[int]) -> list[int]:
        if given := self.given("id_column"):
            return given
        free = self._free(taken)
        named = [*self._named({"id"}), *self._named(recognise.ID_NAMES), *filter(self._ends_in_id, free)]
        unnamed = [
            c for c in free if not self._plain[c] and self._is_unique(c) and not self._has_whole_numbers(c)
        ]
        unnamed = [column for column in unnamed if not recognise.are_measurements(self._cells[column])]
        return [column for column in named + unnamed if column not in taken][:1]

    def may_be_ids(self, column: int) -> bool:
        is_label = self._has_flags(column) or self._plain[column] in recognise.LABEL_NAMES
        return not is_label and not self._has_split_words(column)

    def labels_by_position(self, sequence: int) -> list[int]:
        """These columns have a mark for each letter of the sequence."""
        sequences = self._cells[sequence]
        return self._where(
            lambda labels: recognise.are_per_position(labels, sequences), self._free([sequence])
        )

    def note_other_sequences(self, taken: Collection[int]) -> None:
        others = self._where(recognise.might_be_sequences, self._free(taken))
        if others and self._options.sequence_column is None:
            self.doubts.append(
                f"{self.describe(*others)} may hold sequences too, and is not used; "
                "set data.sequence_column to choose, or to a list for a pair"
            )

    def _find(self, key: str, value: str | int) -> int:
        if isinstance(value, str):
            exact = [column for column, name in enumerate(self._names) if name == value]
            if self._has_header and (found := exact or self._named({recognise.plain(value)})):
                return self._only(found, key)[0]
            if not value.isdecimal():
                hint = nearest(value, map(one_line, self._names))
                hint = hint if self._has_header else "there is no header, so give a number"
                raise NotInFile(key, f"no column is named {quoted(value)}; {hint}")
        if not 1 <= int(value) <= len(self._names):
            raise NotInFile(key, f"there is no column {value}: the last is {len(self._names)}")
        return int(value) - 1

    def _may_be_labels(self, column: int) -> bool:
        name = self._plain[column]
        if name not in recognise.LABEL_NAMES and self._has_split_words(column):
            return False
        if not self._has_header:
            return any(self._cells[column])
        is_id = name in recognise.ID_NAMES or (self._ends_in_id(column) and self._is_unique(column))
        return not (is_id or _INDEX_NAME.fullmatch(name) or name in _NEVER_LABELS | _SPLIT_FLAGS)

    def _has_split_words(self, column: int) -> bool:
        is_named = self._plain[column] in recognise.SPLIT_NAMES
        return recognise.are_split_words(self._cells[column], among_others=is_named)

    def _hints_at_a_split(self, column: int) -> bool:
        words = set(self._cells[column])
        is_named = self._plain[column] in recognise.SPLIT_NAMES | _SPLIT_FLAGS
        return is_named or (len(words) <= _MOST_FOLDS and any(map(recognise.mentions_a_split, words)))

    def _has_flags(self, column: int) -> bool:
        return recognise.numbers_in(self._cells[column]) in ({0}, {1}, {0, 1})

    def _ends_in_id(self, column: int) -> bool:
        return _ENDS_IN_ID.search(self._names[column]) is not None

    def _is_unique(self, column: int) -> bool:
        return len(set(self._cells[column])) == len(self._cells[column])

    def _has_whole_numbers(self, column: int) -> bool:
        return all(map(str.isdecimal, self._cells[column]))

    def _free(self, taken: Collection[int]) -> list[int]:
        return sorted({*range(len(self._names))} - {*taken})

    def _named(self, names: Collection[str]) -> list[int]:
        return [column for column, name in enumerate(self._plain) if name in names]

    def _where(self, test: Callable[[list[str]], bool], columns: list[int]) -> list[int]:
        return [column for column in columns if test(self._cells[column])]

    def _listed(self, columns: list[int]) -> str:
        return ", ".join(map(self.describe, columns[:8])) + (", ..." if columns[8:] else "")

    def _only(self, found: list[int], key: str) -> list[int]:
        if len(found) > 1:
            what = key.removesuffix("_column")
            advice = f"set data.{key} to a name or number{_AS_A_LIST.get(what, '')}"
            raise FileFault(f"the {what}s could be in {self._listed(found)}; {advice}")
        return found
