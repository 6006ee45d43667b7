"""A long study, of which a worker looks at a bounded part."""

import itertools

import numpy as np
import pytest

from hpsearch.search.claims import Idle, claim
from hpsearch.storage import recent
from hpsearch.storage.leases import Lease
from hpsearch.storage.ranking import Ranking
from tests.harness import finish, take
from tests.search.test_halving import EPOCHS, search


@pytest.fixture(autouse=True)
def short_memory(monkeypatch):
    monkeypatch.setattr(recent, "LATEST", 4)
    monkeypatch.setattr(recent, "_BEST", 2)


def test_it_keeps_the_best_and_the_unfinished_and_counts_the_rest(lite):
    slow = take(lite.create(trials=30, keep_best=2).worker())
    member, sizes = lite.worker(), []
    while isinstance(lease := claim(member), Lease):
        finish(lease, abs(lease.number - 5.2))
        sizes.append(len(member.recent.trials))
    assert lease is Idle.WAITING and len(member.trials) == 30 and max(sizes) == 7
    assert [trial.number for trial in member.recent.trials] == [0, 5, 6, 26, 27, 28, 29]
    assert [trial.number for trial in lite.worker().recent.trials] == [0, 5, 6, 26, 27, 28, 29]
    finish(slow, -1)
    member.refresh()
    assert Ranking(member.recent.trials, member.definition).keeping_weights() == {0, 5}


@pytest.mark.parametrize("sampler", ["grid", "random"])
def test_no_point_is_tried_twice_however_long_ago_it_was(lite, sampler):
    params = {"width": [8, 16, 32, 64], "rate": [0.1, 0.2, 0.3, 0.4, 0.5]}
    trials = lite.create(sampler=sampler, trials=20, params=params).search()
    points = sorted((trial.params["width"], trial.params["rate"]) for trial in trials)
    assert points == list(itertools.product(*params.values()))


def test_the_epochs_of_older_trials_count():
    replay = search(epochs=400, keys={"sampler": "random"})
    assert replay._recent.older.count > 10 and 400 - EPOCHS < replay.epochs <= 400
    assert not any(curve.is_running for curve in replay.curves.values())


def test_the_best_older_trials_do_not_keep_newer_ones_from_completing(monkeypatch):
    monkeypatch.setattr(recent, "LATEST", 40)
    monkeypatch.setattr(recent, "_BEST", 30)
    curves = list(search(epochs=1500, keys={"sampler": "random"}).curves.values())
    # At three rungs, with three tenths going on from each, 2.7% complete.
    assert np.mean([curve.is_complete for curve in curves[len(curves) // 2 : -40]]) > 0.015
