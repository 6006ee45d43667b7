"""Finding how a trial fits, before training, on a model that is then thrown away."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hpsearch.memory.oom import classify
from hpsearch.protocol.events import Measured, Probed, Risk, Subject
from hpsearch.protocol.jobs import Coupling, Knowledge, Paging
from hpsearch.tasks.task import Indices
from hpsearch.training import coupling, tensors
from hpsearch.training.learner import Learner
from hpsearch.training.microbatch import Budget, Cutter, Piece, WorstCases, largest_fitting, longest_first
from hpsearch.training.passes import (
    EvaluationPass,
    TrainingPass,
    at_its_leanest,
    cutter_for,
    enlarged,
)
from hpsearch.training.runtime import attempt
from hpsearch.training.setup import Setup
from hpsearch.util.units import count, format_size

HEADROOM = 0.15  # of the limit, kept for fragmentation and for caches that grow
_NEARLY_FULL = 0.7
_OF_16_BITS = re.compile(r".*(autocast|Half|[Ff]loat16).*")  # the line of an error that says so


@dataclass(frozen=True)
class Plan:
    """What the probe found."""

    cutter: Cutter
    known: Knowledge
    coupling: Coupling
    recomputes: bool  # in a lean micro-batch
    top: int  # the budget may grow to this
    largest: Piece  # the worst micro-batch within the budget
    spare: float  # how many times its step would fit in half of the memory

    def learner(self, setup: Setup) -> Learner:
        learner = setup.learner(self.coupling)
        learner.recomputes = self.recomputes
        return learner

    def passes(self, setup: Setup, learner: Learner) -> tuple[TrainingPass, EvaluationPass]:
        def budget(start: int | None) -> Budget:
            fits = self.known.fits
            return Budget(fits if start is None else min(start, fits), self.top, self.known.regrow_after)

        cutter = cutter_for(learner, setup.validation, setup.params, coupled=self.coupling.in_validation)
        cutter = replace(cutter, fastest=self.cutter.fastest)
        validation = budget(self.known.validation)
        says_little = self.coupling.in_training or (self.cutter.whole and self.top < self.largest.positions)
        if says_little and self.known.validation is None:  # Training's budget is no guide then.
            validation.positions = validation.top = max(self.top, self.largest.positions)
        elif self.known.validation is None and not self.coupling.in_validation:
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
    same_anyhow = not (plan.coupling.in_training or plan.coupling.draws or plan.known.paging)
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
        self._learn(coupling=self.coupling)
        self.cutter = cutter_for(
            self.learner,
            setup.train,
            setup.params,
            coupled=self.coupling.in_training,
            draws=bool(self.coupling.draws),
        )
        self.cases = WorstCases(setup.train.sizes, setup.schedule.batch_size, self.cutter)

    def run(self) -> tuple[Plan, int, int]:
        if self.known.paging is None:
            self.runtime.ease()  # The measurement may have needed the pager.
        budget = self._find_budget()
        if not budget and not self.cutter.whole and self._is_mostly_state():
            self._learn(paging=Paging(), fails=None, failed_elsewhere=None)
            self.runtime.page(self.known.paging)
            self.shortest_failures, self.peaks = 0, []
            budget = self._find_budget()
        if not (is_enough := budget >= self.cases.positions(self.cases.uncuttable)):
            self._try_lean()
        self.runtime.enforce()
        self.learner.abandon_step()
        tensors.require_storable(self.learner.state())
        self._validate_the_longest()

        squeezed, largest = self.runtime.squeezed(), self._largest()
        story = self._story(is_enough)
        roomy = budget == self.cases.ceiling and not self.runtime.paged().most
        self._learn(attempts=0)
        self.reporter.send(Probed(knowledge=self.known, squeezed=squeezed, roomy=roomy, story=story))
        spare = min(self.runtime.limit, self.runtime.room()) / 2 / max(self.peak, 1) if roomy else 0
        top = self.cases.ceiling if squeezed else budget
        plan = Plan(self.cutter, self.known, self.coupling, self.learner.recomputes, top, largest, spare)
        return plan, self.least, self.peak

    def _find_budget(self) -> int:
        budgets = [self.cases.ceiling] if self.cutter.whole and self.known.paging else self.cases.budgets()
        bounds = filter(None, [self.known.fails, inherited := self.known.failed_elsewhere])
        self._learn(fits=largest_fitting(budgets, self._fits, self.known.fits, min(bounds, default=None)))
        if inherited and self.peak < _NEARLY_FULL * self.runtime.limit:  # That trial was larger after all.
            self._learn(failed_elsewhere=None)
            return self.known.fits if self.known.fits == self.cases.ceiling else self._find_budget()
        return self.known.fits

    def _is_mostly_state(self) -> bool:
        """Then it is paged whatever the micro-batch, and a large one brings it in least often."""
        if not (pager := self.runtime.pager) or self.known.paging:
            return False
        self._lean_step(np.full(self.coupling.fewest, self.cases.shortest), "example")
        return pager.size() > self.runtime.limit / 2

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
        if (
            len(self.peaks) < 2
            or self.known.paging
            or self.peaks[-1][0] < self.cases.positions(self.cases.uncuttable)
        ):
            return False
        (smaller, less), (larger, more) = self.peaks[-2:]
        foreseen = more + (more - less) * (budget - larger) / (larger - smaller)
        return foreseen > (1 - HEADROOM) * self.runtime.limit

    def _try_lean(self) -> None:
        """The worst that cannot be cut is paged, and recomputed if the task says how and that is exact."""
        self.runtime.page()
        if any(True for _ in self.setup.task.recomputable(self.learner.model)):
            self.runtime.enforce()
            examples = max(self.coupling.fewest, 2 if self.coupling.in_training else 1)
            is_exact = partial(coupling.recomputing_is_exact, self.learner, self.setup.train, examples)
            self.reporter.send(self._risk("example"))
            self.learner.abandon_step()
            self.learner.recomputes = attempt(self.runtime, is_exact) is True
        if self.coupling == coupling.UNKNOWN:  # Its batch may not be what is too large.
            self._lean_step(np.array([self.cases.longest]), "example")
        self._lean_step(self.cases.uncuttable, "batch" if self.cutter.whole else "example")

    def _lean_step(self, indices: Indices, subject: Subject) -> None:
        """If this does not fit, nothing in this process can help."""
        self._learn(attempts=self.known.attempts + 1)
        self.reporter.send(risk := self._risk(subject))
        self.runtime.page()
        self._step(indices, 1, lean=True, risk=risk)

    def _risk(self, subject: Subject) -> Risk:
        train, longest = self.setup.train, self.cases.longest
        example = self.setup.task.describe_example(train.dataset, longest, int(train.sizes[longest]))
        risk = at_its_leanest("probing", subject, self.known, self.setup.job.config)
        return risk.model_copy(update={"example": example} if train.sizes[longest] > 1 else {})

    def _learn(self, **news: Any) -> None:
        self.known = self.known.model_copy(update=news)

    def _step(self, indices: Indices, part: float, lean: bool, risk: Risk | None = None) -> int:
        """The peak of a step in this part of the limit, with gradients and optimizer state in place."""
        if not self.has_state:
            self.learner.abandon_step()
            self.learner.renew_optimizer(self.setup.params)  # an OOM may have left half of its state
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
            self.reporter.send(Risk(stage="probing", subject="optimizer"))
        learner.step_optimizer()
        if risk:
            self.reporter.send(risk)

    def _validate_the_longest(self) -> None:
        validation = self.setup.validation
        cutter = cutter_for(self.learner, validation, self.setup.params, coupled=self.coupling.in_validation)
        order = longest_first(validation.sizes)
        indices = order[: cutter.first(validation.sizes[order], 0).examples]
        subject: Subject = "batch" if cutter.whole else "validation"
        self.reporter.send(at_its_leanest("probing", subject, self.known, self.setup.job.config))
        evaluate = partial(self.learner.evaluate, validation.dataset, indices, lean=True)
        try:
            evaluate()
            return
        except Exception as error:
            if classify(error) not in self.runtime.ooms:
                raise
        self.runtime.page()
        evaluate()

    def _largest(self) -> Piece:
        worst = self.cases.top if self.cutter.whole else self.cases.within(self.known.fits)
        positions = self.cases.ceiling if self.cutter.whole else self.known.fits
        return Piece(len(worst), positions, int(self.setup.train.sizes[worst].max(initial=0)))

    def _story(self, is_enough: bool) -> str:
        budget, longest = self.known.fits, int(self.setup.train.sizes[self.cases.longest])
        limit = f"{format_size(self.runtime.limit)} ({count(self.known.attempts, 'attempt')})"
        has_paged = bool(self.runtime.paged().most)
        state = " It is paged." if self.known.paging and has_paged else ""
        if not is_enough:
            what = (
                "the worst batch fits whole" if self.cutter.whole else "the longest example fits only alone"
            )
            means = {"recomputation": self.learner.recomputes, "paging": has_paged}
            used = " and ".join(name for name, is_used in means.items() if is_used)
            return f"Probe: {what} in {limit}, with {used or 'no headroom'}."
        if budget == self.cases.ceiling:
            return f"Probe: the worst micro-batch, {self._largest()}, fits in {limit}.{state}"
        held = count(budget // longest, "example")
        if longest > 1:
            held = f"{budget:,} positions, or {held} of the longest"
        return f"Probe: the worst batch does not fit in {limit}; a micro-batch can hold {held}.{state}"
