"""These readers take formats in which a record is a row of columns. They are asked in this order."""

from hpsearch.data.readers.table import Reader
from hpsearch.data.readers.tables import delimited, json_table, parquet, xlsx

BINARY_READERS = (
    Reader("Parquet", parquet.is_parquet, parquet.open_parquet),
    Reader("xlsx", xlsx.is_xlsx, xlsx.open_xlsx),
)
TEXT_READERS = (
    Reader("JSON", json_table.is_json, json_table.open_json),
    Reader("CSV", lambda _: True, delimited.open_delimited),  # Any other text is taken for a table.
)
