"""These layers normalise and pool packed reads. Features are [position, channel]; no read sees another."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hpsearch.tasks.cnn.layer_inputs import LayerInputs
from hpsearch.tasks.cnn.reads import Reads

_MAX = 2  # This is embedding_bag's number for its "max" mode.


class PositionNorm(nn.LayerNorm):
    def forward(self, features: Tensor, prepared: LayerInputs) -> Tensor:  # type: ignore[override]
        if features.is_cpu:  # The CPU's kernel takes fp32 weights, and sums their gradient in their type.
            return super().forward(features).to(features.dtype)
        # CUDA's kernel wants one type, and sums in fp32 anyway. Autocast would copy the features to fp32.
        weight, bias = (part.to(features.dtype) for part in prepared.weights(self))
        with torch.autocast(features.device.type, enabled=False):
            return functional.layer_norm(features, self.normalized_shape, weight, bias, self.eps)


class MaskedBatchNorm(nn.BatchNorm1d):
    def forward(self, features: Tensor, prepared: LayerInputs) -> Tensor:  # type: ignore[override]
        used = prepared.reads.used
        return functional.pad(super().forward(features[:used]), (0, 0, 0, len(features) - used))


class Places(nn.Embedding):
    """Each of a read's first positions has a mark that tells the layers its place, and pooling weights."""

    def __init__(self, count: int, filters: int) -> None:
        super().__init__(count + 1, 2 * filters, padding_idx=count)  # The later positions get zeros.
        nn.init.zeros_(self.weight)

    def forward(self, reads: Reads) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        count = self.num_embeddings - 1
        places = (reads.positions() - reads.bounds[reads.owner]).clamp_(max=count)
        marks, weights = super().forward(places).chunk(2, dim=1)
        return marks, weights * count**-0.5


def max_pool(features: Tensor, reads: Reads) -> Tensor:
    # embedding_bag only finds each maximum, since its backward pass takes several operations per channel.
    *_, places = torch.embedding_bag(
        features.detach().float(), reads.positions()[: reads.used], reads.bounds[:-2], mode=_MAX
    )
    return features.gather(0, places).float()


def mean_pool(features: Tensor, reads: Reads) -> Tensor:
    return sum_pool(features, reads) / reads.bounds.diff()[:-1, None]


def sum_pool(features: Tensor, reads: Reads) -> Tensor:
    sums = features.new_zeros(len(reads.seeds) + 1, features.shape[1], dtype=torch.float32)
    return sums.index_add(0, reads.owner, features.float())[:-1]
