"""Parquet is read a few megabytes at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from hpsearch.data.readers import cells
from hpsearch.data.readers.faults import FileFault
from hpsearch.data.readers.files import CHUNK_BYTES, DataFile
from hpsearch.data.readers.table import (
    CHUNK_ROWS,
    SAMPLE_CELL,
    SAMPLE_ROWS,
    Chunk,
    Table,
    list_as_cell,
    numbered,
)
from hpsearch.data_options import ReadOptions

_TEXT_TYPES = {pa.string(), pa.large_string(), pa.string_view(), pa.binary(), cells.CELLS, pa.binary_view()}
# A date beyond the year 9999, an unknown time zone, or text that is not UTF-8 raises one of these.
_ODD_VALUES = (ValueError, OverflowError, KeyError, ImportError, pa.ArrowNotImplementedError)


def is_parquet(first_bytes: bytes) -> bool:
    return first_bytes.startswith(b"PAR1") and b"\x15" in first_bytes[:16]


def open_parquet(file: DataFile, options: ReadOptions) -> Table:
    import pyarrow.parquet as pq

    with _refusing_damage():
        parquet = pq.ParquetFile(file.seekable(), buffer_size=2**20, pre_buffer=False)
        names, total = parquet.schema_arrow.names, parquet.metadata.num_rows
        if not total:
            raise FileFault("is empty")
        size = sum(parquet.metadata.row_group(g).total_byte_size for g in range(parquet.num_row_groups))
        rows = min(max(1, CHUNK_BYTES * total // max(1, size)), CHUNK_ROWS)
        first = next(parquet.iter_batches(min(rows, SAMPLE_ROWS), use_threads=False))
    sample = list(map(_sampled, first.columns))

    def read(columns: Sequence[int]) -> Iterator[Chunk]:
        chosen, done = [names[column] for column in columns], 0
        with _refusing_damage():
            for batch in parquet.iter_batches(rows, columns=chosen, use_threads=False):
                if len(batch):
                    locate = numbered("row", range(done + 1, done + 1 + len(batch)))
                    yield Chunk([_as_cells(batch[name], name) for name in chosen], locate)
                done += len(batch)
                file.report_progress(done, total)

    return Table("Parquet", names, [list(row) for row in zip(*sample, strict=True)], read)


def _sampled(column: pa.Array) -> list[str]:
    """A column that Python cannot hold is sampled as empty, since it need not be one that we use."""
    try:
        return [_text(value)[:SAMPLE_CELL] for value in column.to_pylist()]
    except _ODD_VALUES:
        return [""] * len(column)


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise FileFault(f"is a damaged or incomplete Parquet file: {str(error).splitlines()[0]}") from None


def _as_cells(column: pa.Array, name: str) -> pa.Array:
    is_list = hasattr(column.type, "value_field") and not pa.types.is_nested(column.type.value_type)
    if pa.types.is_nested(column.type) and not is_list:
        raise FileFault(f"column {name!r} should hold texts, numbers or lists of those, not {column.type}")
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type in _TEXT_TYPES:
        return pc.fill_null(column.cast(cells.CELLS), cells.EMPTY)
    try:
        return cells.from_text([_text(value) for value in column.to_pylist()])
    except _ODD_VALUES as error:
        raise FileFault(f"column {name!r} has a value that cannot be read: {error}") from None


def _text(value: object) -> str:
    if value is None or value != value:  # pandas writes a missing number as NaN.
        return ""
    if isinstance(value, list):
        return list_as_cell(_text(item) or None for item in value)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
