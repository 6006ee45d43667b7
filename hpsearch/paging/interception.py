"""This module passes every operation, in every thread, through a function without changing its result."""

import importlib
import sys
import sysconfig
import threading
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode

from hpsearch.paging.operations import Operation

OWN_THREAD = "hpsearch"  # A thread of this name touches tensors only while the pager is held still.
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
# Under any dispatch mode, PyTorch takes other formulas for these, which round differently. Running
# PyTorch's own samples of each operation with and without a mode finds them.
_OTHER_FORMULAS: dict[str, Callable[..., bool]] = {
    "linalg_svdvals": lambda *_: True,
    "linalg_eigvalsh": lambda *_: True,
    "linalg_eigvals": lambda *_: True,
    "prod": lambda *_: True,
    "prod.dim_int": lambda *_: True,
    "masked_fill.Tensor": lambda *args: args[2].requires_grad,
    "masked_fill_.Tensor": lambda *args: args[2].requires_grad,
    "matmul": lambda *args: args[0].ndim == args[1].ndim == 3 and len(args[0]) != len(args[1]),
}
_covered: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


class Interception(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, run: Callable[[Operation], Any], device: torch.device) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.is_on = False
        self.operations = 0  # This many operations have passed through.
        self._run, self._device = run, device
        self._formulas: torch.library.Library | None = None
        self._users_profiler = threading.getprofile()

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Return True, or else torch.compile would run its function uncompiled."""
        return True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not self.is_on:
            return func(*args, **(kwargs or {}))
        if types and isinstance(func, torch._ops.OpOverload) and any(map(_dispatches, types)):
            # FSDP works out shapes with tensors that have no memory.
            if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE):
                return func(*args, **(kwargs or {}))
            return NotImplemented  # The subclass turns it into operations on plain tensors, which come here.
        self.operations += 1
        operation = Operation(func, args, kwargs or {})
        return operation() if operation.traits.is_view else self._run(operation)

    def start(self) -> bool:
        """Cover this thread and those that start from now on. Return False if that cannot be done here."""
        if not is_covered(threading.current_thread()):
            if torch._C._len_torch_dispatch_stack() or _is_in_backward():
                return False
            self._cover_this_thread()
        if not self.is_on and self._device.type == "cpu":
            self._formulas = self._keep_formulas()
        importlib.import_module("torch._dynamo")  # Any mode needs it, and it must see the usual `__new__`.
        Tensor.__new__ = staticmethod(_new_tensor)  # type: ignore[assignment, method-assign]
        if not self.is_on:
            self._users_profiler = threading.getprofile()
        threading.setprofile(self._on_a_new_thread)
        self.is_on = True
        return True

    def can_stop(self) -> bool:
        return _get_current_dispatch_mode() is self and not _is_in_backward()

    def stop(self) -> None:
        """Stop intercepting. Other threads stay covered, but their operations pass straight through."""
        self.is_on = False
        _covered.discard(threading.current_thread())
        torch._C._pop_torch_dispatch_stack(None)
        threading.setprofile(self._users_profiler)
        del Tensor.__new__
        if self._formulas:
            self._formulas._destroy()  # type: ignore[no-untyped-call]
        self._formulas = None

    def cover_compiled_code(self) -> None:
        """Make the code that Inductor generates from now on allocate through an operation that we see."""

        def empty(size: Any, stride: Any, dtype: torch.dtype) -> Tensor:
            return torch.empty_strided(size, stride, dtype=dtype, device=self._device)

        setattr(torch._C._dynamo.guards, f"_empty_strided_{self._device.type}", empty)

    def _cover_this_thread(self) -> None:
        _covered.add(threading.current_thread())
        torch._C._push_on_torch_dispatch_stack(self)

    def _on_a_new_thread(self, *_: Any) -> None:
        sys.setprofile(self._users_profiler)
        self._cover_this_thread()

    def _keep_formulas(self) -> torch.library.Library:
        library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
        for name, differs in _OTHER_FORMULAS.items():
            packet, _, overload = name.partition(".")
            function = getattr(getattr(torch.ops.aten, packet), overload or "default")
            usual = torch.library.get_kernel(function, "AutogradCPU")
            kernel = partial(self._with_usual_formula, function, usual, differs)
            library.impl(name, kernel, "AutogradCPU", with_keyset=True)  # type: ignore[no-untyped-call]
        return library

    def _with_usual_formula(
        self, function: Any, usual: Any, differs: Callable[..., bool], keys: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """Hide the operation from the mode, forward and backward. That is exact, but may take more memory."""
        # A compiler that is tracing would have preferred the operation's decomposition in Python.
        is_tracing = torch._C._dispatch_tls_is_dispatch_key_included(torch._C.DispatchKey.PythonDispatcher)
        if is_tracing and (result := function.decompose(*args, **kwargs)) is not NotImplemented:
            return result
        if _get_current_dispatch_mode() is not self or not differs(*args):
            return usual.call_boxed(keys, *args, **kwargs)
        self._hide()
        try:
            result = usual.call_boxed(
                keys - torch._C.DispatchKeySet(torch._C.DispatchKey.Python), *args, **kwargs
            )
        finally:
            torch._C._push_on_torch_dispatch_stack(self)
        if result.grad_fn:
            result.grad_fn.register_prehook(self._hide)  # Autograd restores the modes after each node.
        return result

    def _hide(self, *_: Any) -> None:
        if _get_current_dispatch_mode() is self:
            torch._C._pop_torch_dispatch_stack(None)


def _new_tensor(kind: type[Tensor], *args: Any, **kwargs: Any) -> Tensor:
    """Make a subclass's tensor unseen, since a tensor that has passed through a mode stays a plain one."""
    with nullcontext() if kind is Tensor else torch._C._DisableTorchDispatch():
        return torch._C.TensorBase.__new__(kind, *args, **kwargs)


def _dispatches(kind: Any) -> bool:
    return kind.__torch_dispatch__ is not Tensor.__torch_dispatch__


def _is_in_backward() -> bool:
    """Return whether a backward pass is running, in which autograd would undo a change of modes."""
    return bool(torch._C._current_graph_task_id() != -1)


def is_covered(thread: threading.Thread) -> bool:
    return thread in _covered


def strangers() -> list[int | None]:
    """Return the other threads that are older than the pager and are not ours. Their operations go unseen."""
    return [
        thread.ident
        for thread in threading.enumerate()
        if not (is_covered(thread) or thread.name == OWN_THREAD) and thread is not threading.current_thread()
    ]


def is_a_stranger_at_work() -> bool:
    """Return whether a stranger may be in an operation. One in the standard library is only waiting."""
    # A variable that held this very frame would keep every caller's tensors until garbage is collected.
    places = {thread: frame.f_code.co_filename for thread, frame in sys._current_frames().items()}
    files = [places[thread] for thread in strangers() if thread in places]
    return any("-packages/" in file or not file.startswith(_STANDARD_LIBRARY) for file in files)
