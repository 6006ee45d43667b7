"""A residual perceptron under torch.compile."""

import torch
from torch import nn


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(128, 128) for _ in range(20))

    def forward(self, state):
        for layer in self.layers:
            state = state + nn.functional.gelu(layer(state)) / 4
        return state.square().mean()


def train(device):
    model = Residual().to(device)
    compiled, optimizer = torch.compile(model), torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(2):
        compiled(torch.randn(20_000, 128).to(device)).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1
    return model.parameters()
