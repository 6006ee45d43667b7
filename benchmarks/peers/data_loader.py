"""A plain loop fed by PyTorch's DataLoader."""

import time

import torch
from torch.utils.data import DataLoader

from benchmarks.peers.training import now
from benchmarks.slow_data import BATCH, Photos, network


def pictures_per_second(steps: int, step: float, workers: int, threads: int, device: str) -> float:
    torch.set_num_threads(threads)
    model = network().to(device)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    model(torch.ones(BATCH, 3, 224, 224, device=device)).sum().backward()  # loads kernels, as our probe does
    loader = DataLoader(Photos(steps * BATCH), BATCH, True, num_workers=workers, pin_memory=device == "cuda")
    began = now(device)
    for pictures, classes in loader:
        time.sleep(step)
        logits = model(pictures.to(device, non_blocking=True))
        torch.nn.functional.cross_entropy(logits, classes.to(device, non_blocking=True)).backward()
        optimizer.step()
        optimizer.zero_grad()
    return steps * BATCH / (now(device) - began)
