"""Our answers to optuna-dashboard's page are made with its own serialisers, which are private."""

from typing import Any

from bottle import Bottle
from optuna.trial import FrozenTrial
from optuna_dashboard._custom_plot_data import get_plotly_graph_objects
from optuna_dashboard._inmemory_cache import _CachedExtraStudyProperty
from optuna_dashboard._note import note_ver_key
from optuna_dashboard._serializer import serialize_frozen_study as serialize_frozen_study
from optuna_dashboard._serializer import serialize_frozen_trial, serialize_study_detail
from optuna_dashboard._storage import get_study as get_study

from hpsearch.optuna_adapter.private import FrozenStudy, id_of_study, id_of_trial


def study_without_trials(study: FrozenStudy, samples: list[FrozenTrial], has_curves: bool) -> dict[str, Any]:
    """Serialise the study, with those columns for its table of trials that the `samples` have."""
    columns = _CachedExtraStudyProperty()
    columns.update(samples)
    spaces = (columns.intersection_search_space, columns.union_search_space, columns.union_user_attrs)
    plots = get_plotly_graph_objects(study.system_attrs)
    return dict(serialize_study_detail(study, [], [], *spaces, has_curves, plots, []))


def serialize_trial(study: FrozenStudy, trial: FrozenTrial) -> dict[str, Any]:
    return dict(serialize_frozen_trial(id_of_study(study), trial, study.system_attrs))


def note_version(study: FrozenStudy, trial: FrozenTrial) -> int | None:
    return study.system_attrs.get(note_ver_key(id_of_trial(trial)))


def clear_cache(app: Bottle) -> None:
    app._inmemory_cache.clear()
