"""This job works out where a trial's memory goes, without needing that memory."""

import weakref
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hpsearch.devices.precision import autocast
from hpsearch.devices.runtime import Runtime
from hpsearch.devices.transfer import to_device
from hpsearch.memory import host, process
from hpsearch.protocol.events import Footprint
from hpsearch.protocol.reporter import Reporter
from hpsearch.tasks.task import Indices
from hpsearch.training.jobs import Estimate
from hpsearch.training.setup import Setup
from hpsearch.training.step import modules
from hpsearch.training.step.network import task_loss


class LiveBytes(TorchDispatchMode):
    """This mode finds the most bytes alive at once in the tensors that are made inside it."""

    def __init__(self, existing: list[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.now = self.peak = 0
        self._seen = {id(tensor.untyped_storage()) for tensor in existing}

    def __torch_dispatch__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        for storage in (leaf.untyped_storage() for leaf in tree_leaves(result) if isinstance(leaf, Tensor)):
            if id(storage) not in self._seen:
                self._seen.add(id(storage))
                self.now += storage.nbytes()
                weakref.finalize(storage, self._free, id(storage), storage.nbytes())
        self.peak = max(self.peak, self.now)
        return result

    def _free(self, identity: int, size: int) -> None:
        self._seen.discard(identity)
        self.now -= size


def footprint(job: Estimate, reporter: Reporter, runtime: Runtime) -> Footprint:
    """Estimate with tensors that have shapes but no data or, if the model reads values, a few examples."""
    setup = Setup(job, reporter, runtime)
    runtime.lift()
    if job.device.kind == "cpu":
        process.limit_data(process.data_size() + host.room())
    try:
        return _Estimate(setup, fake=True).result()
    except Exception as error:
        print(f"Estimating memory from real examples, as shapes alone did not do: {type(error).__name__}")
    return _Estimate(setup, fake=False).result()


class _Estimate:
    def __init__(self, setup: Setup, fake: bool) -> None:
        self.setup, self.fake = setup, fake
        self.mode = FakeTensorMode(allow_non_fake_inputs=True) if fake else nullcontext()
        self.device = setup.runtime.torch_device
        with self.mode:
            with self.device if fake else nullcontext():  # Fake parameters cannot be moved.
                self.model = setup.task.model(setup.params).train()
            self.model = self.model if fake else self.model.to(self.device)
            modules.allow_lone_examples(self.model)
            self.trainable = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
            for parameter in self.trainable:
                parameter.grad = torch.zeros_like(parameter)

    def result(self) -> Footprint:
        setup, sizes = self.setup, self.setup.train.sizes
        held = [*self.model.parameters(), *self.model.buffers()]
        weights = sum(tensor.nbytes for tensor in held if tensor.layout == torch.strided)
        gradients = sum(parameter.nbytes for parameter in self.trainable)
        optimizer = gradients * (1 if setup.params["optimizer"] == "sgd" else 2)
        worst = np.argsort(sizes, kind="stable")[::-1][: setup.schedule.batch_size]
        activations = {
            "typical batch": self._batch(setup.schedule.examples(0)[0]),
            "worst batch": self._batch(worst),
            "longest example": self._peak(worst[:1]),
        }
        if list(setup.task.recomputable(self.model)):
            activations["longest, recomputed"] = self._peak(worst[:1], recomputed=True)
        longest = setup.task.describe_example(setup.train.dataset, int(worst[0]), int(sizes[worst[0]]))
        return Footprint(
            weights=weights,
            gradients=gradients,
            optimizer=optimizer,
            activations=activations,
            longest=longest if sizes.max() > 1 else "any one example",
        )

    def _batch(self, indices: Indices) -> int:
        sizes = self.setup.train.sizes[indices]
        if self.fake and sizes.sum(dtype=np.int64) < 2**24:  # The inputs themselves are real.
            return self._peak(indices)
        longest = indices[sizes.argmax(0, keepdims=True)]
        one, two = self._peak(longest), self._peak(longest.repeat(2))
        examples = sizes.sum(dtype=np.int64) / sizes.max() if self.setup.task.packed else len(indices)
        return int(one + (examples - 1) * (two - one))

    def _peak(self, indices: Indices, *, recomputed: bool = False) -> int:
        task, model = self.setup.task, self.model
        batch = task.batch(self.setup.train.dataset, np.ascontiguousarray(indices), np.arange(len(indices)))
        batch = to_device(batch, self.device)
        existing = [
            *model.parameters(),
            *model.buffers(),
            *(p.grad for p in self.trainable if p.grad is not None),
        ]
        with (
            self.mode,
            LiveBytes(existing) as live,
            modules.recomputing(task.recomputable(model) if recomputed else ()),
            self.setup.runtime.fast_paths(lean=recomputed),
        ):
            with autocast(self.device, self.setup.first_precision):
                loss = task_loss(task, model, batch)
            loss.sum.backward()  # type: ignore[no-untyped-call]
        return int(live.peak) + sum(leaf.nbytes for leaf in tree_leaves(batch) if isinstance(leaf, Tensor))
