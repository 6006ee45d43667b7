"""Norms and pooling over packed reads. Features are [position, channel], and no read sees another."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hpsearch.tasks.cnn.plan import Plan
from hpsearch.tasks.cnn.reads import Reads

_MAX = 2  # embedding_bag's number for that mode


class PositionNorm(nn.LayerNorm):
    def forward(self, features: Tensor, plan: Plan) -> Tensor:  # type: ignore[override]
        if features.is_cpu:  # its kernel takes weights in fp32, and sums their gradient in their type
            return super().forward(features).to(features.dtype)
        # CUDA's wants one type, and sums in fp32 anyway. Autocast would copy the features to fp32.
        weight, bias = (part.to(features.dtype) for part in plan.weights(self))
        with torch.autocast(features.device.type, enabled=False):
            return functional.layer_norm(features, self.normalized_shape, weight, bias, self.eps)


class MaskedBatchNorm(nn.BatchNorm1d):
    def forward(self, features: Tensor, plan: Plan) -> Tensor:  # type: ignore[override]
        used = plan.reads.used
        return functional.pad(super().forward(features[:used]), (0, 0, 0, len(features) - used))


def max_pool(features: Tensor, reads: Reads) -> Tensor:
    # Only to find each maximum: its own backward pass takes several operations for every channel.
    *_, places = torch.embedding_bag(
        features.detach().float(), reads.positions()[: reads.used], reads.bounds[:-2], mode=_MAX
    )
    return features.gather(0, places).float()


def mean_pool(features: Tensor, reads: Reads) -> Tensor:
    sums = features.new_zeros(len(reads.seeds) + 1, features.shape[1], dtype=torch.float32)
    return sums.index_add(0, reads.owner, features.float())[:-1] / reads.bounds.diff()[:-1, None]
