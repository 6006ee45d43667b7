import pytest

from hpsearch.training.step.microbatch import largest_fitting

SIZES = range(1, 65)


def search(truth, *bounds):
    tried = []
    return largest_fitting(SIZES, lambda size: tried.append(size) or size <= truth, *bounds), tried


@pytest.mark.parametrize("truth", range(65))
def test_it_finds_the_boundary_in_few_attempts(truth):
    found, tried = search(truth)
    assert found == truth
    assert len(tried) == len(set(tried)) <= 7


def test_one_attempt_when_everything_fits():
    assert search(1000) == (64, [64])


def test_known_bounds_shorten_it_but_are_still_tried():
    assert search(20, 20, 21) == (20, [20])
    assert len(search(20, 18, 23)[1]) <= 3


@pytest.mark.parametrize("truth", [0, 5, 29])
def test_a_bound_that_no_longer_holds(truth):
    assert search(truth, 30, 31)[0] == truth


def test_a_bound_that_just_misses_costs_one_more_attempt():
    assert search(29, 30, 31) == (29, [30, 29])
