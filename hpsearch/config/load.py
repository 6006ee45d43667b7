"""A study file and its `--set` overrides become a checked `StudyConfig`."""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from hpsearch.config import sweep_file
from hpsearch.config.references import file_of
from hpsearch.config.space import Range
from hpsearch.config.study import StudyConfig
from hpsearch.errors import InputError, nearest
from hpsearch.util.text import encoding_of, text_before

Model = TypeVar("Model", bound=BaseModel)
_DATA_SUFFIXES = (
    ".gz .bgz .bz2 .xz .zst .zip .csv .tsv .txt .fasta .fa .fna .faa .fastq .fq .json .jsonl .parquet .xlsx"
)
_LARGEST_FILE = 2**20
_DEEPEST = 100
_TOO_DEEP = f"lists and tables may be nested at most {_DEEPEST} deep"
_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LONG_KEY = re.compile(rf"(?<![\w\\-])(?:{_PART}[ \t]*+\.[ \t]*+){{{_DEEPEST + 1}}}")


def read_study(path: Path, overrides: Mapping[str, Any] | None = None) -> StudyConfig:
    """A file that is neither TOML nor a YAML sweep is taken for data, and gets the default study."""
    path = path.expanduser()
    if not path.is_file():
        raise InputError(f"{path}: " + ("is a folder, not a file" if path.is_dir() else "no such file"))
    if path.suffix.lower() == ".toml":
        table = _read_toml(path)
    elif path.suffix.lower() in sweep_file.SUFFIXES:
        table = _read_sweep(path)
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
    merged = _with_dotted_names(table)
    for key, value in (overrides or {}).items():
        merged = _with(merged, _keys_in(key, merged.get("params")), _from_here(key, value))
    config = _validated(StudyConfig, _with_dotted_names(merged)).located(folder)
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
            value = _parsed(f"value = {text}")["value"]
        except RecursionError:
            raise InputError(f"--set {key}: {_TOO_DEEP}") from None
        except ValueError:
            value = text
        overrides[key] = text if key == "name" and not isinstance(value, str) else value
    return overrides


def _validated(model: type[Model], table: Mapping[str, Any]) -> Model:
    try:
        return model.model_validate(table)
    except ValidationError as error:
        # A misspelt key also makes the right one missing; the misspelling is the cause.
        first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise InputError(_explain(first, model)) from None


def _with_dotted_names(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads `optim.lr = 1` as a table in a table. Of parameters, any table but a range is a prefix."""
    _refuse_deep(table)
    changed = dict(table)
    if isinstance(params := table.get("params"), Mapping):
        changed["params"] = _flat(params, _is_meant_as_a_range)
        if isinstance(starts := table.get("start"), list) and all(isinstance(one, Mapping) for one in starts):
            prefixes = tuple(changed["params"])
            changed["start"] = [
                _flat(one, lambda name, _: not any(known.startswith(f"{name}.") for known in prefixes))
                for one in starts
            ]
    return changed


def _is_meant_as_a_range(_: str, table: Mapping[str, Any]) -> bool:
    return bool(table.keys() & {"low", "high"}) or table.keys() >= {"min", "max"}


def _flat(
    table: Mapping[str, Any], is_whole: Callable[[str, Mapping[str, Any]], bool], prefix: str = ""
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in table.items():
        is_prefix = isinstance(value, Mapping) and value and not is_whole(f"{prefix}{key}", value)
        more = _flat(value, is_whole, f"{prefix}{key}.") if is_prefix else {f"{prefix}{key}": value}
        for name in more.keys() & found.keys():
            raise InputError(f"{name} is given twice")
        found |= more
    return found


def _keys_in(key: str, params: Any) -> list[str]:
    """Split a key at its dots, but not within the name of a parameter."""
    if not key.startswith("params."):
        return key.split(".", _DEEPEST)
    name, _, last = (whole := key.removeprefix("params.")).rpartition(".")
    is_known = isinstance(params, Mapping) and whole in params
    return (
        ["params", name, last] if name and last in Range.model_fields and not is_known else ["params", whole]
    )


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


def _parsed(text: str) -> dict[str, Any]:
    if _LONG_KEY.search(text):  # tomllib's time would grow with the square of its parts.
        raise RecursionError
    return tomllib.loads(text)


def _read_toml(path: Path) -> dict[str, Any]:
    text = _read_text(path)
    try:
        with suppress(tomllib.TOMLDecodeError):
            return _parsed(text)
        return _parsed(text.replace("\xa0", " "))  # Text from a web page has no-break spaces.
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    except ValueError as error:  # A number of thousands of digits raises this too.
        hint = "; use straight quotes" if any(quote in text for quote in "\u201c\u201d\u2018\u2019") else ""
        raise InputError(f"{path}: not valid TOML: {error}{hint}") from None


def _read_sweep(path: Path) -> dict[str, Any]:
    text = _read_text(path)
    try:
        _refuse_deep(table := sweep_file.parse(text.replace("\xa0", " ")))
        return _validated(sweep_file.SweepFile, table).as_study(path.stem)
    except (InputError, RecursionError) as error:
        raise InputError(f"{path}: {error if isinstance(error, InputError) else _TOO_DEEP}") from None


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


def _explain(error: ErrorDetails, model: type[BaseModel]) -> str:
    keys = [str(key) for key in error["loc"]]
    where = ".".join(keys)
    match error["type"]:
        case "extra_forbidden" if model is not StudyConfig:
            return f"{where}: this key is not supported"
        case "extra_forbidden":
            if len(keys) > 1 and keys[-1] in StudyConfig.model_fields:
                return f"{where}: unknown key; {keys[-1]} belongs at the top, before any [table]"
            return f"{where}: unknown key; {nearest(keys[-1], _keys_of(keys[:-1]))}"
        case "missing":
            return f"{where} is missing"
        case "value_error":
            return (f"{where}: " if where else "") + str(error["ctx"]["error"])
        case "model_type" | "dict_type":
            return f"{where}: must be a table" + (f", like [{where}]" if model is StudyConfig else " of keys")
    return f"{where}: {error['msg'].removeprefix('Input ')}, not {error['input']!r}"


def _keys_of(tables: list[str]) -> list[str]:
    model: type[BaseModel] = StudyConfig
    for table in tables:
        annotation = model.model_fields[table].annotation if table in model.model_fields else None
        for option in (annotation, *get_args(annotation)):
            if isinstance(option, type) and issubclass(option, BaseModel):
                model = option
    return list(model.model_fields)
