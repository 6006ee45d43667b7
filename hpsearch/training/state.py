"""The state is all that changes as a trial trains, and so all that a checkpoint holds."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from hpsearch.training.hooks import Hooks
from hpsearch.training.rates import Rates
from hpsearch.training.record import Record
from hpsearch.training.setup import Setup
from hpsearch.training.step.learner import Learner
from hpsearch.util.seeds import derive


class TrainingState:
    """The state changes only within `changing`. Whoever holds its `lock` may save it, even in mid-step."""

    def __init__(self, setup: Setup, learner: Learner) -> None:
        self.learner, self.record = learner, Record()
        self.rates = Rates(setup, learner.optimizer)
        self.hooks = Hooks(setup, learner)
        self.own = setup.own_state(learner.model, optimizer=learner.optimizer, run=self.hooks.run)
        self.lock = threading.Lock()
        self.has_just_validated = False
        self._runtime, self._stream, self._seed = setup.runtime, setup.stream, setup.job.seed

    @property
    def position(self) -> tuple[int, int]:
        return self.record.step, self.record.validations

    @contextmanager
    def changing(self) -> Iterator[None]:
        """After an error inside, the lock stays held, so that half of a change is never saved."""
        self.lock.acquire()
        yield
        self.own.hold()
        self.lock.release()

    def start(self) -> None:
        """Each process calls this before its first step."""
        self.hooks.start(self.record.step)
        self.own.after_on_start()
        self.learner.begin_step()

    def apply_gradient(self) -> None:
        record = self.record
        rate, self.has_just_validated = self.rates.before_update(record.step), False
        # What an optimizer or a hook draws must not follow from which micro-batch came last.
        self._runtime.seed(derive(self._seed, "update", record.step))
        self.learner.update(record.step)
        self.rates.after_update()
        record.step += 1
        self.hooks.updated(record.step, rate, record.sums)
        self.rates.notice_changes()

    def end_validation(self, points: Mapping[str, float]) -> None:
        self.has_just_validated = True
        self.rates.notice_changes()
        self.rates.after_validation(points)
        self.record.validations, self.record.sums = self.record.validations + 1, {}

    def state_dict(self) -> dict[str, Any]:
        record = self.record.model_dump() | {"rates": self.rates.state_dict()}
        with self._runtime.unlimited():
            own = self.own.state_dict()
        stream = {"stream": self._stream.state_dict()} if self._stream else {}
        return self.learner.state_dict() | {"record": record, "own": own} | stream

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore `state` and empty it on the way, since there may be no room for two of anything."""
        self.record = Record(**state["record"])
        self.rates.load_state_dict(state["record"].get("rates", {}), self.record.step)
        if self._stream:
            self._stream.load_state_dict(state.pop("stream"), self.record.step)
        self.learner.load_state_dict(state)
        self.own.load_state_dict(state.pop("own", None))
