"""This package reads data files into memory-mapped stores, and splits them.

Loading cached data needs only NumPy, since the parsers are imported when a file is new.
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
