"""Who sets the learning rate: the `schedule` parameter, the task's scheduler, or the task's own code."""

import math
import warnings
from collections.abc import Mapping

from pydantic import BaseModel
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from hpsearch.training.setup import Setup


class RateHistory(BaseModel):
    """What a checkpoint needs beside the rates themselves, which are in the optimizer's state."""

    is_set_by_task: bool = False
    watched: list[float] = []  # what a plateau scheduler has been shown


class Rates:
    def __init__(self, setup: Setup, optimizer: Optimizer) -> None:
        """Of a new optimizer."""
        self._setup, self._optimizer, self.history = setup, optimizer, RateHistory()
        self._scheduler = setup.task.learning_rate_scheduler(optimizer, setup.params, setup.schedule.steps)
        self._peaks = self._last = self._now()
        if self._scheduler is None and "initial_lr" in optimizer.param_groups[0]:
            self.history.is_set_by_task = True
            setup.reporter.note(
                "The task's optimizer has a scheduler, so the schedule parameter is not applied. Return it "
                "from learning_rate_scheduler, to have hpsearch step it.",
                warning=True,
            )

    def catch_up(self, history: RateHistory, step: int) -> None:
        """Before the optimizer's state is restored. By replay, since a scheduler may hold functions."""
        history.is_set_by_task |= self.history.is_set_by_task
        self.history = history
        for _ in range(step if self._scheduler else 0):
            self.after_update()
        for value in history.watched:
            self._step(value)
        self._last = []

    def before_update(self, step: int) -> float:
        """Returns the first group's rate."""
        self.notice_changes()
        if self._scheduler is None and not self.history.is_set_by_task:
            for group, peak in zip(self._optimizer.param_groups, self._peaks, strict=True):
                group["lr"] = peak * self._setup.schedule.rate(step)
            self._last = self._now()
        return self._now()[0]

    def after_update(self) -> None:
        if self._scheduler and not isinstance(self._scheduler, ReduceLROnPlateau):
            self._step()

    def notice_changes(self) -> None:
        """After the task's code has had the chance to set a rate."""
        if (
            self._scheduler is None
            and not self.history.is_set_by_task
            and self._last not in ([], self._now())
        ):
            self.history.is_set_by_task = True
            self._setup.reporter.note(
                "The task sets its own learning rate, so the schedule parameter is not applied."
            )

    def after_validation(self, metrics: Mapping[str, float]) -> None:
        """A plateau scheduler watches the study's metric, or the loss if only that suits its mode."""
        if metrics and isinstance(self._scheduler, ReduceLROnPlateau):
            description = self._setup.job.description
            watches_loss = self._scheduler.mode == "min" and description.direction == "maximize"
            name = "val_loss" if watches_loss or description.metric == "loss" else description.metric
            self.history.watched.append(metrics.get(name, math.nan))
            self._step(self.history.watched[-1])

    def _step(self, *value: float) -> None:
        assert self._scheduler
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that no update came first
            self._scheduler.step(*value)  # type: ignore[arg-type]

    def _now(self) -> list[float]:
        return [float(group["lr"]) for group in self._optimizer.param_groups]
