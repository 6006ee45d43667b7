"""Passes over examples in micro-batches, redone in smaller ones after an OOM."""

import time
from collections.abc import Callable
from functools import partial
from typing import Generic, Literal, TypeVar

import torch
from torch import Tensor

from hpsearch.errors import InputError
from hpsearch.memory.oom import classify
from hpsearch.protocol.events import Recovered, Risk
from hpsearch.protocol.jobs import Knowledge
from hpsearch.tasks.task import Indices, Loss
from hpsearch.training.learner import Learner, Network
from hpsearch.training.microbatch import MOST_EXAMPLES, Budget, Cutter, Piece, longest_first
from hpsearch.training.reporter import Reporter
from hpsearch.training.setup import Examples

Model = TypeVar("Model", bound=Network)
_THRASHING_STEPS = 3  # steps in a row in which CUDA's allocator had to flush its cache


class Pass(Generic[Model]):
    """Runs micro-batches for one stage, and tells the worker what to try should the process die."""

    stage: Literal["training", "validating"]

    def __init__(
        self, network: Model, reporter: Reporter, cutter: Cutter, budget: Budget, known: Knowledge
    ) -> None:
        self.network, self.reporter, self.cutter, self.budget = network, reporter, cutter, budget
        self.runtime = network.runtime
        self._known = known
        self._largest = 0

    def begin(self) -> None:
        self._largest = 0

    def attempt(self, piece: Piece, compute: Callable[[], Loss], began: float) -> Loss | None:
        """None if `compute` ran out of memory, and the budget is now smaller."""
        if piece.positions > self._largest:
            self._largest = piece.positions
            self._announce(piece)
        smaller = self.cutter.below(piece)
        try:
            self.reporter.tick()
            self.runtime.expect(large=piece.positions > self.cutter.fastest)
            return compute()
        except Exception as error:
            if smaller is None or classify(error) not in self.runtime.ooms:
                self._announce(piece)
                raise
        # Only here, outside the handler, has the traceback let go of the failed attempt's tensors.
        self.network.abandon_step()
        self.runtime.release()
        self.budget.shrink(smaller)
        self.begin()
        answer = "recomputing its activations" if piece.examples == 1 else "redone in smaller pieces"
        story = f"Out of memory {self.stage} on {piece}; {answer}."
        self.reporter.send(Recovered(story=story, seconds=time.monotonic() - began))
        return None

    def _announce(self, piece: Piece) -> None:
        smaller = self.cutter.below(piece)
        key = "train" if self.stage == "training" else "validation"
        changes = {key: smaller, "regrow_after": 4 * self.budget.regrow_after}
        self.reporter.send(
            Risk(
                stage=self.stage, fallback=None if smaller is None else self._known.model_copy(update=changes)
            )
        )


class TrainingPass(Pass[Learner]):
    stage = "training"
    _retries = _strained_steps = 0

    def gradient(self, examples: Examples, indices: Indices, seeds: Indices) -> list[Piece]:
        """Leave the whole step's clipped gradient in the model. Returns the micro-batches that it took."""
        order = longest_first(examples.sizes[indices])
        while True:
            pieces = self._accumulate(examples, indices[order], seeds[order])
            if pieces and self.network.finish_gradient(len(indices)):
                break
            self.network.abandon_step()
        self.budget.succeed()
        self._ease_thrashing(max(pieces, key=lambda piece: piece.positions))
        return pieces

    def _accumulate(self, examples: Examples, indices: Indices, seeds: Indices) -> list[Piece] | None:
        sizes, began = examples.sizes[indices], time.monotonic()
        pieces, start = [], 0
        while start < len(indices):
            piece = self.cutter.first(sizes[start:], self.budget.positions)
            part = slice(start, start + piece.examples)
            compute = partial(
                self.network.accumulate,
                examples.dataset,
                indices[part],
                seeds[part],
                len(indices),
                piece.recompute,
            )
            if not self.attempt(piece, compute, began):
                return None
            pieces.append(piece)
            start = part.stop
        return pieces

    def _ease_thrashing(self, largest: Piece) -> None:
        retries = self.runtime.allocation_retries()
        self._strained_steps = self._strained_steps + 1 if retries > self._retries else 0
        self._retries = retries
        if self._strained_steps >= _THRASHING_STEPS and largest.examples > 1:
            self._strained_steps = 0
            self.budget.shrink(max(largest.positions * 3 // 4, largest.longest))


class EvaluationPass(Pass[Network]):
    stage = "validating"

    @staticmethod
    def cutter_for(network: Network, max_micro_batch: int | None) -> Cutter:
        most = min(max_micro_batch or MOST_EXAMPLES, MOST_EXAMPLES)
        return Cutter(network.task.packed, most, network.runtime.padding_slack, can_recompute=False)

    def run(self, examples: Examples, span: slice = slice(None), *, labelled: bool = True) -> Loss:
        """The total loss and weight of these examples, with any outputs and targets in their order."""
        self.begin()
        order, first = longest_first(examples.sizes[span]), span.start or 0
        sizes, start = examples.sizes[span][order], 0
        total = weight = 0.0
        outputs, targets = _Rows("outputs", len(order)), _Rows("targets", len(order))
        forward = self.network.evaluate if labelled else self.network.predict
        while start < len(order):
            piece = self.cutter.first(sizes[start:], self.budget.positions)
            rows = order[start : start + piece.examples]
            if loss := self.attempt(
                piece, partial(forward, examples.dataset, first + rows), time.monotonic()
            ):
                self.budget.succeed()
                total, weight, start = total + float(loss.sum), weight + float(loss.weight), start + len(rows)
                outputs.put(rows, loss.outputs)
                targets.put(rows, loss.targets)
        return Loss(torch.tensor(total, dtype=torch.float64), weight, outputs.values, targets.values)


class _Rows:
    def __init__(self, name: str, count: int) -> None:
        self._name, self._count = name, count
        self.values: Tensor | None = None

    def put(self, rows: Indices, part: Tensor | None) -> None:
        if part is None:
            return
        if self.values is None:
            dtype = torch.float32 if part.dtype in (torch.bfloat16, torch.float16) else part.dtype
            self.values = torch.empty(self._count, *part.shape[1:], dtype=dtype)
        if part.shape != (len(rows), *self.values.shape[1:]):
            raise InputError(f"a Loss's {self._name} must have one row for each example, all of one shape")
        self.values[torch.from_numpy(rows)] = part.to(self.values.dtype)
