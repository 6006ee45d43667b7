import pickle
from pathlib import Path

import numpy as np
import pytest

from hpsearch.data import Rows, RowWriter


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint64])
@pytest.mark.parametrize("written", [[[1, 2, 255], [], [7]], [[]], []])
def test_rows_come_back(tmp_path: Path, dtype: type, written: list[list[int]]) -> None:
    with RowWriter(tmp_path, dtype) as writer:
        for row in written:
            writer.append(row)
    rows = pickle.loads(pickle.dumps(Rows(tmp_path)))
    assert [row.tolist() for row in rows] == written
    assert (rows.lengths.tolist(), rows.values.dtype) == ([len(row) for row in written], dtype)
    with pytest.raises(IndexError):
        rows[len(written)]


@pytest.mark.parametrize("row", [[256], [-1], [1.5], [[1]]])
def test_a_row_that_does_not_fit_is_refused_and_leaves_nothing_readable(
    tmp_path: Path, row: list[float]
) -> None:
    with pytest.raises(ValueError, match="fit in uint8"), RowWriter(tmp_path, np.uint8) as writer:
        writer.append(row)
    with pytest.raises(FileNotFoundError):
        Rows(tmp_path)
