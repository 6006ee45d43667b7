"""A column's name and first cells say what it holds. Where two columns would do, the user is asked."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection

from hpsearch.data.readers import flags, recognise
from hpsearch.data.readers.cells import distinct
from hpsearch.data.readers.faults import SPLIT_ANEW, Ambiguous, Choice, FileFault, NotInFile
from hpsearch.data.readers.table import Table
from hpsearch.data.readers.tables import other_kinds
from hpsearch.data.split import SPLITS
from hpsearch.data_options import ReadOptions
from hpsearch.errors import nearest
from hpsearch.util.text import listed, one_line, quoted

_INDEX_NAME = re.compile(r"|unnamed\d+|index|idx|indexlevel\d+|row|rowname|x|no|#")
_ENDS_IN_ID = re.compile(r"[\W_](?i:id)$|[a-z]I[dD]$")
_NEVER_LABELS = {"length", "len", "split", "fold", "quality", "description", "note", "notes", "comment"}
_SPLIT_FLAGS = {"istest", "istrain", "isval", "isvalid", "isvalidation", "test", "train", "validation"}
_AS_A_LIST = {"sequence": ", or to a list for a pair", "label": ", or to a list of them"}
_MOST_FOLDS, _MOST_COLUMNS = 12, 100_000
_FEWEST_FLAGS = 3  # Of two columns of 0 and 1, one is likely to be the class.


class Columns:
    """A column is given by its index. Those that are `taken` already hold something else."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        if table.width > _MOST_COLUMNS:
            raise FileFault(f"has {table.width:,} columns, and the limit is {_MOST_COLUMNS:,}")
        self._options, self._has_header = options, table.names is not None
        self._names = table.names or [""] * table.width
        self._plain = [recognise.plain(name) for name in self._names]
        self._cells = [[row[column].strip() for row in table.sample] for column in range(table.width)]
        self._table, self._heeds_hints = table, "hints" not in options.as_written
        self._by_name: dict[str, list[int]] = defaultdict(list)
        for column, name in enumerate(self._names):
            self._by_name[name].append(column)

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
        likely = recognise.sequence_columns([*zip(*self._cells, strict=True)])
        named = [
            c for c in self._named(recognise.SEQUENCE_NAMES) if not likely or not self._has_whole_numbers(c)
        ]
        found = self.given("sequence_column")
        if not (found or named):
            self._refuse_intervals(likely)
        found = found or self._only(
            named or [c for c in likely if self._plain[c] not in recognise.LABEL_NAMES], "sequence_column"
        )
        # One wild type may stand beside each row's mutations.
        mutations = self._where(other_kinds.has_mutations, self._free(found))
        suspects = (mutations if mutations and not self._varying(found) else found) or self._free([])
        for column in suspects:
            if content := other_kinds.what_it_holds(self._cells[column]):
                raise FileFault(f"{self.describe(column)} {content}")
        if not found:
            all_of_them = self._listed(self._free([]))
            raise FileFault(
                f"none of its columns looks like sequences ({all_of_them}); set data.sequence_column"
            )
        return found

    def require_no_other_sequences(self, sequences: list[int], taken: Collection[int]) -> None:
        """A column that was taken for its looks alone may be the wrong one, or half of a pair."""
        is_told = self._options.sequence_column or self._plain[sequences[0]] in recognise.SEQUENCE_NAMES
        if self._heeds_hints and not is_told:
            others = self._where(recognise.might_be_sequences, self._free(taken))
            self._only(sorted(sequences + others), "sequence_column")

    def splits(self, taken: Collection[int]) -> dict[int, str | None]:
        """The file's own split is in a column of words, which gets None, or in flags with their names."""
        if self._options.split_column is not None:
            return {c: self._names[c] if self._is_a_flag(c) else None for c in self.given("split_column")}
        free = self._free([*taken, *self._named(recognise.LABEL_NAMES)])
        worded = [column for column in free if self._has_split_words(column)]
        named = [column for column in worded if self._plain[column] in recognise.SPLIT_NAMES]
        found: dict[int, str | None] = dict.fromkeys(self._only(named or worded, "split_column"))
        hints = self._varying(
            [c for c in free if self._heeds_hints and c not in worded and self._hints_at_a_split(c)]
        )
        found |= {c: self._names[c] for c in hints if self._is_a_flag(c) and flags.is_clear(self._names[c])}
        for column in hints if not found else ():
            key, meaning = "group_column", "keep each of its parts whole"
            if self._is_a_flag(column):
                key, meaning = (
                    "split_column",
                    f"its flag marks the {SPLITS[flags.split_of(self._names[column]) or 0]} split",
                )
            choices = [
                Choice(key, self._setting(column), meaning),
                Choice("split_column", "false", SPLIT_ANEW),
            ]
            raise Ambiguous(
                f"{self.describe(column)} may be a split, but does not say train or test", choices
            )
        return found

    def labels(self, taken: Collection[int], *, guess: bool = True) -> list[int]:
        if given := self.given("label_column"):
            if used := sorted({*given} & {*taken}):
                described = self.describe(used[0])
                raise FileFault(f"data.label_column: {described} is already used for something else")
            return given
        found = [column for column in self._named(recognise.LABEL_NAMES) if column not in taken]
        if found or not guess:
            return self._only(found, "label_column")
        free = [column for column in self._free(taken) if self._may_be_labels(column)]
        # Among a few rows, even labels can be all different.
        may_be_ids = len(free) > 1 or len(self._cells[0]) >= 20
        found = [column for column in free if not (may_be_ids and self._is_unique(column))]
        if len(found) >= _FEWEST_FLAGS and self._where(recognise.are_flags, found) == found:
            return found
        found = self._varying(found) if free[1:] else found
        amounts = self._where(recognise.are_amounts, [*filter(self._is_unique, free)])
        if not found:  # Alone, whole numbers that all differ are likely to be ids.
            amounts = self._where(recognise.are_measurements, amounts) or [
                column for column in amounts if not self._has_whole_numbers(column)
            ]
        return self._only(
            sorted({*found, *(amounts if self._heeds_hints or not found else ())}), "label_column"
        )

    def ids(self, taken: Collection[int]) -> list[int]:
        if given := self.given("id_column"):
            return given
        free = self._free(taken)
        named = [*self._named({"id"}), *self._named(recognise.ID_NAMES), *filter(self._ends_in_id, free)]
        unnamed = [
            c for c in free if not self._plain[c] and self._is_unique(c) and not self._has_whole_numbers(c)
        ]
        unnamed = [column for column in unnamed if not recognise.are_measurements(self._cells[column])]
        return self._varying(list(filter({*free}.__contains__, named + unnamed)))[:1]

    def may_be_ids(self, column: int) -> bool:
        is_label = recognise.are_flags(self._cells[column]) or self._plain[column] in recognise.LABEL_NAMES
        return not is_label and not self._has_split_words(column)

    def labels_by_position(self, sequence: int) -> list[int]:
        """These columns have a mark for each letter of the sequence."""
        sequences = self._cells[sequence]
        return self._where(
            lambda labels: recognise.are_per_position(labels, sequences), self._free([sequence])
        )

    def _refuse_intervals(self, likely: list[int]) -> None:
        """The name of an interval, such as GATA, may look like a short sequence."""
        has_sequences = any(recognise.is_surely_sequence(cell) for c in likely for cell in self._cells[c])
        is_bed = not (has_sequences or self._where(recognise.might_be_sequences, likely) or 0 in likely)
        if is_bed and other_kinds.are_intervals(self._cells):
            raise FileFault(
                "holds intervals of a genome, as BED does, and no sequences; get those with bedtools getfasta"
            )

    def _varying(self, columns: list[int]) -> list[int]:
        """A file may be sorted, so a column that is constant at first is read on until it changes."""
        if len(self._table.sample) < 2:
            return columns
        same = {column: cells[0] for column in columns if len(set(cells := self._cells[column])) == 1}
        for chunk in self._table.read(read := [*same]) if same else ():
            for column, found in zip(read, chunk.columns, strict=True):
                if any(text.strip() != same.get(column) for text in distinct(found)[0]):
                    same.pop(column, None)
            if not same:
                break
        return [column for column in columns if column not in same]

    def _find(self, key: str, value: str | int) -> int:
        if isinstance(value, str):
            exact = self._by_name.get(value)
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
        return not (is_id or _INDEX_NAME.fullmatch(name) or name in _NEVER_LABELS or name in _SPLIT_FLAGS)

    def _has_split_words(self, column: int) -> bool:
        is_named = self._plain[column] in recognise.SPLIT_NAMES
        return recognise.are_split_words(self._cells[column], among_others=is_named)

    def _hints_at_a_split(self, column: int) -> bool:
        words = set(self._cells[column])
        is_named = self._plain[column] in recognise.SPLIT_NAMES | _SPLIT_FLAGS or self._is_a_flag(column)
        return is_named or (len(words) <= _MOST_FOLDS and any(map(recognise.mentions_a_split, words)))

    def _is_a_flag(self, column: int) -> bool:
        return flags.split_of(self._names[column]) is not None and recognise.are_flags(self._cells[column])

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

    def _setting(self, column: int) -> str | int:
        """It names the column in a way that `--set` cannot take for anything else."""
        name = self._names[column]
        is_safe = re.fullmatch(r"(?!true$|false$|nan$|inf$)[^\W\d][\w .-]*", name) and name == name.strip()
        return name if is_safe and len(self._by_name[name]) == 1 else column + 1

    def _only(self, found: list[int], key: str) -> list[int]:
        if len(found) > 1:
            what = key.removesuffix("_column")
            advice = f"set data.{key} to a name or number{_AS_A_LIST.get(what, '')}"
            choices = [
                Choice(key, self._setting(c), listed([*dict.fromkeys(self._cells[c])], 3)) for c in found[:8]
            ]
            raise Ambiguous(f"the {what}s could be in {self._listed(found)}; {advice}", choices)
        return found
