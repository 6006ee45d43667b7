"""The study file's schema."""

import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from hpsearch.config.data import Count, DataOptions
from hpsearch.config.slurm import SlurmOptions
from hpsearch.util.units import parse_duration

Duration = Annotated[float, BeforeValidator(parse_duration)]
Direction = Literal["maximize", "minimize"]
Precision = Literal["fp32", "bf16", "fp16"]

DEFAULT_TRIALS = 30


class StudyConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = Field(min_length=1, max_length=200)
    trials: Count | None = None
    timeout: Duration | None = None
    total_epochs: Count | None = None
    seed: int = Field(0, strict=True, ge=0)
    metric: str | None = None
    direction: Direction | None = None
    sampler: Literal["auto", "tpe", "random", "gp", "grid"] = "auto"
    pruner: Literal["auto", "median", "none", "hyperband"] = "auto"
    task: str | None = None
    objective: str | None = None

    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    max_micro_batch: Count | None = None
    split_steps: Literal["auto", "never", "always"] = "auto"  # of a task whose examples affect one another
    loader_workers: int | None = Field(None, strict=True, ge=0, le=64)  # None: as many as prove worth it
    examples_per_epoch: Count | None = None
    validations_per_epoch: Count = 1
    patience: Count = 8  # epochs without a better value or loss before early stopping

    keep_best: Count = 3
    checkpoint_interval: Duration = 60
    hang_timeout: Duration = 300
    lease: Duration = 45

    data: DataOptions | None = None
    params: dict[str, Any] = {}
    start: list[dict[str, Any]] = []
    options: dict[str, Any] = {}
    slurm: SlurmOptions = SlurmOptions()

    @field_validator("name")
    @classmethod
    def _printable(cls, name: str) -> str:
        if not name.strip() or any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in name):
            raise ValueError("must be one line of printable text")
        return name

    @field_validator("task", "objective")
    @classmethod
    def _names_code(cls, reference: str | None) -> str | None:
        if reference is not None:
            source, _, name = reference.rpartition(":")
            if not source or not name.isidentifier():
                raise ValueError(f"{reference!r} must be written FILE.py:NAME or MODULE:NAME")
        return reference

    @model_validator(mode="after")
    def _has_something_to_train(self) -> Self:
        if self.task and self.objective:
            raise ValueError("give task or objective, not both")
        if self.data is None and self.code is None:
            raise ValueError("data.train is missing: name the training file under [data]")
        if self.objective and self.direction is None:
            raise ValueError('an objective needs direction = "minimize" or "maximize"')
        return self

    @property
    def stops_early(self) -> bool:
        return not isinstance(self.params.get("epochs"), int | float)

    @property
    def code(self) -> str | None:
        """The user's own task or objective, if there is one."""
        return self.task or self.objective

    @property
    def code_file(self) -> Path | None:
        source = (self.code or "").rpartition(":")[0]
        return Path(source) if source.endswith(".py") else None

    def located(self, folder: Path) -> Self:
        """The same study with every path absolute, relative ones taken from `folder`."""
        changes: dict[str, Any] = {"data": self.data and self.data.located(folder)}
        if self.code and self.code_file:
            reference = f"{folder / self.code_file.expanduser()}:{self.code.rpartition(':')[2]}"
            changes["task" if self.task else "objective"] = reference
        return self.model_copy(update=changes)
