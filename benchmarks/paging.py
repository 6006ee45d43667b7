"""What paging costs: unchanged programs as objectives, with no limit and then in a part of their memory.

python -m benchmarks.paging time [--devices 0] [--rounds 3] [--cache-mb 800]   the two large programs
python -m benchmarks.paging bits [--devices 0]                                 all programs, in a fifth
python -m benchmarks.paging traffic     bytes moved on a GPU, or on the pretend one, beside the least possible
"""

import argparse
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median

import torch
from optuna.trial import FrozenTrial

import hpsearch
from benchmarks import programs
from hpsearch.util.text import aligned
from hpsearch.util.units import MB

LARGE = {
    "resnet": {"steps": 4, "batch": 32, "side": 224},
    "gpt2": {
        "steps": 4,
        "batch": 8,
        "length": 256,
        "width": 768,
        "layers": 12,
        "words": 4000,
        "foreach": None,
    },
}
GPT2_LIMIT_MB = 300  # Its weights take 337 MB.


class Bench:
    def __init__(self, folder: Path, devices: str) -> None:
        self.folder, self.devices = folder, devices

    def run(self, name: str, limit_mb: float | None, **sizes: int) -> FrozenTrial:
        (self.folder / f"{name}.py").write_text(programs.as_objective(name, **sizes))
        study = self.folder / "study.toml"
        study.write_text(
            f'name = "{uuid.uuid4().hex}"\nobjective = "{name}.py:objective"\ndirection = "minimize"'
        )
        limit = f"{int(limit_mb)}MB" if limit_mb else None
        where = {"devices": self.devices, "memory_limit": limit, "workdir": self.folder}
        return hpsearch.run(study, trials=1, quiet=True, **where).best_trial


def compare(
    bench: Bench, name: str, sizes: dict[str, int], part: int, rounds: int, cache_mb: int = 0
) -> list[str]:
    """Against the same code with no limit, and again with a heap that keeps nothing, as under a limit."""
    free, snug, paged = [], [], []
    for _ in range(rounds):
        free.append(bench.run(name, None, **sizes))
        with returning_freed_memory():
            snug.append(bench.run(name, None, **sizes))
        peak = snug[0].user_attrs["peak_memory_mb"]
        with little_cache(cache_mb) if cache_mb else nullcontext():
            paged.append(bench.run(name, peak / part if part else GPT2_LIMIT_MB, **sizes))

    def seconds(trials: list[FrozenTrial]) -> float:
        return median(trial.user_attrs["seconds"] for trial in trials)

    known = paged[0].user_attrs
    amounts = (f"{amount:,.0f}" for amount in (peak, known["memory_limit_mb"], known["paged_mb"]))
    times = f"{seconds(free):.1f}", f"{seconds(paged):.1f}"
    ratios = (f"{seconds(paged) / seconds(others):.2f}" for others in (free, snug))
    return [name, *amounts, *times, *ratios, str(len({trial.value for trial in free + snug + paged}) == 1)]


@contextmanager
def returning_freed_memory() -> Iterator[None]:
    os.environ[programs.FRUGAL] = "1"
    try:
        yield
    finally:
        del os.environ[programs.FRUGAL]


@contextmanager
def little_cache(megabytes: int) -> Iterator[None]:
    """The trial's memory and the system's cache of its file are held to this together. It needs root."""
    root = next(path for path in map(Path, ["/sys/fs/cgroup/memory", "/sys/fs/cgroup"]) if path.exists())
    (group := root / f"hpsearch-{os.getpid()}").mkdir()
    (group / ("memory.limit_in_bytes" if root.name == "memory" else "memory.max")).write_text(
        str(megabytes * MB)
    )
    os.environ[programs.GROUP] = str(group)
    try:
        yield
    finally:
        del os.environ[programs.GROUP]
        group.rmdir()


def traffic(folder: Path) -> None:
    environment = dict(os.environ)
    if not torch.cuda.is_available():
        from tests.pretend_cuda import Machine

        (machine := Machine(folder / "machine")).has({"total": 16_000 * MB})
        environment |= machine.environment
    for name in LARGE:
        subprocess.run([sys.executable, "-m", "benchmarks.traffic", name], env=environment, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["time", "bits", "traffic"])
    parser.add_argument("--devices", default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cache-mb", type=int, default=0)
    options = parser.parse_args()
    # Not in the system's folder for temporary files, which may lie in memory.
    with tempfile.TemporaryDirectory(dir=".") as folder:
        bench = Bench(Path(folder).absolute(), options.devices)
        if options.what == "traffic":
            return traffic(bench.folder)
        if options.what == "bits":
            rows = [compare(bench, name, {}, 5, 1) for name in programs.NAMES]
        else:
            parts = {"resnet": 6, "gpt2": 0}
            rows = [
                compare(bench, name, LARGE[name], parts[name], options.rounds, options.cache_mb)
                for name in LARGE
            ]
    head = [
        "",
        "peak MB",
        "limit MB",
        "paged MB",
        "seconds",
        "paged",
        "ratio",
        "to a frugal heap",
        "same bits",
    ]
    print(aligned([head, *rows]))


if __name__ == "__main__":
    main()
