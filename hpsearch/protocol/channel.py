"""Each message crosses the socket as one line: its class's module and name, a space, and JSON."""

import importlib
import select
import socket
import threading
import time

from hpsearch.protocol.jobs import Message


class Channel:
    def __init__(self, connection: socket.socket, only_from: str = "") -> None:
        """Accept messages of any class, or only those of the module `only_from`."""
        self.connection, self._only_from = connection, only_from
        self._unread = b""
        self._sending = threading.Lock()

    def send(self, message: Message) -> None:
        """Send the message. If the other side is gone, leave it to `receive` to notice that."""
        line = f"{type(message).__module__}:{type(message).__name__} {message.model_dump_json()}\n".encode()
        with self._sending:
            try:
                self.connection.sendall(line)
            except OSError:
                return

    def receive(self, timeout: float | None = None) -> Message | None:
        """Return the next message, or None after `timeout`. Raise EOFError if the other side is gone."""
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
        reference, _, body = line.decode().partition(" ")
        module, _, name = reference.partition(":")
        kind: type[Message] = getattr(importlib.import_module(self._only_from or module), name)
        return kind.model_validate_json(body)

    def close(self) -> None:
        self.connection.close()


def readable(connection: socket.socket, timeout: float | None) -> bool:
    poller = select.poll()  # We poll because select() refuses descriptors above 1,023.
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(None if timeout is None else max(timeout, 0) * 1000))
