"""Passes over examples in micro-batches, redone in smaller ones after an OOM."""

import itertools
import math
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from hpsearch.config.study import StudyConfig
from hpsearch.memory.oom import classify
from hpsearch.protocol.events import Recovered, Risk, Stage, Subject
from hpsearch.protocol.jobs import Coupling, Knowledge
from hpsearch.tasks.task import Indices, Loss, Task
from hpsearch.training.batches import Forecast, Selection
from hpsearch.training.examples import Examples, largest_shape
from hpsearch.training.learner import Learner
from hpsearch.training.microbatch import MOST_EXAMPLES, Budget, Cutter, Piece, longest_first
from hpsearch.training.network import Network
from hpsearch.training.reporter import Reporter

Model = TypeVar("Model", bound=Network)
_THRASHING_STEPS = 3  # steps in a row in which CUDA's allocator had to flush its cache
_MOST_ENLARGED = 16
_FEWEST_PIECES = 4  # of a set that is fetched example by example, for loaders to share


def why_whole(coupling: Coupling, study: StudyConfig) -> str:
    if study.split_steps == "never":
        return 'it is not split, since split_steps is "never"'
    return f"it is not split, since that would change the answer through {coupling.cause or coupling.draws}"


def at_its_leanest(stage: Stage, subject: Subject, known: Knowledge, study: StudyConfig) -> Risk:
    """The risk of what cannot be cut any smaller."""
    detail = why_whole(known.coupling or Coupling(), study) if subject == "batch" else ""
    return Risk(stage=stage, subject=subject, detail=detail)


class Pass(Generic[Model]):
    """Runs micro-batches for one stage, and tells the worker what to try should the process die."""

    stage: Literal["training", "validating"]

    def __init__(
        self, network: Model, reporter: Reporter, cutter: Cutter, budget: Budget, known: Knowledge
    ) -> None:
        self.network, self.reporter, self.cutter, self.budget = network, reporter, cutter, budget
        self.runtime = network.runtime
        self._known = known
        self._largest = self._loaders = 0  # as last announced

    def begin(self) -> None:
        self._largest = 0

    def attempt(
        self, piece: Piece, compute: Callable[[], Loss], following: Forecast, began: float
    ) -> Loss | None:
        """None if `compute` ran out of memory, and the budget is now smaller."""
        if piece.positions > self._largest or self.network.batches.loaders != self._loaders:
            self._largest, self._loaders = piece.positions, self.network.batches.loaders
            self._announce(piece)
        self.network.foresee(self.stage, following)
        smaller = self.cutter.below(piece)
        try:
            self.reporter.tick()
            if piece.lean:
                self.runtime.page()
            self.runtime.expect(large=piece.lean or piece.positions > self.cutter.fastest)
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
        leaner = "with paging" if self.runtime.pager else "in a leaner way"
        answer = f"redone {'in smaller pieces' if piece.examples > 1 and not self.cutter.whole else leaner}"
        story = f"Out of memory {self.stage} on {piece}; {answer}."
        self.reporter.send(Recovered(story=story, seconds=time.monotonic() - began))
        return None

    def _announce(self, piece: Piece) -> None:
        risk = self._risk(piece)
        if loaders := self.network.batches.loaders:  # they take memory too
            fewer = (risk.fallback or self._known).model_copy(update={"most_loaders": loaders // 2})
            risk = Risk(stage=self.stage, fallback=fewer)
        self.reporter.send(risk)

    def _risk(self, piece: Piece) -> Risk:
        if (smaller := self.cutter.below(piece)) is None:
            subject: Subject = (
                "batch" if self.cutter.whole else "example" if self.stage == "training" else "validation"
            )
            return at_its_leanest(self.stage, subject, self._known, self.network.task.study)
        key = "train" if self.stage == "training" else "validation"
        changes = {key: smaller, "regrow_after": 4 * self.budget.regrow_after}
        return Risk(stage=self.stage, fallback=self._known.model_copy(update=changes))


class TrainingPass(Pass[Learner]):
    stage = "training"
    _retries = _strained_steps = 0

    def gradient(
        self, examples: Examples, indices: Indices, seeds: Indices, later_steps: Forecast = lambda: iter(())
    ) -> list[Piece]:
        """Leave the whole step's clipped gradient in the model. Returns the micro-batches that it took."""
        order = longest_first(examples.sizes[indices])
        while True:
            pieces = self._accumulate(examples, indices[order], seeds[order], later_steps)
            if pieces and self.network.finish_gradient(len(indices)):
                break
            self.network.abandon_step()
        self.budget.succeed()
        self._ease_thrashing(max(pieces, key=lambda piece: piece.positions))
        return pieces

    def _accumulate(
        self, examples: Examples, indices: Indices, seeds: Indices, later_steps: Forecast
    ) -> list[Piece] | None:
        def following(start: int) -> Iterator[Selection]:
            for step, step_seeds in itertools.chain([(indices[start:], seeds[start:])], later_steps()):
                order = longest_first(examples.sizes[step])
                for part in self.cutter.parts(examples.sizes[step[order]], self.budget.positions):
                    yield step[order[part]], step_seeds[order[part]]

        sizes, began = examples.sizes[indices], time.monotonic()
        pieces, start = [], 0
        self.network.logged.clear()
        while start < len(indices):
            piece = self.cutter.first(sizes[start:], self.budget.positions)
            part = slice(start, start + piece.examples)
            compute = partial(
                self.network.accumulate,
                examples.dataset,
                indices[part],
                seeds[part],
                len(indices),
                piece.lean,
            )
            if not self.attempt(piece, compute, partial(following, part.stop), began):
                return None
            pieces.append(piece)
            start = part.stop
        return pieces

    def is_cut_for_memory(self, examples: Examples, indices: Indices, pieces: list[Piece]) -> bool:
        sizes = np.sort(examples.sizes[indices])[::-1]
        usual = replace(self.cutter, whole=True).parts(sizes, 0)
        return [piece.examples for piece in pieces] != [part.stop - part.start for part in usual]

    def _ease_thrashing(self, largest: Piece) -> None:
        retries = self.runtime.allocation_retries()
        self._strained_steps = self._strained_steps + 1 if retries > self._retries else 0
        self._retries = retries
        if self._strained_steps >= _THRASHING_STEPS and largest.examples > 1 and not self.cutter.whole:
            self._strained_steps = 0
            self.budget.shrink(max(largest.positions * 3 // 4, largest.longest))


class EvaluationPass(Pass[Network]):
    stage = "validating"
    has_cut_a_batch = False  # It took fewer examples at once than `batch_size`, though more were left.

    def run(
        self, examples: Examples, span: slice = slice(None), *, labelled: bool = True
    ) -> Iterator[tuple[Indices, Loss]]:
        """Each micro-batch's rows within the span, with its result."""
        self.begin()
        order, first = longest_first(examples.sizes[span]), span.start or 0
        sizes, start = examples.sizes[span][order], 0
        forward = self.network.evaluate if labelled else self.network.predict

        def following(start: int) -> Iterator[Selection]:
            for part in self.cutter.parts(sizes, self.budget.positions, start):
                yield first + order[part], first + order[part]

        while start < len(order):
            piece = self.cutter.first(sizes[start:], self.budget.positions)
            rows = order[start : start + piece.examples]
            compute = partial(forward, examples.dataset, first + rows, piece.lean)
            if loss := self.attempt(piece, compute, partial(following, start + len(rows)), time.monotonic()):
                self.budget.succeed()
                start += len(rows)
                self.has_cut_a_batch |= start < len(order) and len(rows) < self.cutter.batch_size
                yield rows, loss
            del loss  # or its outputs would stay through the next


def cutter_for(
    network: Network, examples: Examples, params: Mapping[str, Any], *, coupled: bool, draws: bool = False
) -> Cutter:
    """Coupled examples go in batches of `batch_size`. Those that only draw are cut alike in any memory."""
    task, study, slack = network.task, network.task.study, network.runtime.padding_slack
    most = min(study.max_micro_batch or MOST_EXAMPLES, MOST_EXAMPLES)
    batch = sys.maxsize if params["batch_size"] == "full" else params["batch_size"]
    whole = study.split_steps == "never" or (study.split_steps == "auto" and (coupled or draws))
    if coupled:
        return Cutter(task.packed, batch if whole else min(batch, most), math.inf, whole, batch_size=batch)
    if examples.guessed:
        # Not knowing what a position costs, we part with padding only once it doubles a typical step.
        slack = max(slack, int(min(batch, len(examples.sizes)) * np.median(examples.sizes)))
    return Cutter(task.packed, min(batch, most) if whole or examples.guessed else most, slack, whole)


def enlarged(
    network: Network, examples: Examples, cutter: Cutter, positions: int, affordable: float = math.inf
) -> tuple[Cutter, int]:
    """For a pass without gradients: `positions` times up to `affordable`, while that is faster.

    It depends on no timing, so the micro-batches are the same with any number of loaders.
    """
    task, sizes = network.task, examples.sizes
    times = min(affordable, _MOST_ENLARGED)
    if type(task).batch is Task.batch:
        times = min(times, sizes.sum(dtype=np.int64) / _FEWEST_PIECES / max(positions, 1))
    if times < 2 or cutter.whole or task.study.max_micro_batch or not positions:
        return cutter, positions
    sample = np.arange(len(sizes))[:: -(-len(sizes) // 8)]
    sample = sample[sizes[sample] <= np.median(sizes[sample])]
    sample = sample[longest_first(sizes[sample])]  # as a task always gets them
    with network.runtime.unlimited():
        numbers = math.prod(largest_shape(network.batches.make(examples.dataset, sample, sample)))
    times = min(times, network.runtime.large_input * sizes[sample].sum() / max(numbers * positions, 1))
    times = 2 ** int(math.log2(max(times, 1)))
    return replace(cutter, most_examples=min(cutter.most_examples * times, MOST_EXAMPLES)), positions * times
