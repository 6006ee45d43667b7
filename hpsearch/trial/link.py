"""The trial process's end of the channel."""

import os
import queue
import signal
import socket
import threading
from contextlib import suppress
from typing import Any

from hpsearch.protocol.channel import Channel
from hpsearch.protocol.events import Paused
from hpsearch.protocol.jobs import Cores, Message, Reply, Stop
from hpsearch.training.reporter import Reporter

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Link(Reporter):
    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._asking = threading.Lock()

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
        self._channel.send(message)

    def ask(self, question: Message) -> Any:
        with self._asking:
            self.send(question)
            return self._replies.get()

    def _read_commands(self) -> None:
        with suppress(EOFError):
            while not isinstance(message := self._channel.receive(), Stop):
                if isinstance(message, Cores):
                    self.cores = message.count
                elif isinstance(message, Reply):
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
        self._channel.close()
