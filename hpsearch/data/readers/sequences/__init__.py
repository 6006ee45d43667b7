"""These readers take formats in which a record is a header and a sequence. They are asked in this order."""

from hpsearch.data.readers.sequences import fasta, fastq
from hpsearch.data.readers.table import Reader

READERS = (
    Reader("FASTQ", fastq.is_fastq, fastq.open_fastq),
    Reader("FASTA", fasta.is_fasta, fasta.open_fasta),
)
