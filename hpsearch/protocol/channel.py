"""Messages over a socket, one line each: the type's name, a space, JSON."""

import select
import socket
import threading
import time

from hpsearch.protocol import events, jobs
from hpsearch.protocol.jobs import Message


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self._unread = b""
        self._sending = threading.Lock()

    def send(self, message: Message) -> None:
        """Send, unless the other side is gone: `receive` is where that is noticed."""
        line = f"{type(message).__name__} {message.model_dump_json()}\n".encode()
        with self._sending:
            try:
                self.connection.sendall(line)
            except OSError:
                return

    def receive(self, timeout: float | None = None) -> Message | None:
        """The next message, or None after `timeout`. Raises EOFError once the other side is gone."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while b"\n" not in self._unread:
            if not readable(self.connection, None if deadline is None else deadline - time.monotonic()):
                return None
            try:
                data = self.connection.recv(1 << 16)
            except ConnectionError:
                data = b""
            if not data:
                raise EOFError
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        name, _, body = line.partition(b" ")
        kind: type[Message] = getattr(events, name.decode(), None) or getattr(jobs, name.decode())
        return kind.model_validate_json(body)

    def close(self) -> None:
        self.connection.close()


def readable(connection: socket.socket, timeout: float | None) -> bool:
    poller = select.poll()  # select() refuses descriptors above 1,023
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(None if timeout is None else max(timeout, 0) * 1000))
