"""Keeping a device busy: loaders, and workers that share it. Every figure is a median over the rounds.

pip install --constraint constraints.txt --editable '.[benchmarks]'
python -m benchmarks.feeding [--device cuda] [busy pictures sharing]
"""

import argparse
import tempfile
import uuid
from functools import partial
from pathlib import Path
from typing import Any

import hpsearch
from benchmarks.speed import MODEL, ROOT, Bench, Rows
from hpsearch.memory.devices import cores
from hpsearch.util.text import aligned

STEP, DATA, STEPS = 0.05, 0.16, 200
SEARCH_SECONDS = 120


class Feeding(Bench):
    def busy(self) -> Rows:
        yield ["160 ms of data for a step of 50 ms", "no loader", "4 loaders", "the default"]
        for name, computes in {"waiting": False, "computing": True}.items():

            def share(loaders: int | None, computes: bool = computes) -> float:
                steps = STEPS // 5 if loaders == 0 else STEPS
                trial = self.trial(loaders, steps=steps, step=STEP, data=DATA, computes=computes)
                return steps * STEP / trial["train_seconds"]

            shares = self.medians(**{str(loaders): partial(share, loaders) for loaders in (0, 4, None)})
            yield [f"device busy, data that is {name}", *(f"{share:.0%}" for share in shares.values())]

    def pictures(self) -> Rows:
        yield ["JPEGs a second", "no loader", "the default", "best DataLoader", "ratio", "with all threads"]
        for name, step in {"a small model": 0, "and 50 ms asleep": STEP}.items():
            options = {"steps": STEPS, "step": step}
            peers = {
                f"{workers} workers, {threads} threads": partial(
                    self.peer, "data_loader:pictures_per_second", **options, workers=workers, threads=threads
                )
                for workers in sorted({max(cores() // 2, 1), cores(), cores() + 1})
                for threads in {1, cores()}
            }
            rates = self.medians(
                none=lambda: self.trial(0, **options | {"steps": STEPS // 4})["examples_per_second"],  # noqa: B023
                ours=lambda: self.trial(None, **options)["examples_per_second"],  # noqa: B023
                **peers,
            )
            best, ours = max(peers, key=rates.__getitem__), rates["ours"]
            yield [
                name,
                f"{rates['none']:.0f}",
                f"{ours:.0f}",
                f"{rates[best]:.0f} ({best})",
                f"{ours / rates[best]:.2f}",
                f"{ours / max(rates[peer] for peer in peers if peer.endswith(f' {cores()} threads')):.2f}",
            ]

    def sharing(self) -> Rows:
        yield ["trials an hour", f"--devices {self.devices}", "--devices auto", "ratio"]
        small = MODEL | {"filters": 32, "num_layers": 2, "batch_size": 32, "dropout": {"low": 0, "high": 0.1}}
        data = self.reads([150] * 1500)

        def trials_an_hour(devices: str, params: dict) -> float:
            """Unfinished trials count by their steps."""
            study = {"name": uuid.uuid4().hex, "data": {"train": data}, "params": params, "pruner": "none"}
            result = hpsearch.run(
                study, timeout=SEARCH_SECONDS, devices=devices, workdir=self.folder, quiet=True
            )
            steps = [trial.user_attrs.get("optimizer_steps", 0) for trial in result.study.trials]
            return sum(steps) / result.best_trial.user_attrs["optimizer_steps"] * 3600 / SEARCH_SECONDS

        for name, params in {
            "short": small | {"epochs": 2},
            "longer": small | {"filters": 64, "epochs": 16},
        }.items():
            one, auto = self.medians(
                **{devices: partial(trials_an_hour, devices, params) for devices in (self.devices, "auto")}
            ).values()
            yield [name, f"{one:,.0f}", f"{auto:,.0f}", f"{auto / one:.2f}"]

    def trial(self, loaders: int | None, **options: Any) -> dict[str, Any]:
        params = {"batch_size": 32, "epochs": 1, "learning_rate": 1e-3, "weight_decay": 0.01}
        study = {"name": uuid.uuid4().hex, "task": f"{ROOT}/benchmarks/slow_data.py:SlowData", "trials": 1}
        study |= {"precision": "fp32", "params": params, "options": options, "loader_workers": loaders}
        return hpsearch.run(
            study, devices=self.devices, workdir=self.folder, quiet=True
        ).best_trial.user_attrs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["busy", "pictures", "sharing"])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Feeding(Path(folder), options.device, options.rounds, None, 0, 0)
        for part in options.parts:
            print(aligned(list(getattr(bench, part)())), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
