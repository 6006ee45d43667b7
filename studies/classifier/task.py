"""Which of three rings is a point on? The points are simulated."""

import torch
from torch import nn
from torch.utils.data import TensorDataset

import hpsearch


def rings(count: int, seed: int) -> TensorDataset:
    generator = torch.Generator().manual_seed(seed)
    labels = torch.randint(3, (count,), generator=generator)
    directions = nn.functional.normalize(torch.randn(count, 2, generator=generator))
    radii = 1 + labels + 0.2 * torch.randn(count, generator=generator)
    return TensorDataset(directions * radii[:, None], labels)


class Rings(hpsearch.Task):
    size_parameters = ("width",)

    def space(self):
        return {"width": [32, 128, 512], "learning_rate": {"low": 1e-3, "high": 1e-1, "log": True}}

    def datasets(self, params):
        return rings(2000, seed=0), rings(500, seed=1)

    def test_set(self, params):
        return rings(500, seed=2)

    def model(self, params):
        return nn.Sequential(nn.Linear(2, params["width"]), nn.ReLU(), nn.Linear(params["width"], 3))
