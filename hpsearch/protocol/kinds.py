"""This module holds all that differs between studies of a task, of an objective and of a command."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from hpsearch.config.study import StudyConfig
from hpsearch.protocol import jobs


class Extent(NamedTuple):
    """A trial has `done` some of its `steps`, which together take `epochs` epochs."""

    done: int
    steps: int
    epochs: int


class StudyKind:
    describe: ClassVar[type[jobs.Describe]]
    trial: ClassVar[type[jobs.SupervisedJob]]

    keeps_models = False  # hpsearch has the weights, so it can evaluate, predict, refit and export.
    always_resumes = False  # A trial can be paused without its code saying so.
    shares_devices = False  # A trial can be timed, and be given fewer threads as it runs.
    takes_any_devices = False  # A trial gives the same answer on any number of devices.
    reports_validations = False  # Reports are on the result's scale, and their number is known beforehand.
    last_report_is_result = False

    step_name = "step"
    value_prefix = ""  # Only the user knows what their own loop was measured on.
    value_source = ""

    def __init__(self, config: StudyConfig) -> None:
        self._config = config

    @property
    def steps_per_epoch(self) -> int:
        return 1

    def by_step(self, reports: Mapping[int, float]) -> Mapping[int, float]:
        """Number a trial's reports from 1."""
        return {count: reports[step] for count, step in enumerate(sorted(reports), 1)}

    def extent(self, reports: Mapping[int, float], pace: Mapping[str, float], epochs: int) -> Extent:
        """Return how far a trial has come. Each report of the user's own loop counts as an epoch."""
        steps = max(int(pace.get("length", 0)), len(reports))
        return Extent(len(reports), max(steps, 1), steps)


class TaskStudy(StudyKind):
    describe, trial = jobs.DescribeTask, jobs.Train
    keeps_models = always_resumes = shares_devices = takes_any_devices = reports_validations = True
    step_name, value_prefix = "epoch", "validation "

    @property
    def steps_per_epoch(self) -> int:
        return self._config.validations_per_epoch

    def by_step(self, reports: Mapping[int, float]) -> Mapping[int, float]:
        return reports

    def extent(self, reports: Mapping[int, float], pace: Mapping[str, float], epochs: int) -> Extent:
        done = max([int(pace.get("done", 0)), *reports])
        return Extent(done, int(pace.get("length") or epochs * self.steps_per_epoch), epochs)


class ObjectiveStudy(StudyKind):
    describe, trial = jobs.DescribeObjective, jobs.RunObjective
    value_source = "the objective returned"


class CommandStudy(StudyKind):
    describe, trial = jobs.DescribeObjective, jobs.RunCommand
    last_report_is_result = True
    value_source = "the command printed"


def kind_of(config: StudyConfig) -> StudyKind:
    return (CommandStudy if config.command else ObjectiveStudy if config.objective else TaskStudy)(config)
