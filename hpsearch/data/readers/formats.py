"""Telling a file's format from its content."""

from collections.abc import Collection

from hpsearch.data.readers.delimited import open_delimited
from hpsearch.data.readers.table import Table
from hpsearch.data.readers.text import DataFile


def open_table(file: DataFile, wanted: Collection[str], sheet: str | None) -> Table:
    return open_delimited(file, wanted)
