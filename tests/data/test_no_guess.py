"""A file that allows two readings is asked about, and one that cannot serve is refused for its true cause."""

import random
import re
import shlex

import pytest

from hpsearch.config.load import parse_settings, read_study
from hpsearch.data.readers.fields import label_pattern_of
from hpsearch.data_options import DataOptions
from hpsearch.errors import InputError
from tests.data.samples import reads

RNG = random.Random(0)
DNA = [sequence for sequence, _ in reads(60, ["a"])]
PEPTIDES = ["".join(RNG.choices("ACDEFGHIKLMNPQRSTVWY", k=12)) for _ in range(60)]


def table(header, row, count=60):
    return "\n".join([header, *(row(index) for index in range(count))]) + "\n"


def fasta(header, body=PEPTIDES.__getitem__):
    return "".join(f">{header(index)}\n{body(index)}\n" for index in range(60))


def choices(action):
    """The keys that each printed line sets, when it is typed into a shell."""
    with pytest.raises(InputError) as caught:
        action()
    lines = [shlex.split(line, comments=True) for line in str(caught.value).splitlines()[1:]]
    assert lines and all(flag == "--set" for flag, _ in lines), caught.value
    found = [parse_settings([setting]) for _, setting in lines]
    return [{key.removeprefix("data."): value for key, value in one.items()} for one in found]


def sizes(data):
    return [len(split) for split in data.splits().values()]


@pytest.mark.parametrize("name", ["score", "2024", "it's $x", "true"])
def test_each_line_selects_its_column_of_labels(desk, name):
    text = table(f"sequence,{name},source", lambda i: f"{DNA[i]},{i * 0.37:.2f},lab{i % 2}")
    kinds = [desk.load(text, **keys).target.kind for keys in choices(lambda: desk.load(text))]
    assert kinds == ["number", "class"]
    assert desk.load(text, as_written=["hints"]).labels == ["lab0", "lab1"]


def test_a_constant_column_is_no_label_and_no_id_but_a_sorted_one_is(desk):
    text = table("seq,species,kind,study_id,clone_id", lambda i: f"{DNA[i]},human,{'ab'[i % 2]},S1,c{i}")
    data = desk.load(text)
    assert (data.labels, data.source.id(1)) == (["a", "b"], "c1")
    many = [sequence for sequence, _ in reads(3000, ["a"])]
    text = table("seq,kind,batch", lambda i: f"{many[i]},{'ab'[i // 1500]},b{i % 3}", 3000)
    assert choices(lambda: desk.load(text)) == [{"label_column": "kind"}, {"label_column": "batch"}]


def test_sequences_that_repeat_are_sequences(desk):
    text = table("Peptide,HLA,binds", lambda i: f"{PEPTIDES[i // 3]},A*0{i % 3}:01,{i // 3 % 2}")
    assert choices(lambda: desk.load(text)) == [{"label_column": "HLA"}, {"label_column": "binds"}]
    text = table("cdr3,epitope,label", lambda i: f"{PEPTIDES[i]},{PEPTIDES[i % 3]},{i % 2}")
    assert choices(lambda: desk.load(text)) == [{"sequence_column": "cdr3"}, {"sequence_column": "epitope"}]


@pytest.mark.parametrize(
    ("header", "marks", "expected"),
    [
        ("is_test", ["0", "0", "1"], [36, 4, 20]),
        ("isTrain", ["TRUE", "TRUE", "FALSE"], [36, 4, 20]),
        ("set,validation", ["train,", "train,True", "test,True"], [20, 20, 20]),
        ("train,validation,test", ["1,0,0", "0,1,0", "0,0,1"], [20, 20, 20]),
    ],
)
def test_flags_for_a_split_are_honoured(desk, header, marks, expected):
    text = table(f"sequence,label,{header}", lambda i: f"{DNA[i]},{i % 2},{marks[i % 3]}")
    assert sizes(data := desk.load(text)) == expected and "own split" in data.summary
    labels = desk.write(table(f"id,label,{header}", lambda i: f"s{i},{i % 2},{marks[i % 3]}"))
    assert sizes(desk.load(fasta("s{}".format), labels=labels)) == expected
    keys = [" ".join(map("=".join, zip(header.split(","), one.split(","), strict=True))) for one in marks]
    headed = fasta(lambda i: f"s{i} y={i % 2} {keys[i % 3]}")
    assert sizes(desk.load(headed, label_pattern=r"y=(\d)")) == expected


def test_what_may_be_a_split_is_asked_about(desk):
    for header, keys in ("fold", {"group_column": "fold"}), ("is_valid", {"split_column": "is_valid"}):
        text = table(f"sequence,label,{header}", lambda i: f"{DNA[i]},{i % 2},{i % 3 // 2}")
        assert choices(lambda text=text: desk.load(text)) == [keys, {"split_column": False}]
    assert sizes(desk.load(text, **keys)) == [40, 20]
    text, labels = fasta(lambda i: f"s{i}|{i % 2}{'_test' * (i < 20)}"), {"label_pattern": r"\|(\d)"}
    found = [sizes(desk.load(text, **labels, **keys)) for keys in choices(lambda: desk.load(text, **labels))]
    assert found == [[36, 4, 20], [42, 12, 6]]


def test_a_header_with_two_readings_is_asked_about(desk):
    def pattern(header):
        return label_pattern_of(DataOptions(train=desk.write(fasta(header))))

    assert len(choices(lambda: pattern(lambda i: f"s{i} label={'ab'[i % 2]} {'xyz'[i % 3]}"))) == 2
    two = "s{0}|{1}|{2}".format
    found = choices(lambda: pattern(lambda i: two(i, "ab"[i % 2], "xyz"[i % 3])))
    text = fasta(lambda i: two(i, "ab"[i % 2], "xyz"[i % 3]))
    assert sorted(desk.load(text, **keys).labels for keys in found) == [["a", "b"], ["x", "y", "z"]]
    assert (
        re.search(pattern(lambda i: f"s{i};class={'ab'[i % 2]};kind={i % 3};"), "s;class=b;kind=1;")[1] == "b"
    )
    listed = pattern(lambda i: f"s{i} TARGET={i}.5;{i % 2}.1;3.0")
    assert re.search(listed, "s TARGET=1.5;2.5;3.5")[1] == "1.5;2.5;3.5"
    assert pattern(lambda i: f"s{i} {i}.5;{i % 2}.1;3.0;{i % 3}") is None


@pytest.mark.parametrize(
    "label", [lambda i: "ab"[i % 2], lambda i: f"{i}.5", lambda i: ["a", "b", "a;b", ""][i % 4]]
)
def test_records_that_the_table_lacks_are_skipped_and_counted(desk, label):
    labels = desk.write(table("id\tlabel", lambda i: f"s{i}\t{label(i)}", 40))
    data = desk.load(fasta("s{}".format), labels=labels)
    assert sum(sizes(data)) == 40 and "skipped 20 records that the labels table lacks" in data.warnings[0]
    as_before = desk.load(fasta("s{}".format), labels=labels, as_written=["unlisted ids"])
    assert sum(sizes(as_before)) == (60 if data.target.kind == "multilabel" else 40)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table("variant\tscore", lambda i: f"G{i + 1}A,W25Q\t{i / 7}"), "holds mutations like 'G1A,W25Q'"),
        (table("hgvs,y", lambda i: f"p.Gly{i + 1}Ala,{i / 7}"), "holds mutations like 'p.Gly1Ala'"),
        (
            table("sequence,mutant,y", lambda i: f"{PEPTIDES[0]},A{i + 1}C,{i / 7}"),
            "'mutant' holds mutations",
        ),
        (table("peptide,rt", lambda i: f"_(ac){PEPTIDES[i]}M(ox)K_,{i / 7}"), "holds modified peptides"),
        (table("sequence,y", lambda i: f"{PEPTIDES[i]}{'M[+16]K' * (i % 2)},{i}.5"), "modified peptides"),
        (table("chr1\t5\t90\tCTCF", lambda i: f"chr1\t{i}\t{i + 99}\tGATA"), "intervals of a genome"),
        (
            table("sequence,mic", lambda i: f"{DNA[i]},{i * 0.3 if i else '<0.1'}"),
            "line 2: '<0.1' is not a number",
        ),
        (
            table("sequence,mic", lambda i: f"{DNA[i]},{i % 20 if i else '>64'}"),
            "line 2: '>64' is not a number",
        ),
        (fasta("s{}".format, lambda i: f"{DNA[i]}\n{'H' * 9:C<{len(DNA[i])}}"), "a label for each position"),
    ],
    ids=lambda value: value[:18],
)
def test_the_true_cause_is_named(desk, text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        desk.load(text)


def test_labels_in_fasta_are_by_position(desk):
    with pytest.raises(InputError, match=r"is FASTA, so as data\.labels it has a label for each position"):
        desk.load(fasta("s{}".format), labels=desk.write(fasta("s{}".format, lambda _: "HHHHEEEECCCC")))


@pytest.mark.parametrize("part", ["a", '"a,b"', "'a' "])
def test_a_key_of_very_many_parts_is_refused(project, part):
    with pytest.raises(InputError, match="nested at most 100 deep"):
        read_study(project.write("study.toml", ".".join([part] * 100_000) + " = 1"))


def test_very_many_columns_are_refused(desk):
    with pytest.raises(InputError, match="100,002 columns, and the limit is 100,000"):
        desk.load(table("sequence,label" + ",c" * 100_000, lambda i: f"{DNA[i]},{i % 2}" + ",1" * 100_000, 3))
