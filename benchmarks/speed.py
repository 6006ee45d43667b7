"""hpsearch beside its peers, taking turns on one device. Every figure is a median over the rounds.

pip install --constraint constraints.txt --editable '.[benchmarks]'
python benchmarks/speed.py [--device cuda] [--ncrna train.csv.gz] [throughput overhead memory search]
"""

import argparse
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import hpsearch
from hpsearch.cli.demo import simulated_reads
from hpsearch.data import load
from hpsearch.util.text import aligned
from hpsearch.util.units import MB

ROOT = Path(__file__).parents[1]
MODEL = {"filters": 128, "num_layers": 4, "kernel_size": 9, "pooling": "max", "batch_size": 64, "epochs": 1}
MODEL |= {"optimizer": "muon", "learning_rate": 3e-3, "weight_decay": 0.1}
MODEL |= {"dropout": 0.1, "mutation_rate": 0.05, "label_smoothing": 0.1}
PLAIN = {"reverse_complement": False, "positions": 0}  # which the plain loop lacks
MODEL |= PLAIN
# Of the direct sums, for each base: the stem forward and to its weights, the blocks to their inputs too.
USEFUL_FLOPS = 2 * (2 * 9 * 4 * 128 + 3 * 4 * (9 + 1) * 128 * 64)
LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
GOAL = 0.93

Rows = Iterator[list[str]]


@dataclass
class Bench:
    folder: Path
    device: str
    rounds: int
    ncrna: Path | None
    search_ratio: float
    peer_seconds: int

    def throughput(self) -> Rows:
        precisions = self.precisions()
        count = 384 if self.device == "cpu" else 64_000
        long_tailed = np.random.default_rng(0).lognormal(np.log(250), 0.8, count).clip(20, 4000).astype(int)
        for name, lengths in {"reads of 250": [250] * count, "long-tailed": long_tailed.tolist()}.items():
            data = self.reads(lengths)
            rates = self.medians(
                ours=lambda: sum(lengths) / self.trials(data, MODEL)[0].user_attrs["train_seconds"],  # noqa: B023
                flops=partial(self.peer, "training:matrix_product_flops", precision=precisions[-1]),
                **{
                    precision: partial(
                        self.peer, "training:bases_per_second", data=data, params=MODEL, precision=precision
                    )
                    for precision in precisions
                },
            )
            ours, useful = rates["ours"], rates["ours"] * USEFUL_FLOPS
            for precision in precisions:
                plain = rates[precision]
                yield [
                    f"bases/s, {name}",
                    f"{ours:,.0f}",
                    f"plain {precision}",
                    f"{plain:,.0f}",
                    f"{ours / plain:.1f}x",
                ]
            peak = [
                f"{precisions[-1]} matrix products",
                f"{rates['flops'] / 1e9:,.0f}",
                f"{useful / rates['flops']:.0%}",
            ]
            yield [f"useful GFLOP/s, {name}", f"{useful / 1e9:,.0f}", *peak]

    def overhead(self) -> Rows:
        data = self.reads([40] * 16)
        tiny = MODEL | {"filters": 8, "num_layers": 1, "kernel_size": 5, "dropout": {"low": 0, "high": 0.1}}

        def ours() -> float:
            ends = [trial.datetime_complete for trial in self.trials(data, tiny, trials=16)]
            return median((later - earlier).total_seconds() for earlier, later in pairwise(ends))

        def fresh() -> float:
            began = time.perf_counter()
            self.peer("empty_trials:one_step")
            return time.perf_counter() - began

        ray = partial(self.peer, "empty_trials:ray_tune", LOOPBACK_ONLY, trials=4)
        seconds = self.medians(ours=ours, **{"a fresh interpreter": fresh, "Ray Tune": ray})
        own = seconds.pop("ours")
        for name, theirs in seconds.items():
            yield ["seconds for one more trial", f"{own:.2f}", name, f"{theirs:.2f}", f"{theirs / own:.1f}x"]

    def memory(self) -> Rows:
        data = self.reads([*np.random.default_rng(0).integers(120, 180, 2000).tolist(), 2500, 2500, 2500])

        def epoch(limit: str | None, precision: str) -> float:
            (trial,) = self.trials(data, MODEL, memory_limit=limit, overrides={"precision": precision})
            assert trial.user_attrs["optimizer_steps"] == 32  # at the requested batch
            return trial.duration.total_seconds()

        limits = ("300MB", "100MB")
        for precision in reversed(self.precisions()):
            seconds = self.medians(
                **{str(limit): partial(epoch, limit, precision) for limit in (None, *limits)}
            )
            for limit in limits:
                ours, free = seconds[limit], seconds["None"]
                beside = ["ours, no limit", f"{free:.1f}", f"{ours / free - 1:+.0%}"]
                yield [f"seconds an epoch in {limit}, {precision}", f"{ours:.1f}", *beside]
        for name in ("accelerate", "lightning"):
            settings = {"data": data, "params": MODEL, "limit": 300 * MB, "allowed": self.peer_seconds}
            run = self.peer(f"tight_limit:{name}", **settings)
            end = f"{run['end']} at batch {run['batch_size']}"
            yield [
                "seconds an epoch in 300MB, fp32",
                f"{seconds['300MB']:.1f}",
                name,
                f"{run['seconds']:.1f}",
                end,
            ]

    def search(self) -> Rows:
        if self.ncrna is None:
            print("Leaving out the search: name the training file with --ncrna.", file=sys.stderr)
            return
        for seed in range(self.rounds):
            ours, result = self.our_search(self.ncrna, seed)
            theirs, best = self.plain_search(result, self.search_ratio * ours)
            more, end = ("", "") if best >= GOAL else ("> ", f" (stopped at {best:.1%})")
            peer = ["plain Optuna", f"{more}{theirs:.0f}", f"{more}{theirs / ours:.1f}x{end}"]
            yield [f"seconds to {GOAL:.0%}, seed {seed}", f"{ours:.0f}", *peer]

    def our_search(self, data: Path, seed: int) -> tuple[float, hpsearch.Result]:
        """From the command's start. With a test file named, a tenth of the training file is held out."""
        work, began = self.folder / f"search-{seed}", time.perf_counter()
        test = data.with_name(data.name.replace("train", "test"))
        options = [
            f"--set=seed={seed}",
            f"--set=data.test={test}",
            *(f"--set={name}={str(value).lower()}" for name, value in PLAIN.items()),
            f"--devices={self.devices}",
            f"--workdir={work}",
        ]
        command = [sys.executable, "-m", "hpsearch", "run", str(data), *options]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            while best_reported(work) < GOAL:
                if run.poll() is not None:
                    sys.exit(f"The search ended at {best_reported(work):.1%}: {shlex.join(command)}")
                time.sleep(0.5)
            seconds = time.perf_counter() - began
            run.send_signal(signal.SIGINT)
        return seconds, hpsearch.load(workdir=work)

    def plain_search(self, ours: hpsearch.Result, allowed: float) -> tuple[float, float]:
        """On our study's split and space."""
        definition, files = ours.stored.definition, {}
        data = load(definition.config.data, ours.work.cache, definition.config.seed)
        for name, split in {"train": data.train, "validation": data.validation}.items():
            lines = (f"{data.alphabet.decode(codes)},{label}\n" for codes, label in split)
            files[name] = self.write("sequence,label\n" + "".join(lines))
        space = definition.model_dump()["space"]
        precision = self.precisions()[-1]
        began = time.time()
        settings = {"space": space, "precision": precision, "seed": definition.config.seed, "goal": GOAL}
        best = self.peer("search:search", **files, **settings, deadline=began + allowed)
        return time.time() - began, best

    @property
    def devices(self) -> str:
        return "0" if self.device == "cuda" else "cpu"

    def precisions(self) -> list[str]:
        return ["fp32", "bf16"] if self.peer("training:has_bf16") else ["fp32"]

    def medians(self, **contenders: Callable[[], float]) -> dict[str, float]:
        rounds = [[measure() for measure in contenders.values()] for _ in range(self.rounds)]
        return dict(zip(contenders, map(median, zip(*rounds, strict=True)), strict=True))

    def trials(self, data: str, params: dict, **options: Any) -> list:
        splits = {"train": data, "validation": self.reads([40] * 8, seed=1)}
        study = {"name": uuid.uuid4().hex, "trials": 1, "data": splits, "params": params}
        return hpsearch.run(
            study, devices=self.devices, workdir=self.folder, quiet=True, **options
        ).study.trials

    def peer(self, function: str, wrapper: list[str] | None = None, **arguments: Any) -> Any:
        command = [
            sys.executable,
            "-m",
            "benchmarks.peers",
            function,
            json.dumps(arguments | {"device": self.device}),
        ]
        run = subprocess.run([*(wrapper or []), *command], cwd=ROOT, capture_output=True, text=True)
        if run.returncode:
            sys.exit(f"{function} failed:\n{run.stderr}")
        return json.loads(run.stdout.splitlines()[-1])

    def reads(self, lengths: list[int], seed: int = 0) -> str:
        return self.write(simulated_reads(lengths, seed))

    def write(self, text: str) -> str:
        path = self.folder / f"{uuid.uuid4().hex}.csv"
        path.write_text(text)
        return str(path)


def best_reported(work: Path) -> float:
    logs = "".join(path.read_text() for path in work.glob("studies/*/trials/*/trial.log"))
    return max(map(float, re.findall(r"Report \d+: accuracy (\S+)\n", logs)), default=0)


def main() -> None:
    parts = ["throughput", "overhead", "memory", "search"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help="by default all")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--ncrna", type=Path, help="its train.csv.gz, with test.csv.gz beside it")
    parser.add_argument(
        "--search-ratio", type=float, default=5.5, help="plain Optuna gets this many times our time"
    )
    parser.add_argument("--peer-seconds", type=int, default=120, help="for each peer's epoch under the limit")
    options = vars(parser.parse_args())
    if unknown := set(chosen := options.pop("parts") or parts) - set(parts):
        parser.error(f"unknown part {min(unknown)}; choose from {', '.join(parts)}")
    os.environ.pop("HPSEARCH_STORAGE", None)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), **options)
        for part in chosen:
            print(
                aligned([[part, "ours", "beside", "theirs", ""], *getattr(bench, part)()]),
                end="\n\n",
                flush=True,
            )


if __name__ == "__main__":
    main()
