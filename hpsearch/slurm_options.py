"""The study file's [slurm] table."""

from pydantic import BaseModel, ConfigDict


class SlurmOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
