"""This module watches a loop's first steps for what would make a split batch give another answer."""

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.nn.parameter import is_lazy
from torch.optim.optimizer import register_optimizer_step_post_hook

_MOST_UPDATES, _MOST_PASSES = 20, 2000
_DRAWS = "dropout or other random draws"


class SplitWatch:
    """The watch sees batch norm, buffers that a forward pass changes, and draws from PyTorch's generators."""

    def __init__(
        self, found: Callable[[str], None], saw_model: Callable[[nn.Module], None], *, is_strict: bool
    ) -> None:
        """Unless `is_strict` is set, the watch leaves compiled code exactly as it would be."""
        self._found, self._saw_model, self._is_strict = found, saw_model, is_strict
        self._thread = threading.get_ident()
        self._outermost: nn.Module | None = None
        self._versions: dict[str, int] | None = None  # A pass that makes a lazy model's weights has none.
        self._generators: list[Tensor] = []  # These are their states at this update's first forward pass.
        self._passes = self._updates = 0
        self._hooks = [
            register_module_forward_pre_hook(self._before),
            register_module_forward_hook(self._after, always_call=True),
            register_optimizer_step_post_hook(self._after_update),
        ]

    def stop(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def _before(self, module: nn.Module, _: Any) -> None:
        if torch.compiler.is_compiling():
            if self._is_strict and module.training and (isinstance(module, _BatchNorm) or _drops(module)):
                self._end("batch norm" if isinstance(module, _BatchNorm) else _DRAWS)
            return
        if self._outermost is None and torch.is_grad_enabled() and self._is_a_model(module):
            is_made = not any(map(is_lazy, (*module.parameters(), *module.buffers())))
            self._outermost, self._versions = module, _versions(module) if is_made else None
            self._generators = self._generators or _generators()
            if is_made:
                self._passes += 1
            if is_made and self._passes == 1:
                self._saw_model(module)
        if module.training and isinstance(module, _BatchNorm):
            self._end("batch norm")

    def _after(self, module: nn.Module, *_: Any) -> None:
        if torch.compiler.is_compiling() or module is not self._outermost:
            return
        self._outermost, before = None, self._versions
        if before is None:
            self._generators = []
        elif moved := [name for name, now in _versions(module).items() if now != before.get(name, now)]:
            self._end(f"the state that each pass changes in {moved[0]}")
        elif not all(map(torch.equal, self._generators, _generators())):
            self._end(_DRAWS)
        elif self._passes >= _MOST_PASSES:
            self.stop()

    def _after_update(self, *_: Any) -> None:
        """Between two updates a loop may shuffle, which no split changes."""
        self._generators, self._updates = [], self._updates + 1
        if self._updates >= _MOST_UPDATES:
            self.stop()

    def _is_a_model(self, module: nn.Module) -> bool:
        """Tell a model from a transform, which is a module too, but draws for one example at a time."""
        is_ours = threading.get_ident() == self._thread
        return is_ours and module.training and any(one.requires_grad for one in module.parameters())

    def _end(self, cause: str) -> None:
        self.stop()
        self._found(cause)


def _drops(module: nn.Module) -> bool:
    return "Dropout" in type(module).__name__ and getattr(module, "p", 0) > 0


def _versions(module: nn.Module) -> dict[str, int]:
    return {name: buffer._version for name, buffer in module.named_buffers() if not buffer.is_inference()}


def _generators() -> list[Tensor]:
    on_gpu = [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []  # type: ignore[no-untyped-call]
    return [torch.get_rng_state(), *on_gpu]
