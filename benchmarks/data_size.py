"""Time and private memory on large simulated files, through the command line.

    python benchmarks/data_size.py

Needs Linux and about 6 GB in the temporary folder. Private memory leaves out mapped files, which the
system can drop at any time; it is sampled every 20 ms, in the largest of the command's processes.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import optuna
import psutil

HPSEARCH = str(Path(sys.executable).with_name("hpsearch"))
READ_LENGTH, RECORD_LENGTH = 150, 50 * 10**6
BASES = (b"ACGT" * 64, b"ACGTGC" * 42 + b"ACGT")  # byte to base, for two classes that differ in GC content
STUDY = """
name = "size"
trials = 1
examples_per_epoch = {examples}
[data]
train = "{file}"
{data}
[params]
epochs = 1
batch_size = 32
filters = 32
num_layers = 2
"""
PANDAS = "import pandas, sys; pandas.read_csv(sys.argv[1], engine='c')"


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(*command: str | Path) -> Cost:
    with tempfile.TemporaryFile() as output:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=output, stderr=output)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                usage = [member.memory_info() for member in [process, *process.children(recursive=True)]]
                peak = max(peak, *(memory.rss - memory.shared for memory in usage))
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        if process.returncode:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read().decode()}")
    return Cost(seconds, peak / 2**20)


def write_reads(path: Path, count: int, before: bytes, after: bytes) -> Path:
    """Reads in two classes. `before` and `after` surround each one, with ? for its class."""
    generator, block = np.random.default_rng(0), 100_000
    with path.open("wb") as file:
        file.write(b"sequence,label\n" if path.suffix == ".csv" else b"")
        for index in range(count // block):
            label = index % 2
            bases = generator.bytes(block * READ_LENGTH).translate(BASES[label])
            start, end = (
                np.frombuffer(text.replace(b"?", b"%d" % label), np.uint8) for text in (before, after)
            )
            middle = np.frombuffer(bases, np.uint8).reshape(block, READ_LENGTH)
            file.write(np.hstack([np.tile(start, (block, 1)), middle, np.tile(end, (block, 1))]).data)
    return path


def write_overlapping_reads(path: Path, count: int) -> Path:
    """The reads cover genes of 1,000 bases 30 times over, and one base in 200 is drawn anew."""
    generator, block, genes = np.random.default_rng(0), 100_000, 500
    with path.open("wb") as file:
        file.write(b"sequence,label\n")
        for index in range(count // block):
            bases = np.frombuffer(generator.bytes(genes * 1000).translate(BASES[0]), np.uint8)
            windows = np.lib.stride_tricks.sliding_window_view(bases.reshape(genes, -1), READ_LENGTH, axis=1)
            gene, start = (generator.integers(size, size=block) for size in windows.shape[:2])
            reads, is_wrong = windows[gene, start], generator.random((block, READ_LENGTH)) < 0.005
            reads[is_wrong] = generator.choice(bases, is_wrong.sum())
            end = np.frombuffer(b",%d\n" % (index % 2), np.uint8)
            file.write(np.hstack([reads, np.tile(end, (block, 1))]).data)
    return path


def write_long_records(path: Path, count: int) -> Path:
    generator = np.random.default_rng(0)
    with path.open("wb") as file:
        for index in range(count):
            bases = np.frombuffer(generator.bytes(RECORD_LENGTH).translate(BASES[index % 2]), np.uint8)
            file.write(b">chromosome%d %d\n" % (index, index % 2))
            file.write(np.pad(bases.reshape(-1, 80), ((0, 0), (0, 1)), constant_values=ord("\n")).data)
    return path


def search(file: Path, examples: int, data: str) -> tuple[Cost, float]:
    """The cost of a search of one trial, and that trial's seconds."""
    study, workdir = file.with_name("study.toml"), file.with_name("work")
    study.write_text(STUDY.format(examples=examples, file=file.name, data=data))
    cost = measure(HPSEARCH, "run", study, "--workdir", workdir, "--devices", "cpu")
    (trial,) = optuna.load_study(study_name="size", storage=f"sqlite:///{workdir}/studies.db").trials
    assert trial.duration is not None
    return cost, trial.duration.total_seconds()


def inspect(file: Path, *options: str) -> Cost:
    return measure(HPSEARCH, "inspect", file, "--workdir", file.with_name("work"), *options)


def results() -> Iterator[tuple[str, Cost]]:
    for count in 400_000, 4_000_000:
        with tempfile.TemporaryDirectory() as folder:
            file = write_reads(Path(folder, "reads.csv"), count, b"", b",?\n")
            yield f"{count:,} reads, CSV: `pandas.read_csv`", measure(sys.executable, "-c", PANDAS, file)
            yield f"{count:,} reads, CSV: first `inspect`", inspect(file)
            yield f"{count:,} reads, CSV: `inspect` again", inspect(file)
            cost, seconds = search(file, 32, "max_validation = 32")
            yield f"{count:,} reads: a whole trial of one step", Cost(seconds, cost.megabytes)
    with tempfile.TemporaryDirectory() as folder:
        file = write_overlapping_reads(Path(folder, "reads.csv"), 4_000_000)
        yield "4,000,000 reads that overlap, CSV: first `inspect`", inspect(file)
    with tempfile.TemporaryDirectory() as folder:
        quality = b"\n+\n" + b"I" * READ_LENGTH + b"\n"
        file = write_reads(Path(folder, "reads.fastq"), 4_000_000, b"@read ?\n", quality)
        yield "4,000,000 reads, FASTQ: first `inspect`", inspect(file, "--set", r"data.label_pattern=\d$")
    with tempfile.TemporaryDirectory() as folder:
        file = write_long_records(Path(folder, "genomes.fasta"), 40)
        keys = "label_pattern = ' (.)'\nmax_length = 4096\nlong_records = 'windows'\nmax_validation = 64"
        yield "40 records of 50 MB: `run`, reading and 10 steps", search(file, 320, keys)[0]


def main() -> None:
    print("| what | seconds | private MB |\n|---|--:|--:|")
    for name, cost in results():
        print(f"| {name} | {cost.seconds:.1f} | {cost.megabytes:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
