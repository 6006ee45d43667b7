from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from hpsearch.data import load
from hpsearch.data_options import DataOptions
from hpsearch.errors import InputError
from tests.data.samples import Desk, Pairs, lines, pairs_of, reads, reverse_complement

READS = reads(300, ["b", "a", "a"])


def test_one_file_is_split_70_20_10_in_every_class(desk: Desk) -> None:
    data = desk.load(READS)
    counts = {name: np.bincount(split.targets).tolist() for name, split in data.splits().items()}
    assert counts == {"train": [140, 70], "validation": [40, 20], "test": [20, 10]}
    assert sorted(pair for name in counts for pair in pairs_of(data, name)) == sorted(READS)
    assert (data.labels, data.warnings, data.class_weights) == (["a", "b"], [], None)


def test_given_splits_are_kept(desk: Desk) -> None:
    other = reads(20, ["a", "b"], seed=1)
    data = desk.load(READS, test=other)
    assert (len(data.train), len(data.validation), pairs_of(data, "test")) == (270, 30, other)
    data = desk.load(READS, validation=other)
    assert (pairs_of(data, "train"), pairs_of(data, "validation"), data.test) == (READS, other, None)


def test_the_split_follows_the_seed_and_not_the_order_of_rows(desk: Desk) -> None:
    first = set(pairs_of(desk.load(READS), "test"))
    assert set(pairs_of(desk.load(READS[::-1]), "test")) == first
    assert set(pairs_of(desk.load(READS, seed=1), "test")) != first


def test_copies_and_reverse_complements_stay_together(desk: Desk) -> None:
    twins = [(reverse_complement(s), label) for s, label in READS]
    data = desk.load(READS + twins + [(s.lower().replace("t", "u"), label) for s, label in READS])
    for name in data.splits():
        sequences = (s.replace("U", "T") for s, _ in pairs_of(data, name))
        assert set(Counter(min(s, reverse_complement(s)) for s in sequences).values()) == {3}


@pytest.mark.parametrize("keys", [{"group_column": "site"}, {"group_pattern": "^(.*)_"}])
def test_groups_stay_together_and_a_shared_sequence_joins_two(desk: Desk, keys: dict[str, str]) -> None:
    sites = {sequence: f"s{n // 10}" for n, (sequence, _) in enumerate(READS)}
    rows = "".join(f"{sites[s]}_{n},{s},{label},{sites[s]}\n" for n, (s, label) in enumerate(READS))
    path = desk.write(f"id,sequence,label,site\n{rows}s1_x,{READS[0][0]},b,s1\n")
    for seed in range(4):
        data = load(DataOptions.model_validate({"train": path, **keys}), desk.cache, seed)
        found = [{sites[s] for s, _ in pairs_of(data, name)} for name in ("train", "validation", "test")]
        assert sum(map(len, found)) == 30
        assert any({"s0", "s1"} <= together for together in found)


def test_tiny_classes_go_to_training_first(desk: Desk) -> None:
    data = desk.load(reads(9, ["nine"]) + reads(2, ["two"], seed=1) + reads(1, ["one"], seed=2))
    assert Counter(label for _, label in pairs_of(data, "train")) == {"nine": 6, "two": 1, "one": 1}
    assert Counter(label for _, label in pairs_of(data, "validation")) == {"nine": 2, "two": 1}
    assert "the validation split has no record of 'one'" in data.warnings


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (reads(2), "too little to split"),
        (reads(10, ["only"]), "two classes are needed"),
        (reads(50, map(str, range(50))), "column 'label' looks like an id"),
    ],
)
def test_data_that_cannot_be_trained_on_is_refused(desk: Desk, train: Pairs, message: str) -> None:
    with pytest.raises(InputError, match=message):
        desk.load(train)


def test_a_test_file_that_does_not_match_is_refused(desk: Desk) -> None:
    with pytest.raises(InputError, match="test: its labels '0', '1' are not among"):
        desk.load(READS, test=reads(10, "01"))
    with pytest.raises(InputError, match="test: looks like nucleotides"):
        desk.load([(f"MKLEPQ{s}FFWHRSDEILK".replace("G", "L"), label) for s, label in READS], test=READS[:9])


def test_limits_are_enforced_while_reading(desk: Desk, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("hpsearch.data.ingest.labels.MAX_CLASSES", 5)
    with pytest.raises(InputError, match="line 7: column 'label' passes the limit of 5 classes"):
        desk.load(reads(30, "uvwxyz"))
    monkeypatch.setattr("hpsearch.data.ingest.letters.MAX_RECORD_LENGTH", 40)
    with pytest.raises(InputError, match="line 302: a record has more than the limit of 40"):
        desk.load([*READS, ("A" * 41, "a")])


@pytest.mark.parametrize(
    ("extra", "warning"),
    [
        (reads(1, "a", length=2500), "long tail"),
        (reads(3, "c", seed=1), "rare classes"),
        (reads(15, "c", seed=1), "imbalanced, 13 to 1"),
        (reads(30, "A", seed=1), "differ only in spelling"),
        ([(reverse_complement(READS[0][0]), "a")], "1 sequence found under two labels"),
    ],
)
def test_what_spoils_a_study_is_warned_of(desk: Desk, extra: Pairs, warning: str) -> None:
    assert any(warning in text for text in desk.load(READS + extra).warnings)


def test_the_known_leak_in_ncrna_is_found(desk: Desk, public_data: Path) -> None:
    options = DataOptions(train=public_data / "ncrna/train.csv.gz", test=public_data / "ncrna/test.csv.gz")
    data = load(options, desk.cache, 0)
    assert data.summary == "5,688 train, 632 validation, 2,600 test records; 13 classes; dna"
    assert any(text.startswith("347 of 2,600 test records") for text in data.warnings)


def test_balanced_weights_give_each_class_the_same_total(desk: Desk) -> None:
    weights = desk.load(READS, class_weights="balanced").class_weights
    assert weights is not None and weights.tolist() == [0.75, 1.5]


def test_the_validation_cap_keeps_the_classes_in_proportion(desk: Desk) -> None:
    data = desk.load(READS, max_validation=15)
    assert np.bincount(data.validation.targets).tolist() == [10, 5]
    assert set(pairs_of(data, "validation")) < set(pairs_of(desk.load(READS), "validation"))


def test_cropping_keeps_the_start(desk: Desk) -> None:
    cropped = desk.load(READS, max_length=8)
    assert pairs_of(cropped, "train") == [(s[:8], label) for s, label in pairs_of(desk.load(READS), "train")]
    assert cropped.train.records is None


def test_windows_cover_their_record_and_stay_in_its_split(desk: Desk) -> None:
    pairs = READS + reads(20, "a", length=5)
    whole, cut = desk.load(pairs), desk.load(pairs, max_length=12, long_records="windows")
    assert cut.train.sequences.folder == whole.train.sequences.folder
    for name, split in cut.splits().items():
        expected = [
            (record, (window, label))
            for record, (s, label) in enumerate(pairs_of(whole, name))
            for window in ([s[:12], s[12:24], s[-12:]] if len(s) > 12 else [s])
        ]
        assert split.records is not None
        assert list(zip(split.records.tolist(), pairs_of(cut, name), strict=True)) == expected


def test_capped_windows_number_their_records_without_holes(desk: Desk) -> None:
    records = desk.load(READS, max_length=10, long_records="windows", max_validation=20).validation.records
    assert records is not None and len(records) == 20
    assert set(records.tolist()) == set(range(records.max() + 1))


@pytest.mark.parametrize("indices", [[1, 0, 1], [3, 0], []])
def test_batches_are_padded_or_packed(desk: Desk, indices: list[int]) -> None:
    pairs = [("ACG", "a"), ("TTTTT", "b"), ("GGGGGGGG", "a"), ("CA", "b")]
    data = desk.load(pairs, validation=reads(4, "ab"))
    rows = [data.alphabet.encode(pairs[index][0]).tolist() for index in indices]
    assert data.train.codes(indices, 6).tolist() == [row + [0] * (6 - len(row)) for row in rows]
    assert data.train.packed(indices).tolist() == [code for row in rows for code in row]


def test_several_files_make_one_split(desk: Desk) -> None:
    parts = [desk.write(lines("{s},{l}", READS[:100]), "a"), desk.write(lines("{l}\t{s}", READS[100:]), "b")]
    assert load(DataOptions(train=parts), desk.cache, 0).fingerprint == desk.load(READS).fingerprint
