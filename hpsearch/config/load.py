"""A study file and its `--set` overrides become a checked `StudyConfig`."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from hpsearch.config.references import file_of
from hpsearch.config.study import StudyConfig
from hpsearch.errors import InputError, nearest
from hpsearch.util.text import encoding_of, text_before

_DATA_SUFFIXES = (
    ".gz .bgz .bz2 .xz .zst .zip .csv .tsv .txt .fasta .fa .fna .faa .fastq .fq .json .jsonl .parquet .xlsx"
)
_LARGEST_FILE = 2**20
_DEEPEST = 100
_TOO_DEEP = f"lists and tables may be nested at most {_DEEPEST} deep"


def read_study(path: Path, overrides: Mapping[str, Any] | None = None) -> StudyConfig:
    """Any file but a `.toml` one is taken for data, and gets the default study."""
    path = path.expanduser()
    if not path.is_file():
        raise InputError(f"{path}: " + ("is a folder, not a file" if path.is_dir() else "no such file"))
    if path.suffix.lower() == ".toml":
        table = _read_toml(path)
    else:
        table = {"name": _bare_name(path), "data": {"train": path.name}}
    try:
        return make_config(table, path.absolute().parent, overrides)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def make_config(
    table: Mapping[str, Any], folder: Path, overrides: Mapping[str, Any] | None = None
) -> StudyConfig:
    """Relative paths in the table start from `folder`."""
    merged = dict(table)
    for key, value in (overrides or {}).items():
        merged = _with(merged, key.split(".", _DEEPEST), _from_here(key, value))
    _refuse_deep(merged)
    try:
        config = StudyConfig.model_validate(merged).located(folder)
    except ValidationError as error:
        # A misspelt key also makes the right one missing; the misspelling is the cause.
        first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise InputError(_explain(first)) from None
    files = {f"data.{key}": path for key, path in config.data.files().items()} if config.data else {}
    files |= {key: file for key, reference in config.references.items() if (file := file_of(reference))}
    files |= {"command_folder": config.command_folder} if config.command_folder else {}
    for key, path in files.items():
        if not path.exists():
            raise InputError(f"{key}: no such file: {path}")
    return config


def parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    """In `--set KEY=VALUE`, a value is TOML or else plain text, and an unknown bare key is a parameter."""
    overrides = {}
    for setting in settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not key or not equals:
            raise InputError(f"--set {setting}: write it as KEY=VALUE, like params.epochs=5")
        if "." not in key and key not in StudyConfig.model_fields:
            key = f"params.{key}"
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except RecursionError:
            raise InputError(f"--set {key}: {_TOO_DEEP}") from None
        except ValueError:
            value = text
        overrides[key] = text if key == "name" and not isinstance(value, str) else value
    return overrides


def _refuse_deep(value: Any, depth: int = 0) -> None:
    if depth > _DEEPEST:
        raise InputError(_TOO_DEEP)
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            _refuse_deep(item, depth + 1)


def _from_here(key: str, value: Any) -> Any:
    """A path on the command line means what it does in the shell, if such a file exists."""
    names_file = key in ("data.train", "data.validation", "data.test", "data.labels", "command_folder")
    return Path(value).absolute() if names_file and isinstance(value, str) and Path(value).exists() else value


def _with(table: Any, keys: list[str], value: Any) -> dict[str, Any]:
    copy = dict(table) if isinstance(table, Mapping) else {}
    copy[keys[0]] = _with(copy.get(keys[0]), keys[1:], value) if keys[1:] else value
    return copy


def _bare_name(path: Path) -> str:
    while path.suffix.lower() in _DATA_SUFFIXES.split():
        path = path.with_suffix("")
    return path.name


def _read_toml(path: Path) -> dict[str, Any]:
    text = _read_text(path)
    try:
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(text)
        return tomllib.loads(text.replace("\xa0", " "))  # Text from a web page has no-break spaces.
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    except ValueError as error:  # A number of thousands of digits raises this too.
        hint = "; use straight quotes" if any(quote in text for quote in "\u201c\u201d\u2018\u2019") else ""
        raise InputError(f"{path}: not valid TOML: {error}{hint}") from None


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path}: a study file may be at most 1 MB")
        encoding = encoding_of(path.read_bytes())
        text = path.read_text(encoding)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError as error:
        line = len(re.split(r"\r\n?|\n", text_before(error)))
        raise InputError(f"{path}, line {line}: is not {encoding.upper()} text; save it as UTF-8") from None
    if "\0" in text.partition("\n")[0]:
        raise InputError(f"{path}, line 1: has zero bytes, as UTF-16 does; save it as UTF-8")
    return text.removeprefix("\ufeff").rstrip("\x1a")


def _explain(error: ErrorDetails) -> str:
    keys = [str(key) for key in error["loc"]]
    where = ".".join(keys)
    match error["type"]:
        case "extra_forbidden":
            if len(keys) > 1 and keys[-1] in StudyConfig.model_fields:
                return f"{where}: unknown key; {keys[-1]} belongs at the top, before any [table]"
            return f"{where}: unknown key; {nearest(keys[-1], _keys_of(keys[:-1]))}"
        case "missing":
            return f"{where} is missing"
        case "value_error":
            return (f"{where}: " if where else "") + str(error["ctx"]["error"])
        case "model_type" | "dict_type":
            return f"{where}: must be a table, like [{where}]"
    return f"{where}: {error['msg'].removeprefix('Input ')}, not {error['input']!r}"


def _keys_of(tables: list[str]) -> list[str]:
    model: type[BaseModel] = StudyConfig
    for table in tables:
        annotation = model.model_fields[table].annotation if table in model.model_fields else None
        for option in (annotation, *get_args(annotation)):
            if isinstance(option, type) and issubclass(option, BaseModel):
                model = option
    return list(model.model_fields)
