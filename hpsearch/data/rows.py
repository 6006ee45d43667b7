"""Rows of integers of any length are appended to a folder, and read back through a memory map."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


def mapped(path: Path, dtype: DTypeLike) -> NDArray[Any]:
    """The array is read-only, and takes no private memory."""
    if path.stat().st_size == 0:  # An empty file cannot be mapped.
        return np.empty(0, dtype)
    return np.asarray(np.memmap(path, dtype, mode="r"))


class RowWriter:
    """`Rows` can open the folder once the writer's `with` block has ended without an error."""

    def __init__(self, folder: Path, dtype: DTypeLike) -> None:
        self._folder = Path(folder)
        self._dtype = np.dtype(dtype)
        self._written = 0
        if self._dtype.kind not in "iu":
            raise TypeError(f"rows hold integers, not {self._dtype}")

    def __enter__(self) -> Self:
        self._folder.mkdir(parents=True, exist_ok=True)
        for name in "dtype", "values", "offsets":  # A reader may have them mapped, so they are not truncated.
            (self._folder / name).unlink(missing_ok=True)
        self._files = ExitStack()
        self._values = self._files.enter_context((self._folder / "values").open("wb"))
        self._offsets = self._files.enter_context((self._folder / "offsets").open("wb"))
        self.end_rows([0])
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._files.close()
        if error_type is None:
            (self._folder / "dtype").write_text(self._dtype.str)

    def append(self, row: ArrayLike) -> None:
        self.write(row)
        self.end_rows([self._written])

    def write(self, values: ArrayLike) -> None:
        """No row is ended, so the values may be many rows at once, or a part of a long one."""
        given = np.asarray(values)
        stored = np.ascontiguousarray(given, self._dtype)
        if given.ndim != 1 or (given.dtype != self._dtype and not np.array_equal(given, stored)):
            raise ValueError(f"a row must be a flat list of integers that fit in {self._dtype}")
        self._values.write(stored.data)
        self._written += len(stored)

    def end_rows(self, ends: ArrayLike) -> None:
        """The positions are counted from the first value ever written."""
        self._offsets.write(np.ascontiguousarray(ends, "<i8").data)

    @property
    def written(self) -> int:
        """This counts values, not rows."""
        return self._written


class Rows:
    """Row `i` of what a `RowWriter` wrote is `values[offsets[i] : offsets[i + 1]]`."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self.values = mapped(self.folder / "values", (self.folder / "dtype").read_text())
        self.offsets: NDArray[np.int64] = mapped(self.folder / "offsets", "<i8")

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> NDArray[Any]:
        row = range(len(self))[index]
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return map(self.__getitem__, range(len(self)))

    def __reduce__(self) -> tuple[type["Rows"], tuple[Path]]:
        """A DataLoader's worker gets the path, and not a copy of the data."""
        return Rows, (self.folder,)
