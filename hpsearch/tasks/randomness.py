"""Randomness that does not depend on how examples are grouped into micro-batches."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor


def seed_generators(seed: int) -> None:
    """Seed Python, NumPy and PyTorch's CPU generator."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)


@contextmanager
def generators_kept() -> Iterator[None]:
    """For work in the user's own process, whose random numbers are not ours to change."""
    python, numpy, pytorch = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(pytorch)


def uniform(seeds: Tensor, count: int, stream: int = 0) -> Tensor:
    """`count` numbers in [0, 1) for each seed, the same on any device. Streams are independent."""
    return uniform_at(seeds[:, None], torch.arange(count, device=seeds.device), stream)


def uniform_at(seeds: Tensor, places: Tensor, stream: int = 0) -> Tensor:
    """Of each seed's numbers, the one at its place."""
    return (_mix(_mix(seeds) + places + (stream << 32)) & 0xFFFFFF) / 0x1000000


def example_dropout(values: Tensor, rate: float, seeds: Tensor, stream: int = 0) -> Tensor:
    """Dropout on a row per example, each row's mask drawn from its own seed."""
    if rate == 0:
        return values
    keep = uniform(seeds, values[0].numel(), stream).view(values.shape) >= rate
    return values * keep / (1 - rate)


def _mix(state: Tensor) -> Tensor:
    """SplitMix64's output function. Products wrap around, and the masks make the shifts logical."""
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ ((state >> shift) & ((1 << 64 - shift) - 1))) * (multiplier - 2**64)
    return state ^ ((state >> 31) & ((1 << 33) - 1))
