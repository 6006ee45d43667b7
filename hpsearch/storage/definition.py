"""This module defines a study as the database holds it, and says which changes a study can take."""

import json
import math
import shlex
import sys
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from optuna.trial import FrozenTrial
from pydantic import BaseModel, ConfigDict

from hpsearch.config.choices import name_of
from hpsearch.config.space import (
    TRAINING,
    Decoded,
    Params,
    Range,
    Setting,
    Space,
    closest,
    contains,
    decoded,
    fixed,
    resolve,
    searched,
    show,
)
from hpsearch.config.study import DEFAULT_TRIALS, StudyConfig
from hpsearch.data_options import older_reading
from hpsearch.errors import InputError, nearest
from hpsearch.paths import slug
from hpsearch.protocol.events import PACE
from hpsearch.protocol.jobs import Description
from hpsearch.protocol.kinds import Extent, StudyKind, kind_of

FORMAT = 5
FEW_TRIALS = 6  # In a study of at most this many, `pruner = "auto"` cuts none.
_SPARE_RUNS = 5
_LARGEST_GRID = 100_000
_SETTLED_KEYS = (
    "seed",
    "precision",
    "patience",
    "examples_per_epoch",
    "validations_per_epoch",
    "validate_every",
    "options",
    "metric_pattern",
)


class Definition(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    format: int = FORMAT
    uuid: str
    folder: str  # It lies under WORKDIR/studies.
    former_folders: list[str] = []  # These have the user's files from before it was started anew.
    workdir: Path | None = None  # This is where the work folder was when the paths in `config` were written.
    config: StudyConfig
    description: Description
    space: Space
    starts: list[Params]  # These are tried before the sampler draws anything.
    inherited: list[Params] = []  # These come from another study, and are tried next.
    total_trials: int | None  # With None, only the timeout, the epochs or the grid ends the search.
    total_epochs: int | None = None
    watches_hangs: bool = False  # Hangs are looked for even in a loop that is the user's own.
    began_in_optuna: bool = False
    # The user's code sets these as it runs.
    resumes: bool = False  # The objective goes on from checkpoints of its own.
    is_stopped: bool = False  # `study.stop()` was called, which holds until the study is run again.

    @classmethod
    def create(cls, config: StudyConfig, description: Description) -> Self:
        identity = uuid.uuid4().hex
        space = resolve(description.parameters, config.params)
        if config.sampler == "grid":
            space = _grid(space, config, description)
        starts = [
            _start(point, index, space, config, description) for index, point in enumerate(config.start, 1)
        ]
        has_an_end = config.timeout or config.total_epochs or config.sampler == "grid"
        definition = cls(
            uuid=identity,
            folder=f"{slug(config.name)}-{identity[:8]}",
            config=config,
            description=description,
            space=space,
            starts=starts,
            total_trials=config.trials or (None if has_an_end else DEFAULT_TRIALS),
            total_epochs=config.total_epochs,
            watches_hangs="hang_timeout" in config.model_fields_set,
        )
        if definition.most_epochs > (config.total_epochs or math.inf):
            raise InputError(
                f"total_epochs: {config.total_epochs} is less than one trial's {definition.most_epochs} "
                "epochs; raise it, or lower params." + description.length
            )
        return definition

    @classmethod
    def parse(cls, text: str) -> Self:
        stored = json.loads(text)
        if (number := stored["format"]) > FORMAT:
            raise InputError(f"this study has format {number}, from a newer hpsearch; upgrade to open it")
        config = stored["config"]
        config["data"] = older_reading.of_definition(config["data"], number, stored["description"])
        return cls.model_validate((_from_format_1(stored) if number == 1 else stored) | {"format": FORMAT})

    @property
    def kind(self) -> StudyKind:
        return kind_of(self.config)

    @property
    def endless(self) -> bool:
        """Return whether only a timeout ends the search."""
        return not (self.total_trials or self.total_epochs or self.config.sampler == "grid")

    @property
    def promotes(self) -> bool:
        """Return whether trials are paused and promoted, for which they need checkpoints."""
        is_many = (self.total_trials or math.inf) > FEW_TRIALS
        return self.config.pruner == "auto" and (self.kind.always_resumes or self.resumes) and is_many

    @property
    def forms_ensembles(self) -> bool:
        """Return whether runs are averaged unasked. A user's task may give each repeat another fold."""
        return self.kind.keeps_models and not self.config.task

    @property
    def most_runs(self) -> int:
        """Return how often a contender may be trained. Without `repeats`, only spare time goes to that."""
        return self.config.repeats or (_SPARE_RUNS if self.promotes and self.config.timeout else 1)

    @property
    def sampler(self) -> str:
        """Return TPE for "auto" unless the study promotes, since our own sampler suits many short trials."""
        return "tpe" if self.config.sampler == "auto" and not self.promotes else self.config.sampler

    @property
    def is_guided(self) -> bool:
        """Return whether the sampler learns from results."""
        return self.config.sampler not in ("random", "grid")

    @property
    def most_epochs(self) -> int:
        """Return the most epochs of one trial, or 0 for an objective, whose loop is its own."""
        description = self.description
        setting = self.space.get(description.length) if description.training_parameters else None
        most = closest(setting, sys.maxsize)
        return description.epochs_in(most) if isinstance(most, int) else 0

    def extent(self, trial: FrozenTrial) -> Extent:
        length = trial.params.get(self.description.length) if self.description.training_parameters else None
        planned = self.description.epochs_in(length) if length else self.most_epochs
        return self.kind.extent(trial.intermediate_values, trial.system_attrs.get(PACE) or {}, planned)

    def decoded(self, drawn: Params) -> Decoded:
        """Return all of a trial's parameters, as its code gets them."""
        return decoded(fixed(self.space) | drawn, self.description.parameters)

    def first_guess(self) -> Params:
        """Return the point of the space that is nearest to the task's known good values."""
        wishes = {name: self.description.parameters[name].guess for name in searched(self.space)}
        return {name: closest(self.space[name], wish) for name, wish in wishes.items() if wish is not None}

    def central_point(self) -> Params:
        """Return the first guess, with the middle of any range that it leaves out."""
        parameters = self.description.parameters
        return {name: closest(setting, parameters[name].guess) for name, setting in self.space.items()}

    def continued(self, config: StudyConfig, description: Description) -> "Definition":
        """Return the definition that a later run states, but with the defaults that the study began with."""
        defaulted = description.parameters.keys() - config.params.keys()
        kept = {name: old for name, old in self.description.parameters.items() if name in defaulted}
        parameters = description.parameters | kept
        if kind_of(config).keeps_models and description.sources == self.description.sources:
            # Parameters that a later hpsearch has added stay out of an older study.
            parameters = {name: p for name, p in parameters.items() if name in kept or name not in defaulted}
        lasting = {"packages", "examples_per_epoch", "validate_every", "training_parameters"}
        if (
            description.data_fingerprint == self.description.data_fingerprint
            and description.target == self.description.target
        ):
            lasting.add("target_facts")
        as_created = {"parameters": parameters} | self.description.model_dump(include=lasting)
        unsaid = {key: getattr(self.config, key) for key in ("sampler", "pruner", "total_epochs", "repeats")}
        config = config.model_copy(
            update={key: unsaid[key] for key in unsaid.keys() - config.model_fields_set}
        )
        new = Definition.create(config, description.model_copy(update=as_created))
        total_trials = config.trials or (
            self.total_trials or new.total_trials if config.sampler != "grid" else None
        )
        its_own = ("uuid", "folder", "former_folders", "inherited", "began_in_optuna", "resumes")
        own = {key: getattr(self, key) for key in its_own}
        return new.model_copy(update=own | {"total_trials": total_trials})

    def conflicts(self, new: "Definition") -> Iterator[str]:
        """Yield the differences that would mix two experiments in one study."""
        for key in _SETTLED_KEYS + (() if self.kind.takes_any_devices else ("devices_per_trial",)):
            if not _is_as_stored(old_value := getattr(self.config, key), value := getattr(new.config, key)):
                yield f"{key} was {old_value} and is now {value}"
        if _code_name(self.config) != _code_name(new.config):
            yield f"the task was {_code_name(self.config)} and is now {_code_name(new.config)}"
            return
        yield from description_conflicts(self.description, new.description)
        if self.description.data_fingerprint != new.description.data_fingerprint:
            yield from older_reading.other_causes(dict(new.config.data or {}))
        for name in self.space | new.space:
            if name not in self.space or name not in new.space:
                yield f"params.{name} is {'new' if name in new.space else 'gone'}"
            elif not _compatible(self.space[name], new.space[name]):
                yield f"params.{name} was {show(self.space[name])} and is now {show(new.space[name])}"


def start_key(start: Params) -> str:
    """Return the text by which a trial says which starting point it took."""
    return json.dumps(start, sort_keys=True)


def description_conflicts(old: Description, new: Description) -> Iterator[str]:
    if (was := _goals(old)) != (now := _goals(new)):
        yield f"the metric was {was} and is now {now}"
    if old.target != new.target:
        yield f"the kind of target was {old.target} and is now {new.target}"
    elif old.data_fingerprint != new.data_fingerprint:
        yield "the data differs (its fingerprint covers content, [data] options and the split)"
    for name in sorted(old.sources | new.sources):
        if old.sources.get(name) != new.sources.get(name):
            yield f"the code in {name} has changed" if "." in name else f"{name} has changed"
    for name in sorted(old.contents.keys() & new.contents.keys()):
        if old.contents[name] != new.contents[name]:
            yield f"the data in {name} has changed"


def package_changes(old: Description, new: Description) -> list[str]:
    changed = [
        name for name in old.packages if new.packages.get(name, old.packages[name]) != old.packages[name]
    ]
    return [
        f"This study began with {name} {old.packages[name]}; this is {new.packages[name]}."
        for name in changed
    ]


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Migrate a definition of format 1. Newer keys take their defaults, unless they are set here."""
    if not stored["config"]["objective"]:
        parameters = stored["description"]["parameters"]
        stored["description"]["training_parameters"] = [name for name in TRAINING if name in parameters]
    return stored | {"total_trials": stored["budget"]}


def _is_as_stored(old: Any, new: Any) -> bool:
    """Compare two values, allowing for release 0.1, which stored an infinity or a NaN as None."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_is_as_stored(old[key], new[key]) for key in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_is_as_stored, old, new))
    if isinstance(new, float) and not math.isfinite(new):
        return old is None or repr(old) == repr(new)
    return bool(old == new)


def _compatible(old: Setting, new: Setting) -> bool:
    if isinstance(old, Range) and isinstance(new, Range):
        return (old.log, old.step, old.whole) == (new.log, new.step, new.whole)
    return _is_as_stored(old, new)


def _goals(description: Description) -> str:
    return ", ".join(f"{name} ({direction})" for name, direction in description.goals.items())


def _code_name(config: StudyConfig) -> str:
    """Name the study's code without its folder, which may differ from host to host."""
    if config.command:
        return shlex.join([Path(config.command[0]).name, *config.command[1:]])
    return config.code.rpartition("/")[2] if config.code else "the masked CNN"


def _grid(space: Space, config: StudyConfig, description: Description) -> Space:
    """A grid covers what the study file lists; every other parameter takes one value."""
    grid, size = dict(space), 1
    for name, setting in searched(space).items():
        if name not in config.params:
            grid[name] = closest(setting, description.parameters[name].guess)
        elif isinstance(setting, list):
            size *= len(setting)
        elif setting.whole or setting.step:
            size *= math.floor((setting.high - setting.low) / (setting.step or 1) + 1e-9) + 1
        else:
            raise InputError(f"params.{name}: a grid needs a list, or a range with a step")
    if size > _LARGEST_GRID:
        raise InputError(f"a grid may have at most {_LARGEST_GRID:,} points, and this has {size:,}")
    return grid


def _start(
    point: Mapping[str, Any], index: int, space: Space, config: StudyConfig, description: Description
) -> Params:
    checked = {}
    for name, value in point.items():
        where = f"start {index}: {name}"
        if name not in space:
            if not config.code:  # The user's own code may suggest any name.
                raise InputError(f"{where}: unknown parameter; {nearest(name, space)}")
            checked[name] = name_of(value)
            continue
        try:
            checked[name] = description.parameters[name].check_value(value)
        except ValueError as error:
            raise InputError(f"{where}: {error}") from None
        if not contains(space[name], checked[name]):
            raise InputError(f"{where}: {value!r} is outside the space, {show(space[name])}")
    return checked
