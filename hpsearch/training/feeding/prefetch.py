"""This module has loaders prepare the micro-batches that a pass expects to need.

A batch depends only on its examples and their seeds, so loaders are a cache and nothing more. Whatever they
have not got, for whatever reason, is fetched in the trial's own process.
"""

import itertools
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import MethodType
from typing import Any

import numpy as np
import psutil
import torch

from hpsearch.devices.parcels import Parcel
from hpsearch.devices.runtime import Runtime
from hpsearch.devices.transfer import pinned
from hpsearch.memory import host
from hpsearch.protocol.events import STALE_BATCHES, Attributes
from hpsearch.protocol.reporter import Reporter
from hpsearch.tasks.task import Indices, Task
from hpsearch.training.feeding import purity
from hpsearch.training.feeding.batches import Batches, Forecast, Selection
from hpsearch.training.feeding.loader_count import MOST_CHOSEN, Moment, Spent, loaders_worth_having
from hpsearch.training.feeding.loaders import Loader, Refusal

_AHEAD = 2  # Each loader works this many micro-batches ahead.
_WINDOW = 0.25  # After this many seconds of waiting for data, the number of loaders is decided anew.
_PATIENCE = 10  # An answer may take this many seconds beyond a multiple of the longest fetch here.
_FIRST_CHECK = 100  # A loader's batch is compared again after this many, then four times as many, and so on.
_WEIGHING = 5  # The loaders' memory is measured at intervals of this many seconds.
_DIFFERS = (
    "the same examples came out differently in one. Draw from the generators of random, numpy.random or "
    "torch, or seed your own from those for each example; and read nothing that training changes"
)
_STATEFUL = (
    "fetching or training changes the attributes of the dataset or the task, as a cache does, and each "
    "loader would have its own. Set loader_workers if that does no harm"
)


@dataclass(eq=False)
class _Order:
    dataset: int
    rows: Selection
    gradients: bool = field(default_factory=torch.is_grad_enabled)  # `collate` can tell training by this.
    loader: Loader | None = None  # This is set until the loader has answered or is lost.
    parcel: Parcel | None = None


@dataclass
class _Stage:
    """Each stage has its own orders, so that training's can wait through a validation."""

    later: Iterator[Selection] = field(default_factory=lambda: iter(()))
    orders: deque[_Order] = field(default_factory=deque)
    delivered: int = 0
    next_check: int = 0
    # This has an order, and a summary of its batch as made here.
    check: tuple[_Order, list[Any]] | None = None


class _Unfit(Exception):
    """Loaders cannot serve this task, for the reason given."""


class Prefetcher(Batches):
    def __init__(
        self, task: Task, runtime: Runtime, reporter: Reporter, datasets: Sequence[Any], most: int | None
    ) -> None:
        """`most` bounds the number of loaders, since earlier processes were lost while they had more."""
        super().__init__(task, runtime)
        self._reporter, self._datasets, self._stated = reporter, datasets, task.study.loader_workers
        self._most = MOST_CHOSEN if self._stated is None else self._stated
        self._most = self._most if most is None else min(most, self._most)
        self._unanswered: dict[Loader, deque[_Order]] = {}
        self._stages: defaultdict[str, _Stage] = defaultdict(_Stage)
        self._expected: tuple[_Stage, Forecast] | None = None
        # This is the micro-batch being computed: its stage, its start and its number of examples.
        self._computed: tuple[_Stage, Moment, int] | None = None
        self._fetching, self._computing = Spent(), Spent()
        self._waited_by_review = self._longest_fetch = self._weighed_at = 0.0
        self._at_fork, self._losses = purity.State(), 0
        self._read: set[str] = set()  # These of the task's attributes were used in fetching.

    @property
    def loaders(self) -> int:
        return len(self._unanswered)

    def expect(self, stage: str, following: Forecast) -> None:
        self._expected = (self._stages[stage], following)

    def take(self, dataset: Any, indices: Indices, seeds: Indices) -> Any:
        expected, self._expected = self._expected, None
        known = [one is dataset for one in self._datasets]  # A stream's examples are in no loader.
        if not (expected and self._most and any(known)):
            return super().take(dataset, indices, seeds)
        stage, following = expected
        if self._computed and self._computed[0] is stage:
            self._computing.add(*self._computed[1:])
        order = _Order(known.index(True), (indices, seeds))
        if self.loaders:
            with self._with_loaders():
                self._review()
                order = self._advance(stage, order, following)
                if stage.delivered < stage.next_check and (parcel := self._trusted(stage, order)):
                    batch, stage.delivered = parcel.open(), stage.delivered + 1
                    self._computed = (stage, Moment(), len(indices))
                    return batch

        began = Moment()
        with purity.noting_reads(self.task, self._read):
            batch = super().take(dataset, indices, seeds)
        self._longest_fetch = max(self._longest_fetch, time.monotonic() - began.clock)
        if not self.loaders:  # Fetching takes longer beside loaders.
            self._fetching.add(began, len(indices))
        if stage.delivered >= stage.next_check and (count := self.loaders or self._wanted()):
            with self._with_loaders(), self.runtime.unlimited():
                # The batch is summarised as pickling leaves it, since a loader's is pickled.
                stage.check = (order, purity.summary(Parcel.of(batch).open()))
                stage.next_check = max(4 * stage.delivered, _FIRST_CHECK)
                if not self.loaders:  # They start only now, after any generator in the dataset has moved on.
                    self._at_fork = self._what_fetching_reads()
                    self._start(count)
                    self._advance(stage, self._place(order), following)
        self._computed = (stage, Moment(), len(indices))
        return batch

    def renew(self) -> None:
        if count := self.loaders:
            with self._with_loaders():
                self._end()
                self._at_fork = self._what_fetching_reads()
                self._start(count)

    def ready_the_next(self) -> None:
        if self.loaders and self._computed and self.runtime.torch_device.type == "cuda":
            with self._with_loaders():
                self._receive_ready()
                if (orders := self._computed[0].orders) and (parcel := orders[0].parcel):
                    parcel.tensors[:] = map(pinned, parcel.tensors)

    @contextmanager
    def _with_loaders(self) -> Iterator[None]:
        """End the loaders on any fault. If it was the task's own, fetching here will raise it again."""
        began = time.monotonic()
        try:
            yield
        except Exception as error:
            self._end()
            self._most = 0
            why = str(error) if isinstance(error, _Unfit) else f"they met {type(error).__name__}: {error}"
            self._reporter.note(f"Batches are prepared without loaders, since {why}.", warning=True)
        finally:
            self.waited += time.monotonic() - began

    def _end(self) -> None:
        for loader in self._unanswered:
            loader.end()
        self._unanswered, self._stages, self._computed = {}, defaultdict(_Stage), None

    def _what_fetching_reads(self) -> purity.State:
        task, names = self.task, sorted(self._read - {"study", "stored"})
        files = [purity.globals_of(type(one)) for one in (task, *self._datasets)]

        def others() -> list[Any]:
            attributes = (getattr(task, name, None) for name in names)
            settings = [value for file in files for value in file.values() if isinstance(value, int | float)]
            return [*settings, *(value for value in attributes if not isinstance(value, MethodType))]

        return purity.State(*self._datasets, others=others)

    def _review(self) -> None:
        """Unless the study asked for loaders, check that they do no harm, and add more if that pays."""
        if self._stated is not None:
            return
        if self._at_fork.has_changed():
            raise _Unfit(_STATEFUL)
        if time.monotonic() > self._weighed_at + _WEIGHING:
            self._weighed_at, taken = time.monotonic(), sum(loader.memory() for loader in self._unanswered)
            if taken > min(host.room(), self.runtime.limit if self.runtime.device.kind == "cpu" else taken):
                raise _Unfit("they took too much memory")
        self._start(self._wanted())

    def _wanted(self) -> int:
        if self._stated is not None:
            return self._most
        if self.waited - self._waited_by_review < _WINDOW or self._computing.micro_batches < 2:
            return 0
        count = loaders_worth_having(self._fetching, self._computing, self.runtime.threads)
        self._waited_by_review, self._computing = self.waited, Spent()
        memory = psutil.Process().memory_info()  # Each loader may come to have its own copy of all this.
        return min(count, self._most, host.room(self.runtime.device.share) // memory.rss) if count else 0

    def _start(self, count: int) -> None:
        if self.loaders < count:
            while self.loaders < count:
                self._unanswered[Loader(self._make_in_a_loader)] = deque()
            self._reporter.send(Attributes(values={"loader_workers": count}))

    def _make_in_a_loader(self, dataset: int, rows: Selection, gradients: bool) -> Any:
        state = purity.State(self.task, self._datasets[dataset]) if self._stated is None else purity.State()
        with torch.set_grad_enabled(gradients):
            batch = self.make(self._datasets[dataset], *rows)
        return Refusal(_STATEFUL) if state.has_changed() else batch

    def _advance(self, stage: _Stage, wanted: _Order, following: Forecast) -> _Order:
        """Order the later micro-batches. Return the order that was placed for `wanted`, if there was one."""
        if stage.orders and all(map(np.array_equal, stage.orders[0].rows, wanted.rows)):
            wanted = stage.orders.popleft()
        else:  # A pass has begun, or the budget has changed.
            stage.orders, stage.later = deque(), following()
        self._receive_ready()
        backlog = sum(map(len, self._unanswered.values()))  # This includes orders that nobody wants any more.
        room = min(_AHEAD * self.loaders - len(stage.orders), 2 * _AHEAD * self.loaders - backlog)
        for rows in itertools.islice(stage.later, max(room, 0)):
            stage.orders.append(self._place(_Order(wanted.dataset, rows)))
        return wanted

    def _place(self, order: _Order) -> _Order:
        order.loader = min(self._unanswered, key=lambda loader: len(self._unanswered[loader]))
        order.loader.ask(order.dataset, order.rows, order.gradients)
        self._unanswered[order.loader].append(order)
        return order

    def _trusted(self, stage: _Stage, order: _Order) -> Parcel | None:
        """Return the order's answer, once the last check shows that loaders make what this process does."""
        if stage.check:
            twin, ours = stage.check
            while not (theirs := self._answer(twin)):
                self._place(twin)
            with self.runtime.unlimited():
                if not purity.alike(purity.summary(theirs.open()), ours):
                    if stage.delivered:
                        self._reporter.send(Attributes(values={"answer_may_differ": STALE_BATCHES}))
                        raise _Unfit(f"{_DIFFERS}. Trials that had used theirs are marked")
                    raise _Unfit(_DIFFERS)
            stage.check = None
        return self._answer(order)

    def _answer(self, order: _Order) -> Parcel | None:
        deadline = time.monotonic() + _PATIENCE + 20 * self._longest_fetch
        while loader := order.loader:
            if loader.has_answer(0.1):
                self._receive(loader)
            elif time.monotonic() < deadline:
                self._reporter.tick()
            elif any(stage.delivered for stage in self._stages.values()):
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
            raise _Unfit(answer.why)
        order = self._unanswered[loader].popleft()
        order.loader, order.parcel, self._losses = None, answer, 0

    def _replace(self, loader: Loader, fate: str) -> None:
        """Replace a lost loader. Leave its current order to this process, since that may be the cause."""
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
