import numpy as np
import pytest
import torch

from hpsearch import example_dropout, uniform


def test_neighbouring_seeds_and_streams_give_independent_uniform_numbers():
    numbers = uniform(torch.arange(2000), 50).numpy()
    assert np.histogram(numbers, 10, (0, 1))[0] == pytest.approx(10_000, rel=0.04)
    others = [numbers[1:, :-1], numbers[:-1, 1:], uniform(torch.arange(1999), 49, stream=1).numpy()]
    assert all(abs(np.corrcoef(numbers[:-1, :-1].ravel(), other.ravel())[0, 1]) < 0.02 for other in others)


@pytest.mark.parametrize("stream", [0, 3])
def test_the_numbers_are_those_of_splitmix64(stream):
    """Resumed trials depend on these very numbers."""

    def mix(state):
        state %= 2**64
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        return state ^ state >> 31

    seeds = [0, 1, -5, 2**63 - 1]
    expected = [[mix(mix(seed) + n + stream * 2**32) % 2**24 / 2**24 for n in range(20)] for seed in seeds]
    assert uniform(torch.tensor(seeds), 20, stream).tolist() == expected


def test_a_rows_dropout_follows_from_its_own_seed():
    values, seeds = torch.ones(100, 4, 25), torch.arange(100) + 2**61
    whole = example_dropout(values, 0.25, seeds)
    assert torch.equal(whole[7:9], example_dropout(values[:2], 0.25, seeds[7:9]))
    assert (whole == 0).float().mean() == pytest.approx(0.25, abs=0.02)
    assert whole.mean() == pytest.approx(1, abs=0.03)
