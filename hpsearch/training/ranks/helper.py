"""A helper carries out the leader's orders. It calls no hook, makes no update and saves nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from hpsearch.devices.group import Group
from hpsearch.devices.runtime import Runtime
from hpsearch.memory.oom import classify
from hpsearch.protocol.jobs import Train
from hpsearch.protocol.reporter import Reporter
from hpsearch.training.feeding.prefetch import Prefetcher
from hpsearch.training.probing.probe import probe
from hpsearch.training.ranks.orders import Done, News, Order, Start, Unshareable, share_of, share_of_steps
from hpsearch.training.ranks.replica import Replica
from hpsearch.training.setup import Setup
from hpsearch.training.state import TrainingState


def assist(job: Train, reporter: Reporter, runtime: Runtime, group: Group) -> NoReturn:
    with _leaving_errors_to_the_leader(group):
        setup = Setup(job, reporter, runtime)
        start: Start = group.receive(*group.lines)
        setup.adopt(start.precision, start.findings)
        helper = _Helper(setup, group)
    while True:
        helper.obey(group.receive(*group.lines))


@contextmanager
def _leaving_errors_to_the_leader(group: Group) -> Iterator[None]:
    """An error may come of being a helper, whose hooks have not run. A true one will recur in the leader."""
    try:
        yield
    except Exception as error:
        if classify(error):
            raise
        met = f"rank {group.rank} met {type(error).__name__}: {str(error)[:200]}"
        group.send(error if isinstance(error, Unshareable) else Unshareable(met))
        while True:
            group.receive(*group.lines)


class _Helper:
    """It has a probe and budgets of its own, so an OOM here is answered here, and no other rank notices."""

    def __init__(self, setup: Setup, group: Group) -> None:
        self._setup, self._group, self._runtime = setup, group, setup.runtime
        plan, most_loaders = probe(setup), setup.job.findings.most_loaders
        batches = Prefetcher(setup.task, setup.runtime, setup.reporter, setup.datasets, most_loaders)
        self._learner = plan.learner(setup, batches)
        self._training, self._validation = plan.passes(setup, self._learner)
        state = TrainingState(setup, self._learner)
        self._replica, self._run = Replica(state), state.hooks.run
        self._has_news, self._most_paged = False, 0
        setup.task._logged = {}

    def obey(self, message: News | Order) -> None:
        if isinstance(message, News):
            with _leaving_errors_to_the_leader(self._group):
                self._replica.take(message)
            self._has_news = True
            return self._group.send(Done())
        self._group.broadcast(map(self._replica.tensors().__getitem__, message.names))
        if self._has_news:
            self._learner.begin_step()
        vars(self._run).update(message.run)
        self._learner.scaling, self._has_news = message.scaling, False
        self._learner.logged.clear()
        with _leaving_errors_to_the_leader(self._group):
            done = self._validate() if message.work == "validation" else self._step(message)
            self._group.send(done._replace(logged=tuple(self._learner.logged)))
        if message.work == "step":
            self._group.add_up(self._replica.gradients(self._group.receive(*self._group.lines)))
        self._learner.clear()
        if not any(shape.lean for shape in done.shapes):
            self._runtime.ease()
        if (paged := self._runtime.paged()).most > self._most_paged:
            self._most_paged = paged.most
            self._setup.reporter.send(paged)

    def _step(self, order: Order) -> Done:
        step = (*order.held, lambda: iter(())) if order.held else self._setup.examples(self._run.step)
        (examples, indices, seeds, later), size = step, len(step[1])
        if order.work == "step":
            place = (self._group.rank, self._group.size, self._training.batcher)
            indices, seeds, later = share_of_steps(*place, examples, (indices, seeds), later)
        shapes = self._training.accumulate(examples, indices, seeds, later, size) if len(indices) else []
        done = Done(self._learner.totals(), shapes=tuple(shapes))
        if order.work == "audit":
            return done._replace(norms=self._replica.norms())
        found = {name: one.grad for name, one in self._replica.trained().items() if one.grad is not None}
        sparse = {name: gradient.cpu() for name, gradient in found.items() if gradient.is_sparse}
        for name in sparse:
            self._replica.trained()[name].grad = None
        return done._replace(dense=tuple(found.keys() - sparse.keys()), sparse=tuple(sparse.items()))

    def _validate(self) -> Done:
        validation, group = self._validation, self._group
        rows = share_of(group.rank, group.size, validation.batcher, validation.examples.sizes)
        for result in validation.over(rows):
            group.send(result)
            del result  # Its outputs would otherwise stay in memory through the next micro-batch.
        self._training.begin()
        return Done()
