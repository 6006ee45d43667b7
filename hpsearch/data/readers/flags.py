"""A file may mark its split with flags, as in `is_test` or `VALIDATION=True`, beside any words for it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hpsearch.data.readers import cells, recognise
from hpsearch.data.readers.faults import FileFault
from hpsearch.data.split import SPLITS
from hpsearch.targets.label_cells import is_missing, number_in
from hpsearch.util.text import quoted

_TRAIN, _TEST = 0, 2
_WORDS = cells.from_text([*SPLITS, ""])


def split_of(name: str) -> int | None:
    """It gives the index of the split that a flag of this name would mark."""
    return recognise.SPLIT_WORDS.get(recognise.split_word(name).removeprefix("is"))


def is_clear(name: str) -> bool:
    """Other names, like `is_valid` or `independent`, may have nothing to do with a split."""
    return recognise.split_word(name).removeprefix("is").startswith(("train", "test", "validation", "hold"))


def as_words(names: Sequence[str | None], *columns: pa.Array) -> list[pa.Array]:
    """A flag takes a record out of training. The column of words, if there is one, has the name None."""
    if list(names) == [None]:
        return list(columns)
    raised = [
        (split_of(name), _is_raised(one, name)) for name, one in zip(names, columns, strict=True) if name
    ]
    marked = {split for split, _ in raised}
    found = np.full(
        len(columns[0]), _TEST if marked == {_TRAIN} else len(SPLITS) if _TRAIN in marked else _TRAIN
    )
    for split, flags in sorted(raised, key=lambda pair: pair[0] or 0):
        found[flags] = split
    if None not in names:
        return [cells.take(_WORDS, found)]
    words = columns[names.index(None)]
    texts, indices = cells.distinct(words)
    is_open = np.array([recognise.SPLIT_WORDS.get(recognise.split_word(text)) == _TRAIN for text in texts])
    chosen = np.where(is_open[indices] & (found < len(SPLITS)), found, len(_WORDS) + np.arange(len(words)))
    return [cells.take(pa.concat_arrays([_WORDS, words]), chosen)]


def _is_raised(column: pa.Array, name: str) -> np.typing.NDArray[np.bool_]:
    texts, indices = cells.distinct(column)
    for text in texts:
        if number_in(text) not in (0, 1) and not is_missing(text):
            raise FileFault(
                f"{quoted(name)} flags a split, but has {quoted(text)}, which is not true or false"
            )
    return np.array([number_in(text) == 1 for text in texts])[indices]
