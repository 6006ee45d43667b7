"""A script that hands its code to hpsearch.run. A study keeps its digest: do not edit."""

import csv
import sys

import torch
from torch import nn

import hpsearch
from hpsearch import Inputs, Loss, Trial


class Signs(hpsearch.Task):
    def space(self):
        return {"batch_size": 16, "epochs": 9}

    def datasets(self, params):
        inputs = torch.randn(96, 4, generator=torch.Generator().manual_seed(0))
        data = list(zip(inputs, (inputs[:, 0] > 0).long(), strict=True))
        return data[:64], data[64:]

    def model(self, params):
        return nn.Linear(4, 2)

    def loss(self, model, batch):
        logits = model(batch[0])
        total = nn.functional.cross_entropy(logits, batch[1], reduction="sum")
        return Loss(total, len(logits), logits, batch[1])

    def read(self, path, params, labelled):
        rows = csv.reader(path.read_text().splitlines())
        return Inputs([(torch.tensor([float(cell) for cell in row]), 0) for row in rows])


def square(trial: Trial):
    return trial.suggest_float("x", -1, 1) ** 2


if __name__ == "__main__":
    more = int(sys.argv[1])
    keys = {"devices": "cpu", "quiet": True}
    hpsearch.run(Signs, name="signs", trials=7 + more, overrides={"precision": "fp32"}, **keys)
    hpsearch.run(square, name="square", trials=1 + more, **keys)
