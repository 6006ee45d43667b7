import bz2
import gzip
import lzma
from collections.abc import Callable

import pandas as pd
import pyarrow as pa
import pytest

from hpsearch.errors import InputError
from tests.data.samples import Desk, as_csv, lines, reads

READS = reads(24)
CLEAN = as_csv(READS)
FRAME = pd.DataFrame(READS, columns=["sequence", "label"])

FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "space after comma": CLEAN.replace(",", ", "),
    "space around quotes": lines(' "{s}" , "{l}" ', READS),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "no header": lines("{s},{l}", READS),
    "no header, label first": lines("{l}\t{s}", READS),
    "no header, with ids": lines("r{n},{s},{l}", READS),
    "newline inside quotes": lines('"{s}\n",{l}', READS),
    "unfamiliar header": "Sequenz;Klasse\n" + lines("{s};{l}", READS),
    "header that could be bases": "tag,kind\n" + lines("{s},{l}", READS),
    "no header, ids from FASTA": lines(">r{n},{s},{l}", READS),
    "no header, padded with tabs": lines("{l},  r{n},\t\t{s}", READS),
    "title rows of key and value": "Made by,Ann\nChecked by,Ann\nType,DNA\n\n" + CLEAN,
    "title rows and an unfamiliar header": "Name,trial\n\nSequenz,Klasse\n" + lines("{s},{l}", READS),
    "header of one letter each": "x,y\n" + lines("{s},{l}", READS),
    "other order and case": " LABEL ,Sequence\n" + lines("{l},{s}", READS),
    "header as a comment": "#id\tsequence\tlabel\n" + lines("{n}\t{s}\t{l}", READS),
    "title rows": 'Reads of 5" plates, May\n\n' + CLEAN,
    "title rows, padded": "Sequences,\n,\n" + CLEAN,
    "title rows and no header": "My reads\n" + lines("{s},{l}", READS),
    "comments": "# made by a tool, v2\n" + CLEAN + "# the end\n",
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("pos\n", "pos\n\n,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": "sequence,label\n" + lines("{s},{l},", READS),
    "extra columns": "gc,sequence,note,label\n" + lines('0.{n},{s},"a, ""b""",{l}', READS),
    "stray quotes": "sequence,label,note\n" + lines('{s},{l},5" plate', READS),
    "decimal commas": "sequence;gc;label\n" + lines("{s};0,{n};{l}", READS),
    "files joined with cat": "\ufeff" + as_csv(READS[:9]) + "\ufeff" + as_csv(READS[9:]),
    "pandas": FRAME.to_csv(),
    "pandas, unnamed columns": pd.DataFrame(READS).to_csv(),
    "R write.csv": '"","sequence","label"\n' + lines('"{n}","{s}","{l}"', READS),
    "R write.table": '"sequence" "label"\n' + lines('"{n}" "{s}" "{l}"', READS),
    "invisible characters after labels": CLEAN.replace("pos\n", "pos\0\xa0\u200b\n", 2),
    "lower case": CLEAN.lower(),
    "gaps and spaces": as_csv([(f" {s[:9]}--{s[9:20]}\xa0. {s[20:]}\u200b", label) for s, label in READS]),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_file_reads_like_a_clean_one(desk: Desk, form: str) -> None:
    assert desk.read(FORMS[form]) == READS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_utf_8_and_marked_encodings_need_no_option(desk: Desk, encoding: str) -> None:
    pairs = reads(8, ["fièvre", "5\u2019 end"])
    assert desk.read(as_csv(pairs).encode(encoding)) == pairs


@pytest.mark.parametrize(
    ("encoding", "labels", "line"),
    [
        ("cp1252", ["tea", "café"], 3),
        ("cp1251", ["вирус", "ген"], 2),
        ("shift_jis", ["virus", "遺伝子"], 3),
        ("utf-16-le", ["a", "b"], 1),
        ("utf-16-be", ["病毒", "ген"], 1),
    ],
)
def test_any_other_encoding_must_be_named(desk: Desk, encoding: str, labels: list[str], line: int) -> None:
    content = as_csv(pairs := reads(8, labels)).encode(encoding)
    with pytest.raises(InputError, match=rf"data, line {line}: .*\[data\] encoding"):
        desk.read(content)
    assert desk.read(content, encoding=encoding) == pairs


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("size", [1, 7, 50])
@pytest.mark.parametrize(
    ("encoding", "bad"), [("utf-8", b"\xe9,a"), ("utf-8", b"\xc3"), ("utf-16", b"\0\xdc")]
)
def test_a_bad_byte_is_found_on_its_line_wherever_a_chunk_ends(
    desk: Desk, monkeypatch: pytest.MonkeyPatch, end: str, size: int, encoding: str, bad: bytes
) -> None:
    monkeypatch.setattr("hpsearch.data.readers.files.CHUNK_BYTES", size)
    with pytest.raises(InputError, match=f"line 6: is not {encoding.upper()} text"):
        desk.read(as_csv(reads(4, ["café", "thé"])).replace("\n", end).encode(encoding) + bad)


@pytest.mark.parametrize(("encoding", "shown"), [("utf-8-sig", None), ("utf-16",) * 2, ("utf-32",) * 2])
def test_a_byte_order_mark_overrules_the_option(desk: Desk, encoding: str, shown: str | None) -> None:
    pairs = reads(8, ["вирус", "ген"])
    store = desk.store(as_csv(pairs).encode(encoding), encoding="cp1251")
    assert (store.labels, store.files[0][1].layout.get("encoding")) == (["вирус", "ген"], shown)


def test_text_may_start_like_bzip2(desk: Desk) -> None:
    pairs = reads(8, ["BZhang", "Li"])
    assert desk.read(lines("{l},{s}", pairs)) == pairs


COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": gzip.compress,
    "gzip in blocks": lambda content: gzip.compress(content[:99]) + gzip.compress(content[99:]),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
    "pzstd": lambda content: b"P*M\x18\4\0\0\0\0\0\0\0" + pa.compress(content, "zstd", asbytes=True),
}


@pytest.mark.parametrize("name", COMPRESSORS)
def test_compression(desk: Desk, name: str) -> None:
    packed = COMPRESSORS[name](CLEAN.encode())
    assert desk.read(desk.write(packed, "misnamed.xz")) == READS
    with pytest.raises(InputError, match="damaged or cut short"):
        desk.read(packed[:-12])


@pytest.mark.parametrize("header", ["sequence,label\n", ""])
@pytest.mark.parametrize(
    "labels", [("NA", "007", "1.0", "1"), ("protein", "dna"), ("class", "label"), ("A", "C"), ("cat", "TATA")]
)
def test_labels_are_text(desk: Desk, header: str, labels: tuple[str, ...]) -> None:
    pairs = reads(12, labels)
    assert desk.read(header + lines("{s},{l}", pairs)) == pairs


@pytest.mark.parametrize("header", ["", "Peptidsequenz,Klasse\n", "AA,KIND\n", "SEQUENCE,LABEL\n"])
def test_short_peptides(desk: Desk, header: str) -> None:
    pairs = [
        ("SIINFEKL", "odd one"),
        ("GILGFVFTL", "binder"),
        ("NLVPMVATV", "other"),
        ("ELAGIGILT", "binder"),
    ]
    assert desk.read(header + lines("{s},{l}", pairs)) == pairs


def test_rows_without_a_sequence_or_label_are_kept_in_place_and_reported(desk: Desk) -> None:
    content = CLEAN + "\n,pos\nNA,neg\nACGT,\n"
    assert desk.read(content)[-3:] == [("", "pos"), ("", "neg"), ("ACGT", "")]
    assert list(desk.store(content).notes()) == [
        "data: skipped 2 records with no sequence, the first at line 27",
        "data: skipped 1 record with no label, at line 29",
    ]


def test_a_first_row_without_a_sequence_is_not_a_header(desk: Desk) -> None:
    assert desk.read(",pos\n" + lines("{s},{l}", READS)) == [("", "pos"), *READS]
    assert "above line 2 was taken for a title" in next(
        desk.store(",odd\n" + lines("{s},{l}", READS)).notes()
    )


def test_ids_are_not_taken_for_labels(desk: Desk) -> None:
    for content in "id,sequence,start\n" + lines("r{n},{s},1{n}", READS), lines("r{n},{s}", READS):
        store = desk.store(content)
        assert (store.labels, store.id(3)) == ([], "r3")


def test_options_settle_doubt(desk: Desk) -> None:
    content = "forward,back,family,site\n" + lines("ACGTACGTAA,{s},{l},{l}", READS)
    with pytest.raises(InputError, match=r"'forward', column 'back'; set data\.sequence_column"):
        desk.read(content)
    with pytest.raises(InputError, match=r"'family', column 'site'; set data\.label_column"):
        desk.read(content, sequence_column="Back")
    with pytest.raises(InputError, match="did you mean 'family'"):
        desk.read(content, sequence_column=2, label_column="famly")
    assert desk.read(content, sequence_column=2, label_column="family") == READS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "data: is empty"),
        ("sequence,label\n", "no records"),
        (CLEAN + "ACGT,pos,more\n", "data, line 26: has 3 cells"),
        (CLEAN + '"ACGT,pos\nACGT,neg\n', "line 26: a quote is misplaced or never closed"),
        (CLEAN + "\nAC7T,pos\n", "line 27: '7' cannot be part of a sequence"),
        (CLEAN + "ACET,pos\n", "line 26: 'E' is not in the dna alphabet"),
        (lines('"{s}\n",{l}', READS) + '"ACGT\nA?",pos\n', r"line 50: '\?'"),
        ("ACGTACGT4CGT,odd\n" + lines("{s},{l}", READS), "line 1: '4'"),
        ("age,height\n1,2\n3,4\n", "none of its columns looks like sequences"),
        ("review,label\nwhat a fine film,good\nwe left after an hour,bad\n", "looks like sequences"),
        ("\x89PNG\r\n\0\0\0\rIHDR\0\0\1", "is not CSV"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_broken_file_is_refused_with_its_line(desk: Desk, content: str, message: str) -> None:
    with pytest.raises(InputError, match=message):
        desk.read(content)
