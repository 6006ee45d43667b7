"""The study file's [data] table."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict


class DataOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    train: Path
    validation: Path | None = None
    test: Path | None = None

    def located(self, folder: Path) -> Self:
        """The same options with every path absolute, relative ones taken from `folder`."""
        paths = {key: folder / value.expanduser() for key, value in self if isinstance(value, Path)}
        return self.model_copy(update=paths)

    def files(self) -> dict[str, Path]:
        """Every file that is read, by the key that names it."""
        return {key: value for key, value in self if isinstance(value, Path)}
