"""This module answers the page's polls of a study, redoing only what has changed since the last."""

import uuid
from typing import Any, NamedTuple

from optuna.trial import FrozenTrial

from hpsearch.optuna_adapter.dashboard import note_version, serialize_trial, study_without_trials
from hpsearch.optuna_adapter.private import FrozenStudy
from hpsearch.reports.dashboard import notes
from hpsearch.storage.status import Status, status_of
from hpsearch.storage.studies import StoredStudy
from hpsearch.util.text import for_plot

Json = dict[str, Any]


class _Entry(NamedTuple):
    trial: FrozenTrial
    note_version: int | None
    shown: Json
    revision: int  # The entry last changed at this revision.
    shape: str  # Trials that have the same columns have the same shape.


class Polls:
    """This answers the polls of one study of ours."""

    def __init__(self, identity: str) -> None:
        self.identity = identity
        self._name, self._revision = uuid.uuid4().hex[:8], 0  # A page may outlive a study, or the server.
        self._entries: dict[int, _Entry] = {}

    def answer(self, stored: StoredStudy, study: FrozenStudy, after: int, since: str | None) -> Json:
        """Answer with the trials from `after` on, and say if an earlier one changed `since` a revision."""
        self._revision += 1
        self._entries = {trial.number: self._entry(stored, study, trial) for trial in stored.trials}
        entries = list(self._entries.values())
        # A trial that has yet to ask for its parameters would leave the trials none in common.
        kinds = {entry.shape: entry.trial for entry in entries if entry.trial.params}
        has_curves = any(trial.intermediate_values for trial in stored.trials)
        samples = list(kinds.values()) or stored.trials[:1]
        detail: Json = as_text(study_without_trials(study, samples, has_curves))
        detail["note"]["body"] = notes.above(notes.on_study(stored), detail["note"]["body"])

        name, _, revision = (since or f"{self._name}-{self._revision}").partition("-")
        known = int(revision) if name == self._name and revision.isdecimal() else 0
        best = stored.front() if stored.definition.description.further_goals else stored.ranking()[:1]
        return (
            detail
            | {
                "objective_names": as_text(
                    list(stored.definition.description.goals)
                ),  # A copied study loses Optuna's names.
                "trials": [entry.shown for entry in entries[after:]],
                "best_trials": [self._entries[trial.number].shown for trial in best],
                "revision": f"{self._name}-{self._revision}",
                "is_stale": any(entry.revision > known for entry in entries[:after]),
            }
        )

    def _entry(self, stored: StoredStudy, study: FrozenStudy, trial: FrozenTrial) -> _Entry:
        old, version = self._entries.get(trial.number), note_version(study, trial)
        if old and (old.trial is trial or old.trial == trial) and old.note_version == version:
            return old
        shown = as_text(serialize_trial(study, trial))
        shown["note"]["body"] = notes.above(notes.on_trial(stored, trial), shown["note"]["body"])
        shown["state"] = state_of(trial)
        if shown["state"] == "Waiting" and trial.params:  # The page shows only these for such a trial.
            keys = ("name", "param_external_value")
            shown["fixed_params"] = [{key: param[key] for key in keys} for param in shown["params"]]
        attributes = {key: type(value) for key, value in trial.user_attrs.items()}
        revision = old.revision if old and old.shown == shown else self._revision
        return _Entry(trial, version, shown, revision, repr((trial.state, trial.distributions, attributes)))


def state_of(trial: FrozenTrial) -> str:
    """Return the nearest state that the page has. It draws a value only for a complete or pruned trial."""
    if (status := status_of(trial)) == Status.PAUSED:
        return "Pruned" if trial.values else "Waiting"
    return "Fail" if status == Status.CANCELLED else trial.state.name.title()


def as_text(value: Any) -> Any:
    """Escape names and values, since the page puts them into plots as they are, and a plot reads tags."""
    if isinstance(value, dict):
        kept = ("note", "plotly_graph_objects")
        return {key: item if key in kept else as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_text(item) for item in value]
    return for_plot(value) if isinstance(value, str) else value
