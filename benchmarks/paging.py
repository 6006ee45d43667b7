"""What paging costs: unchanged programs as objectives, with no limit and then in a part of their memory.

python -m benchmarks.paging time [--devices 0] [--rounds 3] [--cache-mb 1000]   the two large programs
python -m benchmarks.paging bits [--devices 0]                                 all programs, in a fifth
python -m benchmarks.paging fits [--rounds 15]     what a trial that fits pays for the pager's standing by
python -m benchmarks.paging traffic     bytes moved on a GPU, or on the pretend one, beside the least possible
"""

import argparse
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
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
TINY = """
import time, torch

def objective(trial):
    model, rows = torch.nn.Sequential(*(torch.nn.Linear(16, 16) for _ in range(3))), torch.randn(8, 16)
    optimizer, began = torch.optim.SGD(model.parameters(), 1e-4), time.perf_counter()
    for _ in range(25_000):
        model(rows).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return time.perf_counter() - began
"""


class Bench:
    def __init__(self, folder: Path, devices: str) -> None:
        self.folder, self.devices = folder, devices

    def run(self, name: str, limit_mb: float | None, **sizes: int) -> FrozenTrial:
        (self.folder / f"{name}.py").write_text(programs.as_objective(name, **sizes))
        return self.search(name, limit_mb)

    def search(self, name: str, limit_mb: float | None, **keys: object) -> FrozenTrial:
        study = self.folder / "study.toml"
        study.write_text(
            f'name = "{uuid.uuid4().hex}"\nobjective = "{name}.py:objective"\ndirection = "minimize"'
        )
        limit = f"{int(limit_mb)}MB" if limit_mb else None
        where = {"devices": self.devices, "memory_limit": limit, "workdir": self.folder}
        return hpsearch.run(study, trials=1, quiet=True, overrides=keys, **where).best_trial


def compare(
    bench: Bench, name: str, sizes: dict[str, int], part: int, rounds: int, cache_mb: int = 0
) -> Iterator[list[str]]:
    """Against the same code with no limit, and again with a heap that keeps nothing, as under a limit."""
    free, frugal, paged = [], [], {name: []}
    for _ in range(rounds):
        free.append(bench.run(name, None, **sizes))
        with returning_freed_memory():
            frugal.append(bench.run(name, None, **sizes))
        peak = frugal[0].user_attrs["peak_memory_mb"]
        limit = peak / part if part else GPT2_LIMIT_MB
        paged[name].append(bench.run(name, limit, **sizes))
    if cache_mb:
        with little_cache(cache_mb):
            paged[f"{name}, little cache"] = [bench.run(name, limit, **sizes)]

    def seconds(trials: list[FrozenTrial]) -> float:
        return median(trial.user_attrs["seconds"] for trial in trials)

    for title, trials in paged.items():
        amounts = (f"{amount:,.0f}" for amount in (peak, limit, trials[0].user_attrs["paged_mb"]))
        times = f"{seconds(free):.1f}", f"{seconds(trials):.1f}"
        ratios = (f"{seconds(trials) / seconds(others):.2f}" for others in (free, frugal))
        yield [title, *amounts, *times, *ratios, str(len({one.value for one in free + frugal + trials}) == 1)]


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


def fits(bench: Bench, rounds: int) -> None:
    """Tiny operations pay the most. The pager stands by from the first second on."""
    (bench.folder / "tiny.py").write_text(TINY)
    seconds: dict[str, list[float]] = {"never": [], "auto": []}
    for _ in range(rounds):
        for paging, times in seconds.items():
            times.append(bench.search("tiny", None, paging=paging, checkpoint_interval=1).value)
    for name, summary in {"median": median, "best": min}.items():
        never, auto = map(summary, seconds.values())
        print(f"{name}: {never:.2f} s without paging, {auto:.2f} s with it, a ratio of {auto / never:.3f}")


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
    parser.add_argument("what", choices=["time", "bits", "fits", "traffic"])
    parser.add_argument("--devices", default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cache-mb", type=int, default=0)
    options = parser.parse_args()
    # Not in the system's folder for temporary files, which may lie in memory.
    with tempfile.TemporaryDirectory(dir=".") as folder:
        bench = Bench(Path(folder).absolute(), options.devices)
        if options.what == "traffic":
            return traffic(bench.folder)
        if options.what == "fits":
            return fits(bench, options.rounds)
        if options.what == "bits":
            rows = [row for name in programs.NAMES for row in compare(bench, name, {}, 5, 1)]
        else:
            parts, repeats = {"resnet": 6, "gpt2": 0}, (options.rounds, options.cache_mb)
            rows = [row for name in LARGE for row in compare(bench, name, LARGE[name], parts[name], *repeats)]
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
