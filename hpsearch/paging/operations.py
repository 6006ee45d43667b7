"""This module tells the pager what one of PyTorch's operations uses, and whether it can be repeated."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

_OVER_LISTS = ("_foreach_", "_fused_", "_amp_foreach_")
_ONLY_SHAPES = ("empty_like", "zeros_like", "ones_like", "full_like", "rand_like", "randn_like", "new_")
# Batch norm writes these, and its schema does not say so.
_STATISTICS = ("running_mean", "running_var")


class Traits(NamedTuple):
    names: tuple[str, ...]  # These are the names of the operation's arguments.
    written: tuple[str, ...]
    is_view: bool = False
    is_built_in: bool = False  # An operation that is not built in may do anything, even wait for a thread.
    reads: bool = True
    resizes: bool = False  # The operation may give a tensor other memory.
    makes: bool = True  # The operation returns new tensors.
    draws: bool = True
    is_brief: bool = False  # The operation is over long before any copy would be.
    is_over_lists: bool = False
    lingers: bool = False  # The operation's tensors are still in use after it has returned.

    @property
    def is_repeatable(self) -> bool:
        return self.is_built_in or not (self.written or self.lingers)


class Operation:
    """This is one of PyTorch's operations, together with its arguments."""

    __slots__ = ("args", "function", "kwargs", "traits")

    def __init__(self, function: Any, args: Any, kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs, self.traits = function, args, kwargs, _traits(function)

    def __call__(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def inputs(self) -> list[Tensor]:
        return tensors_in((*self.args, *self.kwargs.values())) if self.traits.reads else []

    def written(self) -> list[Tensor]:
        if not self.traits.written:
            return []
        given = dict(zip(self.traits.names, self.args, strict=False)) | self.kwargs
        return tensors_in(given.get(name) for name in self.traits.written)

    def undoing(self, generators: Callable[[], list[torch.Generator]]) -> Callable[[], None]:
        """Return a function that undoes the operation before a second try. Call this before the first.

        A built-in operation that only works in place allocates what it needs before it writes.
        """
        traits, states, copies = self.traits, [], []
        if traits.draws:
            own = [one for one in (*self.args, *self.kwargs.values()) if isinstance(one, torch.Generator)]
            states = [(generator, generator.get_state()) for generator in own or generators()]
        if traits.written and traits.makes and traits.is_built_in:
            copies = [(tensor, tensor.clone()) for tensor in self.written()]

        def undo() -> None:
            for generator, state in states:
                generator.set_state(state)
            for tensor, copy in copies:
                tensor.data.copy_(copy)

        return undo

    def parts(self, size: int) -> Iterator["Operation"]:
        """Cut an operation over lists, such as an optimizer's, into parts of about `size` bytes."""
        count = len(self.args[0])

        def cut(name: str, value: Any, part: slice) -> Any:
            is_listed = isinstance(value, list | tuple) or name == "scalars"
            return value[part] if is_listed and len(value) == count else value

        def of(part: slice) -> Operation:
            args = [cut(name, value, part) for name, value in zip(self.traits.names, self.args, strict=False)]
            return Operation(
                self.function, args, {key: cut(key, one, part) for key, one in self.kwargs.items()}
            )

        start = total = 0
        lists = sum(isinstance(value, list | tuple) and bool(value) for value in self.args)
        for index, tensor in enumerate(self.args[0]):
            own = lists * tensor.numel() * tensor.itemsize
            if total and total + own > size:
                yield of(slice(start, index))
                start, total = index, 0
            total += own
        yield of(slice(start, count))


def tensors_in(values: Iterable[Any]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple) and value and not isinstance(value[0], int):
            found += tensors_in(value)
    return found


@cache
def _traits(function: Any) -> Traits:
    if not isinstance(function, torch._ops.OpOverload):  # It may be a higher-order one, like torch.cond.
        return Traits((), ())
    schema, name = function._schema, function.__name__
    arguments = schema.arguments
    return Traits(
        names=tuple(one.name for one in arguments),
        written=tuple(one.name for one in arguments if one.is_write or one.name in _STATISTICS),
        # In inference mode, an operation that may copy, such as `contiguous`, arrives undecomposed.
        is_view=function.is_view
        and not function.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd),
        is_built_in=function.namespace == "aten",
        reads=not name.startswith(_ONLY_SHAPES),
        resizes="resize" in name or function.namespace != "aten" or any(one.is_out for one in arguments),
        makes=any("Tensor" in str(one.type) and not one.alias_info for one in schema.returns),
        draws=torch.Tag.nondeterministic_seeded in function.tags or function.namespace != "aten",
        is_brief=torch.Tag.pointwise in function.tags or name.startswith(("empty", *_ONLY_SHAPES)),
        is_over_lists=name.startswith(_OVER_LISTS) and str(arguments[0].type) == "List[Tensor]",
        lingers="c10d" in function.namespace or name.startswith("record_stream"),
    )
