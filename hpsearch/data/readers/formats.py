"""Telling a file's format from its content."""

import re
from collections.abc import Collection

from hpsearch.data.readers.faults import Misread
from hpsearch.data.readers.files import DataFile
from hpsearch.data.readers.sequences.fasta import is_fasta, open_fasta
from hpsearch.data.readers.sequences.fastq import is_fastq, open_fastq
from hpsearch.data.readers.table import Table
from hpsearch.data.readers.tables.delimited import open_delimited
from hpsearch.data.readers.tables.json_table import is_json, open_json

_SUPPORTED = "CSV, TSV, FASTA, FASTQ, JSON, Parquet or xlsx"
_BINARY = re.compile(rb"\A[^\n]{0,200}\0\0|[\1-\6]")
_MERGED_HEADER = re.compile(rb"(?m)^>.*\x01.*")
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "is an old (.xls) or password-protected workbook; save it as xlsx or CSV",
    b"BAM\1": "is a BAM file; convert it with samtools fastq",
    b"@HD\t": "is a SAM file; convert it with samtools fastq",
    b"@SQ\t": "is a SAM file; convert it with samtools fastq",
    b"LOCUS  ": "is a GenBank file; save it as FASTA",
    b"version https://git-lfs": "is a Git LFS pointer, not the data; run git lfs pull",
}


def open_table(file: DataFile, wanted: Collection[str], sheet: str | None) -> Table:
    """`wanted` has the column names that the user gave, which help to find the header."""
    if file.start.startswith(b"PAR1") and b"\x15" in file.start[:16]:
        from hpsearch.data.readers.tables.parquet import open_parquet

        return open_parquet(file)
    if file.start.startswith(b"PK\3\4"):
        from hpsearch.data.readers.tables.xlsx import open_xlsx

        return open_xlsx(file, wanted, sheet)
    for start, cause in _UNSUPPORTED.items():
        if file.start.startswith(start):
            raise Misread(cause)
    start = file.opening()
    if not start.strip():
        raise Misread("is empty")
    if _BINARY.search(_MERGED_HEADER.sub(b">", start[:4096])):
        raise Misread(f"is not {_SUPPORTED}")
    if is_json(start):
        return open_json(file)
    if is_fastq(start):
        return open_fastq(file)
    return open_fasta(file) if is_fasta(start) else open_delimited(file, wanted)
