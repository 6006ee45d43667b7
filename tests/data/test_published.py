"""Files as papers publish them are read right, or refused by name."""

import gzip
import io
import json
import random
import tracemalloc
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hpsearch.data import load, open_records
from hpsearch.data.readers import files
from hpsearch.data.readers.fields import label_pattern_of
from hpsearch.data_options import DataOptions
from hpsearch.errors import InputError
from tests.data.samples import as_csv, lines, pairs_of, reads
from tests.data.test_tables import workbook

READS = reads(40)
RNG = random.Random(0)


def protein(length):
    return "".join(RNG.choices("ACDEFGHIKLMNPQRSTVWY", k=length))


def wrapped(sequence, width):
    return "\n".join(sequence[start : start + width] for start in range(0, len(sequence), width))


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def words(sequence, size, stride):
    return " ".join(sequence[start : start + size] for start in range(0, len(sequence) - size + 1, stride))


@pytest.mark.parametrize(
    ("size", "stride"), [(6, 1), (3, 1), (2, 1), (6, 2), (6, 3), (3, 3), (10, 10), (1, 1)]
)
def test_spaced_words_give_the_sequence(desk, size, stride):
    spaced = [(words(sequence, size, stride), label) for sequence, label in READS]
    assert desk.read("sequence\tlabel\n" + lines("{s}\t{l}", spaced)) == READS
    assert desk.read(as_csv(spaced).replace(" ", "\xa0", 3)) == READS
    assert desk.read(lines(">{l}\n{s}", spaced), label_pattern=".+") == READS


def test_kmers_that_disagree_are_refused(desk):
    spaced = [(words(sequence, 6, 1), label) for sequence, label in READS] + [("AAAAAA CCCCCC", "pos")]
    with pytest.raises(InputError, match="line 42: the other sequences are overlapping 6-mers"):
        desk.read(as_csv(spaced))


def test_a_label_among_kmers_is_refused_as_that(desk):
    spaced = [(words(sequence, 6, 1), label) for sequence, label in reads(40, "01")]
    with pytest.raises(InputError, match="line 1: '0' is no 6-mer; if it is a label, put a tab before it"):
        desk.read(lines("{s} {l}", spaced))


ANNOTATED = {
    "of one length": (lambda: 30, lambda s: f"{s}\n{'S' * RNG.randrange(12):O<30}"),
    "of few marks": (lambda: 30, lambda s: f"{s}\n{''.join(RNG.choices('HEC', k=30))}"),
    "of one site": (lambda: 41, lambda s: f"{s}\n{RNG.choice('S.'):.^41}"),
    "padded": (lambda: 70, lambda s: f"{s}\n{'S' * RNG.randrange(30):X<70}"),
    "of many lengths": (lambda: RNG.randint(20, 90), lambda s: f"{s}\n{protein(len(s))}"),
    "wrapped": (lambda: RNG.randint(70, 200), lambda s: f"{wrapped(s, 60)}\n{wrapped('H' * len(s), 60)}"),
    "twice": (lambda: RNG.randint(20, 90), lambda s: f"{s}\n{'(' * len(s)}\n{'1' * len(s)}"),
}


@pytest.mark.parametrize("form", ANNOTATED)
def test_an_annotation_under_each_sequence_is_left_out(desk, form):
    length, record = ANNOTATED[form]
    sequences = [protein(length()) for _ in range(20)]
    content = "".join(f">p\n{record(sequence)}\n" for sequence in sequences)
    assert [sequence for sequence, _ in desk.read(content)] == sequences
    assert "the annotation under each sequence" in next(desk.store(content).notes())
    with pytest.raises(InputError, match=r"line \d+: the other records have an annotation"):
        desk.read(f"{content}>q\n{protein(41)}\n")


@pytest.mark.parametrize(
    "make",
    [
        lambda n: protein(120),
        lambda n: protein(60 * (2 + n % 3 * 2)),
        lambda n: READS[n][0] * 2 + "A" * 60,
        lambda n: READS[n][0] * 2 + "N" * 50 + READS[n][0][:10],
        lambda n: READS[n][0] * 2 + "ACGT"[n % 4],
    ],
)
def test_wrapped_lines_are_no_annotation(desk, make):
    sequences = list(map(make, range(40)))
    assert [s for s, _ in desk.read("".join(f">p\n{wrapped(s, 60)}\n" for s in sequences))] == sequences


def test_a_label_under_each_sequence_is_refused(desk):
    with pytest.raises(
        InputError, match="line 3: the last line of each record, like 'pos', looks like a label"
    ):
        desk.read(lines(">p{n}\n{s}\n{l}", [(protein(20 + n), label) for n, (_, label) in enumerate(READS)]))


@pytest.mark.parametrize(
    "header",
    [
        "s{n}|{l}|{split}",
        "s{n}|{split}|{l}",
        "s{n} len=30 family={l} set={split}",
        "s{n};{l};x{n}",
    ],
)
def test_labels_and_the_split_are_found_in_any_field(desk, header):
    splits = ["training"] * 30 + ["testing"] * 10
    titles = [header.format(n=n, l=label, split=splits[n]) for n, (_, label) in enumerate(READS)]
    options = DataOptions(
        train=desk.write("".join(f">{t}\n{s}\n" for t, (s, _) in zip(titles, READS, strict=True)))
    )
    data = load(options.model_copy(update={"label_pattern": label_pattern_of(options)}), desk.cache, 0)
    assert data.labels == ["neg", "pos"] and (pairs_of(data, "test") == READS[30:]) == ("split" in header)


def test_a_number_in_a_header(desk):
    content = lines(">s{n} TARGET=0.{n}1 SET=train VALIDATION=False\n{s}", READS)
    pattern = label_pattern_of(DataOptions(train=desk.write(content)))
    assert desk.read(content, label_pattern=pattern)[0][1] == "0.01"


def test_merged_headers_go_by_their_first_title(desk):
    assert desk.read(lines(">a{n} {l}\x01b{n} other\n{s}", READS), label_pattern=r"(\S+)$") == READS


def own_split(words, name="split"):
    return f"sequence,label,{name}\n" + "".join(
        f"{s},{x},{w}\n" for (s, x), w in zip(READS, words, strict=True)
    )


@pytest.mark.parametrize("name", ["split", "Set", "stage"])
def test_the_files_own_split_is_kept(desk, name):
    path = desk.write(own_split(["Train"] * 20 + ["dev"] * 9 + [""] + ["TEST"] * 10, name))
    data = load(DataOptions(train=path), desk.cache, 0)
    assert [pairs_of(data, part) for part in data.splits()] == [READS[:20], READS[20:29], READS[30:]]
    assert "own split" in data.summary and "skipped 1 record in no split, at line 31" in data.warnings[0]
    anew = load(DataOptions(train=path, split_column=False), desk.cache, 0)
    assert anew.summary.startswith("28 train, 8 validation")
    assert (
        len(open_records(path, data.alphabet, desk.cache, DataOptions(train=path), data.labels).split) == 40
    )


def test_validation_comes_out_of_its_training_part_and_leaks_are_told(desk):
    content = own_split(["train"] * 30 + ["test"] * 10) + f"{READS[0][0]},pos,test\n"
    data = load(DataOptions(train=desk.write(content)), desk.cache, 0)
    assert sorted(pairs_of(data, "train") + pairs_of(data, "validation")) == sorted(READS[:30])
    assert "1 of 11 test records are also in the train split" in data.warnings[0]


def test_one_word_is_no_split(desk):
    assert load(DataOptions(train=desk.write(own_split(["test"] * 40))), desk.cache, 0).warnings == []


@pytest.mark.parametrize(
    ("words", "keys", "message"),
    [
        (
            ["train", "other"] * 20,
            {},
            "line 3: 'other' in column 'split' is not train",
        ),
        (["val", "test"] * 20, {}, "leaves nothing to train on"),
        (["train", "test"] * 20, {"test": True}, "has its own test split; leave out data.test"),
    ],
)
def test_a_split_that_cannot_be_kept_is_refused(desk, words, keys, message):
    path = desk.write(own_split(words))
    with pytest.raises(InputError, match=message):
        load(DataOptions(train=path, **{k: path if v is True else v for k, v in keys.items()}), desk.cache, 0)


@pytest.mark.parametrize(
    "notes",
    [
        {5: '"tentative', 15: 'so to say"'},
        {5: '"open'},
        {39: '"open'},
        {5: '"big" one'},
        {0: '"', 1: '"'},
        {5: '"two\nlines"'},
    ],
)
@pytest.mark.parametrize("chunk", [300, files.CHUNK_BYTES])
def test_quotes_in_a_tsv_lose_no_record(desk, monkeypatch, notes, chunk):
    monkeypatch.setattr(files, "CHUNK_BYTES", chunk)
    rows = [f"{s}\t{label}\t{notes.get(n, 'plain')}\n" for n, (s, label) in enumerate(READS)]
    assert desk.read("sequence\tlabel\tnote\n" + "".join(rows)) == READS


def test_a_quote_that_swallows_records_of_a_csv_is_refused(desk):
    notes = {5: '"tentative', 15: 'so to say"'}
    rows = [f"{s},{label},{notes.get(n, 'plain')}\n" for n, (s, label) in enumerate(READS)]
    with pytest.raises(InputError, match="line 7: a quote is never closed"):
        desk.read("sequence,label,note\n" + "".join(rows))


@pytest.mark.parametrize("names", [["0", "1"], ["Homo sapiens", "yeast"], ["kinase, putative", "x"]])
@pytest.mark.parametrize("header", ["", "label\n"])
@pytest.mark.parametrize("template", ["{s}", ">r{n}\n{s}"])
def test_labels_by_line(desk, names, header, template):
    pairs = reads(24, names)
    assert (
        desk.read(lines(template, pairs), labels=desk.write(header + lines("{l}", pairs), "labels")) == pairs
    )


@pytest.mark.parametrize(
    "labels",
    ["activity\n" + "0.5\n1.5\n2.5\n3.5\n" * 10, "a,b,c\n" + "0,1,0\n1,0,1\n" * 20, "0 1\n1 0\n" * 20],
)
def test_numbers_and_flags_by_line_for_fasta(desk, labels):
    options = DataOptions(train=desk.write(lines(">r{n}\n{s}", READS)), labels=desk.write(labels, "labels"))
    assert load(options.model_copy(update={"target": "number"}), desk.cache, 0).assignment.min() == 0


def test_labels_by_line_must_be_as_many_and_serve_one_file(desk):
    train, other = desk.write(lines("{s}", READS)), desk.write(lines("{s}", reads(40, seed=1)), "other")
    with pytest.raises(InputError, match=r"has 40 records, and data\.labels has 39 lines"):
        desk.read(train, labels=desk.write(lines("{l}", READS[1:]), "short"))
    options = DataOptions(train=train, labels=desk.write(lines("{l}", READS), "labels"))
    with pytest.raises(InputError, match="serve only a single train file"):
        load(options.model_copy(update={"test": other}), desk.cache, 0)
    data = load(options, desk.cache, 0)
    with pytest.raises(InputError, match="has no labels"):
        open_records(other, data.alphabet, desk.cache, options, data.labels)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("id,label,split", "r{n},{l},{part}"),
        ("set,accession,family", "{part},r{n},{l}"),
        ("", "r{n}\t{part}\t{l}"),
        ("label\tsplit", "{l}\t{part}"),
        ("", "{l}\t{part}"),
        ("", "{part}\t{l}"),
    ],
)
@pytest.mark.parametrize("train", [lines(">r{n}\n{s}", READS), "id,sequence\n" + lines("r{n},{s}", READS)])
def test_a_labels_table_gives_its_split(desk, header, row, train):
    rows = [row.format(n=n, l=pair[1], part="train" if n < 30 else "test") for n, pair in enumerate(READS)]
    options = DataOptions(train=desk.write(train), labels=desk.write("\n".join([header, *rows]), "labels"))
    data = load(options, desk.cache, 0)
    assert pairs_of(data, "test") == READS[30:] and "own split" in data.summary
    anew = load(options.model_copy(update={"split_column": False}), desk.cache, 0)
    assert len(anew.splits()["test"]) == 4 and anew.labels == data.labels


def test_a_labels_table_gives_the_groups_of_fasta(desk):
    rows = "".join(f"r{n},{n // 4},{label}\n" for n, (_, label) in reversed(list(enumerate(READS))))
    options = DataOptions(
        train=desk.write(lines(">r{n}\n{s}", READS)),
        labels=desk.write("id,cluster,family\n" + rows, "labels"),
        group_column="cluster",
    )
    parts = load(options, desk.cache, 0).assignment.reshape(10, 4)
    assert (parts == parts[:, :1]).all() and set(parts.flat) == {0, 1, 2}
    with pytest.raises(InputError, match="of the labels table gives none for any record"):
        load(options.model_copy(update={"train": desk.write(lines(">x{n}\n{s}", READS))}), desk.cache, 0)


def test_two_columns_of_labels_by_line_are_asked_about(desk):
    train, labels = lines(">r{n}\n{s}", READS), desk.write(lines("{l}\tof {l}", READS), "labels")
    with pytest.raises(InputError, match="the labels could be in column 1, column 2"):
        desk.read(train, labels=labels)
    assert desk.read(train, labels=labels, label_column=1) == READS


def test_several_columns_of_a_labels_table(desk):
    labels = "id,a,b\n" + "".join(f"r{n},{n}.5,{-n}\n" for n in reversed(range(40)))
    store = desk.store(
        lines(">r{n}\n{s}", READS), labels=desk.write(labels, "labels"), label_column=["a", "b"]
    )
    assert store.label_cells().numbers.tolist() == [[n + 0.5, -n] for n in range(40)]


def test_a_zip_that_holds_one_table(desk):
    extras = {"README.md": "Ours.", "__MACOSX/._reads.csv": "\0", "set/": ""}
    assert desk.read(zipped(**{"set/reads.csv": as_csv(READS)}, **extras)) == READS
    assert desk.read(zipped(book=workbook(reads=READS))) == READS
    with pytest.raises(InputError, match="is a zip archive with 'train', 'test'; unpack it"):
        desk.read(zipped(train=as_csv(READS), test=as_csv(READS)))


def test_a_pair_keeps_both_sequences_apart(desk):
    rows = [(protein(14), protein(9), label) for _, label in READS]
    content = (
        "cdr3,peptide,binder\n" + "".join(",".join(row) + "\n" for row in rows) + f"{protein(9)},NA,pos\n"
    )
    expected = [(f"{first} {second}", label) for first, second, label in rows] + [("", "pos")]
    assert desk.read(content, sequence_column=["cdr3", "peptide"]) == expected
    options = DataOptions(train=desk.write(content), sequence_column=["cdr3", "peptide"])
    data = load(options, desk.cache, 0)
    with pytest.raises(InputError, match="no column is named 'cdr3'"):
        open_records(desk.write(lines("{s}", READS), "single"), data.alphabet, desk.cache, options)


def test_booleans_are_spelled_alike(desk):
    pairs = reads(8, [True, False])
    frame = pd.DataFrame(pairs, columns=["sequence", "label"])
    for content in (
        frame.to_csv(),
        as_csv(pairs).lower(),
        frame.to_parquet(),
        json.dumps(pairs),
        workbook(a=pairs),
    ):
        assert desk.store(content).labels == ["True", "False"]


def test_odd_values_in_parquet_columns_that_are_not_used(desk):
    columns = {
        **dict(zip(["sequence", "label"], zip(*READS, strict=True), strict=True)),
        "far": pa.array([2**62] * 40, pa.timestamp("ms")),
        "zoned": pa.array([1] * 40, pa.timestamp("s", "Nowhere/Land")),
        "broken": pa.array([b"\xff"] * 40).view(pa.string()),
        "nested": [{"a": [1]}] * 40,
    }
    pq.write_table(pa.table(columns), content := io.BytesIO())
    assert desk.read(content.getvalue()) == READS
    with pytest.raises(InputError, match="column 'far' has a value that cannot be read"):
        desk.read(content.getvalue(), label_column="far")


@pytest.mark.parametrize("spell", ["".join, " ".join, json.dumps])
@pytest.mark.parametrize("name", ["labels", "structure"])
def test_labels_for_each_position_are_refused_as_that(desk, spell, name):
    sequences = [protein(RNG.randint(30, 60)) for _ in range(30)]
    frame = pd.DataFrame(
        {"sequence": sequences, name: [spell(RNG.choices("HEC", k=len(s))) for s in sequences]}
    )
    with pytest.raises(InputError, match=f"column '{name}' has a label for each position"):
        load(DataOptions(train=desk.write(frame.to_csv(index=False))), desk.cache, 0)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ("sequence,label\nACGT,a\nACGT,", "line 3: is longer than the limit"),
        (">a\nACGT\n>b ", "line 3: is longer than the limit"),
        ('{"sequence": "ACGT", "label": "', "an item has more than the limit"),
    ],
)
def test_an_endless_line_is_refused_before_it_is_in_memory(desk, monkeypatch, start, message):
    for name in "files.MAX_LINE", "tables.json_table.MAX_LINE", "sequences.fasta._MAX_HEADER":
        monkeypatch.setattr(f"hpsearch.data.readers.{name}", 2**22)
    path = desk.write(gzip.compress(start.encode()) + gzip.compress(b"x" * 10**7) * 25)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            desk.read(path)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_very_long_label_is_refused(desk):
    with pytest.raises(InputError, match="line 42: a label is longer than the limit of 100,000"):
        desk.read(as_csv([*READS, ("ACGT", "x" * 200_000)]))


def table(header, row):
    return f"{header}\n" + "".join(f"{sequence},{row(n)}\n" for n, (sequence, _) in enumerate(READS))


@pytest.mark.parametrize(
    ("content", "doubt"),
    [
        (
            table("sequence,label,stage", lambda n: f"{n % 2},{'train' if n > 9 else 'test_fold'}"),
            "'stage' may be a split",
        ),
        (table("sequence,kd,batch", lambda n: f"{n / 7 if n else '>100'},b{n % 2}"), "label_column=kd"),
        (table("sequence,count,strand", lambda n: f"{n * n},{'+-'[n % 2]}"), "label_column=count"),
    ],
    ids=["odd split", "censored", "counts"],
)
def test_a_doubtful_table_is_asked_about(desk, content, doubt):
    with pytest.raises(InputError, match=doubt):
        desk.load(content)


def test_a_flag_for_the_split_is_no_label(desk):
    data = desk.load(table("sequence,a,b,c,is_test", lambda n: f"{n % 2},{n // 2 % 2},1,{n < 9:d}"))
    assert (data.labels, len(data.test)) == (["a", "b", "c"], 9)


def test_spaces_that_may_separate_labels_draw_a_warning(desk):
    data = desk.load(table("sequence,label", lambda n: ["GO:1", "GO:2", "GO:1 GO:2"][n % 3]))
    assert "if ' ' separates labels" in data.warnings[0]


def test_headers_that_mark_only_the_test_set(desk):
    path = desk.write(
        "".join(f">Q{n} {label}{' test' * (n % 5 == 0)}\n{s}\n" for n, (s, label) in enumerate(READS))
    )
    pattern = label_pattern_of(DataOptions(train=path))
    with pytest.raises(InputError, match="may name a split"):
        load(DataOptions(train=path, label_pattern=pattern), desk.cache, 0)
    data = load(DataOptions(train=path, label_pattern=pattern, split_pattern=r"\b(test)\b"), desk.cache, 0)
    assert pairs_of(data, "test") == READS[::5] and len(data.train) + len(data.validation) == 32
    assert not data.warnings


@pytest.mark.parametrize(
    "labels", [["Cell wall", "Golgi body", "Nucleus"], ["a", "b", "a,b"], ["a;b", "b", "a"]]
)
def test_a_named_label_is_not_cut_short(desk, labels):
    path = desk.write(lines(">p{n} label={l} length=30\n{s}", reads(30, labels)))
    assert desk.store(path, label_pattern=label_pattern_of(DataOptions(train=path))).labels == labels


def test_numbers_are_scored_against_their_own_column_or_with_a_warning(desk):
    data = load(DataOptions(train=desk.write(table("sequence,tm", lambda n: n / 7))), desk.cache, 0)
    both = desk.write(table("sequence,class,tm", lambda n: f"{n % 2},{n + 0.5}"), "both")
    found = open_records(both, data.alphabet, desk.cache, vocabulary=data.target)
    assert found.split.targets[:2].tolist() == [[0.5], [1.5]] and not found.warnings
    other = desk.write(table("sequence,ddg", lambda n: n / 7), "other")
    assert (
        "'ddg' is taken for 'tm'"
        in open_records(other, data.alphabet, desk.cache, vocabulary=data.target).warnings[0]
    )


def test_vectors_of_one_number_and_of_whole_numbers(desk):
    single = load(DataOptions(train=desk.write(table("sequence,y", lambda n: [n / 7]))), desk.cache, 0)
    assert (single.target.kind, single.labels) == ("number", ["y"])
    whole = desk.write(table("sequence,y", lambda n: f'"{[n % 7, n, 3 + n % 2]}"'), "whole")
    with pytest.raises(InputError, match="amounts or numbered labels"):
        load(DataOptions(train=whole), desk.cache, 0)
    assert load(DataOptions(train=whole, target="number"), desk.cache, 0).train.targets.shape[1] == 3


def test_brackets_at_both_ends_of_a_class_are_no_list(desk):
    names = ["(+) strand (ss)", "(-) strand (ss)"]
    assert desk.load(reads(40, names)).labels == names


def test_groups_across_the_files_own_split_and_a_doubtful_labels_table_are_told(desk):
    path = desk.write(
        table("sequence,y,split,family", lambda n: f"{n % 2},{'train' if n > 9 else 'test'},{n // 4}")
    )
    assert "has 1 group both in" in " ".join(
        load(DataOptions(train=path, group_column="family"), desk.cache, 0).warnings
    )
    labels = desk.write(",label,fold\n" + lines("{n},{l},1", READS), "labels")
    notes = " ".join(desk.store(lines(">{n}\n{s}", READS), labels=labels).notes())
    assert "counts from 0" in notes
