"""`inspect` and `init`: a first look at a data file, and a study file for it."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hpsearch.cli.options import DEFAULT_WORKDIR, AsJson, Storage, Workdir
from hpsearch.cli.output import command, show, tell
from hpsearch.errors import InputError
from hpsearch.files import replacing
from hpsearch.paths import WorkFolder, slug
from hpsearch.text import for_terminal

if TYPE_CHECKING:
    from hpsearch.config import StudyConfig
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
    workdir: Workdir = DEFAULT_WORKDIR,
    storage: Storage = None,
) -> None:
    """Show what is read from a data file, and warn of what would spoil a study."""
    from hpsearch.data.screen import profile_text
    from hpsearch.data.split_files import write_split_files

    study, options = _study(file, settings)
    found = _profile(options, study.seed, workdir)
    if write_splits is not None:
        if found.data is None:
            raise InputError(found.warnings[0])
        for path in write_split_files(found.data, write_splits.expanduser()):
            tell(f"Wrote {path}")
    show(json.dumps(_as_json(found), indent=2) if as_json else profile_text(found))
    for warning in found.warnings:
        tell(f"warning: {warning}")


def init(
    file: Annotated[Path, typer.Argument(help="A data file with labels.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default NAME.toml, here.")
    ] = None,
    settings: DataSettings = None,
    workdir: Workdir = DEFAULT_WORKDIR,
    storage: Storage = None,
) -> None:
    """Write a commented study file for a data file."""
    from hpsearch.data.starter import guessed_label_pattern, starter_text
    from hpsearch.data.wording import listed

    study, options = _study(file, settings)
    if others := study.model_fields_set - {"name", "data"}:
        raise InputError(
            f"init takes a data file, and only name and data keys: write {min(others)} in its result"
        )
    output = (output or Path(f"{slug(study.name)}.toml")).expanduser()
    if output.suffix.lower() != ".toml":
        raise InputError(f"{output}: a study file's name must end in .toml")
    if output.exists():
        raise InputError(f"{output}: already exists; remove it, or choose another name with --output")
    if pattern := guessed_label_pattern(options):
        options = options.model_copy(update={"label_pattern": pattern})
    found = _profile(options, study.seed, workdir)
    if found.data is None:
        raise InputError(found.warnings[0])
    data = options.with_paths(lambda path: _seen_from(output.parent, path))
    keys = data.model_dump(mode="json", exclude_defaults=True)
    with replacing(output) as scratch:
        scratch.write_text(starter_text(study.name, keys, found.sources["train"]), encoding="utf-8")
    if pattern:
        tell(f"Guessed label_pattern '{pattern}'. Check that these are classes: {listed(found.data.labels)}")
    show(f"Wrote {output}\nNext: {command(['run', str(output)], workdir, storage)}")


def _study(file: Path, settings: list[str] | None) -> tuple["StudyConfig", "DataOptions"]:
    from hpsearch.data_options import DataOptions
    from hpsearch.study_file import parse_settings, read_study

    in_full = [
        f"data.{s}" if s.partition("=")[0].strip() in DataOptions.model_fields else s for s in settings or []
    ]
    study = read_study(file, parse_settings(in_full))
    if study.data is None:
        raise InputError(f"{file}: has no [data] table; use hpsearch probe to check a task's own data")
    return study, study.data


def _profile(options: "DataOptions", seed: int, workdir: Path) -> "Profile":
    from hpsearch.data.profile import profile

    with _progress_bar() as progress:
        return profile(options, WorkFolder(workdir).cache, seed, progress)


def _as_json(found: "Profile") -> dict[str, Any]:
    """The training source's facts, with those of validation and test files under their names."""
    sources = {name: asdict(source) for name, source in found.sources.items()}
    train = sources.pop("train")
    splits = found.data.splits() if found.data else {}
    return {
        "format": train["files"][0]["format"],
        "alphabet": found.alphabet,
        **train,
        **sources,
        "splits": {name: len(split) for name, split in splits.items()},
        "warnings": found.warnings,
    }


def _seen_from(folder: Path, path: Path) -> Path:
    """A relative path, unless the two are far enough apart to be moved separately."""
    relative = Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve()))
    return path if relative.parts.count("..") > 1 or relative.parts[0].startswith("~") else relative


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
