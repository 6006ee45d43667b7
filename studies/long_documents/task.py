"""Next-token prediction on long documents. Tokens are bytes; put your own tokeniser in `pieces`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import nn

import hpsearch
from hpsearch.data import Rows, RowWriter

PIECE, IGNORED = 4096, -100


def pieces(document: Path) -> Iterator[np.ndarray]:
    """Only one piece is in memory at a time, however long the document."""
    with document.open("rb") as file:
        while len(block := file.read(PIECE)) > 1:
            yield np.frombuffer(block, np.uint8)


class CausalBlock(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.ZeroPad1d((3 * dilation, 0)), nn.Conv1d(width, width, 4, dilation=dilation), nn.GELU()
        )

    def forward(self, features):
        return features + self.layers(features.mT).mT


class LanguageModel(hpsearch.Task):
    metric = "loss"
    size_parameters = ("width",)

    def prepare(self):
        documents = sorted(self.study.data.train.glob("*.txt"))
        with (
            RowWriter(self.cache / "train", "uint8") as train,
            RowWriter(self.cache / "validation", "uint8") as validation,
        ):
            for index, document in enumerate(documents):  # a document's pieces stay in one split
                self.progress("Tokenising", index, len(documents))
                for piece in pieces(document):
                    (validation if index % 5 == 0 else train).append(piece)

    def space(self):
        return {"width": [32, 64]}

    def datasets(self, params):
        return Rows(self.cache / "train"), Rows(self.cache / "validation")

    def sizes(self, dataset, params):
        return dataset.lengths

    def collate(self, examples):
        rows = [torch.tensor(piece).long() for piece in examples]
        return nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=IGNORED)

    def model(self, params):
        blocks = [CausalBlock(params["width"], dilation) for dilation in (1, 4)]
        return nn.Sequential(nn.Embedding(256, params["width"]), *blocks, nn.Linear(params["width"], 256))

    def recomputable(self, model):
        return model[1:-1]

    def loss(self, model, batch):
        logits, targets = model(batch[:, :-1].clamp(min=0)), batch[:, 1:]
        total = nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="sum")
        return total, (targets != IGNORED).sum()  # weighted by tokens, so a short last piece counts for less
