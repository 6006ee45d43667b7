"""This module checks the study file's [slurm] table."""

import math
import re
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from hpsearch.data_options import Count
from hpsearch.util.units import parse_duration, parse_size


def _minutes(value: object) -> int:
    """Return the minutes in "4h", or in any of sbatch's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", str(value).strip())
    if not match:
        return math.ceil(parse_duration(value) / 60)
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    seconds = int(match[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))
    return math.ceil(seconds / 60)


class SlurmOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    workers: Count = 1  # The array has this many jobs; the other keys apply to each job.
    partition: str | None = None
    gpus: Annotated[str, BeforeValidator(str)] = "0"  # This is COUNT or TYPE:COUNT.
    cpus: Count | None = None
    memory: Annotated[str, BeforeValidator(str)] | None = None
    time: Annotated[int, BeforeValidator(_minutes), Field(ge=1)] | None = None
    setup: list[str] = []  # These shell lines run before the worker.
    options: list[str] = []  # These are passed to sbatch.

    def for_trials_on(self, devices: int) -> Self:
        """Unless the GPUs are stated, a job asks for one trial's several."""
        is_stated = "gpus" in self.model_fields_set or self.asks_for_gpus
        return self if is_stated or devices == 1 else self.model_copy(update={"gpus": str(devices)})

    @property
    def gpu_count(self) -> int:
        return int(self.gpus.rpartition(":")[2])

    @property
    def asks_for_gpus(self) -> bool:
        """Return whether one of the `options` does."""
        return self.has_option("--gres", "--gpus", "-G")

    def has_option(self, *starts: str) -> bool:
        return any(option.startswith(starts) for option in self.options)

    @field_validator("partition")
    @classmethod
    def _names_partitions(cls, partition: str | None) -> str | None:
        if partition is not None and not re.fullmatch(r"[\w.,+-]+", partition):
            raise ValueError(f"{partition!r} is not a partition's name")
        return partition

    @field_validator("gpus")
    @classmethod
    def _counts_gpus(cls, gpus: str) -> str:
        if not re.fullmatch(r"([\w.-]+:)?\d{1,2}", gpus):
            raise ValueError(f"{gpus!r} is not a number of GPUs; write it like 1 or a100:2")
        return gpus

    @field_validator("memory")
    @classmethod
    def _is_size(cls, memory: str | None) -> str | None:
        if memory is not None:
            parse_size(memory)
        return memory

    @field_validator("options")
    @classmethod
    def _are_options(cls, options: list[str]) -> list[str]:
        for option in options:
            if not option.startswith("-") or not option.isprintable():
                raise ValueError(f"{option!r} is not an sbatch option; write it like --account=lab")
        return options
