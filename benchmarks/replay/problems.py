"""Recorded learning curves, as functions from parameters to a loss and a time for each epoch."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

_SAMPLE = 1000  # configurations that stand for a surrogate's table


class Training(NamedTuple):
    losses: np.ndarray  # it diverges at the first that is not finite
    epoch_seconds: float = 1
    expected: float | None = None  # the mean over all seeds of its best loss, where that is known


@dataclass(frozen=True)
class Problem:
    space: dict[str, dict]  # as in [params]
    train: Callable[[dict], Training]
    table: np.ndarray  # the losses of random configurations, by epoch
    guess: dict[str, float] = field(default_factory=dict)

    @property
    def epochs(self) -> int:
        return self.table.shape[1]

    def regret(self, loss: float) -> float:
        """0 is the table's best, and 1 its median. No result counts as the median."""
        scores = np.where(np.isfinite(self.table), self.table, np.inf).min(1)
        best, median = scores.min(), np.median(scores)
        return float(np.clip((loss - best) / (median - best), 0, 1))


def names(folder: Path) -> dict[str, list[str]]:
    """The problems in each subfolder: its .npz tables, or the tasks of its surrogate."""
    found = {}
    for family in sorted(path for path in folder.iterdir() if path.is_dir()):
        if (family / "model.onnx").exists():
            found[family.name] = sorted(_parameters(family)["OpenML_task_id"]["choices"])
        elif tables := sorted(path.stem for path in family.glob("*.npz")):
            found[family.name] = tables
    return found


@cache
def load(family: Path, name: str) -> Problem:
    table = family / f"{name}.npz"
    return _from_table(table) if table.exists() else _from_surrogate(family, name)


def with_seeds(path: Path, rng: np.random.Generator) -> Problem:
    """Each training gets one of its row's `seeds`. The problem's table has what to expect of each row."""
    seeds, (space, nearest) = np.load(path)["seeds"], _rows(path)
    expected = seeds.min(2).mean(1)

    def train(drawn: dict) -> Training:
        return Training(rng.choice(seeds[nearest(drawn)]), expected=expected[nearest(drawn)])

    return Problem(space, train, expected[:, None].repeat(seeds.shape[2], 1))


def with_times(problem: Problem, rng: np.random.Generator) -> Problem:
    """A typical training takes one second, and one in four takes over twice or under half of that."""

    def train(drawn: dict) -> Training:
        return problem.train(drawn)._replace(epoch_seconds=rng.lognormal(0, 0.6) / problem.epochs)

    return replace(problem, train=train)


def _from_table(path: Path) -> Problem:
    losses, (space, nearest) = np.load(path)["validation"], _rows(path)
    return Problem(space, lambda drawn: Training(losses[nearest(drawn)]), losses)


def _rows(path: Path) -> tuple[dict[str, dict], Callable[[dict], int]]:
    """A table's space, in which each parameter is measured by its quantile, and a draw's nearest row."""
    stored = np.load(path)
    params, columns = stored["params"], list(map(str, stored["names"]))
    places = (params.argsort(0).argsort(0) + 0.5) / len(params)
    return (
        {name: {"low": 0.0, "high": 1.0} for name in columns},
        lambda drawn: np.square(places - [drawn[name] for name in columns]).sum(1).argmin(),
    )


def _from_surrogate(folder: Path, task: str) -> Problem:
    """YAHPO Gym's LCBench."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnxruntime.InferenceSession(folder / "model.onnx", options)
    code = json.loads((folder / "encoding.json").read_text())["OpenML_task_id"][task]
    order = (
        "batch_size",
        "learning_rate",
        "momentum",
        "weight_decay",
        "num_layers",
        "max_units",
        "max_dropout",
    )
    known = _parameters(folder)
    space = {
        name: {"low": known[name]["lower"], "high": known[name]["upper"], "log": known[name]["log"]}
        for name in order
    }
    epochs = np.arange(1, known["epoch"]["upper"] + 1)

    def train(drawn: dict) -> Training:
        rows = np.array([[epoch, *(drawn[name] for name in order)] for epoch in epochs], np.float32)
        output = model.run(None, {"x_cat": np.full((len(epochs), 1), code, np.int32), "x_cont": rows})[0]
        return Training(-output[:, 1].astype(float), float(output[-1, 0]) / len(epochs))

    rng = np.random.default_rng(0)

    def at_random(low: float, high: float, log: bool) -> float:
        value = np.exp(rng.uniform(np.log(low), np.log(high))) if log else rng.uniform(low, high)
        return round(value) if isinstance(low, int) else value

    table = [train({name: at_random(**space[name]) for name in order}).losses for _ in range(_SAMPLE)]
    return Problem(space, train, np.array(table))


def _parameters(folder: Path) -> dict[str, dict]:
    listed = json.loads((folder / "config_space.json").read_text())["hyperparameters"]
    return {parameter["name"]: parameter for parameter in listed}
