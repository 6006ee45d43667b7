"""Faster ways to compute the same thing, which take memory of their own. None may cost a trial."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_allowance = sys.maxsize


def affordable(size: int) -> bool:
    """Whether one layer may take this many bytes more, to be faster."""
    return size <= _allowance


@contextmanager
def allowing(size: int) -> Iterator[None]:
    """PyTorch's fast attention, which builds the whole attention matrix, is never allowed."""
    global _allowance
    before, fast_attention = _allowance, torch.backends.mha.get_fastpath_enabled()
    _allowance = size
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        _allowance = before
        torch.backends.mha.set_fastpath_enabled(fast_attention)
