"""The link is the trial process's end of the channel to its worker."""

import os
import queue
import signal
import socket
import threading
from collections.abc import Callable
from typing import Any

from hpsearch.paging.interception import OWN_THREAD
from hpsearch.protocol.channel import Channel
from hpsearch.protocol.events import Paused
from hpsearch.protocol.jobs import Cores, Message, Reply, Stop
from hpsearch.protocol.reporter import Reporter

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Link(Reporter):
    def __init__(self, channel: Channel, describe_failure: Callable[[Exception], Message]) -> None:
        super().__init__()
        self.describe_failure = describe_failure
        self._channel = channel
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._asking, self._stop_asked = threading.Lock(), threading.Event()
        self._unanswered, self._is_detached = 0, False

    def listen(self) -> None:
        """Answer a Stop or a signal from other threads, so that no long operation delays it."""
        signalled, wakeup = socket.socketpair()
        wakeup.setblocking(False)
        signal.set_wakeup_fd(wakeup.detach())
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        os.register_at_fork(after_in_child=self._detach)
        threading.Thread(target=self._pause, name=OWN_THREAD, daemon=True).start()
        threading.Thread(target=self._read_commands, name=OWN_THREAD, daemon=True).start()
        threading.Thread(target=self._read_signals, args=(signalled,), name=OWN_THREAD, daemon=True).start()

    def send(self, message: Message) -> None:
        self._channel.send(message)

    def abort(self, error: Exception) -> None:
        self.send(self.describe_failure(error))
        os._exit(0)

    def ask(self, question: Message) -> Any:
        if self._is_detached:
            raise RuntimeError("a trial cannot be used in another process than its own")
        with self._asking:
            self._unanswered += 1  # There are several if an earlier question was interrupted.
            self.send(question)
            while self._unanswered:
                answer = self._replies.get()
                self._unanswered -= 1
        if isinstance(answer, MemoryError):
            raise answer
        return answer

    def _read_commands(self) -> None:
        try:
            while message := self._channel.receive():
                if isinstance(message, Cores):
                    self.cores = message.count
                elif isinstance(message, Reply):
                    self._replies.put(message.value)
                elif isinstance(message, Stop):
                    self._stop_asked.set()
        except MemoryError as error:  # An answer may hold a whole study.
            self._replies.put(error)
        except EOFError:
            os.killpg(0, signal.SIGKILL)  # The worker is gone.

    def _read_signals(self, signalled: socket.socket) -> None:
        while (number := signalled.recv(1)[0]) not in _STOP_SIGNALS:
            pass
        self.signal = number
        self._stop_asked.set()

    def _pause(self) -> None:
        self._stop_asked.wait()
        self.is_stopping = True
        try:
            self.before_pausing()
        except Exception as error:
            self.note(f"Could not checkpoint before leaving ({error}); the one before is kept.", warning=True)
        self.send(Paused())
        os._exit(0)

    def _detach(self) -> None:
        """Keep a process that the user's code has forked from speaking for the trial."""
        signal.set_wakeup_fd(-1)
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        self._is_detached = True
        self._channel.close()
