"""Message passing on one large graph, with a sparse embedding."""

import torch
from torch import nn


def train(device):
    nodes, (senders, receivers) = 4000, torch.randint(4000, (2, 24_000)).to(device)
    table = nn.Embedding(nodes, 64, sparse=True).to(device)
    layers = nn.ModuleList(nn.Sequential(nn.Linear(64, 64), nn.Mish()) for _ in range(24)).to(device)
    optimizers = torch.optim.SparseAdam(table.parameters()), torch.optim.Adagrad(layers.parameters())
    for _ in range(2):
        state = table(torch.arange(nodes, device=device))
        for layer in layers:
            state = state.index_add(0, receivers, layer(state.index_select(0, senders)) / 6)
        state.square().mean().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    return [*table.parameters(), *layers.parameters()]
