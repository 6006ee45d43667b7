"""A result's best trial is Optuna's `FrozenTrial`, which an objective can be called with to train again."""

import copy
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial

from hpsearch.config import choices
from hpsearch.config.space import Decoded
from hpsearch.paths import WorkFolder
from hpsearch.protocol.events import CHOICE
from hpsearch.storage.studies import StoredStudy
from hpsearch.trial.user_loops.standalone import Standalone


class BestTrial(Standalone, FrozenTrial):
    # Optuna compares trials by their `__dict__`, which these stay out of.
    __slots__ = ("_folder", "_named", "_replays", "folders_used", "last_value", "study", "trainings_ended")

    def __init__(self, trial: FrozenTrial, stored: StoredStudy, work: WorkFolder) -> None:
        vars(self).update(vars(copy.deepcopy(trial)))
        self.study, self._named = stored.study, stored.params(trial)
        self._replays, self._folder = stored.folder(work).trial(trial.number).replays, Path()
        self.last_value, self.trainings_ended, self.folders_used = None, 0, set()
        for name, choice in choices_of(trial).items():
            if isinstance(kind := self.distributions.get(name), CategoricalDistribution):
                options = [choice if one == self.params[name] else one for one in kind.choices]
                with warnings.catch_warnings(action="ignore"):  # Optuna warns that it could not store these.
                    self.params[name], self.distributions[name] = choice, CategoricalDistribution(options)

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (FrozenTrial,), vars(self)

    @property
    def folder(self) -> Path:
        """Return a new folder, so that training again leaves the trial's own files alone."""
        if self._folder == Path():
            self._replays.mkdir(parents=True, exist_ok=True)
            self._folder = Path(tempfile.mkdtemp(dir=self._replays, prefix=""))
            self.resume_folder.mkdir()
        return self._folder

    def suggest_float(self, name: str, *_: Any, **__: Any) -> float:
        return float(self._value_of(name))

    def suggest_int(self, name: str, *_: Any, **__: Any) -> int:
        return int(self._value_of(name))

    def suggest_categorical(self, name: str, options: Iterable[Any] = (), **given: Any) -> Any:  # type: ignore[override]
        return choices.meant(list(given.get("choices", options)), self._value_of(name))

    def _value_of(self, name: str) -> Any:
        if name not in self._named:
            raise ValueError(f"trial {self.number} has no parameter {name!r}")
        return self._named[name]


def choices_of(trial: FrozenTrial) -> Decoded:
    """Return the trial's choices that are stored by a name, as they were."""
    sources = {
        key.removeprefix(CHOICE): text for key, text in trial.system_attrs.items() if key.startswith(CHOICE)
    }
    return {name: choices.restored(text, trial.params.get(name)) for name, text in sources.items()}
