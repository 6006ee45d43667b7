"""The leader shares its steps and validations with the helpers, for as long as they agree with it."""

import pickle
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from hpsearch.devices.group import Group
from hpsearch.protocol.channel import readable
from hpsearch.protocol.events import Attributes
from hpsearch.tasks.task import Indices, Loss, defines
from hpsearch.training.feeding.batches import Forecast
from hpsearch.training.feeding.examples import Examples
from hpsearch.training.plan import Plan
from hpsearch.training.ranks.orders import (
    Done,
    News,
    Order,
    Start,
    Unshareable,
    Work,
    share_of,
    share_of_steps,
)
from hpsearch.training.ranks.replica import Replica
from hpsearch.training.setup import Setup
from hpsearch.training.state import TrainingState
from hpsearch.training.step.microbatch import MicroBatchShape, longest_first
from hpsearch.training.step.passes import EvaluationPass, TrainingPass

# A process's first two steps are audits. Then each comes this many times later, until they take this part.
_AUDIT_SPACING, _AUDIT_SHARE = 4, 1 / 64
_TOLERANCE = {"fp32": 1e-3, "bf16": 5e-2, "fp16": 5e-2}
_RUN = ("step", "epoch", "loss", "learning_rate")


def engage(setup: Setup, plan: Plan, group: Group) -> None:
    """Start the helpers' probes, or else dismiss the helpers."""
    if reason := _why_alone(setup, plan):
        _dismiss(setup, group, reason)
    group.send(Start(plan.precision, plan.findings))


def _why_alone(setup: Setup, plan: Plan) -> str:
    coupling, batcher, batch_size = plan.coupling, plan.training.batcher, setup.schedule.batch_size
    if coupling.in_training:
        return f"{coupling.cause} would make a shared step change the answer"
    if coupling.moving:
        return f"each pass changes {coupling.moving[0]}"
    if batch_size == 1:
        return "a step has one example"
    if not batcher.whole or batcher.most_examples < batch_size:
        return ""
    cause = f"{coupling.draws} would differ in a shared step" if coupling.draws else 'split_steps is "never"'
    return f"{cause}; set max_micro_batch to cut each step alike on any number of devices"


def _dismiss(setup: Setup, group: Group, reason: str) -> None:
    group.dismiss()
    asked = setup.job.config.devices_per_trial  # Any more were only lent.
    setup.reporter.send(Attributes(values={"devices": 1}))
    setup.reporter.note(f"The task uses one device of {group.size}, since {reason}.", warning=asked > 1)
    if setup.runtime.device.kind == "cpu":
        setup.runtime.use_threads(setup.runtime.threads * asked)


class Leader:
    """A leader stands in for its own two passes: it can `accumulate` a step, and it is an `Evaluation`."""

    def __init__(
        self, setup: Setup, state: TrainingState, passes: tuple[TrainingPass, EvaluationPass], group: Group
    ) -> None:
        self._setup, self._state, self._learner, self._group = setup, state, state.learner, group
        (self._training, self._validation), self._replica = passes, Replica(state)
        self.task, self.runtime, self.dataset = setup.task, setup.runtime, setup.validation.dataset
        self._busy: list[socket.socket] = []  # These helpers have not finished their answer.
        self._steps = self._next_audit = 0
        self._has_shared = False  # A step has been shared since the latest audit.

    def accumulate(
        self, examples: Examples, indices: Indices, seeds: Indices, later: Forecast, of: int
    ) -> list[MicroBatchShape]:
        """Leave the sums of the whole step in the learner, as `TrainingPass.accumulate` does."""
        is_audit = self._steps >= self._next_audit or self._follows_on_validation()
        if self._group.lines:
            with self._alone_if_need_be():
                held = (examples, indices, seeds) if self._setup.stream else None
                self._order("audit" if is_audit else "step", held)
                self._steps += 1
                if not is_audit:
                    return self._shared(examples, indices, seeds, later)
            if not self._group.lines:
                self._learner.abandon_step()
        before = self._replica.fingerprint() if self._group.lines else {}
        shapes = self._training.accumulate(examples, indices, seeds, later, of)
        if self._group.lines:
            with self._alone_if_need_be():
                self._audit(before)
        return shapes

    def run(self) -> Iterator[tuple[Indices, Loss]]:
        """Yield each micro-batch of the validation with its result, from whichever rank."""
        sizes = self._validation.examples.sizes
        is_left = np.ones(len(sizes), bool)
        if self._group.lines and self._next_audit and not self._learner.coupling.in_validation:
            with self._alone_if_need_be():
                for result in self._shared_validation():
                    is_left[result[0]] = False
                    yield result
                    del result  # Its outputs would otherwise stay in memory through the next micro-batch.
        rows = np.flatnonzero(is_left)
        yield from self._validation.over(rows[longest_first(sizes[rows])])

    def alone(self, indices: Indices) -> Loss:
        return self._validation.alone(indices)

    @contextmanager
    def _alone_if_need_be(self) -> Iterator[None]:
        try:
            yield
        except Unshareable as reason:
            _dismiss(self._setup, self._group, str(reason))

    def _shared(
        self, examples: Examples, indices: Indices, seeds: Indices, later: Forecast
    ) -> list[MicroBatchShape]:
        learner, place = self._learner, (0, self._group.size, self._training.batcher)
        own = share_of_steps(*place, examples, (indices, seeds), later)
        shapes, answers = self._training.accumulate(examples, *own, len(indices)), self._answers()
        trained, used = self._replica.trained(), {name for done in answers for name in done.dense}
        self._group.send(names := [name for name in trained if name in used])
        self._group.add_up(self._replica.gradients(names))
        for done in answers:
            learner.add(*done.totals)
            learner.logged += done.logged
            shapes += done.shapes
            for name, sparse in done.sparse:
                so_far, more = trained[name].grad, sparse.to(learner.device)
                trained[name].grad = more if so_far is None else so_far + more
        self._has_shared = True
        return shapes

    def _audit(self, before: dict[str, Any]) -> None:
        """Raise Unshareable unless a pass changes nothing, and each helper found what the leader did."""
        after, (totals, norms) = self._replica.fingerprint(), (self._learner.totals(), self._replica.norms())
        changed = [name for name in after if after[name] != before.get(name)]
        answers, reason = self._answers(), ""
        if not np.isfinite([*totals, *norms]).all():  # The step will be redone, or the trial will end.
            self._next_audit = 0
            return
        if changed and self._steps > 1:  # The first pass may fill caches.
            reason = f"each pass changes {changed[0]}"
        elif not all(self._agree(totals, done.totals) and self._agree(norms, done.norms) for done in answers):
            reason = "another process gives another gradient, as when hooks change what a checkpoint lacks"
            if self._has_shared and not self._follows_on_validation():
                self._setup.reporter.send(
                    Attributes(values={"answer_may_differ": "steps on several devices"})
                )
        if reason:
            raise Unshareable(reason)
        latest = self._steps + int(self._group.size / _AUDIT_SHARE)
        self._next_audit, self._has_shared = min((self._steps - 1) * _AUDIT_SPACING, latest), False

    def _agree(self, ours: tuple[float, ...], theirs: tuple[float, ...]) -> bool:
        most = _TOLERANCE[self._learner.precision] * np.linalg.norm(ours)
        return len(ours) == len(theirs) and bool(np.linalg.norm(np.subtract(ours, theirs)) <= most)

    def _shared_validation(self) -> Iterator[tuple[Indices, Loss]]:
        """Stop early if validating changes the task, as a running metric does, since that needs every row."""
        self._order("validation")
        validation, before = self._validation, self._replica.fingerprint()
        rows = share_of(0, self._group.size, validation.batcher, validation.examples.sizes)
        for result in validation.over(rows):
            yield result
            del result
            if before and before != self._replica.fingerprint():
                return
            before = {}
            yield from self._results(wait=False)
        yield from self._results(wait=True)

    def _results(self, *, wait: bool) -> Iterator[tuple[Indices, Loss]]:
        for line in list(self._busy):
            while line in self._busy and (wait or readable(line, 0)):
                if isinstance(answer := self._receive(line), Done):
                    self._learner.logged += answer.logged
                else:
                    yield answer

    def _follows_on_validation(self) -> bool:
        return self._state.has_just_validated and defines(self.task, "on_validation")

    def _order(self, work: Work, held: Any = None) -> None:
        """Bring the helpers up to date, and set them to work."""
        self._answers()  # A validation may have been left unfinished.
        names, state = list(self._replica.trained()), self._state
        if work != "step" or state.has_just_validated or defines(self.task, "on_update"):
            news = self._replica.news(renews_batches=self._follows_on_validation())
            self._send(news)
            self._answers()
            names = list(news.layout)
        run = {key: getattr(state.hooks.run, key) for key in _RUN}
        self._send(Order(work, names, run, self._learner.scaling, held))
        self._group.broadcast(map(self._replica.tensors().__getitem__, names))

    def _send(self, message: News | Order) -> None:
        try:
            self._group.send(message)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise Unshareable(f"a stream's examples cannot be pickled ({error})") from error
        self._busy = list(self._group.lines)

    def _answers(self) -> list[Done]:
        """Wait until every helper is done."""
        answers = []
        while self._busy:
            if isinstance(answer := self._receive(self._busy[0]), Done):
                answers.append(answer)
        return answers

    def _receive(self, line: socket.socket) -> Any:
        if isinstance(answer := self._group.receive(line), Unshareable):
            raise answer
        if isinstance(answer, Done):
            self._busy.remove(line)
        return answer
