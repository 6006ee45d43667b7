"""A study's definition as the database holds it, and which changes a study can take."""

import json
import math
import uuid
from collections.abc import Iterator, Mapping
from typing import Any, Self

from pydantic import BaseModel

from hpsearch.config.space import (
    TRAINING,
    Params,
    Range,
    Setting,
    Space,
    closest,
    contains,
    resolve,
    searched,
    show,
)
from hpsearch.config.study import DEFAULT_TRIALS, StudyConfig
from hpsearch.errors import InputError, nearest
from hpsearch.paths import slug
from hpsearch.protocol.jobs import Description

FORMAT = 2
_LARGEST_GRID = 100_000
_SETTLED_KEYS = ("seed", "examples_per_epoch", "validations_per_epoch", "options")


class Definition(BaseModel):
    format: int = FORMAT
    uuid: str
    folder: str  # under WORKDIR/studies
    config: StudyConfig
    description: Description
    space: Space
    starts: list[Params]  # tried before the sampler draws anything
    inherited: list[Params] = []  # and then these, from another study
    total_trials: int | None  # None: until the timeout, or the end of the grid

    @classmethod
    def create(cls, config: StudyConfig, description: Description) -> Self:
        identity = uuid.uuid4().hex
        space = resolve(description.parameters, config.params)
        if config.sampler == "grid":
            space = _grid(space, config, description)
        starts = [_start(point, index, space, description) for index, point in enumerate(config.start, 1)]
        total_trials = config.trials or (
            None if config.timeout or config.sampler == "grid" else DEFAULT_TRIALS
        )
        return cls(
            uuid=identity,
            folder=f"{slug(config.name)}-{identity[:8]}",
            config=config,
            description=description,
            space=space,
            starts=starts,
            total_trials=total_trials,
        )

    @classmethod
    def parse(cls, text: str) -> Self:
        stored = json.loads(text)
        if (number := stored["format"]) > FORMAT:
            raise InputError(f"this study has format {number}, from a newer hpsearch; upgrade to open it")
        return cls.model_validate(_from_format_1(stored) if number == 1 else stored)

    @property
    def endless(self) -> bool:
        """Whether only a timeout ends the search."""
        return self.total_trials is None and self.config.sampler != "grid"

    def first_guess(self) -> Params:
        """The point of the space that is nearest to the task's known good values."""
        wishes = {name: self.description.parameters[name].first for name in searched(self.space)}
        return {name: closest(self.space[name], wish) for name, wish in wishes.items() if wish is not None}

    def continued(self, config: StudyConfig, description: Description) -> "Definition":
        """As a later run states it. Defaults stay as they were resolved when the study was created."""
        defaulted = description.parameters.keys() - config.params.keys()
        kept = {name: old for name, old in self.description.parameters.items() if name in defaulted}
        as_created = {"parameters": description.parameters | kept} | self.description.model_dump(
            include={"packages", "examples_per_epoch"}
        )
        new = Definition.create(config, description.model_copy(update=as_created))
        total_trials = config.trials or (
            self.total_trials or new.total_trials if config.sampler != "grid" else None
        )
        lasting = {key: getattr(self, key) for key in ("uuid", "folder", "inherited")}
        return new.model_copy(update=lasting | {"total_trials": total_trials})

    def conflicts(self, new: "Definition") -> Iterator[str]:
        """The differences that would mix two experiments in one study."""
        for key in _SETTLED_KEYS:
            if (old_value := getattr(self.config, key)) != (value := getattr(new.config, key)):
                yield f"{key} was {old_value} and is now {value}"
        if _code_name(self.config) != _code_name(new.config):
            yield f"the task was {_code_name(self.config)} and is now {_code_name(new.config)}"
            return
        yield from description_conflicts(self.description, new.description)
        for name in self.space | new.space:
            if name not in self.space or name not in new.space:
                yield f"params.{name} is {'new' if name in new.space else 'gone'}"
            elif not _compatible(self.space[name], new.space[name]):
                yield f"params.{name} was {show(self.space[name])} and is now {show(new.space[name])}"


def description_conflicts(old: Description, new: Description) -> Iterator[str]:
    if (old.metric, old.direction) != (new.metric, new.direction):
        yield f"the metric was {old.metric} ({old.direction}) and is now {new.metric} ({new.direction})"
    if old.data_fingerprint != new.data_fingerprint:
        yield "the data differs (its fingerprint covers content, [data] options and the split)"
    for name in sorted(old.sources | new.sources):
        if old.sources.get(name) != new.sources.get(name):
            yield f"the code in {name} has changed"


def package_changes(old: Description, new: Description) -> list[str]:
    changed = [
        name for name in old.packages if new.packages.get(name, old.packages[name]) != old.packages[name]
    ]
    return [
        f"This study began with {name} {old.packages[name]}; this is {new.packages[name]}."
        for name in changed
    ]


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Study keys that are newer take their defaults, unless they are set here."""
    if not stored["config"]["objective"]:
        parameters = stored["description"]["parameters"]
        stored["description"]["training_parameters"] = [name for name in TRAINING if name in parameters]
    return stored | {"format": 2, "total_trials": stored["budget"]}


def _compatible(old: Setting, new: Setting) -> bool:
    if isinstance(old, Range) and isinstance(new, Range):
        return (old.log, old.step, old.whole) == (new.log, new.step, new.whole)
    return old == new


def _code_name(config: StudyConfig) -> str:
    """Without its folder, which may differ from host to host."""
    return config.code.rpartition("/")[2] if config.code else "the masked CNN"


def _grid(space: Space, config: StudyConfig, description: Description) -> Space:
    """A grid covers what the study file lists; every other parameter takes one value."""
    grid, size = dict(space), 1
    for name, setting in searched(space).items():
        if name not in config.params:
            grid[name] = closest(setting, description.parameters[name].first)
        elif isinstance(setting, list):
            size *= len(setting)
        elif setting.whole or setting.step:
            size *= math.floor((setting.high - setting.low) / (setting.step or 1)) + 1
        else:
            raise InputError(f"params.{name}: a grid needs a list, or a range with a step")
    if size > _LARGEST_GRID:
        raise InputError(f"a grid may have at most {_LARGEST_GRID:,} points, and this has {size:,}")
    return grid


def _start(point: Mapping[str, Any], index: int, space: Space, description: Description) -> Params:
    checked = {}
    for name, value in point.items():
        where = f"start {index}: {name}"
        if name not in space:
            if not description.sources:  # the user's own code may suggest any name
                raise InputError(f"{where}: unknown parameter; {nearest(name, space)}")
            checked[name] = value
            continue
        try:
            checked[name] = description.parameters[name].check_value(value)
        except ValueError as error:
            raise InputError(f"{where}: {error}") from None
        if not contains(space[name], checked[name]):
            raise InputError(f"{where}: {value!r} is outside the space, {show(space[name])}")
    return checked
