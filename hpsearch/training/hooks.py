"""This module tells a task how its training goes, and collects the points of its curves."""

import math
from collections.abc import Mapping

from hpsearch.paths import TrialFolder
from hpsearch.protocol.events import Logged
from hpsearch.tasks.task import Run, Sums, defines
from hpsearch.training.setup import Setup
from hpsearch.training.step.learner import Learner
from hpsearch.util.seeds import derive


class Hooks:
    def __init__(self, setup: Setup, learner: Learner) -> None:
        job, self._setup, self._task, self._learner = setup.job, setup, setup.task, learner
        self.run = Run(
            id=job.run_id,
            number=job.number,
            params=dict(dict.items(setup.params)),  # Looking at this copy does not count as using them.
            folder=TrialFolder(job.folder).user_files,
            model=learner.model,
            optimizer=learner.optimizer,
            is_refit=setup.is_refit,
            repeat=job.repeat,
            steps=setup.schedule.steps,
        )
        self._is_running = False

    def start(self, step: int) -> None:
        self._set_step(step)
        self._task._logged, self._is_running = {}, True
        if defines(self._task, "on_start", "on_update", "on_validation", "on_end"):
            self.run.folder.mkdir(parents=True, exist_ok=True)
        if defines(self._task, "on_start"):
            # An experiment tracker may load modules and start threads.
            with self._setup.runtime.as_runtime():
                self._task.on_start(self.run)

    def updated(self, step: int, rate: float, sums: Sums) -> None:
        self._set_step(step)
        total, weight = self._learner.step_loss
        self.run.loss, self.run.learning_rate = total / weight if weight else math.nan, rate
        if defines(self._task, "on_update"):
            self._task.on_update(self.run)
            self._learner.begin_step()
        sums["learning_rate"] = (rate, 1)
        _add(sums, {"train_loss": (total, weight)})
        _add(sums, self._newly_logged())

    def points(self, metrics: Mapping[str, float], sums: Sums) -> dict[str, float]:
        """Return the new point of each curve. `sums` covers the steps since the previous validation."""
        scores = {"val_loss" if name == "loss" else name: value for name, value in metrics.items()}
        since = dict(sums)
        _add(since, self._newly_logged())
        return _means(since) | scores

    def validated(self, number: int, points: dict[str, float]) -> dict[str, float]:
        """Call `on_validation`, then log and return the points, with those that the task adds."""
        if points and defines(self._task, "on_validation"):
            self._setup.runtime.seed(derive(self._setup.job.seed, "validation", number))
            with self._setup.runtime.unlimited():
                self._task.on_validation(self.run, dict(points))
            points = points | _means(self._newly_logged())
            self._learner.batches.renew()
        self._setup.reporter.send(Logged(step=number, values=points))
        return points

    def end(self, outcome: str) -> None:
        """Call `on_end` only once, even though a stop comes from another thread."""
        if defines(self._task, "on_end") and self._is_running:
            self._is_running = False
            with self._setup.runtime.unlimited():
                self._task.on_end(self.run, outcome)

    def _set_step(self, step: int) -> None:
        self.run.step, self.run.epoch = step, step / self._setup.schedule.steps_per_epoch

    def _newly_logged(self) -> Sums:
        """Take what the task has logged. A pass counts once, as its micro-batches' weighted mean."""
        logged, self._task._logged = self._task._logged or {}, {}
        in_pass: Sums = {}
        while self._learner.logged:
            own, weight = self._learner.logged.pop()
            _add(in_pass, {name: (mean * weight, weight) for name, mean in _means(own).items() if weight})
        _add(logged, {name: (mean, 1) for name, mean in _means(in_pass).items()})
        return logged


def _add(sums: Sums, more: Sums) -> None:
    for name, (total, weight) in more.items():
        before = sums.get(name, (0, 0))
        sums[name] = (before[0] + total, before[1] + weight)


def _means(sums: Sums) -> dict[str, float]:
    return {name: total / weight for name, (total, weight) in sums.items() if weight}
