"""A result is what `run`, `work` and `load` return."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import optuna

from hpsearch.api import advice, models
from hpsearch.api.best_trial import BestTrial, choices_of
from hpsearch.api.model_choice import from_study
from hpsearch.api.places import working
from hpsearch.config.space import Decoded
from hpsearch.errors import HpsearchError
from hpsearch.paths import WorkFolder
from hpsearch.reports import status, tables
from hpsearch.storage import studies
from hpsearch.storage.database import Database
from hpsearch.storage.ranking import Estimate
from hpsearch.util.text import for_terminal
from hpsearch.worker.session import Hardware

if TYPE_CHECKING:
    import pandas

    from hpsearch.api.trained_model import Model


@dataclass(frozen=True, repr=False)
class Result:
    """A result is a study as it stood when it was loaded."""

    stored: studies.StoredStudy
    work: WorkFolder
    database: Database

    def __repr__(self) -> str:
        return for_terminal(advice.worded(status.as_text(self.stored, self.work)))

    @property
    def study(self) -> optuna.Study:
        return self.stored.study

    @property
    def best_trial(self) -> optuna.trial.FrozenTrial:
        return BestTrial(self._best, self.stored, self.work)

    @property
    @advice.in_errors()
    def _best(self) -> optuna.trial.FrozenTrial:
        if self.stored.definition.description.further_goals:
            raise HpsearchError("this study has several values, so no one trial is best; see best_trials")
        if not (ranking := self.stored.ranking()):
            raise HpsearchError(f"no trial completed: {status.why_no_result(self.stored)}")
        return ranking[0]

    @property
    def best_trials(self) -> list[optuna.trial.FrozenTrial]:
        """Return the Pareto front."""
        return [BestTrial(trial, self.stored, self.work) for trial in self.stored.front()]

    @property
    def best_value(self) -> float:
        """Return the best trial's value. If it was repeated, this is an estimate without its luck."""
        return self._estimate.value

    @property
    def best_interval(self) -> tuple[float, float] | None:
        """Return the 95% interval of `best_value`, or None unless the best trial was repeated."""
        return self._estimate.interval

    @property
    def _estimate(self) -> Estimate:
        assert self._best  # That raises if there is none.
        return self.stored.ranked.estimate()

    @property
    def best_params(self) -> Decoded:
        """Return the best trial's parameters, including the fixed ones."""
        return self.stored.params(self._best) | choices_of(self._best)

    @property
    def best_folder(self) -> Path:
        """Return the best trial's `trial.folder`."""
        return self.stored.folder(self.work).trial(self._best.number).user_files

    @advice.in_errors()
    def load_model(
        self, trial: int | None = None, *, top: int | None = None, device: Literal["cpu", "cuda"] = "cpu"
    ) -> "Model":
        """Load this trial's model, or an ensemble of the `top` trials'. The default is as for `evaluate`."""
        from hpsearch.api.trained_model import Model

        chosen = from_study(self.stored, self.work, trial, top)
        return Model(
            chosen.config, chosen.description, chosen.members, self.work.cache, device, exported=False
        )

    @advice.in_errors()
    def refit(
        self, *, top: int = 1, seeds: int = 1, devices: str = "auto", memory_limit: str | None = None
    ) -> None:
        """Train the best parameters on the training and validation data together."""
        with working(self.work.root, Hardware(devices, memory_limit), quiet=False, alone=True) as session:
            models.refit(session, self.stored, top, seeds)

    @advice.in_errors()
    def evaluate(
        self,
        data: str | Path | None = None,
        *,
        trial: int | None = None,
        top: int | None = None,
        devices: str = "auto",
        memory_limit: str | None = None,
    ) -> dict[str, Any]:
        """Return the model's metrics on the test split, or on a file."""
        chosen = from_study(self.stored, self.work, trial, top)
        with working(self.work.root, Hardware(devices, memory_limit), quiet=True, alone=True) as session:
            return models.evaluate(session, chosen, Path(data) if data else None)

    @advice.in_errors()
    def export(self, folder: str | Path, *, trial: int | None = None, top: int | None = None) -> None:
        """Write a folder that `hpsearch.load_model` opens, or copy an objective's or a command's files."""
        if not self.stored.definition.kind.keeps_models:
            models.export_files(self.stored, self.work, Path(folder), trial, top)
            return
        chosen = from_study(self.stored, self.work, trial, top)
        models.export(chosen, Path(folder), lambda: working(self.work.root, Hardware("cpu"), quiet=True))

    def table(self) -> "pandas.DataFrame":
        """Return a row for each trial, with its parameters and attributes."""
        import pandas

        return pandas.DataFrame([tables.row(self.stored, trial) for trial in self.stored.trials])

    @advice.in_errors()
    def log(self, trial: int) -> str:
        """Return what the trial with this number printed, with its memory story and any traceback."""
        return tables.log(self.stored, self.work, trial)
