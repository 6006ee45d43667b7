"""These jobs train outside a search."""

from pydantic import Field

from hpsearch.config.space import Decoded
from hpsearch.protocol.jobs import SupervisedJob
from hpsearch.util.seeds import derive


class Refit(SupervisedJob):
    """This job trains on the training and validation sets together, and keeps the last weights."""

    function = "hpsearch.training.refit:refit"

    seed_index: int
    ensemble: list[Decoded] = Field(default_factory=list)  # This has all the refitted trials.
    points: dict[int, dict[str, float]] = Field(default_factory=dict)  # The original trial logged these.

    @property
    def seed(self) -> int:
        return derive(self.config.seed, self.number, self.seed_index)

    @property
    def run_id(self) -> str:
        return f"{super().run_id}-refit-{self.seed_index}"


class Rehearse(SupervisedJob):
    """This job takes a few steps, and checks all that a trial relies on."""

    function = "hpsearch.training.probing.rehearsal:rehearse"


class Estimate(SupervisedJob):
    """This job works out the memory that a trial needs, without allocating it."""

    function = "hpsearch.training.probing.footprint:footprint"
