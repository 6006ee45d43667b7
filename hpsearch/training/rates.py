"""The learning rate is set by the `schedule` parameter, the task's scheduler, or the task's own code."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from hpsearch.training.setup import Setup


class Rates:
    def __init__(self, setup: Setup, optimizer: Optimizer) -> None:
        """The optimizer must be new, since its present rates are taken as the peaks."""
        self._setup, self._optimizer, self._is_set_by_task = setup, optimizer, False
        self._watched: list[float] = []  # A plateau scheduler has been shown these.
        self._scheduler = setup.task.learning_rate_scheduler(optimizer, setup.params, setup.schedule.steps)
        self._peaks = self._last = self._now()
        if self._scheduler is None and "initial_lr" in optimizer.param_groups[0]:
            self._is_set_by_task = True
            setup.reporter.note(
                "The task's optimizer has a scheduler, so the schedule parameter is not applied. Return it "
                "from learning_rate_scheduler, to have hpsearch step it.",
                warning=True,
            )

    def state_dict(self) -> dict[str, Any]:
        """Return the state without the rates themselves, which are in the optimizer's."""
        return {"is_set_by_task": self._is_set_by_task, "watched": list(self._watched)}

    def load_state_dict(self, state: dict[str, Any], step: int) -> None:
        """Replay the steps, since a scheduler may hold functions. Restore the optimizer afterwards."""
        self._is_set_by_task |= state.get("is_set_by_task", False)
        self._watched = list(state.get("watched", []))
        for _ in range(step if self._scheduler else 0):
            self.after_update()
        for value in self._watched:
            self._step(value)
        self._last = []

    def before_update(self, step: int) -> float:
        """Set the step's rates, and return the first group's."""
        self.notice_changes()
        if self._scheduler is None and not self._is_set_by_task:
            for group, peak in zip(self._optimizer.param_groups, self._peaks, strict=True):
                group["lr"] = peak * self._setup.schedule.rate(step)
            self._last = self._now()
        return self._now()[0]

    def after_update(self) -> None:
        if self._scheduler and not isinstance(self._scheduler, ReduceLROnPlateau):
            self._step()

    def notice_changes(self) -> None:
        """Check whether the task's code has set a rate, and if so leave the rates to it from now on."""
        if self._scheduler is None and not self._is_set_by_task and self._last not in ([], self._now()):
            self._is_set_by_task = True
            self._setup.reporter.note(
                "The task sets its own learning rate, so the schedule parameter is not applied."
            )

    def after_validation(self, metrics: Mapping[str, float]) -> None:
        """Show a plateau scheduler the study's metric, or the loss if only that suits its mode."""
        if metrics and isinstance(self._scheduler, ReduceLROnPlateau):
            description = self._setup.job.description
            watches_loss = self._scheduler.mode == "min" and description.direction == "maximize"
            name = "val_loss" if watches_loss or description.metric == "loss" else description.metric
            self._watched.append(metrics.get(name, math.nan))
            self._step(self._watched[-1])

    def _step(self, *value: float) -> None:
        assert self._scheduler
        # PyTorch warns if no update came first.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            self._scheduler.step(*value)  # type: ignore[arg-type]

    def _now(self) -> list[float]:
        return [float(group["lr"]) for group in self._optimizer.param_groups]
