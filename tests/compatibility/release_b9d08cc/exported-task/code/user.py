"""A task and an objective as a user of release 0.1 wrote them. A study keeps their digest: do not edit."""

import csv
import os
import time

import optuna
import torch
from torch import nn

import hpsearch


def stand_still():
    """In mid-trial, until the run is interrupted."""
    if mark := os.environ.get("STAND_STILL"):
        open(mark, "w").close()  # noqa: PTH123
        time.sleep(600)


class Points(hpsearch.Task):
    size_parameters = ("width",)
    validations = 0

    def space(self):
        return {"width": [8, 16, 100_000_000], "batch_size": 16, "epochs": 3, "weight_decay": 0.01}

    def datasets(self, params):
        inputs = torch.randn(128, 4, generator=torch.Generator().manual_seed(0))
        data = list(zip(inputs, (inputs[:, 0] > inputs[:, 1]).long(), strict=True))
        self.held_out = data[96:]
        return data[:64], data[64:96]

    def test_set(self, params):
        return self.held_out

    def read(self, path, params, labelled):
        rows = csv.reader(path.read_text().splitlines())
        return hpsearch.Inputs([(torch.tensor([float(cell) for cell in row]), 0) for row in rows])

    def model(self, params):
        self.validations = 0
        return nn.Sequential(nn.Linear(4, params["width"]), nn.Tanh(), nn.Linear(params["width"], 2))

    def metrics(self, dataset, outputs, targets):
        self.validations += 1
        if self.validations == 2:
            stand_still()
        return super().metrics(dataset, outputs, targets)


def objective(trial):
    x = trial.suggest_float("x", -2, 2)
    torch.ones(trial.suggest_categorical("megabytes", [1, 4000]), 2**18)
    trial.split_batch(1)
    saved = trial.folder / "steps.txt"
    for step in range(int(saved.read_text()) if saved.exists() else 0, 3):
        trial.report(x**2 + 1 / (step + 1), step)
        if trial.should_prune():
            raise optuna.TrialPruned
        trial.set_user_attr("last_process_began_at", trial.user_attrs.get("last_process_began_at", step))
        saved.write_text(str(step + 1))
        stand_still()
    return x**2
