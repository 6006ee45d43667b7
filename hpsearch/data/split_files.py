"""Our split as files, for other tools to train and test on the same records."""

import csv
from pathlib import Path

import numpy as np

from hpsearch.data.dataset import SequenceData
from hpsearch.data.split import SPLITS
from hpsearch.errors import InputError
from hpsearch.files import replacing
from hpsearch.text import for_spreadsheet


def write_split_files(data: SequenceData, folder: Path) -> list[Path]:
    """Write the records of the `train` source, whole, to one CSV file per split."""
    store, assignment = data.source, data.assignment
    paths = {part: folder / f"{name}.csv" for part, name in enumerate(SPLITS) if (assignment == part).any()}
    for path in paths.values():
        if path.exists():
            raise InputError(f"{path}: already exists; choose another folder")
    for part, path in paths.items():
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["id", "sequence", "label"])
            for row in map(int, np.flatnonzero(assignment == part)):
                label = store.labels[store.label_indices[row]]
                sequence = data.alphabet.decode(store.sequences[row])
                writer.writerow([for_spreadsheet(store.id(row)), sequence, for_spreadsheet(label)])
    return [*paths.values()]
