"""Finding how a trial fits, before training, on a model that is then thrown away."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from hpsearch.memory.oom import classify
from hpsearch.protocol.events import Measured, Probed, Risk, Subject
from hpsearch.protocol.jobs import Coupling, Knowledge
from hpsearch.tasks.task import Indices
from hpsearch.training import coupling, modules, tensors
from hpsearch.training.learner import Learner, Saving
from hpsearch.training.microbatch import Budget, Cutter, Piece, WorstCases, largest_fitting, longest_first
from hpsearch.training.passes import (
    EvaluationPass,
    TrainingPass,
    at_its_leanest,
    cutter_for,
    enlarged,
    may_split,
    why_whole,
)
from hpsearch.training.runtime import attempt
from hpsearch.training.setup import Setup
from hpsearch.training.spill import NoRoomToSpill
from hpsearch.util.units import count, format_size

HEADROOM = 0.15  # of the limit, kept for fragmentation and for caches that grow
_OF_16_BITS = re.compile(r".*(autocast|Half|[Ff]loat16).*")  # the line of an error that says so
_SAVINGS = {
    Saving.NOTHING: "no headroom",
    Saving.RECOMPUTE: "recomputation",
    Saving.SPILL: "its activations spilled",
    Saving.RECOMPUTE | Saving.SPILL: "recomputation and its activations spilled",
}


class MustStayWhole(Exception):
    """The study's own bound on a micro-batch would split steps that may not be split."""


@dataclass(frozen=True)
class Plan:
    """What the probe found."""

    cutter: Cutter
    known: Knowledge
    coupling: Coupling
    saving: Saving
    top: int  # the budget may grow to this
    largest: Piece  # the worst micro-batch within the budget
    spare: float  # how many times its step would fit in half of the memory

    def learner(self, setup: Setup) -> Learner:
        learner = setup.learner(self.coupling)
        learner.saving = self.saving
        if self.known.spills_optimizer:
            learner.spill_optimizer()
        return learner

    def passes(self, setup: Setup, learner: Learner) -> tuple[TrainingPass, EvaluationPass]:
        def budget(start: int | None) -> Budget:
            fits = self.known.fits
            return Budget(fits if start is None else min(start, fits), self.top, self.known.regrow_after)

        cutter = cutter_for(learner, setup.validation, setup.params, self.coupling.in_validation, self.known)
        cutter = replace(cutter, fastest=self.cutter.fastest)
        validation = budget(self.known.validation)
        if self.cutter.whole and self.known.validation is None:  # training's budget says little of it
            validation.positions = validation.top = max(self.top, self.largest.positions)
        elif self.known.validation is None and not self.coupling.validation_draws:
            cutter, larger = enlarged(learner, setup.validation, cutter, validation.positions, self.spare)
            validation.positions, validation.top = larger, max(larger, self.top)
        return (
            TrainingPass(learner, setup.reporter, self.cutter, budget(self.known.train), self.known),
            EvaluationPass(learner, setup.reporter, cutter, validation, self.known),
        )


def probe(setup: Setup) -> Plan:
    plan, least, peak = _in_a_precision_that_works(setup)
    setup.runtime.release()
    # Speed is sought only where a rung is left, and where memory is known to follow the positions.
    roomy = plan.known.train is None and plan.known.fits >= setup.train.sizes.max()
    same_anyhow = not (plan.coupling.in_training or plan.coupling.draws)
    part = setup.runtime.settle(peak, least, may_split=roomy and plan.cutter.packed and same_anyhow)
    setup.runtime.take_peak()
    if part == 1:
        return plan
    return replace(plan, cutter=replace(plan.cutter, fastest=int(part * plan.known.fits)))


def _in_a_precision_that_works(setup: Setup) -> tuple[Plan, int, int]:
    try:
        return _Probe(setup).run()
    except Exception as error:
        chosen = setup.job.config.precision == "auto" and setup.precision != "fp32"
        if not chosen or classify(error) or not (complaint := _OF_16_BITS.search(str(error))):
            raise
        text = f"Training in fp32, since the task fails in {setup.precision}: {complaint[0].rstrip('.')}."
    setup.runtime.release()
    setup.use_precision("fp32")
    found = _Probe(setup).run()
    setup.reporter.note(text, warning=True)
    return found


class _Probe:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.runtime, self.reporter = setup, setup.runtime, setup.reporter
        self.known = setup.job.knowledge
        self.learner = setup.learner(self.known.coupling or Coupling(moving=[]))
        self.least = self.peak = 0  # bytes, for a step on the shortest example and on the worst that fits
        self.peaks: list[tuple[int, int]] = []  # by budget, ascending
        self.has_state = False
        self.shortest_failures = 0  # after two, no budget is worth an attempt
        self.coupling = self.known.coupling or coupling.measure(setup, self.learner)
        self.learner.expect(self.coupling)
        self.reporter.send(Measured(coupling=self.coupling))
        self._learn(coupling=self.coupling, splits_coupled=self.known.splits_coupled or self._is_bounded())
        self.cutter = cutter_for(
            self.learner, setup.train, setup.params, self.coupling.in_training, self.known
        )
        self.cases = WorstCases(setup.train.sizes, setup.schedule.batch_size, self.cutter)

    def run(self) -> tuple[Plan, int, int]:
        while True:
            budget = largest_fitting(self.cases.budgets(), self._fits, self.known.fits, self.known.fails)
            self._learn(fits=budget)
            is_enough = budget >= self.cases.positions(self.cases.uncuttable)
            if is_enough or self._fits_lean():
                break
        self.runtime.enforce()
        if is_enough:
            self._learn(spills_activations=True)  # what a later OOM will do
        self.learner.abandon_step()
        tensors.require_storable(self.learner.state())
        self._validate_the_longest()

        squeezed, largest = self.runtime.squeezed(), self._largest()
        story = self._story(is_enough)
        roomy = budget == self.cases.ceiling and not self.known.spills_optimizer
        self._learn(attempts=0)
        self.reporter.send(Probed(knowledge=self.known, squeezed=squeezed, roomy=roomy, story=story))
        spare = min(self.runtime.limit, self.runtime.room()) / 2 / max(self.peak, 1) if roomy else 0
        top = self.cases.ceiling if squeezed else budget
        plan = Plan(self.cutter, self.known, self.coupling, self.learner.saving, top, largest, spare)
        return plan, self.least, self.peak

    def _is_bounded(self) -> bool:
        """Whether `max_micro_batch` splits coupled steps."""
        study = self.setup.job.config
        if not self.coupling.cause or (study.max_micro_batch or np.inf) >= self.setup.schedule.batch_size:
            return False
        if not may_split(self.coupling, study):
            bound = f"max_micro_batch ({study.max_micro_batch}) is below its batch size"
            raise MustStayWhole(f"{bound}; {why_whole(self.coupling, study)}")
        return True

    def _fits(self, budget: int) -> bool:
        failed = {"fails": budget, "fits": self.known.fits if self.known.fits < budget else 0}
        fits = False
        if self.shortest_failures < 2 and not self._is_foreseen_to_fail(budget):
            self._learn(attempts=self.known.attempts + 1)
            self.reporter.send(Risk(stage="probing", fallback=self.known.model_copy(update=failed)))
            result = attempt(
                self.runtime, partial(self._step, self.cases.within(budget), 1 - HEADROOM, lean=False)
            )
            if isinstance(result, Exception):
                raise result
            fits = result is not None
            self.shortest_failures += not self.has_state
            self.peaks += [(budget, self.peak)] if fits else []
        self._learn(**{"fits": max(budget, self.known.fits)} if fits else failed)
        return fits

    def _is_foreseen_to_fail(self, budget: int) -> bool:
        """Memory grows at least in line with the positions. What decides on going lean is always tried."""
        if len(self.peaks) < 2 or self.peaks[-1][0] < self.cases.positions(self.cases.uncuttable):
            return False
        (smaller, less), (larger, more) = self.peaks[-2:]
        foreseen = more + (more - less) * (budget - larger) / (larger - smaller)
        return foreseen > (1 - HEADROOM) * self.runtime.limit

    def _fits_lean(self) -> bool:
        """Find how the worst that cannot be cut fits. False: start again, spilling the optimizer too."""
        subject: Subject = "batch" if self.cutter.whole else "example"
        if self.learner.declared_blocks and not self.known.spills_activations:
            self.reporter.send(at_its_leanest("probing", subject, self.known, self.learner))
            if self._fits_with(Saving.RECOMPUTE):
                return True
        self._learn(spills_activations=True, attempts=self.known.attempts + 1)
        self.reporter.send(risk := at_its_leanest("probing", subject, self.known, self.learner))
        self.learner.saving = Saving.SPILL
        try:
            self._step(self.cases.uncuttable, 1, lean=True, risk=risk)
            return True
        except Exception as error:
            cannot_spill = isinstance(error, NoRoomToSpill) or "saved tensor hooks" in str(error)
            if not cannot_spill and (risk.fallback is None or classify(error) not in self.runtime.ooms):
                raise
            self.runtime.lift()
            refusal = str(error)
        self._recover()
        self.reporter.send(risk)
        if cannot_spill and any(map(self._fits_with, (~Saving.NOTHING, Saving.RECOMPUTE, Saving.NOTHING))):
            return True
        if risk.fallback is None:
            raise torch.OutOfMemoryError(refusal)
        self.known, self.has_state = risk.fallback, False
        self.shortest_failures, self.peaks, self.peak = 0, [], 0
        return False

    def _fits_with(self, saving: Saving) -> bool:
        learner, self.learner.saving = self.learner, saving
        if Saving.RECOMPUTE in saving and not (learner.declared_blocks or modules.blocks(learner.model)):
            return False
        self._learn(attempts=self.known.attempts + 1)
        fits = isinstance(
            attempt(self.runtime, partial(self._step, self.cases.uncuttable, 1, lean=True)), int
        )
        self._recover()
        if not fits or Saving.RECOMPUTE not in saving:
            return fits
        examples = max(self.coupling.fewest, 2 if self.cutter.whole else 1)
        return (
            attempt(self.runtime, partial(coupling.recomputing_is_exact, learner, self.setup.train, examples))
            is True
        )

    def _recover(self) -> None:
        self.learner.abandon_step()
        self.runtime.release()

    def _learn(self, **news: Any) -> None:
        self.known = self.known.model_copy(update=news)

    def _step(self, indices: Indices, part: float, lean: bool, risk: Risk | None = None) -> int:
        """The peak of a step in this part of the limit, with gradients and optimizer state in place."""
        if not self.has_state:
            self.learner.abandon_step()
            self.learner.renew_optimizer(self.setup.params)  # an OOM may have left half of its state
            if self.known.spills_optimizer:
                self.learner.spill_optimizer()
        self.runtime.enforce(part)
        if not self.has_state:
            with self.runtime.first_use():
                self._backward_and_update(np.full(self.coupling.fewest, self.cases.shortest), lean, risk)
            self.has_state, self.least = True, self.runtime.take_peak()
        if self.cutter.whole:  # no earlier micro-batch leaves a gradient
            self.learner.abandon_step()
        self.runtime.take_peak()
        self._backward_and_update(indices, lean, risk)
        self.peak = max(self.peak, self.runtime.checked_peak())
        return self.peak

    def _backward_and_update(self, indices: Indices, lean: bool, risk: Risk | None) -> None:
        learner = self.learner
        learner.accumulate(self.setup.train.dataset, indices, np.arange(len(indices)), len(indices), lean)
        learner.clip()
        learner.model.zero_grad(set_to_none=False)  # the same allocations, and no harm from a wild gradient
        if risk:
            self.reporter.send(Risk(stage="probing", subject="optimizer", fallback=risk.fallback))
        learner.step_optimizer()
        if risk:
            self.reporter.send(risk)

    def _validate_the_longest(self) -> None:
        validation = self.setup.validation
        cutter = cutter_for(
            self.learner, validation, self.setup.params, self.coupling.in_validation, self.known
        )
        indices = longest_first(validation.sizes)[: cutter.most_examples if cutter.whole else 1]
        self.reporter.send(
            at_its_leanest("probing", "batch" if cutter.whole else "validation", self.known, self.learner)
        )
        self.learner.evaluate(validation.dataset, indices, lean=True)

    def _largest(self) -> Piece:
        worst = self.cases.top if self.cutter.whole else self.cases.within(self.known.fits)
        positions = self.cases.ceiling if self.cutter.whole else self.known.fits
        return Piece(len(worst), positions, int(self.setup.train.sizes[worst].max(initial=0)))

    def _story(self, is_enough: bool) -> str:
        budget, longest = self.known.fits, int(self.setup.train.sizes[self.cases.longest])
        limit = f"{format_size(self.runtime.limit)} ({count(self.known.attempts, 'attempt')})"
        state = " The optimizer's state is spilled." if self.known.spills_optimizer else ""
        if not is_enough:
            what = (
                "the worst batch fits whole" if self.cutter.whole else "the longest example fits only alone"
            )
            return f"Probe: {what} in {limit}, with {_SAVINGS[self.learner.saving]}.{state}"
        if budget == self.cases.ceiling:
            return f"Probe: the worst micro-batch, {self._largest()}, fits in {limit}.{state}"
        held = count(budget // longest, "example")
        if longest > 1:
            held = f"{budget:,} positions, or {held} of the longest"
        return f"Probe: the worst batch does not fit in {limit}; a micro-batch can hold {held}.{state}"
