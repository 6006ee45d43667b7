"""Transformers' ResNet-50, with batch norm and SGD."""

import torch
from transformers import ResNetConfig, ResNetForImageClassification


def train(device, steps=2, batch=12, side=96):
    model = ResNetForImageClassification(ResNetConfig(num_labels=10)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    for _ in range(steps):
        pictures, labels = torch.randn(batch, 3, side, side), torch.randint(10, (batch,))
        model(pictures.to(device), labels.to(device)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model.state_dict().values()
