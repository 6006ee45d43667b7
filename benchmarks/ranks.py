"""One trial on several devices, each of which is a core of the CPU.

    python benchmarks/ranks.py steps    a step's time on one and two ranks, beside a plain loop and plain DDP
    python benchmarks/ranks.py kills    a search in which single ranks are killed at random
    python benchmarks/ranks.py ending   a search of three trials on two devices, with and without lending

`kills` exits with 1 if a trial is lost or gives another value, or a process is left.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import nn

import hpsearch
from hpsearch.util.text import aligned

BATCH, STEPS_IN_AN_EPOCH = 64, 20
MODELS = {"a Transformer of 0.4 million weights": (128, 32), "a Transformer of 6 million": (512, 8)}


class Encoder(hpsearch.Task):
    metric = "loss"

    def datasets(self, params: Any) -> tuple[Any, Any]:
        return tokens(BATCH * STEPS_IN_AN_EPOCH, params["length"]), tokens(BATCH, params["length"])

    def space(self) -> dict[str, Any]:
        return {"width": 128, "length": 32, "batch_size": BATCH, "weight_decay": 0.01, "optimizer": "adamw"}

    def model(self, params: Any) -> nn.Module:
        return encoder(params["width"], params["length"])


def tokens(count: int, length: int) -> Any:
    inputs = torch.randint(50, (count, length), generator=torch.Generator().manual_seed(count))
    return torch.utils.data.TensorDataset(inputs, inputs[:, 0] % 2)


def encoder(width: int, length: int) -> nn.Module:
    layers = [nn.TransformerEncoderLayer(width, 4, 4 * width, 0, batch_first=True) for _ in range(2)]
    return nn.Sequential(nn.Embedding(50, width), *layers, nn.Flatten(), nn.Linear(width * length, 2))


def search(devices: str, params: dict[str, Any], **keys: Any) -> list[Any]:
    study = {"name": "ranks", "task": f"{__file__}:Encoder", "precision": "fp32", "pruner": "none"}
    study |= {"sampler": "random", "trials": 1, "params": {"learning_rate": 1e-4} | params} | keys
    with tempfile.TemporaryDirectory() as folder:
        return hpsearch.run(study, devices=devices, workdir=folder, quiet=True).study.trials


def plain(rank: int, ranks: int, width: int, length: int, steps: int, folder: str) -> None:
    torch.set_num_threads(1)
    model, data = encoder(width, length), tokens(BATCH * STEPS_IN_AN_EPOCH, length)
    if ranks > 1:
        torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=ranks)
        model = nn.parallel.DistributedDataParallel(model)
    optimizer, began = torch.optim.AdamW(model.parameters(), 1e-4, fused=True), time.monotonic()
    for _ in range(steps):
        inputs, targets = data[torch.randint(len(data), [BATCH // ranks])]
        nn.functional.cross_entropy(model(inputs), targets).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    Path(folder, f"seconds-{rank}").write_text(str(time.monotonic() - began))


def steps(epochs: int = 6, rounds: int = 3) -> None:
    def ours(ranks: int, width: int, length: int) -> float:
        os.environ["OMP_NUM_THREADS"] = "1"
        params = {"width": width, "length": length, "epochs": epochs}
        (trial,) = search(",".join(["cpu"] * ranks), params, devices_per_trial=ranks)
        assert trial.user_attrs.get("devices", 1) == ranks
        return float(trial.user_attrs["train_seconds"])

    def theirs(ranks: int, width: int, length: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            torch.multiprocessing.spawn(plain, (ranks, width, length, count, folder), ranks)
            return float(Path(folder, "seconds-0").read_text())

    count, rows = epochs * STEPS_IN_AN_EPOCH, [["ms a step", "1 rank", "2 ranks", "plain loop", "plain DDP"]]
    for name, size in MODELS.items():
        found = [[way(ranks, *size) for way in (ours, theirs) for ranks in (1, 2)] for _ in range(rounds)]
        rows.append(
            [name, *(f"{1000 * statistics.median(one) / count:.0f}" for one in zip(*found, strict=True))]
        )
    print(aligned(rows))


def kills(wanted: int = 50) -> None:
    params = {"width": 32, "length": 16, "epochs": 12, "learning_rate": {"low": 1e-4, "high": 1e-3}}
    keys, victims = {"trials": 12, "checkpoint_interval": 0.2}, list[str]()

    def ranks() -> list[tuple[str, psutil.Process]]:
        trials = [one for server in psutil.Process().children() for one in server.children()]
        helpers = [("helper", helper) for one in trials for helper in one.children()]
        return [("leader", one) for one in trials] + helpers if helpers else []

    def kill() -> None:
        draws = random.Random(0)
        while len(victims) < wanted:
            time.sleep(draws.uniform(0.5, 4))
            with suppress(psutil.Error, IndexError):
                role, victim = draws.choice(ranks())
                victim.kill()
                victims.append(role)

    calm = search("cpu", params, **keys)
    threading.Thread(target=kill, daemon=True).start()
    rounds = []
    while len(victims) < wanted:
        rounds.append(search("cpu,cpu,cpu", params, devices_per_trial=3, **keys))
    pairs = [pair for trials in rounds for pair in zip(trials, calm, strict=True)]
    lost = sum(hit.value is None for hit, _ in pairs)
    worst = max(abs(hit.value / one.value - 1) for hit, one in pairs if hit.value is not None)
    left = len(psutil.Process().children(recursive=True))
    print(f"{len(victims)} kills, {victims.count('leader')} of them of a leader, in {len(pairs)} trials")
    restarts = sum(hit.user_attrs["restarts"] for hit, _ in pairs)
    print(f"{restarts} restarts, {lost} trials lost, {left} processes left")
    print(f"values differ from those of an undisturbed search on one device by at most {worst:.1e} of them")
    sys.exit(bool(lost or left or worst > 1e-3))


def ending() -> None:
    params = {"epochs": 40, "learning_rate": {"low": 1e-5, "high": 1e-4}}
    for name, split in (
        ("without lending", "never"),
        ("with lending", "auto"),
    ):  # Whole steps are not shared.
        began = time.monotonic()
        *_, last = search("cpu,cpu", params, trials=3, split_steps=split)
        print(
            f"{name}: {time.monotonic() - began:.0f} s, the last trial {last.duration.total_seconds():.0f} s "
            f"on {last.user_attrs.get('devices', 1)}, with the value {last.value:.6g}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=(parts := {"steps": steps, "kills": kills, "ending": ending}))
    parts[parser.parse_args().what]()
