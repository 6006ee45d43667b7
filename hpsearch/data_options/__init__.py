"""These models check the study file's [data] table."""

import codecs
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, WrapValidator, model_validator
from pydantic_core import PydanticCustomError, ValidationError

from hpsearch.data_options.older_reading import without_rules

Count = Annotated[int, Field(ge=1, lt=2**63, strict=True)]


def _one_message(expected: str) -> WrapValidator:
    """A union would give an error for each of its members."""

    def validate(value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise PydanticCustomError("form", f"should be {expected}") from None

    return WrapValidator(validate)


def _regular_expression(pattern: str) -> str:
    try:
        groups = re.compile(pattern).groups
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    if groups > 1:
        raise ValueError("has more than one group in brackets; write the others as (?:...)")
    return pattern


def _text_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not a text encoding") from None
    return codecs.lookup(name).name


Pattern = Annotated[str, AfterValidator(_regular_expression)]
Column = Annotated[Count | str, _one_message("a column's name, or its number counted from 1")]
SequenceColumns = Annotated[
    Column | Annotated[list[Column], Field(min_length=1, max_length=2)],
    _one_message("a column's name, or its number counted from 1, or a list of two"),
]
LabelColumns = Annotated[
    Column | Annotated[list[Column], Field(min_length=1)],
    _one_message("a column's name, or its number counted from 1, or a list of those"),
]
SplitColumn = Annotated[
    Column | Literal[False], _one_message("a column's name, or its number counted from 1, or false")
]
SimilarShare = Annotated[
    Literal["auto", "off"] | Annotated[float, Field(gt=0, le=1, strict=True)],
    _one_message('"auto", "off", or a share above 0 and up to 1'),
]
Notation = Literal["k-mers", "annotations", "booleans", "apostrophes", "hints", "unlisted ids"]
TargetKind = Literal["class", "number", "multilabel"]
Source = Annotated[
    Path | Annotated[list[Path], Field(min_length=1)] | Annotated[dict[str, Path], Field(min_length=1)],
    _one_message('a path, a list of paths, or a table of class = "path"'),
]


def source_files(source: Source) -> list[tuple[Path, str | None]]:
    """A file comes with its class if the source has one file for each class."""
    if isinstance(source, dict):
        return [(path, label) for label, path in sorted(source.items())]
    return [(path, None) for path in (source if isinstance(source, list) else [source])]


class ReadOptions(BaseModel):
    """These keys decide how a file is parsed, so they are a part of its store's name."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    sequence_column: SequenceColumns | None = None
    label_column: LabelColumns | None = None
    id_column: Column | None = None
    group_column: Column | None = None
    split_column: SplitColumn | None = None
    label_pattern: Pattern | None = None
    group_pattern: Pattern | None = None
    split_pattern: Pattern | None = None
    labels: Path | None = None
    encoding: Annotated[str, AfterValidator(_text_encoding)] | None = None
    sheet: str | None = None
    as_written: tuple[Notation, ...] = ()

    def columns(self, key: str) -> list[str | int]:
        """The option `key` may name one column, several or none."""
        given = getattr(self, key)
        return given if isinstance(given, list) else [] if given in (None, False) else [given]

    def column_names(self) -> list[str]:
        keys = [key for key in ReadOptions.model_fields if key.endswith("_column")]
        return [name for key in keys for name in self.columns(key) if isinstance(name, str)]

    @property
    def is_pair(self) -> bool:
        return len(self.columns("sequence_column")) == 2

    @model_validator(mode="after")
    def _one_origin_each(self) -> Self:
        rivals = {"label_pattern": "labels", "group_pattern": "group_column", "split_pattern": "split_column"}
        for first, second in rivals.items():
            if getattr(self, first) is not None and getattr(self, second) not in (None, False):
                raise ValueError(f"set {first} or {second}, not both")
        return self


class DataOptions(ReadOptions):
    train: Source
    validation: Source | None = None
    test: Source | None = None
    target: Literal["auto", TargetKind] = "auto"
    alphabet: Literal["auto", "dna", "rna", "protein"] = "auto"
    similarity: SimilarShare = "auto"
    max_length: Annotated[Count, Field(lt=2**31)] | None = None  # Lengths are 32-bit integers.
    long_records: Literal["crop", "windows"] = "crop"
    max_validation: Count = 50_000
    class_weights: Literal["none", "balanced"] = "none"

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, table: Any) -> Any:
        return without_rules(table) if isinstance(table, dict) else table

    @model_validator(mode="after")
    def _can_be_cut(self) -> Self:
        if self.is_pair and self.max_length is not None:
            raise ValueError("max_length would cut off a pair's second sequence; shorten them in the file")
        if self.windows and self.max_length is None:
            raise ValueError('long_records = "windows" needs max_length, the length of a window')
        return self

    @property
    def windows(self) -> bool:
        return self.long_records == "windows"

    @property
    def similar_share(self) -> float:
        """Windows that overlap by half must count, and chance never gives this much."""
        return 0.4 if isinstance(self.similarity, str) else self.similarity

    def ungrouped(self) -> Self:
        """A file that we do not split need not have the groups or the split."""
        unsaid = dict.fromkeys(["group_column", "group_pattern", "split_pattern"])
        return self.model_copy(update=unsaid | {"split_column": False})

    def sources(self) -> dict[str, Source]:
        """Only the splits that are given as files have a source."""
        given = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: source for name, source in given.items() if source is not None}

    def with_paths(self, change: Callable[[Path], Path]) -> Self:
        def changed(value: Any) -> Any:
            if isinstance(value, dict):
                return {label: change(path) for label, path in value.items()}
            if isinstance(value, list):
                return list(map(changed, value))
            return change(value) if isinstance(value, Path) else value

        return self.model_copy(update={key: changed(value) for key, value in self})

    def located(self, folder: Path) -> Self:
        """Every path becomes absolute, and a relative one starts from `folder`."""
        # Unlike Path.expanduser, this leaves a name like ~draft.csv alone.
        return self.with_paths(lambda path: folder / os.path.expanduser(path))  # noqa: PTH111

    def files(self) -> dict[str, Path]:
        """Each file that is read is listed under the key that names it."""
        found = {"labels": self.labels} if self.labels else {}
        for name, source in self.sources().items():
            for index, (path, label) in enumerate(source_files(source)):
                found[name if isinstance(source, Path) else f"{name}.{label or index}"] = path
        return found
