"""A regression on tensors whose activations do not fit at once."""

import torch
from torch import nn
from torch.utils.data import TensorDataset

import hpsearch


def simulated(count: int, seed: int) -> TensorDataset:
    inputs = torch.randn(count, 16, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(inputs, inputs[:, :4].sin().sum(1, keepdim=True))


class Regression(hpsearch.Task):
    metric = "loss"

    def datasets(self, params):
        return simulated(10_007, seed=0), simulated(1000, seed=1)

    def batch(self, dataset, indices, seeds):
        return dataset[torch.from_numpy(indices)]  # all at once, rather than example by example

    def model(self, params):
        return nn.Sequential(nn.Linear(16, 1024), nn.Tanh(), nn.Linear(1024, 1))

    def loss(self, model, batch):
        inputs, targets = batch
        return nn.functional.mse_loss(model(inputs), targets, reduction="sum"), len(targets)
