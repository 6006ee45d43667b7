"""Passes over examples in micro-batches, redone in smaller ones after an OOM."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

from hpsearch.memory.oom import classify
from hpsearch.messages import Knowledge, Recovered, Risk
from hpsearch.tasks.task import Indices, Loss
from hpsearch.trial.batching import Budget, Cutter, Piece, longest_first
from hpsearch.trial.learner import Learner
from hpsearch.trial.setup import Examples, Setup

_THRASHING_STEPS = 3  # steps in a row in which CUDA's allocator had to flush its cache


class Pass:
    """Runs micro-batches for one stage, and tells the worker what to try should the process die."""

    stage: Literal["training", "validating"]

    def __init__(
        self, setup: Setup, learner: Learner, cutter: Cutter, budget: Budget, known: Knowledge
    ) -> None:
        self.learner, self.cutter, self.budget = learner, cutter, budget
        self.link, self.runtime = setup.link, setup.runtime
        self._known = known
        self._largest = 0

    def begin(self) -> None:
        self._largest = 0

    def attempt(self, piece: Piece, work: Callable[[], Loss], began: float) -> Loss | None:
        """None if `work` ran out of memory, and the budget is now smaller."""
        if piece.positions > self._largest:
            self._largest = piece.positions
            self._announce(piece)
        smaller = self.cutter.below(piece)
        try:
            self.link.tick()
            return work()
        except Exception as error:
            if smaller is None or classify(error) is not self.runtime.oom:
                self._announce(piece)
                raise
        # Only here, outside the handler, has the traceback let go of the failed attempt's tensors.
        self.learner.abandon_step()
        self.runtime.release()
        self.budget.shrink(smaller)
        self.begin()
        answer = "recomputing its activations" if piece.examples == 1 else "redone in smaller pieces"
        story = f"Out of memory {self.stage} on {piece}; {answer}."
        self.link.send(Recovered(story=story, seconds=time.monotonic() - began))
        return None

    def _announce(self, piece: Piece) -> None:
        smaller = self.cutter.below(piece)
        key = "train" if self.stage == "training" else "validation"
        changes = {key: smaller, "patience": 4 * self.budget.patience}
        self.link.send(
            Risk(
                stage=self.stage, fallback=None if smaller is None else self._known.model_copy(update=changes)
            )
        )


class TrainingPass(Pass):
    stage = "training"
    _retries = _strained_steps = 0

    def gradient(self, examples: Examples, indices: Indices, seeds: Indices) -> list[Piece]:
        """Leave the whole step's clipped gradient in the model. Returns the micro-batches that it took."""
        order = longest_first(examples.sizes[indices])
        while True:
            pieces = self._accumulate(examples, indices[order], seeds[order])
            if pieces and self.learner.finish_gradient(len(indices)):
                break
            self.learner.abandon_step()
        self.budget.succeed()
        self._ease_thrashing(max(pieces, key=lambda piece: piece.positions))
        return pieces

    def _accumulate(self, examples: Examples, indices: Indices, seeds: Indices) -> list[Piece] | None:
        sizes, began = examples.sizes[indices], time.monotonic()
        pieces, start = [], 0
        while start < len(indices):
            piece = self.cutter.first(sizes[start:], self.budget.positions)
            part = slice(start, start + piece.examples)
            work = partial(
                self.learner.accumulate,
                examples.dataset,
                indices[part],
                seeds[part],
                len(indices),
                piece.recompute,
            )
            if not self.attempt(piece, work, began):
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


class EvaluationPass(Pass):
    stage = "validating"

    def losses(self, examples: Examples, order: Indices) -> Iterator[tuple[Loss, Piece]]:
        """The loss of each micro-batch of the examples in `order`, which is longest first."""
        self.begin()
        sizes, start = examples.sizes[order], 0
        while start < len(order):
            piece = self.cutter.first(sizes[start:], self.budget.positions)
            work = partial(self.learner.evaluate, examples.dataset, order[start : start + piece.examples])
            if loss := self.attempt(piece, work, time.monotonic()):
                self.budget.succeed()
                start += piece.examples
                yield loss, piece
