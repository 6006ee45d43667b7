"""This module runs the same examples in different micro-batches, with all else kept as equal as it can be."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hpsearch.protocol.jobs import Coupling
from hpsearch.tasks.task import Indices, Loss
from hpsearch.training.feeding.examples import Examples
from hpsearch.training.step.learner import Learner
from hpsearch.training.step.network import Network

# Both are relative. Rounding may tip a ReLU, and so change a gradient.
_LOSS_TOLERANCE, _GRADIENT_TOLERANCE = 2e-5, 1e-2
_STEADIED = ("batch", "collate", "loss", "predict")
_GRADIENT_SAMPLE = 1024  # Each parameter's gradient is sampled, as there may be no room for a second copy.


class ProbeLearner(Learner):
    """This learner is thrown away, so its coupling may be updated as its task is measured."""

    def expect(self, coupling: Coupling) -> None:
        self.coupling = coupling
        self.begin_step()


class Outcome(NamedTuple):
    loss: float
    weight: float
    values: Tensor  # These are some of the gradient's values, or the outputs.
    state: dict[str, Any]


class Runs:
    """Runs must be made within `steadied`. Each leaves the model as it found it."""

    def __init__(self, network: Network, examples: Examples) -> None:
        self.network, self.examples = network, examples
        self.seed = 0
        self.draws: set[str] = set()  # These methods of the task were seen to draw random numbers.
        self._chance = _WithoutChance()  # type: ignore[no-untyped-call]
        floats = (p.dtype for p in network.model.parameters() if p.is_floating_point())
        rounding = max((torch.finfo(dtype).eps for dtype in floats), default=0)
        self.tolerance = max(_LOSS_TOLERANCE, 2 * rounding)
        self.value_tolerance = max(_GRADIENT_TOLERANCE, 16 * rounding)

    def run(self, *parts: Indices) -> Outcome:
        hides = bool(self.draws)
        try:
            with self._chance if hides else nullcontext():
                losses = [self._run_part(part) for part in parts]
            total = sum(float(loss.sum) for loss in losses if loss.weight)
            outcome = Outcome(total, sum(float(loss.weight) for loss in losses), *self._traces(losses))
        finally:
            self.network.abandon_step()
        if hides and not abs(outcome.loss) > 0 and self._chance.level == 0.5:
            self._chance.level = 0.01  # At this level, `rand() < 0.15` masks some token.
        elif hides or not self.draws:
            return outcome
        return self.run(*parts)

    def values_differ(self, one: Outcome, other: Outcome) -> bool:
        return (
            one.values.shape == other.values.shape
            and distance(one.values, other.values) > self.value_tolerance
        )

    @contextmanager
    def steadied(self) -> Iterator[None]:
        """Run in fp32, uncompiled, with `collate` and the model seeded alike for every micro-batch."""
        task, runtime = self.network.task, self.network.runtime

        def steady(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
            def call(*arguments: Any) -> Any:
                self._chance.hiding = name != "batch"  # An example's own draws follow from its seed.
                if name == "batch":
                    return method(*arguments)
                runtime.seed(self.seed)
                result = method(*arguments)
                self._chance.hiding = False
                self.draws |= {name} if runtime.drew_randomness() else set()
                self._chance.hiding = True
                return result

            return call

        with ExitStack() as stack:
            stack.enter_context(self.network.in_fp32())
            if "torch._dynamo" in sys.modules:  # Without that module, nothing is compiled.
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            # The task's own `batch` calls its `collate`, so the wrappers must be set on the task itself.
            own = {name: vars(task)[name] for name in _STEADIED if name in vars(task)}
            stack.callback(vars(task).update, own)
            for name in _STEADIED:
                setattr(task, name, steady(name, getattr(task, name)))
                stack.callback(delattr, task, name)
            yield

    def _run_part(self, indices: Indices) -> Loss:
        raise NotImplementedError

    def _traces(self, losses: list[Loss]) -> tuple[Tensor, dict[str, Any]]:
        raise NotImplementedError


class Steps(Runs):
    """These runs are training steps. Without `gradients` they only go forward, in far less memory."""

    network: Learner

    def __init__(self, learner: Learner, examples: Examples, *, lean: bool, gradients: bool = True) -> None:
        super().__init__(learner, examples)
        self.lean, self.gradients, self.recomputes = lean, gradients, False

    def _run_part(self, indices: Indices) -> Loss:
        if self.gradients:
            return self.network.accumulate(
                self.examples.dataset, indices, indices, 1, self.lean, recomputes=self.recomputes
            )
        with torch.no_grad(), self.network.training(lean=True):
            return Loss(*self.network.forward(self.examples.dataset, indices, indices)[:2])

    def _traces(self, losses: list[Loss]) -> tuple[Tensor, dict[str, Any]]:
        parts = [torch.zeros(1, device=self.network.device)]
        for parameter in self.network.model.parameters() if self.gradients else ():
            stride = parameter.numel() // _GRADIENT_SAMPLE + 1
            if (gradient := parameter.grad) is None:
                parts.append(parts[0].expand(-(-parameter.numel() // stride) + 1))
            elif gradient.is_sparse:
                parts.append(gradient.coalesce().values().norm()[None])
            else:
                parts += [gradient.flatten()[::stride], gradient.norm()[None]]
        values = torch.cat([part.real.float() for part in parts]).cpu()
        return values, self.network.take_snapshot().values


class Evaluations(Runs):
    def __init__(self, network: Network, examples: Examples, *, labelled: bool) -> None:
        super().__init__(network, examples)
        self._labelled = labelled
        self.value_tolerance = 10 * self.tolerance

    def _run_part(self, indices: Indices) -> Loss:
        if not self._labelled:
            return self.network.predict(self.examples.dataset, indices, lean=True)._replace(
                weight=len(indices)
            )
        loss = self.network.evaluate(self.examples.dataset, indices, lean=True)
        return loss if isinstance(loss.outputs, Tensor) and loss.outputs.ndim <= 2 else Loss(*loss[:2])

    def _traces(self, losses: list[Loss]) -> tuple[Tensor, dict[str, Any]]:
        outputs = [
            loss.outputs for loss in losses if loss.outputs is not None and loss.outputs.is_floating_point()
        ]
        return torch.cat(
            [torch.zeros(1), *(part[:, None][..., :_GRADIENT_SAMPLE].flatten() for part in outputs)]
        ), {}


class _WithoutChance(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """This mode makes each random draw the same for every element, so that it cannot depend on the split."""

    hiding = True
    level = 0.5

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, args, kwargs = func.overloadpacket.__name__, list(args), dict(kwargs or {})
        names = [argument.name for argument in func._schema.arguments]
        if name == "_cudnn_init_dropout_state":  # This refuses a rate of 0, and the RNN's own rate decides.
            return func(*args, **kwargs)
        rates = {"dropout", "dropout_p", *(["p"] if "dropout" in name else [])}
        for index, argument in enumerate(names if self.hiding else []):
            if argument in rates and index < len(args):
                args[index] = 0.0
        result = func(*args, **kwargs | dict.fromkeys(rates & kwargs.keys() if self.hiding else (), 0.0))
        if not self.hiding or torch.Tag.nondeterministic_seeded not in func.tags:
            return result
        if name.startswith(("randint", "random")):
            return result.fill_((dict(zip(names, args, strict=False)) | kwargs).get("low", 0))
        if name.startswith(("bernoulli", "rand", "normal", "uniform", "exponential")) and name != "randperm":
            return result.fill_(1 if name.startswith("bernoulli") else self.level)
        return result


def gap(one: Outcome, other: Outcome) -> float:
    if math.isnan(one.loss) != math.isnan(other.loss):
        return math.inf
    return max(distance(one.loss, other.loss), distance(one.weight, other.weight))


def distance(one: Tensor | float, other: Tensor | float) -> float:
    """Return the relative distance, or 0 where it is undefined."""
    first, second = (torch.as_tensor(value, dtype=torch.float64) for value in (one, other))
    found = float((first - second).norm() / torch.maximum(first.norm(), second.norm()))
    return 0.0 if math.isnan(found) else found


def changed(one: dict[str, Any], other: dict[str, Any]) -> list[str]:
    """Return the names of the buffers and other state that differ."""

    def differ(first: Any, second: Any) -> bool:
        if not all(isinstance(value, Tensor | np.ndarray | float) for value in (first, second)):
            return type(first) is not type(second) or (isinstance(first, int | str) and first != second)
        first, second = torch.as_tensor(first), torch.as_tensor(second)
        if first.shape != second.shape or first.layout != torch.strided:
            return bool(first.shape != second.shape)
        return not torch.equal(first, second) and distance(first.real, second.real) > 10 * _LOSS_TOLERANCE

    leaves = {name: (tree_leaves(value), tree_leaves(other.get(name))) for name, value in one.items()}
    return [
        name
        for name, (mine, theirs) in leaves.items()
        if len(mine) != len(theirs) or any(map(differ, mine, theirs))
    ]
