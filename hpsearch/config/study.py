"""This module defines the study file's schema."""

import os
import unicodedata
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticSerializationError, to_jsonable_python

from hpsearch.config.choices import as_plain
from hpsearch.config.command import check_command, check_output
from hpsearch.config.references import file_of, is_reference
from hpsearch.config.slurm import SlurmOptions
from hpsearch.config.sweep import Sweep
from hpsearch.data_options import Count, DataOptions
from hpsearch.errors import nearest
from hpsearch.util.units import parse_duration

Duration = Annotated[float, BeforeValidator(parse_duration)]
Direction = Literal["maximize", "minimize"]
Precision = Literal["fp32", "bf16", "fp16"]

DEFAULT_TRIALS = 30
_LONGEST_NAME = 200
BY_NAME = {
    "sampler": ("auto", "tpe", "random", "gp", "grid", "cmaes", "qmc"),
    "pruner": ("auto", "median", "none", "hyperband"),
}


def checked_name(name: str) -> str:
    if not name.strip() or any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in name):
        raise ValueError("must be one line of printable text")
    if len(name) > _LONGEST_NAME:
        raise ValueError(f"may have at most {_LONGEST_NAME} characters")
    return name


def _as_stored(option: Any) -> Any:
    """Return an option as it is stored and as a trial gets it: a tuple as a list, a path or date as text."""
    if isinstance(option, Mapping):
        option = {key: _as_stored(item) for key, item in option.items()}
    elif isinstance(option, list | tuple | set | frozenset):
        items = list(map(_as_stored, option))
        option = items if isinstance(option, list | tuple) else sorted(items, key=repr)
    try:
        return to_jsonable_python(option)
    except (PydanticSerializationError, UnicodeError):
        raise ValueError(
            f"cannot store a {type(option).__name__}; give numbers, text, paths, dates, lists and tables"
        ) from None


class StudyConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="constants")

    name: Annotated[str, AfterValidator(checked_name)]
    trials: Count | None = None
    timeout: Duration | None = None
    total_epochs: Count | None = None
    repeats: int | None = Field(None, strict=True, ge=1, le=100)
    seed: int = Field(0, strict=True, ge=0, lt=2**64)  # This is PyTorch's range.
    metric: str | list[str] | None = None  # A study with several values has lists here.
    direction: Direction | list[Direction] | None = None
    sampler: str = "auto"
    pruner: str = "auto"
    task: str | None = None
    objective: str | None = None
    command: list[str] | None = Field(None, min_length=1)
    command_folder: Path | None = None  # The command runs here.
    metric_pattern: str | None = None
    sweep: Sweep | None = None  # A W&B sweep file sets this.

    devices_per_trial: int = Field(1, strict=True, ge=1, le=64)
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    max_micro_batch: Count | None = None
    split_steps: Literal["auto", "never", "always"] = "auto"  # "auto" splits only where that is exact.
    paging: Literal["auto", "never"] = "auto"
    loader_workers: int | None = Field(None, strict=True, ge=0, le=64)  # None takes as many as help.
    examples_per_epoch: Count | None = None
    validations_per_epoch: Count = 1
    validate_every: Count | None = None  # A task that is counted in steps validates after this many.
    patience: Count = 8  # Early stopping waits this many epochs for a better value or loss.

    keep_best: Count = 3
    checkpoint_interval: Duration = 60
    hang_timeout: Duration = 300
    lease: Duration = 45
    tensorboard: bool = Field(False, strict=True)

    data: DataOptions | None = None
    params: dict[str, Any] = {}
    start: list[dict[str, Annotated[Any, AfterValidator(as_plain)]]] = []
    options: Annotated[dict[str, Any], AfterValidator(_as_stored)] = {}
    slurm: SlurmOptions = SlurmOptions()

    @field_validator("task", "objective")
    @classmethod
    def _names_code(cls, reference: str | None) -> str | None:
        if reference is not None and not is_reference(reference):
            raise ValueError(f"{reference!r} must be written FILE.py:NAME or MODULE:NAME")
        return reference

    @field_validator("sampler", "pruner")
    @classmethod
    def _is_known_or_names_code(cls, name: str, field: ValidationInfo) -> str:
        if name not in (known := BY_NAME[field.field_name or ""]) and not is_reference(name):
            raise ValueError(f"unknown {name!r}; {nearest(name, known)} (your own is written FILE.py:NAME)")
        return name

    @field_validator("metric", "direction", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any, field: ValidationInfo) -> Any:
        words = list(given) if isinstance(given, list | tuple) else [given]
        if given is not None and not (words and all(isinstance(word, str) for word in words)):
            raise ValueError(f"must be a word or a list of words, not {given!r}")
        for word in words if given is not None and field.field_name == "direction" else ():
            if word not in get_args(Direction):
                raise ValueError(f"should be 'maximize' or 'minimize', not {word!r}")
        return words if len(words) > 1 else words[0]

    @field_validator("command", mode="before")
    @classmethod
    def _is_a_list(cls, command: Any) -> Any:
        if isinstance(command, str):
            raise ValueError('no shell reads it, so write a list of words, like ["python", "train.py"]')
        is_list = isinstance(command, list | tuple)
        return (
            [str(word) if isinstance(word, int | float | Path) else word for word in command]
            if is_list
            else command
        )

    @model_validator(mode="after")
    def _has_something_to_train(self) -> Self:
        if len(kinds := [key for key in ("task", "objective", "command") if getattr(self, key)]) > 1:
            raise ValueError(f"give {kinds[0]} or {kinds[1]}, not both")
        if self.data is None and not kinds:
            raise ValueError("data.train is missing: name the training file under [data]")
        if (self.objective or self.command) and self.direction is None:
            what = "a command" if self.command else "an objective"
            raise ValueError(f'{what} needs direction = "minimize" or "maximize"')
        if self.command:
            check_output(self.metric_pattern, self.metrics, len(self.directions))
            if not self.sweep:
                check_command(self.command, self.params)
        elif self.metric_pattern:
            raise ValueError("metric_pattern reads a command's output, and there is no command")
        return self

    @model_validator(mode="after")
    def _can_have_its_values(self) -> Self:
        is_several = len(self.directions) > 1
        if not (self.objective or self.command) and (is_several or len(self.metrics) > 1):
            raise ValueError(
                "a task has one metric and one direction; several need an objective or a command"
            )
        if self.metrics and len(set(self.metrics)) != max(len(self.directions), 1):
            raise ValueError(f"metric: give {len(self.directions)} different names, one for each direction")
        if is_several and (self.repeats or 1) > 1:
            raise ValueError("repeats: with several values no trial is the best, so there is none to repeat")
        if is_several and self.sampler == "cmaes":
            raise ValueError("sampler: cmaes cannot search for several values")
        if is_several and self.pruner not in ("auto", "none"):
            raise ValueError("pruner: trials with several values cannot be pruned; leave the key out")
        return self

    @property
    def directions(self) -> list[Direction]:
        return self.direction if isinstance(self.direction, list) else list(filter(None, [self.direction]))

    @property
    def metrics(self) -> list[str]:
        return self.metric if isinstance(self.metric, list) else list(filter(None, [self.metric]))

    def stops_early(self, length: str) -> bool:
        """Return whether a trial may stop early, given the parameter that is its `length`."""
        return not isinstance(self.params.get(length), int | float)

    @property
    def code(self) -> str | None:
        """Return the reference to the user's own task or objective, if there is one."""
        return self.task or self.objective

    @property
    def code_file(self) -> Path | None:
        return file_of(self.code)

    @property
    def references(self) -> dict[str, str]:
        """Return the references to the user's own objects, by the key that names each."""
        named = {key: getattr(self, key) for key in ("task", "objective", "sampler", "pruner")}
        return {key: text for key, text in named.items() if text and is_reference(text)}

    def with_paths(self, change: Callable[[Path], Path]) -> Self:
        changes: dict[str, Any] = {"data": self.data and self.data.with_paths(change)}
        for key, reference in self.references.items():
            if file := file_of(reference):
                changes[key] = f"{change(file)}:{reference.rpartition(':')[2]}"
        if self.command:
            changes["command_folder"] = change(self.command_folder or Path())
        return self.model_copy(update=changes)

    def named_paths(self, work: Path) -> list[Path]:
        """Return the paths that `[options]` or the command may name, but no folder that holds `work`."""
        words = [word.rpartition("=")[2] for word in (self.command or [])[1:]]
        files = filter(os.path.isfile, (Path(self.command_folder or "", word) for word in words))
        texts = map(os.path.expanduser, _texts(self.options))
        paths = [Path(text).absolute() for text in filter(os.path.exists, texts)]
        return [*files, *(path for path in paths if not work.is_relative_to(path.resolve()))]

    def located(self, folder: Path) -> Self:
        """Return the same study with every path absolute, taking relative ones from `folder`."""
        # Unlike Path.expanduser, this leaves a name like ~draft.csv alone.
        return self.with_paths(lambda path: folder / os.path.expanduser(path))  # noqa: PTH111


def _texts(nest: Any) -> list[str]:
    parts = nest.values() if isinstance(nest, dict) else nest if isinstance(nest, list) else ()
    return [nest] if isinstance(nest, str) and nest else [text for part in parts for text in _texts(part)]
