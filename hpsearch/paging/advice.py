"""These messages tell a user about trials that do not fit, and which edit would make them faster."""

from torch import nn


def of(edit: str) -> str:
    return f"Trials that do not fit are paged, which costs time and changes no result. To be faster, {edit}."


LARGE_STATE = of(
    "train fewer weights, as with LoRA, or choose an optimizer with less state; "
    "smaller batches would not help"
)


def is_mostly_state(model: nn.Module, limit: int) -> bool:
    """Return whether weights, gradients and the optimizer's usual two values nearly fill the limit."""
    weights = (one for one in model.parameters() if not nn.parameter.is_lazy(one))
    return sum(one.numel() * one.itemsize * (4 if one.requires_grad else 1) for one in weights) > 0.8 * limit


def marked(cause: str) -> str:
    return f"Batches are split in spite of {cause}. Such trials are marked: their answer may differ."
