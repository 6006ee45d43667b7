"""Telling the kind of target, and reading each kind."""

import json
import random

import numpy as np
import pandas as pd
import pytest

from hpsearch.data import load, open_records
from hpsearch.data.cache import no_progress
from hpsearch.data.profile import write_split_files
from hpsearch.data_options import DataOptions
from hpsearch.errors import InputError
from tests.data.samples import reads

SEQUENCES = [sequence for sequence, _ in reads(120)]
RNG = random.Random(0)
SCORES = [round(RNG.gauss(50, 9), 2) for _ in SEQUENCES]
SETS = [sorted(RNG.sample(["acid", "base", "salt"], RNG.choice([1, 1, 2]))) for _ in SEQUENCES]
FLAGS = [[int(name in chosen) for name in ("acid", "base", "salt")] for chosen in SETS]


def table(**columns):
    return pd.DataFrame({"sequence": SEQUENCES, **columns})


@pytest.fixture
def loaded(desk):
    def loaded(content, **keys):
        content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        return load(DataOptions(train=desk.write(content), **keys), desk.cache, 0)

    return loaded


def targets_of(data):
    """In the order of SEQUENCES; None for a record in no split."""
    found = {
        data.alphabet.decode(codes): np.ravel(target).tolist()
        for split in data.splits().values()
        for codes, target in map(split.__getitem__, range(len(split)))
    }
    return [found.get(sequence) for sequence in SEQUENCES]


NUMBERS = {
    "named": table(target=SCORES),
    "by any name": table(id=range(120), fitness=SCORES),
    "no header": table(y=SCORES).to_csv(index=False, header=False),
    "decimal commas": table(y=SCORES).to_csv(index=False, sep=";", decimal=","),
    "exponents": table(y=[f"{score:.3E}" for score in SCORES]),
    "parquet": table(y=SCORES).to_parquet(),
    "json": table(y=SCORES).to_json(orient="records"),
}


@pytest.mark.parametrize("form", NUMBERS)
def test_a_measurement_is_a_number(loaded, form):
    data = loaded(NUMBERS[form])
    assert (data.target.kind, data.warnings) == ("number", [])
    np.testing.assert_allclose(np.ravel(targets_of(data)), SCORES, rtol=1e-6)


def test_numbers_are_scaled_by_the_training_split_and_stratified(loaded):
    data = loaded(table(y=np.exp(np.array(SCORES) / 9)))
    train, validation = data.train.targets[:, 0], data.validation.targets[:, 0]
    assert (*data.target.centres, *data.target.spreads) == pytest.approx((train.mean(), train.std()))
    edges = np.quantile(np.ravel(targets_of(data)), np.linspace(0, 1, 11))
    assert set(np.histogram(validation, edges)[0]) <= {2, 3}


def test_more_numbers_than_classes_may_be(loaded, monkeypatch):
    monkeypatch.setattr("hpsearch.data.ingest.labels.MAX_CLASSES", 50)
    np.testing.assert_allclose(np.ravel(targets_of(loaded(table(y=SCORES)))), SCORES, rtol=1e-6)


def test_missing_numbers_are_masked_and_a_record_without_any_is_skipped(loaded):
    data = loaded(
        table(a=["NA", "", "nan", *SCORES[3:]], b=[1.5, "", "NULL", *SCORES[3:]]), label_column=["a", "b"]
    )
    first, second, third, *_ = targets_of(data)
    assert np.isnan(first[0]) and (first[1], second, third) == (1.5, None, None)
    assert data.warnings == [
        "data: skipped 1 record with no label, at line 3",
        "data: skipped 1 record with a label marked as missing",
    ]


SEVERAL = {
    "columns": table(**dict(zip(["acid", "base", "salt"], zip(*FLAGS, strict=True), strict=True))),
    "booleans": table(**dict(zip("abc", np.array(FLAGS, bool).T, strict=True))).to_parquet(),
    "semicolons": table(labels=list(map(";".join, SETS))),
    "commas": table(labels=list(map(", ".join, SETS))),
    "bars": table(labels=list(map("|".join, SETS))),
    "python lists": table(labels=SETS),
    "a vector": table(labels=FLAGS),
    "json lists": table(labels=SETS).to_json(orient="records", lines=True),
    "json vectors": table(labels=FLAGS).to_json(orient="records"),
    "parquet lists": table(labels=SETS).to_parquet(),
}


@pytest.mark.parametrize("form", SEVERAL)
def test_several_labels_read_alike(loaded, form):
    data = loaded(SEVERAL[form])
    assert (data.target.kind, targets_of(data), data.warnings) == ("multilabel", FLAGS, [])


def test_an_empty_list_has_no_labels_and_a_marked_one_is_unknown(loaded):
    data = loaded(table(labels=["", "NA", *map(";".join, SETS[2:])]))
    assert targets_of(data)[:2] == [[0, 0, 0], None] and not data.target.never_empty


@pytest.mark.parametrize(
    "names",
    [
        ["kinase, putative", "lyase", "ligase, ATP"],
        ["Bacteria;Firmicutes", "Bacteria;Chlorobi"],
        ["0.5", "1.0"],
        ["(10)", "(20)"],
        ["x" * 30, "y" * 30],
    ],
)
def test_a_class_may_look_like_a_list_or_a_number(loaded, names):
    data = loaded(table(label=[names[n % len(names)] for n in range(120)]))
    assert (data.target.kind, data.labels, data.warnings) == ("class", sorted(names), [])


@pytest.mark.parametrize(
    ("columns", "doubt"),
    [
        ({"y": [n % 5 for n in range(120)]}, 'taken as classes; set data.target to "number"'),
        ({"y": ["0", "1", "NA"] * 40}, "'NA' counts as a class"),
        ({"y": [-9999.0, *SCORES[1:]]}, "-9999 will rule the loss"),
    ],
)
def test_a_doubt_is_told(loaded, columns, doubt):
    assert [warning for warning in loaded(table(**columns)).warnings if doubt in warning]


def test_the_user_settles_it(loaded):
    grades = table(y=[n % 5 for n in range(120)])
    for kind in "class", "number":
        data = loaded(grades, target=kind)
        assert (data.target.kind, data.warnings) == (kind, [])


@pytest.mark.parametrize(
    ("columns", "keys", "message"),
    [
        ({"y": [round(s * 2) for s in SCORES]}, {}, "could be amounts or classes; set data.target"),
        ({"y": [*SCORES[:7], "<0.1", *SCORES[8:]]}, {}, "line 9: '<0.1' is not a number"),
        ({"y": [*SCORES[:7], "inf", *SCORES[8:]]}, {"target": "number"}, "line 9: 'inf' is not a number"),
        ({"y": [f"1,{n + 100}" for n in range(120)]}, {}, "line 2: '1,100' could be a decimal number"),
        ({"y": [f"1,{n + 100}" for n in range(120)]}, {"target": "number"}, "for thousands or for decimals"),
        ({"y": [2.5] * 120}, {"target": "number"}, "needs two different numbers"),
        ({"y": SCORES}, {"class_weights": "balanced"}, "class_weights is for classes"),
        ({"a": SCORES, "b": SCORES[::-1]}, {}, "could be in column 'a', column 'b'.*a list"),
        (
            {"a": SCORES, "b": SCORES},
            {"label_column": ["a", "b"], "target": "class"},
            "a class is in one column",
        ),
        ({"a": [0, 1, -1] * 40, "b": [0, 1] * 60}, {"label_column": [2, 3], "target": "multilabel"}, "-1 in"),
        ({"a": SCORES}, {"label_column": ["a", 2]}, "names a column twice"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused(loaded, columns, keys, message):
    with pytest.raises(InputError, match=message):
        loaded(table(**columns), **keys)


@pytest.mark.parametrize("target", ["auto", "number"])
@pytest.mark.parametrize(
    ("spell", "separator"),
    [
        (lambda n, score: f"({score})" if n % 2 == 0 else score, ","),
        (lambda n, score: f"{score + 1000:,.2f}", ","),
        (lambda n, score: f"1 0{score}", ","),
        (lambda n, score: f"1.0{score:.2f}"[::-1].replace(".", ",", 1)[::-1], ";"),
    ],
    ids=["(45.5)", "1,045.5", "1 045.5", "1.045,5"],
)
def test_a_spreadsheets_formatted_number_is_not_taken_for_a_vector(loaded, spell, separator, target):
    content = table(y=[spell(n, score) for n, score in enumerate(SCORES)]).to_csv(index=False, sep=separator)
    with pytest.raises(InputError, match=r"line 2: '.+' is not a (plain )?number"):
        loaded(content, target=target)


def test_a_later_file_is_read_by_its_columns_names(desk, loaded):
    data = loaded(SEVERAL["columns"])
    other = SEVERAL["columns"][["salt", "sequence", "base", "acid"]]
    for content in other, SEVERAL["semicolons"]:
        path = desk.write(content.to_csv(index=False), "later")
        assert (
            open_records(path, data.alphabet, desk.cache, None, data.target).split.targets.tolist() == FLAGS
        )
    path = desk.write(other.rename(columns={"salt": "sugar"}).to_csv(index=False), "later")
    with pytest.raises(InputError, match="the model predicts 'salt', which is not in"):
        open_records(path, data.alphabet, desk.cache, None, data.target, no_progress)


@pytest.mark.parametrize(
    "content",
    [
        NUMBERS["named"],
        SEVERAL["bars"],
        table(label=["+", "-", "=A1", "'''@x", "'quoted'"] * 24),
        table(**{"-log p": SCORES}),
    ],
)
def test_written_splits_read_back_the_same(desk, loaded, content):
    data = loaded(content)
    paths = dict(zip(data.splits(), write_split_files(data, desk.folder), strict=True))
    again = load(DataOptions(**paths), desk.cache, 0)
    assert json.dumps(targets_of(again)) == json.dumps(targets_of(data)) and again.labels == data.labels
