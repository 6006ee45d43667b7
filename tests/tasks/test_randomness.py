import numpy as np
import pytest
import torch

from hpsearch import example_dropout, uniform


def test_neighbouring_seeds_and_streams_give_independent_uniform_numbers():
    numbers = uniform(torch.arange(2000), 50).numpy()
    assert np.histogram(numbers, 10, (0, 1))[0] == pytest.approx(10_000, rel=0.04)
    others = [numbers[1:, :-1], numbers[:-1, 1:], uniform(torch.arange(1999), 49, stream=1).numpy()]
    assert all(abs(np.corrcoef(numbers[:-1, :-1].ravel(), other.ravel())[0, 1]) < 0.02 for other in others)


def test_a_rows_dropout_follows_from_its_own_seed():
    values, seeds = torch.ones(100, 4, 25), torch.arange(100) + 2**61
    whole = example_dropout(values, 0.25, seeds)
    assert torch.equal(whole[7:9], example_dropout(values[:2], 0.25, seeds[7:9]))
    assert (whole == 0).float().mean() == pytest.approx(0.25, abs=0.02)
    assert whole.mean() == pytest.approx(1, abs=0.03)
