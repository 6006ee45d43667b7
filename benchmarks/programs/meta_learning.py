"""Meta-learning through torch.func's grad and vmap."""

import torch
from torch import nn
from torch.func import functional_call, grad, vmap


def train(device):
    layers = [layer for _ in range(8) for layer in (nn.Linear(64, 64), nn.Tanh())]
    model = nn.Sequential(*layers).to(device)
    optimizer = torch.optim.Adam(model.parameters())

    def loss(weights, points):
        return (functional_call(model, weights, points) - points.sin()).square().mean()

    def after_adapting(points):
        weights = dict(model.named_parameters())
        for _ in range(2):
            weights = {name: weights[name] - 0.1 * step for name, step in grad(loss)(weights, points).items()}
        return loss(weights, points)

    for _ in range(2):
        vmap(after_adapting)(torch.randn(32, 512, 64).to(device)).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return model.parameters()
