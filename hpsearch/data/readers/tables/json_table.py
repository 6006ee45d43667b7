"""In JSON, each item is a record, as an object, an array or a lone string."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from hpsearch.data.readers.faults import FileFault
from hpsearch.data.readers.files import CHUNK_BYTES, MAX_LINE, DataFile
from hpsearch.data.readers.json_stream import numbered_items
from hpsearch.data.readers.table import SAMPLE_CELL, SAMPLE_ROWS, Chunk, Table, chunked, list_as_cell
from hpsearch.data_options import ReadOptions

_START = re.compile(rb'(?:(?://|#|```).*\n)*\s*(?:\[\s*[\[{"\]]|\{\s*["}])')
_AS_TYPED = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None)


def is_json(opening: bytes) -> bool:
    return _START.match(opening) is not None


def open_json(file: DataFile, options: ReadOptions) -> Table:
    first = _sample(file)
    if not any(first):
        raise FileFault("is empty")
    keys = list(dict.fromkeys(chain.from_iterable(first)))

    def read(columns: Sequence[int]) -> Iterator[Chunk]:
        chosen = [keys[column] for column in columns]
        rows = ((line, [_text(item.get(key), key, line) for key in chosen]) for line, item in _records(file))
        return chunked(rows, range(len(columns)), "line")

    names = None if all(isinstance(key, int) for key in keys) else list(map(str, keys))
    return Table("JSON", names, [[record.get(key, "") for key in keys] for record in first], read)


def _sample(file: DataFile) -> list[dict[Any, str]]:
    sample, size = [], 0
    for _, record in islice(_records(file), SAMPLE_ROWS):
        texts = {key: str(value or "") for key, value in record.items()}
        sample.append({key: text[:SAMPLE_CELL] for key, text in texts.items()})
        if (size := size + sum(map(len, texts.values()))) > CHUNK_BYTES:
            break
    return sample


def _records(file: DataFile) -> Iterator[tuple[int, dict[Any, Any]]]:
    for line, item in numbered_items(file, _AS_TYPED, MAX_LINE):
        if not isinstance(item, dict):
            item = dict(enumerate(item if isinstance(item, list) else [item]))
        if item and not any(value is None or isinstance(value, str) for value in item.values()):
            hint = "write an array of records or one per line; in pandas, to_json(orient='records')"
            raise FileFault(f"this item is not one record; {hint}", f"line {line}")
        yield line, item


def _text(value: object, key: object, line: int) -> str:
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        return list_as_cell(value)
    if isinstance(value, list | dict):
        raise FileFault(f"{key!r} should be a text, a number or a list of those", f"line {line}")
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)
