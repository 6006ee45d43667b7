"""Estimates the spread of a simulated sample from its 4,096 values."""

import argparse
from itertools import pairwise
from pathlib import Path

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--layers", type=int, nargs="+", default=[64])
parser.add_argument("--batch-size", type=int, default=128)
parser.add_argument("--accumulate", type=int, default=1)
parser.add_argument("--checkpoint", type=Path, default=Path("last.pt"))
args = parser.parse_args()

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
spreads = torch.rand(384)
samples, spreads = (torch.randn(384, 4096, 1) * spreads[:, None, None]).to(device), spreads.to(device)
layers = [part for sizes in pairwise([1, *args.layers]) for part in (nn.Linear(*sizes), nn.ReLU())]
model = nn.Sequential(*layers, nn.Linear(args.layers[-1], 1)).to(device)
optimizer, first_epoch = torch.optim.Adam(model.parameters(), args.lr), 0
if args.checkpoint.exists():
    weights, state, first_epoch = torch.load(args.checkpoint)
    model.load_state_dict(weights)
    optimizer.load_state_dict(state)


def loss_of(rows):
    return nn.functional.mse_loss(model(samples[rows]).mean((1, 2)), spreads[rows])


for epoch in range(first_epoch, 6):
    # At an epoch's start, so that a run which resumes always has a loss to print.
    torch.save((model.state_dict(), optimizer.state_dict(), epoch), args.checkpoint.with_suffix(".new"))
    args.checkpoint.with_suffix(".new").replace(args.checkpoint)
    for count, rows in enumerate(torch.arange(256).split(args.batch_size), 1):
        (loss_of(rows) / args.accumulate).backward()
        if count % args.accumulate == 0:
            optimizer.step()
            optimizer.zero_grad()
    with torch.no_grad():
        losses = [loss_of(rows) for rows in torch.arange(256, 384).split(args.batch_size)]
    print(f"epoch {epoch}: loss={sum(losses) / len(losses):.6f}")
