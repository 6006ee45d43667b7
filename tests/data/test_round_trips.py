"""What is written can be read, wherever the chunks of the stream happen to end."""

import csv
import io
import json
import tempfile
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpsearch.data import json_items
from hpsearch.errors import InputError
from tests.data.samples import Desk, Pairs

quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)
sequences = st.text("ACGT", min_size=8, max_size=40)
words = st.text('ab01é中,;|"# >@+', min_size=1, max_size=6).map(lambda word: f"k{word}z")
records = st.lists(st.tuples(sequences, words), min_size=1, max_size=12)
chunk_sizes = st.integers(1, 200)
line_ends = st.sampled_from(["\n", "\r\n", "\r"])
encodings = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


@contextmanager
def chunks_of(size: int) -> Iterator[Desk]:
    with (
        tempfile.TemporaryDirectory() as folder,
        patch("hpsearch.data.readers.files.CHUNK_BYTES", size),
        patch("hpsearch.data.ingest.letters._SLICE", size),
        patch("os.fsync"),
    ):
        yield Desk(Path(folder))


@quick
@given(
    records, st.sampled_from(",;\t|"), st.booleans(), st.integers(5, 50), line_ends, encodings, chunk_sizes
)
def test_csv(
    pairs: Pairs, separator: str, quote: bool, wrap: int, end: str, encoding: str, size: int
) -> None:
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if quote else csv.QUOTE_MINIMAL
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerows([("label", "sequence"), *((label, textwrap.fill(s, wrap)) for s, label in pairs)])
    with chunks_of(size) as desk:
        assert desk.read(text.getvalue().replace("\n", end).encode(encoding)) == pairs
        line = text.getvalue().count("\n") + 1
        with pytest.raises(InputError, match=f"line {line}: '7'"):
            desk.read(f"{text.getvalue()}x{separator}AC7\n".replace("\n", end).encode(encoding))


@quick
@given(records, st.integers(1, 50), line_ends, encodings, chunk_sizes)
def test_fasta(pairs: Pairs, wrap: int, end: str, encoding: str, size: int) -> None:
    text = "".join(f">r {label}\n{textwrap.fill(sequence, wrap)}\n" for sequence, label in pairs)
    with chunks_of(size) as desk:
        assert desk.read(text.replace("\n", end).encode(encoding), label_pattern=" (.*)") == pairs
        line = text.count("\n") + 3
        with pytest.raises(InputError, match=f"line {line}: '7'"):
            desk.read(f"{text}>x\nACGT\nAC7\n")


@quick
@given(records, st.integers(1, 50), st.sampled_from("I@+>"), line_ends, chunk_sizes)
def test_fastq(pairs: Pairs, wrap: int, quality: str, end: str, size: int) -> None:
    text = "".join(
        f"@r {label}\n{textwrap.fill(s, wrap)}\n+\n{textwrap.fill(quality * len(s), wrap)}\n"
        for s, label in pairs
    )
    with chunks_of(size) as desk:
        assert desk.read(text.replace("\n", end), label_pattern=" (.*)") == pairs
        line = text.count("\n") + 2
        with pytest.raises(InputError, match=f"line {line}: '7'"):
            desk.read(f"{text}@x\nAC7\n+\nIII\n")


@quick
@given(st.lists(json_values, min_size=2, max_size=6), st.sampled_from([None, 1]), chunk_sizes)
def test_json(items: list[object], indent: int | None, size: int) -> None:
    with chunks_of(size) as desk:
        assert list(json_items(desk.write(json.dumps(items, indent=indent)))) == items
        assert list(json_items(desk.write("\n".join(map(json.dumps, items))))) == items
        wrapped = [{"item": item} for item in items]  # objects are not looked ahead at, as arrays are
        assert list(json_items(desk.write("\n".join(map(json.dumps, wrapped))))) == wrapped
