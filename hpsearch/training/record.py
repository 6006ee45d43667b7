"""The record says what training has done so far. It is saved with each checkpoint."""

from pydantic import BaseModel

from hpsearch.protocol.events import Attributes, Progress
from hpsearch.tasks.task import Sums
from hpsearch.training.schedule import Schedule
from hpsearch.training.step.microbatch import MicroBatchShape
from hpsearch.util.units import MB


class Best(BaseModel):
    value: float
    loss: float
    validation: int


class Record(BaseModel):
    """Training can go on from this and the learner's state, since randomness follows from `step`."""

    step: int = 0
    validations: int = 0
    best: Best | None = None
    lowest: Best | None = None  # This is the best by the loss, which is less noisy than most metrics.
    examples: int = 0
    seconds: float = 0
    micro_batch: int = 0
    positions: int = 0
    peak: int = 0
    timed: float = 0  # Steps and validations took this many seconds.
    waited: float = 0  # This many of those seconds were spent waiting for data.
    sums: Sums = {}  # The curves' next points are made from these.

    def add_step(self, examples: int, shapes: list[MicroBatchShape], seconds: float) -> None:
        self.examples, self.seconds = self.examples + examples, self.seconds + seconds
        self.micro_batch = max(self.micro_batch, *(shape.examples for shape in shapes))
        self.positions = max(self.positions, *(shape.positions for shape in shapes))

    def progress(self, schedule: Schedule, loaders: int) -> Progress:
        return Progress(
            epoch=self.step // schedule.steps_per_epoch + 1,
            epochs=schedule.epochs,
            step=self.step,
            done=self.step / schedule.steps,
            seconds=self.seconds,
            seconds_left=self.timed * (schedule.steps / self.step - 1) if self.step else 0,
            peak=self.peak,
            loaders=loaders,
        )

    def attributes(self, schedule: Schedule) -> Attributes:
        values = {
            "optimizer_steps": self.step,
            "micro_batch": self.micro_batch,
            "micro_batch_positions": self.positions,
            "peak_memory_mb": round(self.peak / MB, 1),
            "train_seconds": round(self.seconds, 4),
            "examples_per_second": round(self.examples / self.seconds, 1) if self.seconds else 0.0,
            "data_wait_fraction": round(self.waited / self.timed, 3) if self.timed else 0.0,
        }
        if self.best:
            epoch = self.best.validation / schedule.validations_per_epoch
            values |= {"val_loss": self.best.loss, "best_epoch": int(epoch) if epoch.is_integer() else epoch}
        return Attributes(values=values)
