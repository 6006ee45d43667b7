"""Which changes a study takes, and starting one study from another."""

import datetime
import math
import re
from pathlib import Path

import pytest

from hpsearch.errors import InputError
from hpsearch.storage import schema, studies
from tests.harness import Bench


def test_more_trials_and_other_bounds_extend_a_study(lite):
    lite.create(sampler="tpe", trials=8, start=[{"rate": 0.5}]).search()
    lite.create(
        sampler="tpe", trials=10, params={"rate": {"low": 0.5, "high": 9, "log": True}}, start=[{"rate": 0.5}]
    )
    rates = [trial.params["rate"] for trial in lite.search()]
    assert len(rates) == 10
    assert rates.count(0.5) == 1
    assert all(0.5 <= rate <= 9 for rate in rates[8:])
    assert lite.create(trials=None).definition.total_trials == 10


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"params": {"width": [8, 16]}}, "params.width was [8, 16, 32, 64] and is now [8, 16]"),
        ({"params": {"rate": {"low": 0.001, "high": 1.0}}}, "params.rate was { low"),
        ({"params": {"epochs": 3}}, "params.epochs was 9 and is now 3"),
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"precision": "bf16"}, "precision was auto and is now bf16"),
        ({"patience": 2}, "patience was 8 and is now 2"),
        ({"options": {"a": math.inf}}, "options was {} and is now {'a': inf}"),
        ({"task": "other.py:Toy"}, "the task was toy.py:Toy and is now other.py:Toy"),
        ({"described": {"metric": "mcc"}}, "the metric was loss"),
        ({"described": {"data_fingerprint": "new"}}, "the data differs"),
        ({"described": {"sources": {"toy.py": "new"}}}, "the code in toy.py has changed"),
    ],
)
def test_any_other_change_is_refused_by_name(lite, change, named):
    before = lite.create(trials=1).definition
    lite.search()
    with pytest.raises(InputError, match=f"{re.escape(named)}.*run --name NEW --from {lite.name}"):
        lite.create(trials=5, **change)
    assert lite.stored().definition == before


def test_an_unchanged_study_resumes_whatever_its_options_hold(lite):
    odd = {"pair": (1, 2), "path": Path("a/b"), "day": datetime.date(2020, 1, 2), "set": {"b", "a"}}
    keys = {"options": odd | {"limits": {1: [math.inf, -math.inf, math.nan]}}}
    lite.create(trials=1, **keys).search()
    assert repr(lite.stored().definition.config.options) == (
        "{'pair': [1, 2], 'path': 'a/b', 'day': '2020-01-02', 'set': ['a', 'b'], "
        "'limits': {'1': [inf, -inf, nan]}}"
    )
    assert len(lite.create(trials=2, **keys).search()) == 2


def test_so_does_one_whose_infinity_was_stored_as_none(lite):
    lite.create(trials=1, options={"limit": None}).search()
    assert len(lite.create(trials=2, options={"limit": math.inf}).search()) == 2


def test_a_study_in_which_nothing_trained_starts_anew(lite):
    lite.create(trials=1).search(lambda _: None)
    lite.create(params={"width": [1, 2]})
    assert "anew" in lite.notes[0]
    assert lite.trials() == []


def test_a_changed_package_is_noted_on_every_run(lite):
    lite.create(described={"packages": {"torch": "2.6"}})
    for _ in range(2):
        assert (
            "began with torch 2.6; this is 2.7"
            in lite.create(described={"packages": {"torch": "2.7"}}).notes[0]
        )


def test_from_starts_with_the_best_compatible_trials_even_in_a_later_run(lite):
    lite.create(trials=10).search()
    best = [trial.params for trial in lite.stored().ranking() if trial.params["width"] != 64]
    new, params = Bench(lite.database, lite.work), {"width": [8, 16, 32, 128]}
    new.create(lite.name, trials=2, params=params).search()
    assert [trial.params for trial in new.create(trials=4, params=params).search()] == best[:4]


def test_from_says_when_it_has_nothing_to_offer(lite):
    lite.create().search()
    new = Bench(lite.database, lite.work)
    assert "No complete trial" in new.create(lite.name, params={"width": [1, 2]}).notes[0]
    with pytest.raises(InputError, match="there is no study 'absent'"):
        new.create("absent")
    with pytest.raises(InputError, match="another name"):
        new.create(new.name)


@pytest.mark.parametrize(
    ("start", "message"), [({"widht": 8}, "did you mean 'width'"), ({"width": 9}, "outside the space")]
)
def test_a_bad_starting_point_is_refused(lite, start, message):
    with pytest.raises(InputError, match=message):
        lite.create(start=[start], task=None, data={"train": "reads.csv"})
    assert lite.name not in studies.names(lite.database)


def test_a_definition_from_a_newer_version_is_refused(lite):
    lite.create()
    newer = (
        schema.definitions.update().filter_by(study=lite.definition.uuid).values(definition='{"format": 99}')
    )
    lite.database.run(lambda connection: connection.execute(newer))
    with pytest.raises(InputError, match="format 99, from a newer hpsearch"):
        lite.stored()
