"""A pass runs examples in micro-batches, and redoes them in smaller ones after an OOM."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from hpsearch.config.study import StudyConfig
from hpsearch.memory.oom import classify
from hpsearch.protocol.events import Contingency, Recovered, Stage, Subject
from hpsearch.protocol.jobs import Coupling, MemoryFindings
from hpsearch.protocol.reporter import Reporter
from hpsearch.tasks.task import Indices, Loss
from hpsearch.training.feeding.batches import Forecast, Selection
from hpsearch.training.feeding.examples import Examples
from hpsearch.training.step.learner import Learner
from hpsearch.training.step.microbatch import (
    Batching,
    Budget,
    MicroBatchShape,
    longest_first,
)
from hpsearch.training.step.network import Network

Model = TypeVar("Model", bound=Network)
Accumulate = Callable[[Examples, Indices, Indices, Forecast, int], list[MicroBatchShape]]
# The budget shrinks once CUDA's allocator flushes its cache in this many steps in a row.
_THRASHING_STEPS = 3


def why_whole(coupling: Coupling, study: StudyConfig) -> str:
    if study.split_steps == "never":
        return 'it is not split, since split_steps is "never"'
    return f"it is not split, since that would change the answer through {coupling.cause or coupling.draws}"


def at_its_leanest(stage: Stage, subject: Subject, known: MemoryFindings, study: StudyConfig) -> Contingency:
    """Return the contingency for work that cannot be cut any smaller."""
    detail = why_whole(known.coupling or Coupling(), study) if subject == "batch" else ""
    return Contingency(stage=stage, subject=subject, detail=detail)


class Pass(Generic[Model]):
    """A pass runs one stage's micro-batches, and tells the worker what to try should the process die."""

    stage: Literal["training", "validating"]

    def __init__(
        self,
        network: Model,
        examples: Examples,
        batching: Batching,
        reporter: Reporter,
        known: MemoryFindings,
    ) -> None:
        self.network, self.examples, self.reporter = network, examples, reporter
        self.task, self.runtime, self.batcher = network.task, network.runtime, batching.batcher
        self.budget = Budget(batching.start, batching.top, known.regrow_after)
        self._known = known
        self._largest = self._loaders = 0  # The worker was last told of these.

    def begin(self) -> None:
        self._largest = 0

    def attempt(
        self, shape: MicroBatchShape, compute: Callable[[], Loss], following: Forecast, began: float
    ) -> Loss | None:
        """Return the result of `compute`. If it runs out of memory, shrink the budget and return None."""
        if shape.positions > self._largest or self.network.batches.loaders != self._loaders:
            self._largest, self._loaders = shape.positions, self.network.batches.loaders
            self._announce(shape)
        self.network.foresee(self.stage, following)
        smaller = self.batcher.below(shape)
        try:
            self.reporter.tick()
            if shape.lean:
                self.runtime.page()
            self.runtime.expect(large=shape.lean or shape.positions > self.batcher.fastest)
            return compute()
        except Exception as error:
            if smaller is None or classify(error) not in self.runtime.ooms:
                self._announce(shape)
                raise
        # Only here, outside the handler, has the traceback let go of the failed attempt's tensors.
        self.network.abandon_step()
        self.runtime.release()
        self.budget.shrink(smaller)
        self.begin()
        leaner = "with paging" if self.runtime.pager else "in a leaner way"
        answer = f"redone {'in smaller pieces' if shape.examples > 1 and not self.batcher.whole else leaner}"
        story = f"Out of memory {self.stage} on {shape}; {answer}."
        self.reporter.send(Recovered(story=story, seconds=time.monotonic() - began))
        return None

    def _announce(self, shape: MicroBatchShape) -> None:
        contingency = self._contingency(shape)
        if loaders := self.network.batches.loaders:  # Loaders take memory too.
            fewer = (contingency.fallback or self._known).model_copy(update={"most_loaders": loaders // 2})
            contingency = Contingency(stage=self.stage, fallback=fewer)
        self.reporter.send(contingency)

    def _contingency(self, shape: MicroBatchShape) -> Contingency:
        if (smaller := self.batcher.below(shape)) is None:
            subject: Subject = (
                "batch" if self.batcher.whole else "example" if self.stage == "training" else "validation"
            )
            return at_its_leanest(self.stage, subject, self._known, self.network.task.study)
        key = "train" if self.stage == "training" else "validation"
        changes = {key: smaller, "regrow_after": 4 * self.budget.regrow_after}
        return Contingency(stage=self.stage, fallback=self._known.model_copy(update=changes))


class TrainingPass(Pass[Learner]):
    stage = "training"

    def __init__(self, *arguments: Any, recomputes: bool = False) -> None:
        super().__init__(*arguments)
        self._recomputes = recomputes
        self._retries = self._strained_steps = 0

    def gradient(
        self,
        examples: Examples,
        indices: Indices,
        seeds: Indices,
        later_steps: Forecast,
        accumulate: Accumulate | None = None,
    ) -> list[MicroBatchShape]:
        """Leave the whole step's clipped gradient in the model. Return the shapes of its micro-batches."""
        while True:
            shapes = (accumulate or self.accumulate)(examples, indices, seeds, later_steps, len(indices))
            if self.network.finish_gradient(len(indices)):
                return shapes
            self.network.abandon_step()

    def accumulate(
        self, examples: Examples, indices: Indices, seeds: Indices, later_steps: Forecast, of: int
    ) -> list[MicroBatchShape]:
        """Leave these examples' sums in the learner. They are all or part of a step `of` so many."""
        self.examples, order = examples, longest_first(examples.sizes[indices])
        while not (shapes := self._try(indices[order], seeds[order], later_steps, of)):
            pass
        self.budget.succeed()
        self._ease_thrashing(max(shapes, key=lambda shape: shape.positions))
        return shapes

    def _try(
        self, indices: Indices, seeds: Indices, later_steps: Forecast, of: int
    ) -> list[MicroBatchShape] | None:
        def following(start: int) -> Iterator[Selection]:
            for step, step_seeds in itertools.chain([(indices[start:], seeds[start:])], later_steps()):
                order = longest_first(self.examples.sizes[step])
                for part in self.batcher.parts(self.examples.sizes[step[order]], self.budget.positions):
                    yield step[order[part]], step_seeds[order[part]]

        sizes, began = self.examples.sizes[indices], time.monotonic()
        shapes, start = [], 0
        self.network.logged.clear()
        while start < len(indices):
            shape = self.batcher.first(sizes[start:], self.budget.positions)
            part = slice(start, start + shape.examples)
            compute = partial(
                self.network.accumulate,
                self.examples.dataset,
                indices[part],
                seeds[part],
                of,
                shape.lean,
                recomputes=shape.lean and self._recomputes,
            )
            if not self.attempt(shape, compute, partial(following, part.stop), began):
                return None
            shapes.append(shape)
            start = part.stop
        return shapes

    def is_cut_for_memory(self, indices: Indices, shapes: list[MicroBatchShape]) -> bool:
        sizes = np.sort(self.examples.sizes[indices])[::-1]
        usual = replace(self.batcher, whole=True).parts(sizes, 0)
        return [shape.examples for shape in shapes] != [part.stop - part.start for part in usual]

    def _ease_thrashing(self, largest: MicroBatchShape) -> None:
        retries = self.runtime.allocation_retries()
        self._strained_steps = self._strained_steps + 1 if retries > self._retries else 0
        self._retries = retries
        if self._strained_steps >= _THRASHING_STEPS and largest.examples > 1 and not self.batcher.whole:
            self._strained_steps = 0
            self.budget.shrink(max(largest.positions * 3 // 4, largest.longest))


class EvaluationPass(Pass[Network]):
    stage = "validating"
    has_cut_a_batch = False  # The pass took fewer examples at once than `batch_size`, though more were left.

    @property
    def dataset(self) -> Any:
        return self.examples.dataset

    def alone(self, indices: Indices) -> Loss:
        return self.network.evaluate(self.dataset, indices, lean=True)

    def run(self, span: slice = slice(None), *, labelled: bool = True) -> Iterator[tuple[Indices, Loss]]:
        """Yield each micro-batch's rows within the span, with its result."""
        return self.over(longest_first(self.examples.sizes[span]), span.start or 0, labelled=labelled)

    def over(
        self, order: Indices, first: int = 0, *, labelled: bool = True
    ) -> Iterator[tuple[Indices, Loss]]:
        """Run these rows, which are counted from `first` and have the longest in front."""
        self.begin()
        sizes, start = self.examples.sizes[first:][order], 0
        forward = self.network.evaluate if labelled else self.network.predict

        def following(start: int) -> Iterator[Selection]:
            for part in self.batcher.parts(sizes, self.budget.positions, start):
                yield first + order[part], first + order[part]

        while start < len(order):
            shape = self.batcher.first(sizes[start:], self.budget.positions)
            rows = order[start : start + shape.examples]
            compute = partial(forward, self.examples.dataset, first + rows, shape.lean)
            if loss := self.attempt(shape, compute, partial(following, start + len(rows)), time.monotonic()):
                self.budget.succeed()
                start += len(rows)
                self.has_cut_a_batch |= start < len(order) and len(rows) < self.batcher.batch_size
                yield rows, loss
            del loss  # Its outputs would otherwise stay in memory through the next micro-batch.
