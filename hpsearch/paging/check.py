"""This module makes a device's pager, and briefly checks that it works with this PyTorch and hardware."""

from pathlib import Path

import torch

from hpsearch.memory.limit import DataLimit
from hpsearch.memory.oom import BeyondPaging, classify
from hpsearch.paging.disk import Disk
from hpsearch.paging.page import Level, Page
from hpsearch.paging.pager import Pager
from hpsearch.paging.pinned import PinnedMemory

_FAILS = "paging fails its check on this machine, which hpsearch doctor repeats"


class CannotPage(Exception):
    pass


def pager_for(kind: str, folder: Path, limit: DataLimit) -> Pager:
    if not hasattr(torch.UntypedStorage, "_swap_data_ptr_"):
        raise CannotPage(f"paging needs PyTorch 2.12 or later, and this is {torch.__version__}")
    return Pager(PinnedMemory() if kind == "cuda" else Disk(folder, limit), _check)


def _check(level: Level) -> bool:
    """Page a tensor out, compute with it there, and fetch it. Return False if nothing can move now."""
    if level.is_out_of_sight():
        return False
    try:
        values = torch.arange(2**14, dtype=torch.int32, device=level.device)
        page, expected = Page(values.untyped_storage(), lambda _: None), values + 1
        if not level.page_out([page]):
            return False
        values += 1
        is_right = torch.equal(values, expected)
        level.fetch(page)
        is_right = is_right and torch.equal(values, expected) and values.untyped_storage().resizable()
        level.forget(page)
    except BeyondPaging:
        raise
    except Exception as error:
        if classify(error) in level.ooms:
            return False
        raise BeyondPaging(f"{_FAILS} ({error!r:.200})") from error
    if not is_right:
        raise BeyondPaging(f"{_FAILS}: a tensor came back changed")
    return True
