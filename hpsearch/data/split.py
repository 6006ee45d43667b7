"""An example is a stretch of a store, so cropping and cutting into windows copy nothing."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from hpsearch.data.rows import Rows, mapped

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True, eq=False)
class Split:
    sequences: Rows
    starts: NDArray[np.int64]
    lengths: NDArray[np.int32]
    targets: NDArray[Any]
    """An example has a class, or a row of numbers or of 0 and 1, with NaN where one is missing."""
    records: NDArray[np.int32] | None
    """With windows, each example has its record's number. These ascend from 0, and none is left out."""

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> tuple[NDArray[np.uint8], Any]:
        start, target = self.starts[index], self.targets[index]
        codes = self.sequences.values[start : start + self.lengths[index]].copy()
        return codes, target.copy() if target.ndim else int(target)

    def rows(self) -> NDArray[np.intp]:
        """Each record has its row in `sequences`."""
        rows = np.searchsorted(self.sequences.offsets, self.starts, "right") - 1
        return rows.compress(np.diff(rows, prepend=-1) != 0)  # A record's windows lie together.

    def codes(self, indices: ArrayLike, width: int) -> NDArray[np.uint8]:
        """Each example is a row of `width` codes, padded with 0 or cropped."""
        chosen = np.asarray(indices, np.intp)
        values, starts = self.sequences.values, self.starts[chosen]
        codes: NDArray[np.uint8]
        if len(chosen) and starts.max() + width <= len(values):
            codes = sliding_window_view(values, width)[starts]
        else:  # This is slower, but serves a stretch that would pass the store's end.
            codes = values.take(starts[:, None] + np.arange(width), mode="clip")
        codes *= np.arange(width, dtype=np.int32) < self.lengths[chosen, None]
        return codes

    def packed(self, indices: ArrayLike) -> NDArray[np.uint8]:
        """The examples lie end to end, with no padding."""
        chosen = np.asarray(indices, np.intp)
        lengths = self.lengths[chosen]
        positions = np.repeat(self.starts[chosen] - (np.cumsum(lengths) - lengths), lengths)
        positions += np.arange(len(positions))
        codes: NDArray[np.uint8] = self.sequences.values.take(positions)
        return codes

    @staticmethod
    def cut(
        sequences: Rows, rows: NDArray[np.intp], targets: NDArray[Any], limit: int | None, windows: bool
    ) -> "Split":
        """Each row gives its first `limit` letters as an example, or else all of its windows."""
        starts = sequences.offsets[rows]
        whole = np.subtract(sequences.offsets[1:][rows], starts, dtype=np.int32, casting="unsafe")
        lengths = whole if limit is None else np.minimum(whole, limit)
        if limit is None or not windows:
            return Split(sequences, starts, lengths, targets, None)
        counts = -(-whole // limit)
        records = np.repeat(np.arange(len(rows), dtype=np.int32), counts)
        shifts = (np.arange(len(records)) - (np.cumsum(counts) - counts)[records]) * limit
        # The last window overlaps the one before, since a stub would get a full vote on little evidence.
        shifts = np.minimum(shifts, (whole - lengths)[records])
        return Split(sequences, starts[records] + shifts, lengths[records], targets[records], records)

    def subset(self, indices: NDArray[np.intp]) -> "Split":
        """The indices must ascend."""
        records = self.records
        if records is not None:
            records = np.unique(records[indices], return_inverse=True)[1].astype(np.int32)
        columns = self.starts[indices], self.lengths[indices], self.targets[indices]
        return Split(self.sequences, *columns, records)

    def trimmed(self, start: int | NDArray[Any], end: int | NDArray[Any]) -> "Split":
        """Each example loses so many letters at each end, unless it would have none left."""
        if not np.any(start + end):
            return self
        is_long = self.lengths > np.minimum(start + end, 2**31 - 1)
        start, end = np.where(is_long, start, 0), np.where(is_long, end, 0)
        return replace(
            self, starts=self.starts + start, lengths=(self.lengths - start - end).astype(np.int32)
        )

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for name in "starts", "lengths", "targets", "records":
            if (column := getattr(self, name)) is not None:
                path = folder / ("numbers" if column.ndim > 1 else name)
                path.write_bytes(np.ascontiguousarray(column).data)

    @staticmethod
    def open(folder: Path, sequences: Rows) -> "Split":
        starts = mapped(folder / "starts", np.int64)
        return Split(
            sequences,
            starts,
            mapped(folder / "lengths", np.int32),
            mapped(folder / "numbers", np.float32).reshape(len(starts), -1)
            if (folder / "numbers").exists()
            else mapped(folder / "targets", np.int32),
            mapped(folder / "records", np.int32) if (folder / "records").exists() else None,
        )
