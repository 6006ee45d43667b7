"""A critic with a gradient penalty, which takes a gradient of a gradient."""

import torch
from torch import nn


def train(device):
    layers = [layer for _ in range(10) for layer in (nn.Conv2d(16, 16, 3, padding=1), nn.SiLU())]
    critic = nn.Sequential(nn.Conv2d(3, 16, 1), *layers, nn.AdaptiveAvgPool2d(1)).to(device)
    optimizer = torch.optim.RMSprop(critic.parameters())
    for _ in range(2):
        pictures = torch.randn(16, 3, 64, 64).to(device).requires_grad_()
        (slope,) = torch.autograd.grad(critic(pictures).sum(), pictures, create_graph=True)
        (slope.flatten(1).norm(dim=1) - 1).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return critic.parameters()
