"""This randomness does not depend on how examples are grouped into micro-batches."""

import random
from collections.abc import Iterator, Mapping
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
def generators_kept(*others: torch.Generator) -> Iterator[None]:
    """Restore the generators afterwards, since those of the user's own process are not ours to change."""
    python, numpy = random.getstate(), np.random.get_state()
    states = [(generator, generator.get_state()) for generator in (torch.default_generator, *others)]
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        for generator, state in states:
            generator.set_state(state)


def uniform(seeds: Tensor, count: int, stream: int = 0) -> Tensor:
    """Return `count` numbers in [0, 1) for each seed, the same on any device. Streams are independent."""
    return uniform_at(first_places(origins(seeds), count, stream))


def example_dropout(values: Tensor, rate: float, seeds: Tensor, stream: int = 0) -> Tensor:
    """Apply dropout to a row for each example, and draw each row's mask from that example's seed."""
    return dropout(values, rate, uniform(seeds, values[0].numel(), stream)) if rate else values


def dropout(values: Tensor, rate: float, draws: Tensor) -> Tensor:
    return values * (draws.view(values.shape) >= rate) / (1 - rate)


def origins(seeds: Tensor) -> Tensor:
    """Return the place where each seed's numbers begin in the one long sequence that all come from."""
    state = _scrambled(seeds)
    return state ^ _shifted(state, 31)


def first_places(origins: Tensor, count: int, stream: int = 0) -> Tensor:
    return origins[:, None] + stream_offsets(count, stream, origins.device)


def stream_offsets(count: int, stream: int, device: torch.device) -> Tensor:
    """Return how far a stream's first numbers lie from a seed's origin."""
    return torch.arange(stream << 32, (stream << 32) + count, device=device)


def uniform_at(places: Tensor) -> Tensor:
    state = _scrambled(places)
    return ((state ^ (state >> 31)) & 0xFFFFFF) / 0x1000000  # The sign does not reach these bits.


def uniform_at_each(places: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return flat draws for all places in one pass, as the hash takes a dozen operations at any size."""
    if not places:
        return {}
    draws = uniform_at(torch.cat([part.flatten() for part in places.values()]))
    return dict(zip(places, draws.split_with_sizes([part.numel() for part in places.values()]), strict=True))


def _scrambled(state: Tensor) -> Tensor:
    """Apply SplitMix64's output function, except for its last shift. Products wrap around."""
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ _shifted(state, shift)) * (multiplier - 2**64)
    return state


def _shifted(state: Tensor, shift: int) -> Tensor:
    """Shift to the right, as if the state had no sign."""
    return (state >> shift) & ((1 << 64 - shift) - 1)
