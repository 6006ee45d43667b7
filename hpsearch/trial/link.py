"""The trial process's end of the channel."""

import os
import queue
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hpsearch.errors import InputError
from hpsearch.protocol.channel import Channel
from hpsearch.protocol.events import Note, Paused, Progress, Reading
from hpsearch.protocol.jobs import Message, Reply, Stop

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_TICK_SECONDS = 0.25


class Link:
    """Without a channel, as in a user's own process, nobody is told anything."""

    def __init__(self, channel: Channel | None) -> None:
        self.progress = Progress()
        self.before_pausing: Callable[[], None] = lambda: None
        self._channel = channel
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._asking = threading.Lock()
        self._last_tick = 0.0

    def listen(self) -> None:
        """Answer a Stop or a signal from other threads, so that no long operation delays it."""
        signalled, wakeup = socket.socketpair()
        wakeup.setblocking(False)
        signal.set_wakeup_fd(wakeup.detach())
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        os.register_at_fork(after_in_child=self._detach)
        threading.Thread(target=self._read_commands, daemon=True).start()
        threading.Thread(target=self._read_signals, args=(signalled,), daemon=True).start()

    def send(self, message: Message) -> None:
        if self._channel:
            self._channel.send(message)

    def ask(self, question: Message) -> Any:
        if not self._channel:
            raise InputError("the trained model's trial never drew the parameter that the task now asks for")
        with self._asking:
            self.send(question)
            return self._replies.get()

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

    def _read_commands(self) -> None:
        assert self._channel
        with suppress(EOFError):
            while not isinstance(message := self._channel.receive(), Stop):
                assert isinstance(message, Reply)
                self._replies.put(message.value)
            self._pause()
        os.killpg(0, signal.SIGKILL)  # the worker is gone

    def _read_signals(self, signalled: socket.socket) -> None:
        while signalled.recv(1)[0] not in _STOP_SIGNALS:
            pass
        self._pause()

    def _pause(self) -> None:
        try:
            self.before_pausing()
        except Exception as error:
            self.note(f"Could not checkpoint before leaving ({error}); the one before is kept.", warning=True)
        self.send(Paused())
        os._exit(0)

    def _detach(self) -> None:
        """In a process that the user's code forks: it must not speak for the trial."""
        signal.set_wakeup_fd(-1)
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        if self._channel:
            self._channel.close()
