"""A bookmark keeps a loop's place in its `DataLoader`, so that a resumed trial gets the same batches.

The place is found again by beginning the pass with the random state that it had, and skipping. The loop
may have fetched batches that it has not used, so the random state before each of those is kept too.
"""

import pickle
import random
from collections import deque
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset

_MOST_AHEAD = 2  # Lightning and Accelerate have fetched at most this many batches that are not yet used.
_USUAL_ITERATION = DataLoader.__iter__
_GENERATORS = (torch.Generator, random.Random, np.random.RandomState, np.random.Generator)

Moment = dict[Any, Any]  # This has the states of all generators, and the loader's counters.


@dataclass
class _Pass:
    """Places are counted in examples, since the next process may have another micro-batch."""

    start: Moment
    before: dict[int, Moment] = field(default_factory=dict)  # These were taken before a fetch at each place.
    fetched: int = 0
    is_exhausted: bool = False


class Bookmark:
    def __init__(self, is_for_training: Callable[[Any], bool], micro_batch: int) -> None:
        self._is_for_training, self._size = is_for_training, micro_batch
        self.before_pass: Callable[[Any, int], None] = lambda loader, number: None
        self.is_held = False  # While this is set, the loader gives nothing, and its place is not yet sought.
        self._passes: list[_Pass] = []
        self._counters: set[Any] = set()  # These whole numbers were seen to change within a pass.
        self._loader: Any = None
        self._saved: dict[str, Any] | None = None

    def open(self) -> None:
        """Follow every `DataLoader` from now on. A loop may begin its first pass before any hook shows it."""
        DataLoader.__iter__ = lambda loader: self._iterate(loader)  # type: ignore[method-assign, assignment, return-value]

    def close(self) -> None:
        DataLoader.__iter__ = _USUAL_ITERATION  # type: ignore[method-assign]

    @property
    def is_following(self) -> bool:
        return self._loader is not None

    @property
    def is_pending(self) -> bool:
        return self._saved is not None

    def is_at_the_end(self, batches: int) -> bool:
        """Return whether this many batches are known to be the whole of the present pass."""
        if isinstance(self._loader.dataset, IterableDataset):
            return self._passes[-1].is_exhausted and batches * self._size >= self._passes[-1].fetched
        return batches >= len(self._loader)

    def dumps(self, batches: int | None, *, has_stepped: bool = False) -> bytes:
        """Save the place after this many batches of the pass, or with None that between two passes.

        If the loop `has_stepped` since its last fetch, the next fetch must have the present random state.
        """
        now, last = _moment(self._loader), self._passes[-1]
        self._note_counters(now)
        before = last.before | ({last.fetched: now} if has_stepped else {})
        passes = [vars(one) for one in self._passes[:-1]] + [vars(last) | {"before": before}]
        place = None if batches is None else batches * self._size
        state = {"passes": passes, "place": place, "size": self._size, "now": now, "counters": self._counters}
        return pickle.dumps(state)

    def loads(self, saved: bytes) -> int:
        """Have the next pass go on from the saved place. Return how many batches lie before it."""
        self._saved = state = pickle.loads(saved)
        self._counters = state.pop("counters")
        return int(state["place"] or 0) // self._size

    def _iterate(self, loader: Any) -> Iterator[Any]:
        is_for_training = self._is_for_training(loader)
        if not (is_for_training and isinstance(loader.dataset, IterableDataset)):
            # Lasting workers' draws would depend on all earlier passes. A stream may rely on that.
            vars(loader)["persistent_workers"] = False
        if not is_for_training:
            return _USUAL_ITERATION(loader)
        if self.is_held:
            return iter(())
        self._loader, saved, self._saved = loader, self._saved, None
        return self._resume(**saved) if saved else self._begin()

    def _begin(self) -> Iterator[Any]:
        if self._passes:
            for moment in self._passes[-1].before.values():
                self._note_counters(moment)
            self._passes[-1].before = {}
            if not self._bears_on_later_ones(self._passes[-1]):
                self._passes[-1].start = {}
        self.before_pass(self._loader, len(self._passes))
        self._passes.append(_Pass(_moment(self._loader)))
        return self._follow(_USUAL_ITERATION(self._loader), {})

    def _follow(self, batches: Iterator[Any], due: dict[int, Moment]) -> Iterator[Any]:
        present = self._passes[-1]
        while True:
            _restore(self._loader, due.pop(place := present.fetched, {}))
            present.before[place] = _moment(self._loader)
            if (forgotten := place - _MOST_AHEAD * self._size) > 0:  # A sampler draws at the first fetch.
                present.before.pop(forgotten, None)
            try:
                batch = next(batches)
            except StopIteration:
                present.is_exhausted = True
                self._note_counters(_moment(self._loader))
                return
            present.fetched += self._size
            yield batch

    def _resume(
        self, passes: list[dict[str, Any]], place: int | None, size: int, now: Moment
    ) -> Iterator[Any]:
        self._passes, outside = [_Pass(**one) for one in passes], _moment(None)
        for number, one in enumerate(self._passes if place is None else self._passes[:-1]):
            if self._bears_on_later_ones(one):
                self._skip(number, one.fetched + self._size * one.is_exhausted)
        if place is None:
            _restore(self._loader, now | outside, self._counters)
            return self._begin()
        present = self._passes[-1]
        batches = self._skip(len(passes) - 1, place)
        # The generators then go on as they did. A stream's counters have been brought here by the skipping.
        due = {
            at: one
            for at, one in present.before.items()
            if at == place or (at > place and size == self._size)
        }
        present.before = {0: present.before[0]}
        present.fetched, present.is_exhausted = place, False
        return self._or_the_next_pass(self._follow(batches, due))

    def _or_the_next_pass(self, rest: Iterator[Any]) -> Iterator[Any]:
        """A stream may have been saved at its very end, and a loop would take an empty pass for no data."""
        first = list(islice(rest, 1))
        yield from first
        yield from rest if first else self._begin()

    def _skip(self, number: int, examples: int) -> Iterator[Any]:
        loader, one = self._loader, self._passes[number]
        self.before_pass(loader, number)
        _restore(loader, one.start, self._counters)
        batches = _USUAL_ITERATION(loader)
        _restore(loader, one.before.get(0, {}))
        needs_loading = loader.num_workers or isinstance(loader.dataset, IterableDataset)
        deque(islice(batches if needs_loading else batches._sampler_iter, -(-examples // self._size)), 0)
        return batches

    def _note_counters(self, moment: Moment) -> None:
        """A number that only the loop's hooks set, as by `set_epoch`, must be left to them."""
        start = self._passes[-1].start
        self._counters |= {key for key, one in moment.items() if type(one) is int and one != start.get(key)}

    def _bears_on_later_ones(self, one: _Pass) -> bool:
        """A stream's lasting workers go on from where they were, and so may a stream that was cut short."""
        loader = self._loader
        is_cut_short = not (loader.num_workers or one.is_exhausted)
        return isinstance(loader.dataset, IterableDataset) and bool(loader.persistent_workers or is_cut_short)


def _owners(loader: Any) -> list[Any]:
    if loader is None:
        return []
    return [
        loader.dataset,
        loader,
        loader.sampler,
        loader.batch_sampler,
        getattr(loader.batch_sampler, "sampler", None),
    ]


def _generators(loader: Any) -> dict[Any, Any]:
    found: dict[Any, Any] = {"python": random, "numpy": np.random, "torch": torch.default_generator}
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        found["cuda"] = torch.cuda.default_generators[torch.cuda.current_device()]
    for index, owner in enumerate(_owners(loader)):
        members = getattr(owner, "__dict__", {}).items()
        found |= {(index, name): one for name, one in members if isinstance(one, _GENERATORS)}
    return found


def _moment(loader: Any) -> Moment:
    found = {key: _state_of(generator) for key, generator in _generators(loader).items()}
    for index, owner in enumerate(_owners(loader)):
        found |= {
            (index, name): one for name, one in getattr(owner, "__dict__", {}).items() if type(one) is int
        }
    return found


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def _restore(loader: Any, moment: Moment, counters: Container[Any] = ()) -> None:
    generators = _generators(loader) if moment else {}
    for key, state in moment.items():
        if type(state) is int:
            if key in counters:
                vars(_owners(loader)[key[0]])[key[1]] = state
        elif isinstance(generator := generators.get(key), np.random.Generator):
            generator.bit_generator.state = state
        elif generator is not None:
            (getattr(generator, "setstate", None) or generator.set_state)(state)
