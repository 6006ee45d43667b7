"""Fast paths compute the same thing sooner, but take memory of their own. None may make a trial fail."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_allowance = sys.maxsize


def affordable(size: int) -> bool:
    """Return whether one layer may take this many more bytes, to be faster."""
    return size <= _allowance


@contextmanager
def allowing(size: int) -> Iterator[None]:
    """Allow each layer `size` bytes. Forbid PyTorch's fast attention, which builds the whole matrix."""
    global _allowance
    before, fast_attention = _allowance, torch.backends.mha.get_fastpath_enabled()
    _allowance = size
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        _allowance = before
        torch.backends.mha.set_fastpath_enabled(fast_attention)
