"""A file's content says which reader opens it."""

import re

from hpsearch.data.readers import sequences, tables
from hpsearch.data.readers.faults import FileFault
from hpsearch.data.readers.files import ENCODING_ADVICE, DataFile
from hpsearch.data.readers.table import Table
from hpsearch.data_options import ReadOptions

_TEXT_READERS = (*sequences.READERS, *tables.TEXT_READERS)
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "is an old (.xls) or password-protected workbook; save it as xlsx or CSV",
    b"BAM\1": "is a BAM file; convert it with samtools fastq",
    b"@HD\t": "is a SAM file; convert it with samtools fastq",
    b"@SQ\t": "is a SAM file; convert it with samtools fastq",
    b"LOCUS  ": "is a GenBank file; save it as FASTA",
    b"version https://git-lfs": "is a Git LFS pointer, not the data; run git lfs pull",
}
# NCBI's FASTA headers hold the byte 1. Zero bytes are also how UTF-16 looks when it is read as UTF-8.
_NOT_TEXT = re.compile(r"\A[^\n]{0,200}(\0\0|\0.\0)|^(?!>).*[\1-\6]", re.MULTILINE)


def open_table(file: DataFile, options: ReadOptions) -> Table:
    for reader in tables.BINARY_READERS:
        if reader.recognises(file.first_bytes):
            return reader.open(file, options)
    for start, cause in _UNSUPPORTED.items():
        if file.first_bytes.startswith(start):
            raise FileFault(cause)
    _refuse_binary(file)
    if not file.opening.strip():
        raise FileFault("is empty")
    return next(reader for reader in _TEXT_READERS if reader.recognises(file.opening)).open(file, options)


def _refuse_binary(file: DataFile) -> None:
    text = re.sub(r"\r\n?", "\n", file.first_bytes.decode(file.encoding, "ignore").lstrip("\ufeff"))
    if found := _NOT_TEXT.search(text):
        *others, last = sorted(reader.format for reader in (*tables.BINARY_READERS, *_TEXT_READERS))
        cause = f"is not {', '.join(others)} or {last}; if it is text, {ENCODING_ADVICE.format('utf-16-le')}"
        line = text.count("\n", 0, found.end()) + 1
        raise FileFault(cause, f"line {line}")
