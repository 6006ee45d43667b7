"""This is a masked ProtCNN (Bileschi et al., "Using deep learning to annotate the protein universe")."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from hpsearch.data import Alphabet
from hpsearch.tasks.cnn.convolution import Pointwise, ReadConv, Stem
from hpsearch.tasks.cnn.layer_inputs import LayerInputs
from hpsearch.tasks.cnn.layers import MaskedBatchNorm, Places, PositionNorm, max_pool, mean_pool, sum_pool
from hpsearch.tasks.cnn.reads import Reads
from hpsearch.tasks.randomness import dropout, first_places, uniform_at_each

_NORMS = {"layer": PositionNorm, "batch": MaskedBatchNorm}
_POOLS = {"max": [max_pool], "mean": [mean_pool], "both": [max_pool, mean_pool]}
_LARGEST_DILATION = 2**40  # This is longer than any read, and fits a 64-bit integer.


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
        self.widen = Pointwise(narrow, filters)

    def forward(self, features: Tensor, prepared: LayerInputs) -> Tensor:
        narrow = self.conv(self.norm(features, prepared).relu_(), prepared)
        result: Tensor = features + self.widen(self.narrow_norm(narrow, prepared).relu_(), prepared)
        return result


class MaskedCNN(nn.Module):
    encoding: Tensor
    letters: Tensor
    complement: Tensor

    def __init__(self, params: Mapping[str, Any], alphabet: Alphabet, classes: int) -> None:
        super().__init__()
        self.dropout: float = params["dropout"]
        self.mutation_rate: float = params["mutation_rate"]
        self.label_smoothing: float = params.get("label_smoothing", 0.0)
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
        places = params.get("positions", 0)
        self.places = Places(places, params["filters"]) if places else None
        self.head = nn.Linear(params["filters"] * (len(self.pools) + (1 if places else 0)), classes)

    def forward(self, reads: Reads) -> Tensor:
        prepared = self.layer_inputs(reads)
        if self.training:
            return self._perturbed_logits(reads, prepared)
        logits = self._logits(self._pooled(reads.codes, prepared))
        if not self.both_strands:
            return logits
        return (logits + self._logits(self._pooled(reads.other_strand(self.complement).codes, prepared))) / 2

    def layer_inputs(self, reads: Reads) -> LayerInputs:
        prepared = LayerInputs(reads)
        if not reads.codes.is_cpu:  # On a CPU, preparing would take memory and save no time.
            layers = [m for m in self.modules() if isinstance(m, Stem | ReadConv | Pointwise | PositionNorm)]
            prepared.prepare(
                windows=[layer.window(reads) for layer in layers if isinstance(layer, Stem | ReadConv)],
                weights=[weight for layer in layers for weight in layer.parameters()],
            )
        return prepared

    def _perturbed_logits(self, reads: Reads, prepared: LayerInputs) -> Tensor:
        draws = self._draws(reads)
        if self.mutation_rate:
            reads = reads.mutated(self.mutation_rate, self.letters, draws["letters"])
        if self.both_strands:
            reads = reads.other_strand(self.complement, draws["strands"] < 0.5)
        pooled = self._pooled(reads.codes, prepared)
        return self._logits(dropout(pooled, self.dropout, draws["features"]) if self.dropout else pooled)

    def _draws(self, reads: Reads) -> dict[str, Tensor]:
        places = {}
        if self.mutation_rate:
            places["letters"] = reads.letter_places(stream=2)
        if self.both_strands:
            places["strands"] = first_places(reads.origins, 1, stream=1)
        if self.dropout:
            places["features"] = first_places(reads.origins[:-1], self.head.in_features)
        return uniform_at_each(places)

    def _pooled(self, codes: Tensor, prepared: LayerInputs) -> Tensor:
        features = self.stem(self.encoding, codes, prepared)
        if self.places:
            marks, weights = self.places(prepared.reads)
            features = features + marks.to(features.dtype)
        for block in self.blocks:
            features = block(features, prepared)
        pooled = [pool(features, prepared.reads) for pool in self.pools]
        if self.places:
            pooled.append(sum_pool(features * weights, prepared.reads))
        return torch.cat(pooled, dim=1)

    def _logits(self, pooled: Tensor) -> Tensor:
        with torch.autocast(pooled.device.type, enabled=False):
            logits: Tensor = self.head(pooled)
        return logits
