"""These settings decide which kernels PyTorch takes, and in which precision they compute."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch

from hpsearch.config.study import Precision


def autocast(device: torch.device, precision: Precision) -> torch.autocast:
    dtype = torch.float16 if precision == "fp16" else torch.bfloat16
    return torch.autocast(device.type, dtype, enabled=precision != "fp32")


def forbid_tf32() -> None:
    set_precisions("highest", False, ["ieee"] * len(_with_a_precision()))


def set_precisions(products: str, convolutions: bool, by_backend: list[str]) -> None:
    """Set TF32 through both of PyTorch's interfaces, since reading them fails if they disagree."""
    torch.set_float32_matmul_precision(products)
    torch.backends.cudnn.allow_tf32 = convolutions
    for kernels, precision in zip(_with_a_precision(), by_backend, strict=False):
        kernels.fp32_precision = precision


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


def present_settings() -> list[Callable[[], object]]:
    """Return calls that restore those of PyTorch's settings that bear on a result. They can be pickled."""
    cudnn, is_lenient = torch.backends.cudnn, torch.is_deterministic_algorithms_warn_only_enabled()
    calls: list[Callable[[], object]] = [partial(torch.set_default_dtype, torch.get_default_dtype())]
    if torch.are_deterministic_algorithms_enabled():
        calls.append(partial(torch.use_deterministic_algorithms, True, warn_only=is_lenient))
    if (device := torch.get_default_device().type) != "cpu":
        calls.append(partial(torch.set_default_device, device))
    calls += [
        partial(setattr, cudnn, key, getattr(cudnn, key)) for key in ("enabled", "benchmark", "deterministic")
    ]
    return [*calls, _present_precisions()]


def _present_precisions() -> Callable[[], None]:
    products, convolutions = "highest", True  # These values apply if only the newer interface was used.
    with suppress(RuntimeError):
        products = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        convolutions = torch.backends.cudnn.allow_tf32
    return partial(
        set_precisions, products, convolutions, [one.fp32_precision for one in _with_a_precision()]
    )


@contextmanager
def exact_for_now(device: torch.device) -> Iterator[None]:
    """Forbid TF32 within this. Afterwards, restore all of CUDA's settings that hpsearch changes."""
    if device.type != "cuda":
        yield
        return
    restore, attention = _present_precisions(), torch.backends.cuda.cudnn_sdp_enabled()  # type: ignore[no-untyped-call]
    forbid_tf32()
    try:
        yield
    finally:
        restore()
        torch.backends.cuda.enable_cudnn_sdp(attention)
