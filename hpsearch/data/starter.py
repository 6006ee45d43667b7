"""The commented study file that `hpsearch init` writes, fitted to the data."""

import json
from collections.abc import Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path

from hpsearch.data import cells
from hpsearch.data.faults import blamed_on
from hpsearch.data.profile import SourceProfile
from hpsearch.data.readers import fasta, headers
from hpsearch.data.readers.columns import wanted_names
from hpsearch.data.readers.formats import open_table
from hpsearch.data.readers.text import DataFile
from hpsearch.data_options import DataOptions

_LONG, _WINDOW, _MANY, _IMBALANCE = 20_000, 4096, 200_000, 10
_COMMENT_COLUMN = 34

# Each key's example value and comment, in the order in which they are written.
_STUDY_KEYS: dict[str, tuple[object, str]] = {
    "name": ("", "running this file again resumes the study"),
    "trials": (30, "in total, over all workers"),
    "timeout": ("2h", "per invocation; running trials are checkpointed"),
    "metric": ("accuracy", "accuracy, loss, mcc, f1_macro or auroc"),
    "examples_per_epoch": (100_000, "shorter epochs, for a large file"),
}
_DATA_KEYS: dict[str, tuple[object, str]] = {
    "train": ("", "relative to this file; alone, it is split 70/20/10"),
    "validation": ("validation.csv", "your own splits, if you have them"),
    "test": ("test.csv", ""),
    "label_column": ("label", "a name or a number, if the choice is in doubt"),
    "group_column": ("patient", "records of one group stay in one split"),
    "label_pattern": ("label=(\\S+)", "finds the label in a header"),
    "group_pattern": ("^(\\S+)_", "records of one group stay in one split"),
    "max_length": (_WINDOW, "longer records are cropped, or cut into windows"),
    "long_records": ("windows", "or crop"),
    "max_validation": (50_000, "a sample of this size is scored after each epoch"),
    "class_weights": ("balanced", "rare classes count as much as common ones"),
}
_PARAMS = """\
[params]                          # a value fixes, a list chooses, a table is a range; the rest have defaults
# filters = [32, 64, 128]
# num_layers = { low = 2, high = 6 }
# learning_rate = { low = 1e-4, high = 1e-2, log = true }
# batch_size = 32
# epochs = 10
"""


def guessed_label_pattern(options: DataOptions) -> str | None:
    """For a lone FASTA or FASTQ file with no labels so far, a usual pattern that finds some."""
    if not isinstance(options.train, Path) or options.label_pattern or options.labels:
        return None
    with blamed_on(options.train), closing(DataFile(options.train, options.encoding)) as file:
        table = open_table(file, wanted_names(options), options.sheet)
        if table.names is not fasta.COLUMNS:
            return None
        # Files are often sorted by class, so their start says too little.
        texts = (text for chunk in table.read([1]) for text in cells.to_text(chunk.columns[0]))
        return headers.guess_label_pattern(list(islice(texts, _MANY)))


def starter_text(name: str, data: Mapping[str, object], train: SourceProfile) -> str:
    """`data` has the [data] keys that are already settled."""
    study: dict[str, object] = {"name": name, "trials": 30, "metric": "accuracy"}
    fitted: dict[str, object] = {}
    if max(train.classes.values()) >= _IMBALANCE * min(train.classes.values()):
        study["metric"], fitted["class_weights"] = "f1_macro", "balanced"
    examples = train.records
    if train.max_length > _LONG and "max_length" not in data:
        fitted |= {"max_length": _WINDOW, "long_records": "windows", "max_validation": 5000}
        examples += train.total_length // _WINDOW
    if examples > _MANY:
        study["examples_per_epoch"] = 10_000 if "max_length" in fitted else 100_000
    unsuited = "_column" if train.files[0]["format"] in ("FASTA", "FASTQ") else "_pattern"
    data_keys = {key: entry for key, entry in _DATA_KEYS.items() if not key.endswith(unsuited)}
    return "\n".join(
        [
            f"# A search on {train.records:,} records in {len(train.classes):,} classes.",
            *_lines(_STUDY_KEYS, study),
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
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_toml(key)} = {_toml(item)}' for key, item in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, str) and "\\" in value and "'" not in value and value.isprintable():
        return f"'{value}'"  # a literal string, in which a pattern needs no doubled backslashes
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
