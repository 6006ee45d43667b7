"""Fifty labels for each list of 4,000 integers, from a JSON file that need not fit in memory."""

import torch
from torch import nn
from torch.utils.data import StackDataset, random_split

import hpsearch
from hpsearch.data import Rows, RowWriter, json_items

TOKENS, CLASSES, LABELS = 1000, 20, 50


class Network(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Embedding(TOKENS, 32), nn.Linear(32, width), nn.GELU())
        self.head = nn.Linear(width, CLASSES)

    def forward(self, inputs):
        return self.head(self.encoder(inputs).unflatten(1, (LABELS, -1)).mean(2))


class Tagger(hpsearch.Task):
    size_parameters = ("width",)

    def prepare(self):
        with (
            RowWriter(self.cache / "inputs", "int32") as inputs,
            RowWriter(self.cache / "labels", "int32") as labels,
        ):
            for tokens, tags in json_items(self.study.data.train):
                inputs.append(tokens)
                labels.append(tags)

    def space(self):
        return {"width": 1024}

    def datasets(self, params):
        return random_split(
            StackDataset(Rows(self.cache / "inputs"), Rows(self.cache / "labels")), [0.8, 0.2]
        )

    def collate(self, examples):
        return [
            torch.stack([torch.tensor(row) for row in rows]).long() for rows in zip(*examples, strict=True)
        ]

    def model(self, params):
        return Network(params["width"])

    def loss(self, model, batch):
        inputs, labels = batch
        logits = model(inputs)
        total = nn.functional.cross_entropy(logits.transpose(1, 2), labels, reduction="sum")
        return hpsearch.Loss(total, labels.numel(), logits.argmax(2), labels)

    def metrics(self, dataset, outputs, targets):
        return {"accuracy": (outputs == targets).float().mean()}
