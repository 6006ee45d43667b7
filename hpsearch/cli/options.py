"""Several commands share these arguments and options."""

import inspect
import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import update_wrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hpsearch.errors import InputError
from hpsearch.paths import DEFAULT_WORKDIR as DEFAULT_WORKDIR
from hpsearch.paths import WorkFolder

if TYPE_CHECKING:
    from hpsearch.api.result import Result

Workdir = Annotated[
    Path,
    typer.Option(envvar="HPSEARCH_WORKDIR", metavar="DIR", help="Where checkpoints, logs and caches go."),
]
Storage = Annotated[
    str | None,
    typer.Option(
        envvar="HPSEARCH_STORAGE", metavar="URL", help="The database; by default WORKDIR/studies.db."
    ),
]
Devices = Annotated[
    str, typer.Option(metavar="LIST", help="One worker for each: auto, 0,2 (GPUs), 0,0 or cpu,cpu.")
]
MemoryLimit = Annotated[
    str | None, typer.Option(metavar="SIZE", help="What one trial may allocate on its device, like 300MB.")
]
Timeout = Annotated[
    str | None, typer.Option(metavar="TIME", help="Checkpoint and leave after this long, like 20m or 2h.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a study file key, like params.epochs=5."),
]
Trials = Annotated[int | None, typer.Option(metavar="N", help="In total, over all workers and runs.")]
StartMethod = Annotated[
    str, typer.Option(metavar="fork|spawn", help="Fork trials from a warm server, or import torch for each.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def study_names(context: typer.Context) -> list[str]:
    """Return only the plain names for completion, since a shell puts them on the command line unquoted."""
    import sqlalchemy as sql

    from hpsearch.optuna_adapter import tables
    from hpsearch.storage.urls import storage_url

    work = WorkFolder(context.params.get("workdir") or DEFAULT_WORKDIR)
    try:
        url = storage_url(context.params.get("storage"), work)
        is_sqlite = url.get_backend_name() == "sqlite"
        if is_sqlite and not Path(url.database or "").exists():
            return []
        time_limit = {"timeout" if is_sqlite else "connect_timeout": 2}
        with sql.create_engine(url, poolclass=sql.NullPool, connect_args=time_limit).connect() as connection:
            names = sorted(tables.study_names(connection))
    except (InputError, ImportError, OSError, sql.exc.SQLAlchemyError):
        return []  # The command itself will say what is wrong.
    return [name for name in names if re.fullmatch(r"\w[\w.+-]*", name)]


Name = Annotated[
    str | None,
    typer.Argument(help="The study; may be left out when there is only one.", autocompletion=study_names),
]


@dataclass(frozen=True)
class Place:
    """These options say where a study is kept."""

    workdir: Workdir = DEFAULT_WORKDIR
    storage: Storage = None

    def load(self, name: str | None) -> "Result":
        from hpsearch.api import search

        return search.load(name, workdir=self.workdir, storage=self.storage)

    def command(self, *words: str) -> str:
        """Return a command that finds the same study."""
        options = []
        if self.workdir != Path(os.environ.get("HPSEARCH_WORKDIR", DEFAULT_WORKDIR)):
            options += ["--workdir", str(self.workdir)]
        if self.storage and self.storage != os.environ.get("HPSEARCH_STORAGE"):
            options += ["--storage", self.storage]  # A URL with a password has moved to the environment.
        return shlex.join(["hpsearch", *words, *options])


@dataclass(frozen=True)
class Limits:
    """These options say which devices a command may use, and how much of them."""

    devices: Devices = "auto"
    memory_limit: MemoryLimit = None


@dataclass(frozen=True)
class Changes:
    """These options override the study file."""

    trials: Trials = None
    settings: Settings = None
    name: Annotated[str | None, typer.Option(help="Instead of the study file's name.")] = None
    devices_per_trial: Annotated[
        int | None, typer.Option(metavar="N", help="How many of the devices each trial gets.")
    ] = None
    start_from: Annotated[
        str | None,
        typer.Option("--from", metavar="OLD", help="Start with this study's best compatible trials."),
    ] = None

    def overrides(self) -> dict[str, Any]:
        from hpsearch.api import search
        from hpsearch.config.load import parse_settings

        stated = search.given(trials=self.trials, name=self.name, devices_per_trial=self.devices_per_trial)
        return parse_settings(self.settings or []) | stated


HERE, NO_LIMITS, NO_CHANGES = Place(), Limits(), Changes()


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Make Typer see an option for each field of an argument whose default is a Place, Limits or Changes."""
    parameters = []
    groups: dict[str, Any] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        group = parameter.default
        if not isinstance(group, Place | Limits | Changes):
            parameters.append(parameter)
            continue
        groups[name] = group
        fields = inspect.signature(type(group)).parameters.values()
        parameters += [field.replace(default=getattr(group, field.name)) for field in fields]

    def grouped(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = type(group)(**{field: values.pop(field) for field in vars(group)})
        command(**values)

    update_wrapper(grouped, command, assigned=("__name__", "__doc__"))
    grouped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    grouped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return grouped


def name_and(arguments: list[str], other: str) -> tuple[str | None, str]:
    """Split `[NAME] OTHER`, where the number of arguments tells whether the study is named."""
    if len(arguments) not in (1, 2):
        raise InputError(f"expected [NAME] {other}, not {len(arguments)} arguments")
    return arguments[0] if len(arguments) == 2 else None, arguments[-1]
