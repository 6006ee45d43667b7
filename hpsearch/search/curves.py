"""A curve shows a scheduler or a sampler how far a trial is, how well it does, and what it costs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from optuna.trial import FrozenTrial, TrialState

from hpsearch.optuna_adapter.private import QUEUED_PARAMS
from hpsearch.protocol.events import PACE
from hpsearch.protocol.kinds import Extent
from hpsearch.storage.definition import Definition
from hpsearch.storage.leases import START_SECONDS
from hpsearch.storage.status import GIVEN, REPEAT, Status, status_of


class Cost(NamedTuple):
    epochs: float = 0
    seconds: float = 0

    def plus(self, other: Self) -> "Cost":
        return Cost(self.epochs + other.epochs, self.seconds + other.seconds)

    def times(self, factor: float) -> "Cost":
        return Cost(factor * self.epochs, factor * self.seconds)

    def within(self, other: Self) -> bool:
        return self.epochs <= other.epochs + 1e-6 and self.seconds <= other.seconds


@dataclass(frozen=True, eq=False)
class Curve:
    """Steps count a task's validations, or an objective's reports, from 1."""

    trial: FrozenTrial
    definition: Definition
    is_paused: bool = False  # The trial has no worker, and this worker may take it.
    has_process: bool = False  # It is only taken to be paused, so going on would need no new start.
    _lowest: dict[int, float] = field(default_factory=dict, init=False, repr=False)

    @property
    def is_running(self) -> bool:
        return self.trial.state == TrialState.RUNNING and not self.is_paused

    @property
    def is_complete(self) -> bool:
        return self.trial.state == TrialState.COMPLETE

    @cached_property
    def has_diverged(self) -> bool:
        return status_of(self.trial) == Status.DIVERGED

    @property
    def is_repeat(self) -> bool:
        return REPEAT in self.trial.system_attrs

    @property
    def result(self) -> float:
        """Return a complete trial's first value, with the sign that makes lower better."""
        return float(self.definition.description.sign * self.trial.values[0])

    @cached_property
    def is_given(self) -> bool:
        """Return whether the parameters are the first guess, the user's or another trial's."""
        known = self.trial.system_attrs
        is_queued = QUEUED_PARAMS in known and self.definition.config.sampler != "grid"
        return GIVEN in known or is_queued or self.is_repeat

    @cached_property
    def losses(self) -> dict[int, float]:
        """Return the trial's values by step, with the sign that makes lower better."""
        sign = self.definition.description.sign
        values = self.definition.kind.by_step(self.trial.intermediate_values)
        return {step: sign * value for step, value in values.items() if math.isfinite(value)}

    def loss_by(self, step: int) -> float:
        """Return the lowest loss up to this step."""
        if step not in self._lowest:
            losses = (loss for then, loss in self.losses.items() if then <= step)
            self._lowest[step] = min(losses, default=math.inf)
        return self._lowest[step]

    @cached_property
    def done(self) -> int:
        return self._extent.done

    @cached_property
    def epochs(self) -> int:
        """Return the number of epochs in the whole trial."""
        return self._extent.epochs

    @cached_property
    def length(self) -> int:
        """Return the trial's last step."""
        return self._extent.steps

    @property
    def epochs_done(self) -> float:
        return self.cost(0, self.done).epochs

    @property
    def step_seconds(self) -> float:
        """Return 0 until the pace is known."""
        return self._pace.get("step_seconds", 0)

    @property
    def start_seconds(self) -> float:
        """Return how long the trial's latest process took to begin training."""
        return float(self.trial.system_attrs.get(START_SECONDS, 0))

    def cost(self, since: int, until: int) -> Cost:
        steps = until - since
        start = 0 if self.has_process and since else self.start_seconds
        return Cost(steps * self.epochs / self.length, start + steps * self.step_seconds)

    @cached_property
    def whole(self) -> Cost:
        if self.is_complete and self.trial.duration and not self.step_seconds:  # Its loop gave no pace.
            return Cost(self.epochs, self.trial.duration.total_seconds())
        return self.cost(0, self.done if self.is_complete else self.length)

    @cached_property
    def rest(self) -> Cost:
        return self.cost(self.done, self.length)

    @property
    def _pace(self) -> dict[str, float]:
        return self.trial.system_attrs.get(PACE) or {}

    @cached_property
    def _extent(self) -> Extent:
        return self.definition.extent(self.trial)


def epochs_done(trials: Iterable[FrozenTrial], definition: Definition) -> float:
    return sum(Curve(trial, definition).epochs_done for trial in trials)
