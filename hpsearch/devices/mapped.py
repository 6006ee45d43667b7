"""These tensors lie in nameless files from the start, so that they do not count against the limit."""

import math
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

_SMALLEST = 2**16  # Fewer bytes are not worth a file.


def zeros(shape: Sequence[int], dtype: torch.dtype, folder: Path) -> Tensor:
    count = math.prod(shape)
    if count * dtype.itemsize < _SMALLEST or sys.platform != "linux":  # No other system has our limit.
        return torch.zeros(tuple(shape), dtype=dtype)
    with tempfile.TemporaryFile(dir=folder) as file:
        # A full disk would kill a writer to the mapping, and here it only raises an error.
        os.posix_fallocate(file.fileno(), 0, count * dtype.itemsize)
        return torch.from_file(f"/dev/fd/{file.fileno()}", True, count, dtype=dtype).view(tuple(shape))
