"""The plain loop's speed, and the device's."""

import statistics
import time
from itertools import islice

import torch

from benchmarks.peers.plain import Trainer, read_csv


def now(device: str) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def bases_per_second(data: str, params: dict, device: str, precision: str) -> float:
    examples = read_csv(data)
    torch.manual_seed(0)
    trainer = Trainer(examples, params, device, precision)
    list(islice(trainer.epoch(), 1))  # the first step loads kernels
    began = now(device)
    for _ in range(params["epochs"]):
        list(trainer.epoch())
    return params["epochs"] * sum(len(read) for read, _ in examples) / (now(device) - began)


def matrix_product_flops(device: str, precision: str) -> float:
    """The best over several sizes."""
    rates = []
    for size in (512, 1024, 2048) if device == "cpu" else (4096, 8192):
        matrix = torch.randn(size, size, device=device, dtype=torch.bfloat16 if precision == "bf16" else None)
        seconds = []
        for _ in range(7):
            began = now(device)
            matrix @ matrix
            seconds.append(now(device) - began)
        rates.append(2 * size**3 / statistics.median(seconds))
    return max(rates)


def has_bf16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
