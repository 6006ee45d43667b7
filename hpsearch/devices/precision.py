"""These settings decide which kernels PyTorch takes, and in which precision they compute."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

from hpsearch.config.study import Precision


def autocast(device: torch.device, precision: Precision) -> torch.autocast:
    dtype = torch.float16 if precision == "fp16" else torch.bfloat16
    return torch.autocast(device.type, dtype, enabled=precision != "fp32")


def forbid_tf32() -> None:
    """Turn TF32 off through both of PyTorch's interfaces, since reading them fails if they disagree."""
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    for kernels in _with_a_precision():
        kernels.fp32_precision = "ieee"


def _with_a_precision() -> list[Any]:
    """Return the backends that have the newer interface, which came with PyTorch 2.9."""
    backends: Any = torch.backends
    if not hasattr(backends, "fp32_precision"):
        return []
    return [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul]


def expect_varied_shapes(device: torch.device) -> None:
    """Turn off cuDNN's attention, whose planning for each new shape takes far longer than other kernels."""
    if device.type == "cuda":
        torch.backends.cuda.enable_cudnn_sdp(False)


@contextmanager
def exact_for_now(device: torch.device) -> Iterator[None]:
    """Forbid TF32 within this. Afterwards, restore all of CUDA's settings that hpsearch changes."""
    if device.type != "cuda":
        yield
        return
    products, convolutions = "highest", True  # These values apply if only the newer interface was used.
    with suppress(RuntimeError):
        products = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        convolutions = torch.backends.cudnn.allow_tf32
    precisions = [(kernels, kernels.fp32_precision) for kernels in _with_a_precision()]
    attention = torch.backends.cuda.cudnn_sdp_enabled()  # type: ignore[no-untyped-call]
    forbid_tf32()
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(products)
        torch.backends.cudnn.allow_tf32 = convolutions
        for kernels, precision in precisions:
            kernels.fp32_precision = precision
        torch.backends.cuda.enable_cudnn_sdp(attention)
