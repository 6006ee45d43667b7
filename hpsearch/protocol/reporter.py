"""Running code uses a reporter to say how it is doing, and to ask what only a worker can decide."""

import time
from collections.abc import Callable
from typing import Any

from hpsearch.errors import InputError
from hpsearch.protocol.events import Note, Progress, Reading
from hpsearch.protocol.jobs import Message

_TICK_SECONDS = 0.25


class Reporter:
    """This base class tells nobody, which suits a user's own process. A trial has a `Link` to its worker."""

    def __init__(self) -> None:
        self.progress = Progress()
        self.before_pausing: Callable[[], None] = lambda: None
        self.is_patient = False  # Patient code looks at `is_stopping` by itself.
        self.is_stopping = False
        self.signal: int | None = None  # This is set if a signal caused the stop.
        self.cores: int | None = None  # This is set once the worker has changed the number of cores.
        self._last_tick = 0.0

    def send(self, message: Message) -> None:
        pass

    def ask(self, question: Message) -> Any:
        raise InputError("the trained model's trial never drew the parameter that the task now asks for")

    def abort(self, error: Exception) -> None:
        """End the process with this error, from any thread."""

    def note(self, text: str, *, warning: bool = False) -> None:
        self.send(Note(text=text, warning=warning))

    def tick(self) -> None:
        """Show that the process is alive."""
        if self._due():
            self.send(self.progress)

    def reading(self, what: str, done: int, total: int) -> None:
        if self._due() or done == total:
            self.send(Reading(what=what, done=done, total=total))

    def _due(self) -> bool:
        if time.monotonic() - self._last_tick < _TICK_SECONDS:
            return False
        self._last_tick = time.monotonic()
        return True
