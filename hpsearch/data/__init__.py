"""Readers, the memory-mapped store, and splits.

Importing this package and loading cached data need only numpy. Parsers are imported when a file is new.
"""

from hpsearch.data.alphabet import Alphabet
from hpsearch.data.dataset import SequenceData, load
from hpsearch.data.readers.json_stream import json_items
from hpsearch.data.records import Records, open_records
from hpsearch.data.rows import Rows, RowWriter
from hpsearch.data.split import Split

__all__ = [
    "Alphabet",
    "Records",
    "RowWriter",
    "Rows",
    "SequenceData",
    "Split",
    "json_items",
    "load",
    "open_records",
]
