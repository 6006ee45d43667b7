from pathlib import Path

import pytest
from pydantic import ValidationError

from hpsearch.data_options import DataOptions


def test_every_path_form_is_located_listed_and_survives_json() -> None:
    keys = {
        "train": {"a": "a.fa", "b": "~/b.fa"},
        "test": ["t1", "/t2"],
        "labels": "l.tsv",
        "label_column": 2,
    }
    options = DataOptions.model_validate(keys).located(Path("/study"))
    assert options.files() == {
        "labels": Path("/study/l.tsv"),
        "train.a": Path("/study/a.fa"),
        "train.b": Path.home() / "b.fa",
        "test.0": Path("/study/t1"),
        "test.1": Path("/t2"),
    }
    assert DataOptions.model_validate_json(options.model_dump_json()) == options


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"train": []}, "a path, a list of paths"),
        ({"label_column": 0}, "counted from 1"),
        ({"label_pattern": "("}, "not a regular expression"),
        ({"label_pattern": "(a)(b)"}, "more than one group"),
        ({"label_pattern": "a", "labels": "b"}, "not both"),
        ({"long_records": "windows"}, "needs max_length"),
        ({"max_length": 2**31}, "less than 2147483648"),
        ({"max_length": 0}, "greater than or equal to 1"),
        ({"encoding": "klingon"}, "not a text encoding"),
    ],
)
def test_mistakes_are_refused(keys: dict[str, object], message: str) -> None:
    with pytest.raises(ValidationError, match=message):
        DataOptions.model_validate({"train": "data.csv", **keys})
