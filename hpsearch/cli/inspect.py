"""`inspect` gives a first look at a data file."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hpsearch.cli.options import HERE, AsJson, Place
from hpsearch.cli.output import show, tell
from hpsearch.errors import InputError
from hpsearch.paths import WorkFolder, destination
from hpsearch.util.text import for_terminal

if TYPE_CHECKING:
    from hpsearch.config.study import StudyConfig
    from hpsearch.data.profile import Profile
    from hpsearch.data_options import DataOptions

DataSettings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Say how to read it, like data.label_column=family."),
]


def inspect(
    file: Annotated[Path, typer.Argument(help="A data file, or a study file to check its splits together.")],
    settings: DataSettings = None,
    as_json: AsJson = False,
    write_splits: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write our train, validation and test split as CSV.")
    ] = None,
    place: Place = HERE,
) -> None:
    """Show what is read from a data file, and warn of what would spoil a study."""
    from hpsearch.data.profile import write_split_files
    from hpsearch.reports.profile import profile_text

    study, options = read_data_study(file, settings)
    found = profile_with_progress(options, study.seed, place.workdir)
    if write_splits is not None:
        if found.data is None:
            raise InputError(found.warnings[0])
        for path in write_split_files(found.data, destination(write_splits)):
            tell(f"Wrote {path}")
    show(json.dumps(_as_json(found), indent=2) if as_json else profile_text(found))
    for warning in found.warnings:
        tell(f"warning: {warning}")


def read_data_study(file: Path, settings: list[str] | None) -> tuple["StudyConfig", "DataOptions"]:
    from hpsearch.config.load import parse_settings, read_study
    from hpsearch.data_options import DataOptions

    in_full = [
        f"data.{s}" if s.partition("=")[0].strip() in DataOptions.model_fields else s for s in settings or []
    ]
    study = read_study(file, parse_settings(in_full))
    if study.data is None:
        raise InputError(f"{file}: has no [data] table; use hpsearch probe to check a task's own data")
    return study, study.data


def profile_with_progress(options: "DataOptions", seed: int, workdir: Path) -> "Profile":
    from hpsearch.data.profile import profile

    with _progress_bar() as progress:
        return profile(options, WorkFolder(workdir).cache, seed, progress)


def _as_json(found: "Profile") -> dict[str, Any]:
    """Return the training source's facts, with those of validation and test files under their names."""
    sources = {name: asdict(source) for name, source in found.sources.items()}
    train = sources.pop("train")
    splits = found.data.splits() if found.data else {}
    return {
        "format": train["files"][0]["format"],
        "alphabet": found.alphabet,
        "target": found.data.target.kind if found.data else None,
        **train,
        **sources,
        "splits": {name: len(split) for name, split in splits.items()},
        "near_training": found.data.near if found.data else {},
        "warnings": found.warnings,
    }


@contextmanager
def _progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Reading", total=None)
        yield lambda what, done, total: bar.update(
            task, description=for_terminal(what), completed=done, total=total
        )
