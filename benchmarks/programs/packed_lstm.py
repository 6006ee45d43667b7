"""A stacked LSTM with dropout, on packed sequences whose lengths vary from step to step."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence


def train(device):
    model = nn.LSTM(16, 128, num_layers=4, dropout=0.2).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(2):
        sequences = [torch.randn(length, 16) for length in torch.randint(20, 30, (768,)).tolist()]
        model(pack_sequence(sequences, enforce_sorted=False).to(device))[0].data.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return model.parameters()
