"""A checkpointed student, a deep copy as its teacher, and a large set behind forked workers."""

import copy

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint_sequential
from torch.utils.data import DataLoader


def train(device):
    recordings = [torch.randn(16, 4096) for _ in range(800)]
    blocks = [
        nn.Sequential(nn.Conv1d(16, 16, 5, padding=2), nn.GroupNorm(4, 16), nn.ReLU()) for _ in range(12)
    ]
    student = nn.Sequential(*blocks).to(device)
    teacher, optimizer = copy.deepcopy(student), torch.optim.NAdam(student.parameters())
    for _ in range(2):
        chosen = torch.utils.data.RandomSampler(recordings, num_samples=16)
        for batch in DataLoader(recordings, 16, sampler=chosen, num_workers=1):
            with torch.no_grad():
                wanted = teacher(batch.to(device).flip(2))
            outputs = checkpoint_sequential(student, 3, batch.to(device), use_reentrant=False)
            (outputs - wanted).abs().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            torch._foreach_lerp_(
                [one.data for one in teacher.parameters()], [one.data for one in student.parameters()], 0.1
            )
    return [*student.parameters(), *teacher.parameters()]
