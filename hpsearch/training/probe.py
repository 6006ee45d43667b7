"""Finding the micro-batch budget before training, on a model that is then thrown away."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from hpsearch.memory.oom import classify
from hpsearch.protocol.events import Probed, Risk
from hpsearch.protocol.jobs import Knowledge
from hpsearch.tasks.task import Indices, Task
from hpsearch.training import modules
from hpsearch.training.learner import Learner
from hpsearch.training.microbatch import Budget, Cutter, Piece, WorstCases
from hpsearch.training.passes import EvaluationPass, TrainingPass
from hpsearch.training.setup import Setup
from hpsearch.util.units import count, format_size

HEADROOM = 0.15  # of the limit, kept for fragmentation and for caches that grow


@dataclass(frozen=True)
class Plan:
    """What the probe found."""

    cutter: Cutter
    known: Knowledge
    top: int  # the budget may grow to this
    largest: Piece  # the worst micro-batch within the budget
    differences: list[str]  # what would change if a step were split

    def passes(self, setup: Setup, learner: Learner) -> tuple[TrainingPass, EvaluationPass]:
        def budget(start: int | None) -> Budget:
            fits = self.known.fits
            return Budget(fits if start is None else min(start, fits), self.top, self.known.regrow_after)

        evaluation = EvaluationPass.cutter_for(learner, setup.job.config.max_micro_batch)
        evaluation = replace(evaluation, fastest=self.cutter.fastest)
        return (
            TrainingPass(learner, setup.reporter, self.cutter, budget(self.known.train), self.known),
            EvaluationPass(learner, setup.reporter, evaluation, budget(self.known.validation), self.known),
        )


def probe(setup: Setup) -> Plan:
    plan, least, peak = _Probe(setup).run()
    setup.runtime.release()
    # Speed is sought only where a rung is left, and where memory is known to follow the positions.
    roomy = plan.known.train is None and plan.known.fits >= setup.train.sizes.max()
    part = setup.runtime.settle(peak, least, may_split=roomy and plan.cutter.packed and not plan.differences)
    setup.runtime.take_peak()
    if part == 1:
        return plan
    return replace(plan, cutter=replace(plan.cutter, fastest=int(part * plan.known.fits)))


class _Probe:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.runtime, self.reporter = setup, setup.runtime, setup.reporter
        self.known = setup.job.knowledge
        self.learner = setup.learner()
        self.least = self.peak = 0  # bytes, for a step on the shortest example and on the worst that fits
        self.differences = ["batch norm's statistics"] if modules.batch_norms(self.learner.model) else []
        cutter = EvaluationPass.cutter_for(self.learner, setup.job.config.max_micro_batch)
        self.cutter = replace(cutter, can_recompute=bool(self.learner.recomputable))
        if self.differences:  # such steps run whole when they fit, whatever the padding
            self.cutter = replace(self.cutter, padding_slack=math.inf)
        self.cases = WorstCases(setup.train.sizes, setup.schedule.batch_size, self.cutter)
        self.has_state = False

    def run(self) -> tuple[Plan, int, int]:
        budget = largest_fitting(self.cases.budgets(), self._fits, self.known.fits, self.known.fails)
        self.runtime.enforce()
        self._learn(fits=budget)
        self.reporter.send(Risk(stage="probing"))
        if budget < self.setup.train.sizes[self.cases.longest]:
            self._learn(attempts=self.known.attempts + 1)
            self._step(np.array([self.cases.longest]), 1, recompute=True)
        self.learner.abandon_step()
        self.learner.evaluate(
            self.setup.validation.dataset, self.setup.validation.sizes.argmax(0, keepdims=True)
        )

        squeezed = self.runtime.squeezed()
        story = self._story()
        self._learn(attempts=0)
        self.reporter.send(Probed(knowledge=self.known, squeezed=squeezed, story=story))
        top = self.cases.ceiling if squeezed else budget
        return Plan(self.cutter, self.known, top, self._largest(), self.differences), self.least, self.peak

    def _fits(self, budget: int) -> bool:
        self._learn(attempts=self.known.attempts + 1)
        failed = {"fails": budget, "fits": self.known.fits if self.known.fits < budget else 0}
        self.reporter.send(Risk(stage="probing", fallback=self.known.model_copy(update=failed)))
        try:
            self._step(self.cases.within(budget), 1 - HEADROOM, recompute=False)
            fits = True
        except Exception as error:
            if classify(error) not in self.runtime.ooms:
                raise
            fits = False
        self.runtime.release()
        self._learn(**{"fits": max(budget, self.known.fits)} if fits else failed)
        return fits

    def _learn(self, **news: int) -> None:
        self.known = self.known.model_copy(update=news)

    def _step(self, indices: Indices, part: float, recompute: bool) -> None:
        """A whole step in this part of the limit, with gradients and optimizer state already in place."""
        self.runtime.enforce(part)
        if not self.has_state:
            self.learner.optimizer.state.clear()  # an OOM may have left half of it
            with self.runtime.first_use():
                self._backward_and_update(np.array([self.cases.shortest]), recompute)
            self._look_for_randomness()
            self.has_state, self.least = True, self.runtime.take_peak()
        self.runtime.take_peak()
        self._backward_and_update(indices, recompute)
        self.peak = max(self.peak, self.runtime.checked_peak())

    def _backward_and_update(self, indices: Indices, recompute: bool) -> None:
        learner = self.learner
        learner.accumulate(
            self.setup.train.dataset, indices, np.arange(len(indices)), len(indices), recompute
        )
        torch.nn.utils.clip_grad_norm_(learner.model.parameters(), 1.0)
        learner.model.zero_grad(set_to_none=False)  # the same allocations, and no harm from a wild gradient
        learner.optimizer.step()

    def _look_for_randomness(self) -> None:
        """Draws made for a whole micro-batch, in the step just taken or in collating one."""
        task = self.setup.task
        if self.runtime.drew_randomness():
            self.differences.append("random draws such as dropout masks")
        if type(task).batch is Task.batch:
            example = self.setup.train.dataset[self.cases.shortest]
            self.runtime.seed(0)
            task.collate([example])
            if self.runtime.drew_randomness():
                self.differences.append("the random draws in collate")

    def _largest(self) -> Piece:
        worst = self.cases.within(self.known.fits)
        return Piece(len(worst), self.known.fits, int(self.setup.train.sizes[worst].max(initial=0)))

    def _story(self) -> str:
        sizes, budget = self.setup.train.sizes, self.known.fits
        longest = int(sizes[self.cases.longest])
        limit = f"{format_size(self.runtime.limit)} ({count(self.known.attempts, 'attempt')})"
        if budget < longest:
            how = "alone, with recomputation" if self.cutter.can_recompute else "alone, with no headroom"
            return f"Probe: the longest example fits in {limit} only {how}."
        if budget == self.cases.ceiling:
            return f"Probe: the worst micro-batch, {self._largest()}, fits in {limit}."
        held = count(budget // longest, "example")
        if longest > 1:
            held = f"{budget:,} positions, or {held} of the longest"
        return f"Probe: the worst batch does not fit in {limit}; a micro-batch can hold {held}."


def largest_fitting(
    sizes: Sequence[int], fits: Callable[[int], bool], known_fit: int = 0, known_fail: int | None = None
) -> int:
    """The largest of the ascending `sizes` that fits, or 0 if none does.

    The largest is tried first, so it takes one attempt when everything fits. Bounds known from
    elsewhere narrow the search, but the answer has always been tried here.
    """
    failed = sum(known_fail is None or size < known_fail for size in sizes)
    believed = sum(size <= known_fit for size in sizes[:failed]) - 1
    proven, retreat = -1, 1
    while failed - proven > 1:
        if believed >= failed:  # a size at the very edge fits one time and not the next: look just below
            believed, retreat = failed - retreat, 2 * retreat
        low = max(proven, believed)
        index = failed - 1 if failed in (len(sizes), low + 1) else (low + failed) // 2
        if fits(sizes[index]):
            proven = index
        else:
            failed = index
    return sizes[proven] if proven >= 0 else 0
