"""The probe finds how a trial fits, before training, on a model that is then thrown away."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hpsearch.config.study import Precision
from hpsearch.devices.precision import forbid_tf32
from hpsearch.devices.runtime import attempt
from hpsearch.memory.oom import classify
from hpsearch.protocol.events import Contingency, Measured, Probed, Subject
from hpsearch.protocol.jobs import Coupling, Paging
from hpsearch.tasks.task import Indices
from hpsearch.training.feeding.batches import Batches
from hpsearch.training.plan import Plan
from hpsearch.training.probing import coupling
from hpsearch.training.probing.comparison import ProbeLearner
from hpsearch.training.saving import tensors
from hpsearch.training.setup import Setup
from hpsearch.training.step.batching import batcher_for, enlarged
from hpsearch.training.step.microbatch import (
    Batching,
    MicroBatcher,
    MicroBatchShape,
    WorstCases,
    largest_fitting,
    longest_first,
)
from hpsearch.training.step.passes import at_its_leanest
from hpsearch.util.units import count, format_size

HEADROOM = 0.15  # This part of the limit is kept for fragmentation and for caches that grow.
_NEARLY_FULL = 0.7
# This finds the line of an error that blames 16 bits.
_OF_16_BITS = re.compile(r".*(autocast|Half|[Ff]loat16).*")


def probe(setup: Setup) -> Plan:
    """Find the trial's plan, and undo whatever that changes in the task's own state."""
    with setup.own_state().undone():
        try:
            return _Probe(setup, setup.first_precision).run()
        except Exception as error:
            is_our_choice = setup.job.config.precision == "auto" and setup.first_precision != "fp32"
            if not is_our_choice or classify(error) or not (complaint := _OF_16_BITS.search(str(error))):
                raise
        setup.runtime.release()
        forbid_tf32()
        plan = _Probe(setup, "fp32").run()
    text = f"Training in fp32, since the task fails in {setup.first_precision}: {complaint[0].rstrip('.')}."
    setup.reporter.note(text, warning=True)
    return plan


class _Probe:
    def __init__(self, setup: Setup, precision: Precision) -> None:
        self.setup, self.runtime, self.reporter = setup, setup.runtime, setup.reporter
        self.known = setup.job.findings
        self.precision, self.batches, self.recomputes = precision, Batches(setup.task, setup.runtime), False
        assumed = self.known.coupling or Coupling(moving=[])
        self.learner = setup.learner(ProbeLearner, self.batches, precision, assumed)
        # A step takes these bytes on the shortest example, and on the worst that fits.
        self.least = self.peak = 0
        self.peaks: list[tuple[int, int]] = []  # These are (budget, peak) pairs, in ascending order.
        self.has_state = False
        self.shortest_failures = 0  # After two of these, no budget is worth an attempt.
        self.coupling = self.known.coupling or coupling.measure(setup, self.learner)
        self.learner.expect(self.coupling)
        self.reporter.send(Measured(coupling=self.coupling))
        self._learn(coupling=self.coupling)
        self.batcher = batcher_for(
            self.batches,
            setup.train,
            setup.params,
            coupled=self.coupling.in_training,
            draws=bool(self.coupling.draws),
        )
        self.cases = WorstCases(setup.train.sizes, setup.schedule.batch_size, self.batcher)

    def run(self) -> Plan:
        if self.known.paging is None:
            self.runtime.ease()  # The measurement may have needed the pager.
        budget = self._find_budget()
        if not budget and not self.batcher.whole and self._is_mostly_state():
            self._learn(paging=Paging(), fails=None, failed_elsewhere=None)
            self.runtime.page(self.known.paging)
            self.shortest_failures, self.peaks = 0, []
            budget = self._find_budget()
        if not (is_enough := budget >= self.cases.positions(self.cases.uncuttable)):
            self._try_lean()
        self.runtime.enforce()
        self.learner.abandon_step()
        tensors.require_storable(self.learner.state_dict())
        self._validate_the_longest()

        squeezed, largest = self.runtime.squeezed(), self._largest()
        story = self._story(is_enough)
        roomy = budget == self.cases.ceiling and not self.runtime.paged().most
        self._learn(attempts=0)
        self.reporter.send(Probed(findings=self.known, squeezed=squeezed, roomy=roomy, story=story))
        spare = min(self.runtime.limit, self.runtime.room()) / 2 / max(self.peak, 1) if roomy else 0
        top = self.cases.ceiling if squeezed else budget
        del self.learner
        self.runtime.release()
        batcher = self._tuned_for_speed()
        training = Batching(batcher, self._first_budget(self.known.train), top)
        validation = self._for_validation(training, largest, spare)
        return Plan(self.precision, self.coupling, self.known, training, validation, self.recomputes, largest)

    def _tuned_for_speed(self) -> MicroBatcher:
        """Tune for speed, but only where a remedy is left and memory is known to follow the positions."""
        known, coupling = self.known, self.coupling
        is_roomy = known.train is None and known.fits >= self.setup.train.sizes.max()
        is_same_anyhow = not (coupling.in_training or coupling.draws or known.paging)
        may_split = is_roomy and self.batcher.packed and is_same_anyhow
        part = self.runtime.settle(self.peak, self.least, may_split=may_split)
        self.runtime.take_peak()
        return self.batcher if part == 1 else replace(self.batcher, fastest=int(part * known.fits))

    def _for_validation(self, training: Batching, largest: MicroBatchShape, spare: float) -> Batching:
        """Choose validation's batching, given that a step would fit `spare` times in half of the memory."""
        examples, top = self.setup.validation, training.top
        batcher = replace(self._validation_batcher(), fastest=training.batcher.fastest)
        start = self._first_budget(self.known.validation)
        if self.known.validation is not None:
            return Batching(batcher, start, top)
        if self.coupling.in_training or (self.batcher.whole and top < largest.positions):
            start = max(top, largest.positions)  # Training's budget is no guide then.
        elif not self.coupling.in_validation:
            batcher, start = enlarged(self.batches, examples, batcher, start, spare)
        return Batching(batcher, start, max(start, top))

    def _first_budget(self, after_a_loss: int | None) -> int:
        return self.known.fits if after_a_loss is None else min(after_a_loss, self.known.fits)

    def _validation_batcher(self) -> MicroBatcher:
        setup = self.setup
        return batcher_for(self.batches, setup.validation, setup.params, coupled=self.coupling.in_validation)

    def _find_budget(self) -> int:
        budgets = [self.cases.ceiling] if self.batcher.whole and self.known.paging else self.cases.budgets()
        bounds = filter(None, [self.known.fails, inherited := self.known.failed_elsewhere])
        self._learn(fits=largest_fitting(budgets, self._fits, self.known.fits, min(bounds, default=None)))
        if inherited and self.peak < _NEARLY_FULL * self.runtime.limit:  # That trial was larger after all.
            self._learn(failed_elsewhere=None)
            return self.known.fits if self.known.fits == self.cases.ceiling else self._find_budget()
        return self.known.fits

    def _is_mostly_state(self) -> bool:
        """Return whether the model is paged at any budget. Large micro-batches then fetch it least."""
        if not (pager := self.runtime.pager) or self.known.paging:
            return False
        self._lean_step(np.full(self.coupling.fewest, self.cases.shortest), "example")
        return pager.size() > self.runtime.limit / 2

    def _fits(self, budget: int) -> bool:
        failed = {"fails": budget, "fits": self.known.fits if self.known.fits < budget else 0}
        fits = False
        if self.shortest_failures < 2 and not self._is_foreseen_to_fail(budget):
            self._learn(attempts=self.known.attempts + 1)
            self.reporter.send(Contingency(stage="probing", fallback=self.known.model_copy(update=failed)))
            result = attempt(
                self.runtime, partial(self._step, self.cases.within(budget), 1 - HEADROOM, lean=False)
            )
            if isinstance(result, Exception):
                raise result
            fits = result is not None
            if not self.has_state:
                self.shortest_failures += 1
            if fits:
                self.peaks.append((budget, self.peak))
        self._learn(**{"fits": max(budget, self.known.fits)} if fits else failed)
        return fits

    def _is_foreseen_to_fail(self, budget: int) -> bool:
        """Extrapolate the peaks, which grow at least linearly, unless going lean depends on the answer."""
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
        """Page the worst case that cannot be cut, and recompute it if the task says how and that is exact."""
        self.runtime.page()
        if any(True for _ in self.setup.task.recomputable(self.learner.model)):
            self.runtime.enforce()
            examples = max(self.coupling.fewest, 2 if self.coupling.in_training else 1)
            is_exact = partial(coupling.recomputing_is_exact, self.learner, self.setup.train, examples)
            self.reporter.send(self._contingency("example"))
            self.learner.abandon_step()
            self.recomputes = attempt(self.runtime, is_exact) is True
        if self.coupling == coupling.UNKNOWN:  # The batch may not be what is too large.
            self._lean_step(np.array([self.cases.longest]), "example")
        self._lean_step(self.cases.uncuttable, "batch" if self.batcher.whole else "example")

    def _lean_step(self, indices: Indices, subject: Subject) -> None:
        """Take a lean step. If that does not fit, nothing in this process can help."""
        self._learn(attempts=self.known.attempts + 1)
        self.reporter.send(contingency := self._contingency(subject))
        self.runtime.page()
        self._step(indices, 1, lean=True, contingency=contingency)

    def _contingency(self, subject: Subject) -> Contingency:
        train, longest = self.setup.train, self.cases.longest
        example = self.setup.task.describe_example(train.dataset, longest, int(train.sizes[longest]))
        contingency = at_its_leanest("probing", subject, self.known, self.setup.job.config)
        return contingency.model_copy(update={"example": example} if train.sizes[longest] > 1 else {})

    def _learn(self, **news: Any) -> None:
        self.known = self.known.model_copy(update=news)

    def _step(self, indices: Indices, part: float, lean: bool, contingency: Contingency | None = None) -> int:
        """Take a step in this part of the limit, with optimizer state in place. Return the peak so far."""
        if not self.has_state:
            self.learner.abandon_step()
            self.learner.renew_optimizer(self.setup.params)  # An OOM may have left half of its state.
        self.runtime.enforce(part)
        if not self.has_state:
            with self.runtime.first_use():
                self._backward_and_update(
                    np.full(self.coupling.fewest, self.cases.shortest), lean, contingency
                )
            self.has_state, self.least = True, self.runtime.take_peak()
        if self.batcher.whole:  # In a whole step, no earlier micro-batch leaves a gradient.
            self.learner.abandon_step()
        self.runtime.take_peak()
        self._backward_and_update(indices, lean, contingency)
        self.peak = max(self.peak, self.runtime.checked_peak())
        return self.peak

    def _backward_and_update(self, indices: Indices, lean: bool, contingency: Contingency | None) -> None:
        learner = self.learner
        learner.accumulate(
            self.setup.train.dataset,
            indices,
            np.arange(len(indices)),
            len(indices),
            lean,
            recomputes=lean and self.recomputes,
        )
        learner.clip()
        # The update allocates as usual, but a wild gradient can do no harm.
        learner.model.zero_grad(set_to_none=False)
        if contingency:
            self.reporter.send(Contingency(stage="probing", subject="optimizer"))
        learner.step_optimizer()
        if contingency:
            self.reporter.send(contingency)

    def _validate_the_longest(self) -> None:
        validation = self.setup.validation
        batcher = self._validation_batcher()
        order = longest_first(validation.sizes)
        indices = order[: batcher.first(validation.sizes[order], 0).examples]
        subject: Subject = "batch" if batcher.whole else "validation"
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

    def _largest(self) -> MicroBatchShape:
        worst = self.cases.top if self.batcher.whole else self.cases.within(self.known.fits)
        positions = self.cases.ceiling if self.batcher.whole else self.known.fits
        return MicroBatchShape(len(worst), positions, int(self.setup.train.sizes[worst].max(initial=0)))

    def _story(self, is_enough: bool) -> str:
        budget, longest = self.known.fits, int(self.setup.train.sizes[self.cases.longest])
        limit = f"{format_size(self.runtime.limit)} ({count(self.known.attempts, 'attempt')})"
        has_paged = bool(self.runtime.paged().most)
        state = " It is paged." if self.known.paging and has_paged else ""
        if not is_enough:
            what = (
                "the worst batch fits whole" if self.batcher.whole else "the longest example fits only alone"
            )
            means = {"recomputation": self.recomputes, "paging": has_paged}
            used = " and ".join(name for name, is_used in means.items() if is_used)
            return f"Probe: {what} in {limit}, with {used or 'no headroom'}."
        if budget == self.cases.ceiling:
            return f"Probe: the worst micro-batch, {self._largest()}, fits in {limit}.{state}"
        held = count(budget // longest, "example")
        if longest > 1:
            held = f"{budget:,} positions, or {held} of the longest"
        return f"Probe: the worst batch does not fit in {limit}; a micro-batch can hold {held}.{state}"
