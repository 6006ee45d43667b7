"""Validation beside test scores, with and without similar records kept in one split.

    python benchmarks/similarity.py [TRAIN TEST] [--seeds 3]

Each run trains the default first guess once. Without files, the data is simulated: families of overlapping,
mutated windows. A motif tells most families' classes, and the test file has other families.
"""

import argparse
import random
import statistics
import tempfile
from pathlib import Path

import hpsearch
from hpsearch.util.text import aligned

MOTIFS, SIZE, STRIDE, MEMBERS = ("TATAATGC", "GGCCAATC"), 100, 6, 8


def write_families(path: Path, count: int, seed: int) -> Path:
    rng, lines = random.Random(seed), ["sequence,label"]
    for family in range(count):
        locus, label = rng.choices("ACGT", k=SIZE + STRIDE * MEMBERS), family % 2
        if rng.random() < 0.6:  # The others can only be memorised.
            locus[70:78] = MOTIFS[label]
        for start in range(0, STRIDE * MEMBERS, STRIDE):
            window = (
                rng.choice("ACGT") if rng.random() < 0.02 else base for base in locus[start : start + SIZE]
            )
            lines.append(f"{''.join(window)},{label}")
    path.write_text("\n".join(lines))
    return path


def measure(train: Path, test: Path, similarity: str, seed: int, folder: str) -> list[float]:
    data = {"train": str(train), "test": str(test), "similarity": similarity}
    study = {"name": f"{similarity}-{seed}", "trials": 1, "seed": seed, "data": data}
    result = hpsearch.run(study, workdir=folder, quiet=True)
    found = result.evaluate()
    return [
        result.best_value,
        found["accuracy"],
        found["far"]["accuracy"],
        found["near"]["records"] / found["records"],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    rows = [["similarity", "validation", "test", "far test records", "share of near ones"]]
    with tempfile.TemporaryDirectory() as folder:
        files = options.files or [write_families(Path(folder, f"{seed}.csv"), 400, seed) for seed in (0, 1)]
        for similarity in "off", "auto":
            runs = [measure(*files, similarity, seed, folder) for seed in range(options.seeds)]
            rows.append(
                [similarity, *(f"{100 * statistics.mean(one):.1f}" for one in zip(*runs, strict=True))]
            )
    print(aligned(rows))


if __name__ == "__main__":
    main()
