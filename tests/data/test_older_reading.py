"""Studies and models of earlier releases keep their examples, through options that say how they read."""

import json
import sqlite3
from contextlib import closing

import pytest

from hpsearch.config.load import make_config
from hpsearch.data import load
from hpsearch.data_options import DataOptions
from hpsearch.errors import InputError
from hpsearch.inference.card import CARD, Card
from hpsearch.storage.creation import read_as_stored
from hpsearch.storage.definition import Definition
from tests.data.samples import reads
from tests.support import ROOT

RECORDED = ROOT / "tests/compatibility/release_0.1"
NOTATIONS = ("k-mers", "annotations", "booleans", "apostrophes")
FIRST = {"as_written": NOTATIONS, "target": "class", "split_column": False}
SECOND = {"as_written": ("apostrophes",)}
FELL_BACK = ["a.csv: is not UTF-8, and was read as Windows-1252; if labels look wrong, set data.encoding"]

KMERS = "sequence,label\nACGT CGTA GTAC TACC ACCG CCGG CGGA,a\n"
ANNOTATED = ">a\nACGTA\nHHHCC\n>a\nACGTAC\nHHHCCC\n>a\nACGTACG\nHHHCCCC\n" * 2


def stated(options):
    return options.model_dump(exclude_defaults=True, exclude={"train"})


@pytest.mark.parametrize(
    ("notation", "content", "usually", "as_written"),
    [
        ("k-mers", KMERS, ("ACGTACCGGA", "a"), ("ACGTCGTAGTACTACCACCGCCGGCGGA", "a")),
        ("annotations", ANNOTATED, ("ACGTA", ""), ("ACGTAHHHCC", "")),
        ("booleans", "sequence,label\nACGT,true\n", ("ACGT", "True"), ("ACGT", "true")),
        ("apostrophes", "sequence,label\nACGT,'=x\n", ("ACGT", "=x"), ("ACGT", "'=x")),
    ],
    ids=NOTATIONS,
)
def test_each_notation_can_be_left_as_written(desk, notation, content, usually, as_written):
    assert desk.read(content, as_written=[notation])[0] == as_written
    assert desk.read(content, as_written=[other for other in NOTATIONS if other != notation])[0] == usually


def test_rules_in_a_study_file_become_options_unless_it_sets_them(desk):
    rows = [f"{s},{n % 12}.5,{'test' if n % 2 else 'train'}" for n, (s, _) in enumerate(reads(120))]
    options = DataOptions(train=desk.write("\n".join(["sequence,label,split", *rows])), rules=1)
    assert load(options, desk.cache, 0).summary.startswith("84 train, 24 validation, 12 test records; 12 cl")
    assert stated(DataOptions(train="a", rules=1, target="number")) == FIRST | {"target": "number"}
    with pytest.raises(InputError, match="data: rules should be 1, 2 or 3, not 4"):
        make_config({"name": "a", "data": {"train": "a", "rules": 4}}, desk.folder)


def unheeding(keys):
    return keys | {"as_written": (*keys["as_written"], "hints", "unlisted ids")}


@pytest.mark.parametrize(
    ("format", "reading", "expected"),
    [(1, {}, FIRST), (2, {}, SECOND), (2, {"rules": 1}, FIRST), (3, {"rules": 2}, SECOND), (3, {}, {})],
)
def test_a_card_keeps_its_reading_also_when_it_is_written_again(tmp_path, format, reading, expected):
    content = json.loads((RECORDED / "exported-cnn" / CARD).read_text())
    (tmp_path / CARD).write_text(json.dumps(content | {"format": format, "reading": reading}))
    card, expected = Card.read(tmp_path), unheeding(expected) if format < 3 else expected
    config = card.config(tmp_path, trust_code=False)
    assert stated(config.data) == expected
    (tmp_path / CARD).write_text(Card.of(config, card.description(), "", card.members).model_dump_json())
    assert Card.read(tmp_path).config(tmp_path, trust_code=False).data == config.data


@pytest.fixture(scope="module")
def first_release():
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript((RECORDED / "studies.sql").read_text())
        texts = [text for (text,) in database.execute("SELECT definition FROM hpsearch_studies")]
    return next(text for text in texts if json.loads(text)["config"]["name"] == "cnn")


def definition(text, *, rules=None, warnings=()):
    """With `rules`, it is stored as the releases that had that key stored it."""
    stored = json.loads(Definition.parse(text).model_dump_json() if rules else text)
    if rules:
        stored["format"], stored["config"]["data"] = 4, {"train": "/reads.csv", "rules": rules}
    stored["description"]["warnings"] = list(warnings)
    return Definition.parse(json.dumps(stored))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, FIRST),
        ({"rules": 1}, FIRST),
        ({"rules": 2}, SECOND),
        ({"rules": 2, "warnings": FELL_BACK}, SECOND | {"encoding": "cp1252"}),
        ({"warnings": FELL_BACK}, FIRST | {"encoding": "cp1252"}),
    ],
)
def test_a_study_keeps_its_reading_when_it_is_stored_and_run_again(first_release, keys, expected):
    stored = Definition.parse(definition(first_release, **keys).model_dump_json())
    expected = unheeding(expected) | {"similarity": "off"}
    assert stated(stored.config.data) == expected
    again = stored.config.model_copy(update={"data": DataOptions(train="reads.csv")}).located(ROOT)
    assert stated(read_as_stored(stored, again).data) == expected
    changed = again.model_copy(update={"data": DataOptions(train="reads.csv", encoding="utf-8")})
    assert stated(read_as_stored(stored, changed).data) == expected | {"encoding": "utf-8"}


def test_a_new_study_takes_over_no_option(first_release):
    old = definition(first_release)
    with_keys = DataOptions(train="reads.csv", target="class", split_column=False, encoding="cp1252")
    stored = old.model_copy(update={"config": old.config.model_copy(update={"data": with_keys})})
    without = old.config.model_copy(update={"data": DataOptions(train="reads.csv")})
    assert stated(read_as_stored(stored, without).data) == {}


def test_other_examples_are_refused_with_the_causes_that_no_option_undoes(first_release):
    stored = definition(first_release, warnings=FELL_BACK)
    assert list(stored.conflicts(stored)) == []
    other = stored.description.model_copy(update={"data_fingerprint": "other"})
    differs, quotes, encoding = stored.conflicts(stored.model_copy(update={"description": other}))
    assert "the data differs" in differs and "stray quote" in quotes and "read as cp1252" in encoding
