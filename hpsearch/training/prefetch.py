"""Having loaders prepare the micro-batches that a pass expects to need.

A batch depends only on its examples and their seeds, so loaders are a cache and nothing more. Whatever they
have not got, for whatever reason, is fetched in the trial's own process.
"""

import itertools
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import psutil
import torch

from hpsearch.memory import host
from hpsearch.protocol.events import Attributes
from hpsearch.tasks.task import Indices, Task
from hpsearch.training.batches import Batches, Forecast, Rows
from hpsearch.training.loader_count import MOST_CHOSEN, Moment, Spent, loaders_worth_having
from hpsearch.training.loaders import Loader, Parcel, Refusal
from hpsearch.training.reporter import Reporter
from hpsearch.training.runtime import Runtime
from hpsearch.training.transfer import pinned

_AHEAD = 2  # micro-batches for each loader
_WINDOW = 0.25  # seconds of waiting for data, after which it is decided anew how many loaders there are
_PATIENCE = 10  # seconds for an answer, beyond many times the longest fetch here
_FIRST_CHECK = 100  # micro-batches before a loader's is compared again; then four times as many, and so on
_SAMPLE = 4096  # of each tensor's values, for that
_DIFFERS = (
    "the same examples came out differently in one. Draw from the generators of random, numpy.random or "
    "torch, or seed your own from those for each example; and read nothing that training changes"
)


@dataclass(eq=False)
class _Order:
    dataset: int
    rows: Rows
    loader: Loader | None = None  # until it has answered, or is lost
    parcel: Parcel | None = None


@dataclass
class _Queue:
    """One stage's orders. Training's wait through a validation."""

    later: Iterator[Rows]
    orders: deque[_Order] = field(default_factory=deque)


class _Unfit(Exception):
    """Why loaders cannot serve this task."""


class Prefetcher(Batches):
    def __init__(
        self, task: Task, runtime: Runtime, reporter: Reporter, datasets: Sequence[Any], most: int | None
    ) -> None:
        """`most` is a bound from earlier processes, which were lost while they had more."""
        super().__init__(task, runtime)
        self._reporter, self._datasets, self._stated = reporter, datasets, task.study.loader_workers
        self._most = MOST_CHOSEN if self._stated is None else self._stated
        self._most = self._most if most is None else min(most, self._most)
        self._unanswered: dict[Loader, deque[_Order]] = {}
        self._queues: dict[str, _Queue] = {}
        self._expected: tuple[str, Forecast] | None = None
        self._computed: tuple[str, Moment, int] | None = None  # its stage, since when, and its examples
        self._fetching, self._computing = Spent(), Spent()
        self._waited_by_review = self._longest_fetch = 0.0
        self._delivered = self._next_check = self._losses = 0
        self._check: tuple[_Order, Parcel] | None = None  # with a sample of the same, made here

    @property
    def loaders(self) -> int:
        return len(self._unanswered)

    def expect(self, stage: str, following: Forecast) -> None:
        self._expected = (stage, following)

    def take(self, dataset: Any, indices: Indices, seeds: Indices) -> Any:
        expected, self._expected = self._expected, None
        if not expected or not self._most:
            return super().take(dataset, indices, seeds)
        stage, following = expected
        if self._computed and self._computed[0] == stage:
            self._computing.add(*self._computed[1:])
        order = _Order([known is dataset for known in self._datasets].index(True), (indices, seeds))
        if self.loaders:
            with self._with_loaders():
                order = self._advance(stage, order, following)
                self._start(self._wanted())
                if self._delivered < self._next_check and (parcel := self._trusted(order)):
                    batch, self._delivered = parcel.open(), self._delivered + 1
                    self._computed = (stage, Moment(), len(indices))
                    return batch

        began = Moment()
        batch = super().take(dataset, indices, seeds)
        self._longest_fetch = max(self._longest_fetch, time.monotonic() - began.clock)
        if not self.loaders:  # beside them it takes longer
            self._fetching.add(began, len(indices))
        if self._delivered >= self._next_check and (count := self.loaders or self._wanted()):
            with self._with_loaders(), self.runtime.unlimited():
                self._check = (order, _sample(Parcel.of(batch)))
                self._next_check = max(4 * self._delivered, _FIRST_CHECK)
                if not self.loaders:  # only now, so that a generator of the dataset's own has moved on
                    self._start(count)
                    self._place(order)
                    self._advance(stage, order, following)
        self._computed = (stage, Moment(), len(indices))
        return batch

    def ready_the_next(self) -> None:
        if self.loaders and self._computed and self.runtime.torch_device.type == "cuda":
            with self._with_loaders():
                self._receive_ready()
                orders = self._queues[self._computed[0]].orders
                if orders and (parcel := orders[0].parcel):
                    parcel.tensors[:] = map(pinned, parcel.tensors)

    @contextmanager
    def _with_loaders(self) -> Iterator[None]:
        """Any fault ends them. If it was the task's own, fetching here will raise it again."""
        began = time.monotonic()
        try:
            yield
        except Exception as error:
            for loader in self._unanswered:
                loader.end()
            self._unanswered, self._queues, self._check, self._most = {}, {}, None, 0
            why = str(error) if isinstance(error, _Unfit) else f"they met {type(error).__name__}: {error}"
            self._reporter.note(f"Batches are prepared without loaders, since {why}.", warning=True)
        finally:
            self.waited += time.monotonic() - began

    def _wanted(self) -> int:
        if self._stated is not None:
            return self._most
        if self.waited - self._waited_by_review < _WINDOW or self._computing.micro_batches < 2:
            return 0
        count = loaders_worth_having(self._fetching, self._computing, self.runtime.threads)
        self._waited_by_review, self._computing = self.waited, Spent()
        memory = psutil.Process().memory_info()  # each may come to have its own copy of all that
        return min(count, self._most, count and host.room(self.runtime.device.share) // memory.rss)

    def _start(self, count: int) -> None:
        if self.loaders < count:
            while self.loaders < count:
                loader = Loader(lambda dataset, rows: self.make(self._datasets[dataset], *rows))
                self._unanswered[loader] = deque()
            self._reporter.send(Attributes(values={"loader_workers": count}))

    def _advance(self, stage: str, wanted: _Order, following: Forecast) -> _Order:
        """Order what comes later. Returns the order that was placed for `wanted`, if there was one."""
        queue = self._queues.get(stage)
        if queue and queue.orders and all(map(np.array_equal, queue.orders[0].rows, wanted.rows)):
            wanted = queue.orders.popleft()
        else:  # a pass has begun, or the budget has changed
            queue = self._queues[stage] = _Queue(following())
        self._receive_ready()
        backlog = sum(map(len, self._unanswered.values()))  # with orders that nobody wants any more
        room = min(_AHEAD * self.loaders - len(queue.orders), 2 * _AHEAD * self.loaders - backlog)
        for rows in itertools.islice(queue.later, max(room, 0)):
            queue.orders.append(self._place(_Order(wanted.dataset, rows)))
        return wanted

    def _place(self, order: _Order) -> _Order:
        order.loader = min(self._unanswered, key=lambda loader: len(self._unanswered[loader]))
        order.loader.ask(order.dataset, order.rows)
        self._unanswered[order.loader].append(order)
        return order

    def _trusted(self, order: _Order) -> Parcel | None:
        """Its answer, once the last comparison has shown that loaders make what this process does."""
        if self._check:
            (twin, ours), self._check = self._check, None
            if not (theirs := self._answer(twin)):
                self._place(twin)
                self._check = (twin, ours)
                return None
            with self.runtime.unlimited():
                if not _alike(_sample(theirs), ours):
                    raise _Unfit(_DIFFERS)
        return self._answer(order)

    def _answer(self, order: _Order) -> Parcel | None:
        deadline = time.monotonic() + _PATIENCE + 20 * self._longest_fetch
        while loader := order.loader:
            if loader.has_answer(0.1):
                self._receive(loader)
            elif time.monotonic() < deadline:
                self._reporter.tick()
            elif self._delivered:
                self._replace(loader, "stopped responding")
            else:
                raise _Unfit("they never answered; the dataset may rely on threads, which a fork has not")
        return order.parcel

    def _receive_ready(self) -> None:
        for loader in list(self._unanswered):
            while loader in self._unanswered and loader.has_answer(0):
                self._receive(loader)

    def _receive(self, loader: Loader) -> None:
        try:
            answer = loader.receive()
        except EOFError:
            return self._replace(loader, "died")
        if isinstance(answer, Refusal):
            raise _Unfit(f"one met {answer.error.strip()}")
        order = self._unanswered[loader].popleft()
        order.loader, order.parcel, self._losses = None, answer, 0

    def _replace(self, loader: Loader, fate: str) -> None:
        """What it was working on may be the cause, and is left to this process."""
        count, orders = self.loaders, self._unanswered.pop(loader)
        loader.end()
        self._losses += 1
        if self._losses > count + 2:
            raise _Unfit(f"one after another {fate}")
        self._reporter.note(f"A loader {fate}, and was replaced.")
        self._start(count)
        if orders:
            orders.popleft().loader = None
        for order in orders:
            self._place(order)


def _sample(parcel: Parcel) -> Parcel:
    parts = [tensor.flatten()[:: tensor.numel() // _SAMPLE | 1].clone() for tensor in parcel.tensors]
    return Parcel(parcel.outline, parts)


def _alike(one: Parcel, other: Parcel) -> bool:
    """But for rounding, since a loader has one thread."""
    return one.outline == other.outline and all(
        a.shape == b.shape
        and (
            torch.equal(a, b) or (a.is_floating_point() and torch.allclose(a, b, 1e-3, 1e-5, equal_nan=True))
        )
        for a, b in zip(one.tensors, other.tensors, strict=True)
    )
