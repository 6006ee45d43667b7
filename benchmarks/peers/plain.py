"""The masked CNN and its training loop in plain PyTorch, each batch padded to its longest read."""

import csv
import math
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader

from hpsearch.training.step.optimizers import make_optimizer

PADDING = 4  # also stands for ambiguous letters
_CODES = bytes("ACGT".index(chr(byte)) if chr(byte) in "ACGT" else PADDING for byte in range(256))


def read_csv(path: str) -> list[tuple[Tensor, int]]:
    with Path(path).open() as file:
        rows = list(csv.DictReader(file))
    labels = sorted({row["label"] for row in rows})
    return [
        (
            torch.tensor(list(row["sequence"].replace("U", "T").encode().translate(_CODES))),
            labels.index(row["label"]),
        )
        for row in rows
    ]


def collate(examples: list[tuple[Tensor, int]]) -> tuple[Tensor, Tensor, Tensor]:
    reads, labels = zip(*examples, strict=True)
    codes = nn.utils.rnn.pad_sequence(list(reads), batch_first=True, padding_value=PADDING)
    mask = torch.arange(codes.shape[1]) < torch.tensor([len(read) for read in reads])[:, None]
    return codes, mask, torch.tensor(labels)


def loader(examples: list, batch_size: int, shuffle: bool = True) -> DataLoader:
    return DataLoader(examples, batch_size, shuffle, collate_fn=collate, pin_memory=torch.cuda.is_available())


class Block(nn.Module):
    def __init__(self, filters: int, kernel_size: int, dilation: int) -> None:
        super().__init__()
        self.norm, self.narrow_norm = nn.LayerNorm(filters), nn.LayerNorm(filters // 2)
        self.conv = nn.Conv1d(filters, filters // 2, kernel_size, dilation=dilation, padding="same")
        self.widen = nn.Linear(filters // 2, filters)

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        narrow = self.conv((self.norm(features).relu() * mask).mT).mT
        return features + self.widen(self.narrow_norm(narrow).relu())


class CNN(nn.Module):
    def __init__(self, params: dict, classes: int) -> None:
        super().__init__()
        self.params, filters, size = params, params["filters"], params["kernel_size"]
        self.stem = nn.Conv1d(4, filters, size, padding="same")
        self.blocks = nn.ModuleList(Block(filters, size, 2**index) for index in range(params["num_layers"]))
        self.dropout = nn.Dropout(params["dropout"])
        self.head = nn.Linear(filters * (2 if params["pooling"] == "both" else 1), classes)

    def forward(self, codes: Tensor, mask: Tensor) -> Tensor:
        if self.training:
            mutated = mask & (torch.rand(codes.shape, device=codes.device) < self.params["mutation_rate"])
            codes = torch.where(mutated, torch.randint_like(codes, 4), codes)
        mask = mask[..., None]
        features = self.stem(functional.one_hot(codes, 5)[..., :4].float().mT).mT
        for block in self.blocks:
            features = block(features, mask)
        pooled = [features.masked_fill(~mask, -math.inf).max(1).values]
        if self.params["pooling"] == "both":
            pooled.append((features * mask).sum(1) / mask.sum(1))
        return self.head(self.dropout(torch.cat(pooled, 1)))

    def loss(self, codes: Tensor, mask: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(
            self(codes, mask), labels, label_smoothing=self.params["label_smoothing"]
        )


class Trainer:
    def __init__(self, examples: list, params: dict, device: str, precision: str) -> None:
        self.device, self.batches = device, loader(examples, params["batch_size"])
        self.autocast = torch.autocast(device, torch.bfloat16, enabled=precision == "bf16")
        self.model = CNN(params, 1 + max(label for _, label in examples)).to(device)
        self.optimizer = make_optimizer(self.model, params)
        steps = params["epochs"] * len(self.batches)
        self.schedule = torch.optim.lr_scheduler.OneCycleLR(
            self.optimizer, params["learning_rate"], steps + 20, pct_start=0.1, cycle_momentum=False
        )

    def epoch(self) -> Iterator[None]:
        """Yields after each step."""
        self.model.train()
        for batch in self.batches:
            with self.autocast:
                loss = self.model.loss(*(tensor.to(self.device, non_blocking=True) for tensor in batch))
            loss.backward()
            nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.schedule.step()
            yield

    @torch.no_grad()
    def accuracy(self, examples: list) -> float:
        self.model.eval()
        right = 0
        for batch in loader(sorted(examples, key=lambda example: len(example[0])), 64, shuffle=False):
            codes, mask, labels = (tensor.to(self.device) for tensor in batch)
            with self.autocast:
                right += (self.model(codes, mask).argmax(1) == labels).sum()
        return float(right) / len(examples)
