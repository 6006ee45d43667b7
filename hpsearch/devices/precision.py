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
    """Through both of PyTorch's interfaces, whose readers raise an error where the two disagree."""
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    for kernels in _with_a_precision():
        kernels.fp32_precision = "ieee"


def _with_a_precision() -> list[Any]:
    """The newer interface came with PyTorch 2.9."""
    backends: Any = torch.backends
    if not hasattr(backends, "fp32_precision"):
        return []
    return [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul]


def expect_varied_shapes(device: torch.device) -> None:
    """cuDNN's attention makes a plan for each new shape, which takes far longer than the other kernels do."""
    if device.type == "cuda":
        torch.backends.cuda.enable_cudnn_sdp(False)


@contextmanager
def exact_for_now(device: torch.device) -> Iterator[None]:
    """Without TF32. Afterwards all of CUDA's settings that we change are as they were."""
    if device.type != "cuda":
        yield
        return
    products, convolutions = "highest", True  # They are so, if only the newer interface was used.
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
