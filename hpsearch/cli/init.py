"""`init` writes a commented study file that is fitted to a data file."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hpsearch.cli.inspect import DataSettings, profile_with_progress, read_data_study
from hpsearch.cli.options import HERE, Place
from hpsearch.cli.output import show, tell
from hpsearch.errors import InputError
from hpsearch.paths import destination, slug
from hpsearch.util.files import replacing

if TYPE_CHECKING:
    from hpsearch.data.profile import SourceProfile
    from hpsearch.targets.target import Target

_LONG, _WINDOW, _MANY, _IMBALANCE = 20_000, 4096, 200_000, 10
_COMMENT_COLUMN = 34

# Each key has an example value and a comment. The keys are written in this order.
_STUDY_KEYS: dict[str, tuple[object, str]] = {
    "name": ("", "running this file again resumes the study"),
    "trials": (30, "in total, over all workers"),
    "timeout": ("2h", "per invocation; the search plans to end by then"),
    "metric": ("", ""),
    "examples_per_epoch": (100_000, "shorter epochs, for a large file"),
}
_PARAMS = """\
[params]                          # a value fixes, a list chooses, a table is a range; the rest have defaults
# filters = [32, 64, 128]
# num_layers = { low = 2, high = 6 }
# learning_rate = { low = 1e-4, high = 1e-2, log = true }
# batch_size = 32
# epochs = 10
"""


_DATA_KEYS: dict[str, tuple[object, str]] = {
    "train": ("", "relative to this file; alone, it is split 70/20/10"),
    "validation": ("validation.csv", "your own splits, if you have them"),
    "test": ("test.csv", ""),
    "target": ("class", "class, number or multilabel"),
    "label_column": ("label", "a name or a number, or a list of them, if the choice is in doubt"),
    "group_column": ("patient", "records of one group stay in one split"),
    "label_pattern": ("label=(\\S+)", "finds the label in a header"),
    "group_pattern": ("^(\\S+)_", "records of one group stay in one split"),
    "max_length": (_WINDOW, "longer records are cropped, or cut into windows"),
    "long_records": ("windows", "or crop"),
    "max_validation": (50_000, "a sample of this size is scored after each epoch"),
    "class_weights": ("balanced", "rare classes count as much as common ones"),
}


def init(
    file: Annotated[Path, typer.Argument(help="A data file with labels.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default NAME.toml, here.")
    ] = None,
    settings: DataSettings = None,
    place: Place = HERE,
) -> None:
    """Write a commented study file for a data file."""
    from hpsearch.data.readers.fields import label_pattern_of
    from hpsearch.util.text import listed

    study, options = read_data_study(file, settings)
    if others := study.model_fields_set - {"name", "data"}:
        raise InputError(
            f"init takes a data file, and only name and data keys: write {min(others)} in its result"
        )
    output = destination(output or f"{slug(study.name)}.toml")
    if output.suffix.lower() != ".toml":
        raise InputError(f"{output}: a study file's name must end in .toml")
    if output.exists():
        raise InputError(f"{output}: already exists; remove it, or choose another name with --output")
    if pattern := label_pattern_of(options):
        options = options.model_copy(update={"label_pattern": pattern})
    found = profile_with_progress(options, study.seed, place.workdir)
    if found.data is None:
        raise InputError(found.warnings[0])
    data = options.with_paths(lambda path: _seen_from(output.parent, path))
    # Paths get forward slashes, since the study runs on Linux wherever its file is written.
    keys = json.loads(json.dumps(data.model_dump(exclude_defaults=True), default=Path.as_posix))
    target = found.data.target
    with replacing(output) as scratch:
        scratch.write_text(starter_text(study.name, keys, found.sources["train"], target), encoding="utf-8")
    if pattern:
        names = "" if target.kind == "number" else f": {listed(found.data.labels)}"
        tell(f"label_pattern '{pattern}' finds {target.summary()}{names}")
    for warning in found.warnings:
        tell(f"warning: {warning}")
    show(f"Wrote {output}\nNext: {place.command('run', str(output))}")


def _seen_from(folder: Path, path: Path) -> Path:
    """Return a relative path, unless the two are far enough apart to be moved separately."""
    try:
        relative = Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve()))
    except ValueError:  # The two are on different drives in Windows.
        return path
    return path if relative.parts.count("..") > 1 or relative.parts[0].startswith("~") else relative


def starter_text(name: str, data: Mapping[str, object], train: "SourceProfile", target: "Target") -> str:
    """`data` has the [data] keys that are already settled."""
    study: dict[str, object] = {"name": name, "trials": 30, "metric": target.default_metric}
    fitted: dict[str, object] = {} if target.kind == "class" else {"target": target.kind}
    if target.kind == "class" and max(train.classes.values()) >= _IMBALANCE * min(train.classes.values()):
        study["metric"], fitted["class_weights"] = "f1_macro", "balanced"
    examples = train.records
    if (
        train.max_length > _LONG
        and "max_length" not in data
        and not isinstance(data.get("sequence_column"), list)
    ):
        fitted |= {"max_length": _WINDOW, "long_records": "windows", "max_validation": 5000}
        examples += train.total_length // _WINDOW
    if examples > _MANY:
        study["examples_per_epoch"] = 10_000 if "max_length" in fitted else 100_000
    unsuited = ["_column" if train.files[0]["format"] in ("FASTA", "FASTQ") else "_pattern"]
    unsuited += [] if target.kind == "class" else ["class_weights"]
    data_keys = {key: entry for key, entry in _DATA_KEYS.items() if not key.endswith(tuple(unsuited))}
    study_keys = _STUDY_KEYS | {"metric": ("", f"{', '.join(target.directions)} or loss")}
    aim = "in" if target.kind == "class" else "for"
    return "\n".join(
        [
            f"# A search on {train.records:,} records {aim} {target.summary()}.",
            *_lines(study_keys, study),
            "\n[data]",
            *_lines(data_keys, {**fitted, **data}),
            f"\n{_PARAMS}",
        ]
    )


def _lines(examples: Mapping[str, tuple[object, str]], values: Mapping[str, object]) -> list[str]:
    lines = []
    for key in {**examples, **values}:
        example, comment = examples.get(key, (None, ""))
        line = f"{key} = {_toml(values[key])}" if key in values else f"# {key} = {_toml(example)}"
        lines.append(f"{line:{_COMMENT_COLUMN - 2}}  # {comment}" if comment else line)
    return lines


def _toml(value: object) -> str:
    import tomlkit

    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(value)
        return table.as_string()
    if isinstance(value, str) and "\\" in value and "'" not in value and value.isprintable():
        return tomlkit.string(value, literal=True).as_string()  # A pattern needs no doubled backslashes.
    return tomlkit.item(value).as_string()
