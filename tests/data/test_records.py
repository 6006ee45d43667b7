import pytest

from hpsearch.data import Alphabet, open_records
from hpsearch.data_options import DataOptions
from hpsearch.errors import InputError
from tests.data.samples import Desk

DNA = Alphabet.named("dna")


def test_every_input_record_is_accounted_for_in_order(desk: Desk) -> None:
    path = desk.write(">a first\nACGTACGTAC\n>empty\n>c\nACG\n")
    options = DataOptions(train=path, max_length=5, long_records="windows", label_pattern="never")
    records = open_records(path, DNA, desk.cache, options)
    assert list(zip(records.ids(), records.usable, strict=True)) == [
        ("a", True),
        ("empty", False),
        ("c", True),
    ]
    assert records.split.records is not None and records.split.records.tolist() == [0, 0, 1]
    assert records.warnings == ["data: skipped 1 record with no sequence, at line 3"]


def test_labels_are_ignored_without_a_vocabulary_and_mapped_with_one(desk: Desk) -> None:
    path = desk.write("sequence,label\nACGT,z\nACGA,\nACGC,b\n")
    unlabelled = open_records(path, DNA, desk.cache)
    assert (list(unlabelled.ids()), len(unlabelled.split)) == (["1", "2", "3"], 3)
    labelled = open_records(path, DNA, desk.cache, vocabulary=["a", "b", "z"])
    assert (labelled.usable.tolist(), labelled.split.targets.tolist()) == ([True, False, True], [2, 1])
    with pytest.raises(InputError, match="but not 'z'"):
        open_records(path, DNA, desk.cache, vocabulary=["a", "b"])


def test_the_file_need_not_have_the_columns_of_the_study(desk: Desk) -> None:
    path = desk.write("name,seq\nx,ACGT\n")
    options = DataOptions(train=path, sequence_column="insert", label_column="kind", group_column="site")
    assert list(open_records(path, DNA, desk.cache, options).ids()) == ["x"]


def test_ids_that_are_read_in_the_studys_encoding_draw_a_warning(desk: Desk) -> None:
    options = DataOptions(train=desk.write(">plain\nACGT\n"), encoding="cp1252")
    assert open_records(options.train, DNA, desk.cache, options).warnings == []
    (warning,) = open_records(desk.write(">café\nACGT\n"), DNA, desk.cache, options).warnings
    assert "its ids are read as cp1252" in warning


def test_another_alphabet_is_caught(desk: Desk) -> None:
    with pytest.raises(InputError, match="line 2: 'E' is not in the dna alphabet"):
        open_records(desk.write(">p\nMKVE\n"), DNA, desk.cache)
    records = open_records(desk.write(">n\n" + "ACGT" * 30), Alphabet.named("protein"), desk.cache)
    assert "looks like nucleotides" in records.warnings[0]
