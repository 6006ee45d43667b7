"""This module keeps the user's own sampler, pruner and callbacks.

They live in the worker from trial to trial, and see the study as it is.
"""

import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import optuna
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from hpsearch.config.references import import_object
from hpsearch.config.study import StudyConfig
from hpsearch.errors import HpsearchError, InputError, users_traceback
from hpsearch.optuna_adapter.stand_ins import with_trials
from hpsearch.storage.definition import Definition
from hpsearch.storage.status import Status, status_of

Callback = Callable[[optuna.Study, FrozenTrial], object]

_KINDS = {"sampler": BaseSampler, "pruner": BasePruner}
_made: dict[tuple[str, str], Any] = {}  # The key is the study's UUID and the reference.
_making = threading.Lock()


def check(config: StudyConfig) -> None:
    for key in _KINDS.keys() & config.references.keys():
        _make(key, config.references[key])


def sampler(definition: Definition, number: int) -> BaseSampler | None:
    """Return the user's own sampler, if there is one, for the trial with this number."""
    if (reference := definition.config.references.get("sampler")) is None:
        return None
    with _making:
        if (key := (definition.uuid, reference)) not in _made:
            _made[key] = _make("sampler", reference)
            if number:  # Another process has had the same seed, and drawn the same points.
                _made[key].reseed_rng()
        return cast(BaseSampler, _made[key])


def pruner(definition: Definition) -> BasePruner | None:
    if (reference := definition.config.references.get("pruner")) is None:
        return None
    with _making:
        if (key := (definition.uuid, reference)) not in _made:
            _made[key] = _make("pruner", reference)
        return cast(BasePruner, _made[key])


def study(
    definition: Definition, storage: BaseStorage, read: Callable[[], Sequence[FrozenTrial]]
) -> optuna.Study:
    """Return a study in which paused trials read as pruned, so that samplers learn from them."""
    return with_trials(definition.config.name, storage, lambda: map(_as_pruned, read()), pruner(definition))


@contextmanager
def blamed(what: str) -> Iterator[None]:
    """An error in the user's code ends the run, with its traceback. The trial is kept."""
    try:
        yield
    except HpsearchError:
        raise
    except Exception as error:
        raise InputError(f"the {what} raised an error:\n{users_traceback(error).rstrip()}") from error


def _make(key: str, reference: str) -> Any:
    with blamed(key):
        found = import_object(reference)
        found = found() if callable(found) and not isinstance(found, _KINDS[key]) else found
    if not isinstance(found, _KINDS[key]):
        raise InputError(f"{key}: {reference} is neither an Optuna {key} nor a function that makes one")
    return found


def _as_pruned(trial: FrozenTrial) -> FrozenTrial:
    if status_of(trial) == Status.PAUSED and trial.intermediate_values:
        trial = copy.copy(trial)
        trial.state = TrialState.PRUNED
    return trial
