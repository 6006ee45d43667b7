"""Readers, the memory-mapped store, and splits.

Importing this package and loading cached data need only numpy. Parsers are imported when a file is new.
"""

from hpsearch.data.alphabet import Alphabet
from hpsearch.data.dataset import SequenceData, load
from hpsearch.data.rows import Rows, RowWriter
from hpsearch.data.split import Split

__all__ = ["Alphabet", "RowWriter", "Rows", "SequenceData", "Split", "load"]
