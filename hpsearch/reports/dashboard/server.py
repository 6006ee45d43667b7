"""This module listens for browsers, and tells the user how to get there."""

import errno
import getpass
import ipaddress
import logging
import shlex
import socket
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self
from wsgiref.types import WSGIApplication

from waitress.server import create_server

from hpsearch.errors import InputError


@dataclass(frozen=True)
class Address:
    host: str  # This is as the user wrote it.
    ip: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int

    @classmethod
    def resolve(cls, host: str, port: int) -> Self:
        try:
            found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        except (socket.gaierror, UnicodeError):
            raise InputError(f"--host {host}: this is no address, and no known host name") from None
        _, _, _, _, (ip, *_) = min(found)  # IPv4 sorts first.
        return cls(host.strip("[]"), ipaddress.ip_address(ip), port)

    @property
    def exposed(self) -> bool:
        return not self.ip.is_loopback

    @property
    def url(self) -> str:
        return (
            f"http://{_bracketed(socket.gethostname() if self.ip.is_unspecified else self.host)}:{self.port}"
        )

    def names(self, others: Iterable[str]) -> frozenset[str]:
        """Return the names by which a browser may call this server."""
        own = [socket.gethostname(), socket.getfqdn()] if self.exposed else []
        return frozenset(name.lower() for name in (self.host, *own, *others))

    def listen(self) -> socket.socket:
        family = socket.AF_INET6 if self.ip.version == 6 else socket.AF_INET
        try:
            return socket.create_server((str(self.ip), self.port), family=family)
        except OSError as error:
            if error.errno == errno.EADDRNOTAVAIL:
                raise InputError(f"--host {self.host}: this is not an address of this machine") from None
            problem = "is in use" if error.errno == errno.EADDRINUSE else f"is refused ({error.strerror})"
            raise InputError(
                f"port {self.port} {problem}; choose another with --port, or any free one with --port 0"
            ) from None

    def tunnel(self, environment: Mapping[str, str]) -> str | None:
        """Return the command that brings the port to the user's own computer, if they came by SSH."""
        connection = environment.get("SSH_CONNECTION", "").split()
        if len(connection) != 4 or self.exposed:
            return None
        (server, ssh_port), user = connection[2:], getpass.getuser()
        if "SLURM_JOB_ID" in environment:  # The connection ends at the login node.
            route = ["-J", f"{user}@{_bracketed(server)}:{ssh_port}", f"{user}@{socket.gethostname()}"]
        else:
            route = [*([] if ssh_port == "22" else ["-p", ssh_port]), f"{user}@{server}"]
        return shlex.join(["ssh", "-N", "-L", f"{self.port}:{_bracketed(str(self.ip))}:{self.port}", *route])


def serve(app: WSGIApplication, listening: socket.socket) -> None:
    """Serve until the process is ended."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # Every page load queues a few requests.
    create_server(app, sockets=[listening]).run()


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
