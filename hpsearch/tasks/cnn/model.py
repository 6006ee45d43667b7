"""ProtCNN (Bileschi et al., "Using deep learning to annotate the protein universe"), masked."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from hpsearch.data import Alphabet
from hpsearch.tasks.cnn.convolution import ReadConv, Stem
from hpsearch.tasks.cnn.layers import MaskedBatchNorm, PositionNorm, max_pool, mean_pool
from hpsearch.tasks.cnn.reads import Reads
from hpsearch.tasks.randomness import example_dropout, uniform

_NORMS = {"layer": PositionNorm, "batch": MaskedBatchNorm}
_POOLS = {"max": [max_pool], "mean": [mean_pool], "both": [max_pool, mean_pool]}
_LARGEST_DILATION = 2**40  # beyond any read, and within a 64-bit integer


def dilations(params: Mapping[str, Any]) -> list[int]:
    powers = (max(block - params["first_dilated_layer"] + 1, 0) for block in range(params["num_layers"]))
    return [min(params["dilation_rate"] ** power, _LARGEST_DILATION) for power in powers]


class ResidualBlock(nn.Module):
    def __init__(self, params: Mapping[str, Any], dilation: int) -> None:
        super().__init__()
        filters, norm = params["filters"], _NORMS[params["norm"]]
        narrow = max(int(params["bottleneck_factor"] * filters), 1)
        self.norm = norm(filters)
        self.conv = ReadConv(filters, narrow, params["kernel_size"], dilation=dilation)
        self.narrow_norm = norm(narrow)
        self.widen = nn.Linear(narrow, filters)  # a 1x1 convolution

    def forward(self, features: Tensor, reads: Reads) -> Tensor:
        narrow = self.conv(self.norm(features, reads).relu_(), reads)
        result: Tensor = features + self.widen(self.narrow_norm(narrow, reads).relu_())
        return result


class MaskedCNN(nn.Module):
    encoding: Tensor
    letters: Tensor
    complement: Tensor

    def __init__(self, params: Mapping[str, Any], alphabet: Alphabet, classes: int) -> None:
        super().__init__()
        self.dropout: float = params["dropout"]
        self.mutation_rate: float = params["mutation_rate"]
        self.label_smoothing: float = params["label_smoothing"]
        self.both_strands: bool = params["reverse_complement"]
        self.pools = _POOLS[params["pooling"]]
        self.register_buffer("encoding", torch.tensor(alphabet.encoding), persistent=False)
        self.register_buffer(
            "letters", torch.tensor(alphabet.encode(alphabet.letters)).long(), persistent=False
        )
        if self.both_strands:
            self.register_buffer("complement", torch.tensor(alphabet.complement).long(), persistent=False)
        self.stem = Stem(alphabet.encoding.shape[1], params["filters"], params["kernel_size"])
        self.blocks = nn.ModuleList(ResidualBlock(params, dilation) for dilation in dilations(params))
        self.head = nn.Linear(params["filters"] * len(self.pools), classes)

    def forward(self, reads: Reads) -> Tensor:
        if self.training and self.mutation_rate:
            reads = reads.mutated(self.mutation_rate, self.letters)
        if not self.both_strands:
            return self.logits(reads)
        if self.training:
            return self.logits(
                reads.other_strand(self.complement, uniform(reads.seeds, 1, stream=1)[:, 0] < 0.5)
            )
        return (self.logits(reads) + self.logits(reads.other_strand(self.complement))) / 2

    def logits(self, reads: Reads) -> Tensor:
        features = self.stem(self.encoding, reads)
        for block in self.blocks:
            features = block(features, reads)
        pooled = torch.cat([pool(features, reads) for pool in self.pools], dim=1)
        if self.training:
            pooled = example_dropout(pooled, self.dropout, reads.seeds)
        with torch.autocast(pooled.device.type, enabled=False):
            logits: Tensor = self.head(pooled)
        return logits
