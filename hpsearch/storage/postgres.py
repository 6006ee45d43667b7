"""This module runs a PostgreSQL server of the user's own in the work folder."""

import os
import pwd
import re
import secrets
import shutil
import socket
import subprocess
from pathlib import Path
from typing import Any

from sqlalchemy import URL, make_url

from hpsearch.errors import HpsearchError, InputError
from hpsearch.paths import WorkFolder
from hpsearch.storage import certificates
from hpsearch.util.files import write_secret

EVERYWHERE = "*"
_USER = "hpsearch"
_SETTINGS = """\
listen_addresses = '{listen}'
port = {port}
unix_socket_directories = ''
max_connections = 500
ssl = on
dynamic_shared_memory_type = mmap  # systemd empties /dev/shm of a user's files when they log out
"""
_CLIENTS = f"""\
hostssl all {_USER} all scram-sha-256
host all {_USER} 127.0.0.1/32 scram-sha-256
host all {_USER} ::1/128 scram-sha-256
"""


class Server:
    def __init__(self, work: WorkFolder) -> None:
        self._folder = work.postgres
        self._data = work.postgres / "data"
        self._password = work.postgres / "password"
        self._host = work.postgres / "host"  # This names the host that last started the server.
        self.certificate = work.postgres_certificate
        self.log = self._data / "server.log"

    def start(self, listen: str | None = None, port: int | None = None) -> URL:
        """Create the server if need be, and start it unless it runs. An option left out stays as it was."""
        if listen is not None and not re.fullmatch(r"\*|[\w.:-]+", listen):
            raise InputError(f"--listen: {listen!r} is not an address; write one like 10.0.0.5")
        if self.running_on():
            if (listen or self._listen(), port or self._port()) != (self._listen(), self._port()):
                raise InputError("the server is running at another address; first run hpsearch db stop")
            if self.has_tls or self.running_on() != socket.gethostname():
                return self.url()
            self.stop()  # An earlier release started it. Its workers wait until it is back.
        if not self._data.exists():
            self._create()
        settings = _SETTINGS.format(
            listen=listen or self._listen(), port=port or self._port() or _free_port()
        )
        (self._data / "postgresql.auto.conf").write_text(settings)
        (self._data / "pg_hba.conf").write_text(_CLIENTS)
        self._host.write_text(socket.gethostname())
        certificates.issue(self._address(), self.certificate, self._data)
        if account := _account():
            for name in ("server.key", "server.crt", "pg_hba.conf"):
                os.chown(self._data / name, account.pw_uid, account.pw_gid)
        if self._run("pg_ctl", "start", "--wait", "--timeout=300", f"--log={self.log.name}").returncode:
            causes = re.findall(
                r"(?:FATAL:|LOG:(?=  could not))\s+(.*)", self.log.read_text(errors="replace")
            )
            raise HpsearchError(f"PostgreSQL did not start: {'; '.join(causes[-2:])}; see {self.log}")
        return self.url()

    def stop(self, mode: str = "fast") -> bool:
        """Return False if the server was not running."""
        if not (host := self.running_on()):
            return False
        if host != socket.gethostname():
            raise InputError(f"the server runs on {host}; run hpsearch db stop there")
        if (result := self._run("pg_ctl", "stop", "--wait", "--timeout=300", f"--mode={mode}")).returncode:
            raise HpsearchError(f"PostgreSQL did not stop: {_last_line(result)}")
        return True

    def running_on(self) -> str | None:
        """Return the server's host. Another host's lock file is believed: two servers would ruin the data."""
        if not self.lock_file.exists():
            return None
        host = self._host.read_text()
        return host if host != socket.gethostname() or not self._run("pg_ctl", "status").returncode else None

    @property
    def lock_file(self) -> Path:
        return self._data / "postmaster.pid"

    def url(self) -> URL:
        checked = {"sslmode": "verify-full", "sslrootcert": str(self.certificate)}
        return make_url("postgresql+psycopg:///postgres").set(
            username=_USER,
            password=self._password.read_text(),
            host=self._address(),
            port=self._port(),
            query=checked if self.has_tls else {},
        )

    @property
    def has_tls(self) -> bool:
        return self._setting("ssl") == "on"

    def _address(self) -> str:
        listen = self._listen()
        return self._host.read_text() if listen in (EVERYWHERE, "0.0.0.0", "::") else listen

    def _listen(self) -> str:
        return self._setting("listen_addresses") or EVERYWHERE

    def _port(self) -> int:
        return int(self._setting("port") or 0)

    def _setting(self, name: str) -> str | None:
        text = (self._data / "postgresql.auto.conf").read_text()
        match = re.search(rf"^{name} = '?([^'\n]*)", text, re.MULTILINE)
        return match[1] if match else None

    def _create(self) -> None:
        """Create the data under another name first, so that an interruption leaves no half of a database."""
        scratch = self._folder / "creating"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(0o700, parents=True)
        write_secret(self._password, secrets.token_urlsafe(24))
        if account := _account():
            self._folder.chmod(0o711)
            for path in (scratch, self._password):
                os.chown(path, account.pw_uid, account.pw_gid)
            if subprocess.run(["test", "-w", scratch], **_as(account)).returncode:
                raise InputError(
                    f"PostgreSQL does not run as root, and user {account.pw_name} cannot reach "
                    f"{self._folder}; run this as an ordinary user, or with a --workdir that it can"
                )
        options = [f"--username={_USER}", f"--pwfile={self._password}", "--auth=scram-sha-256"]
        result = self._run("initdb", *options, "--encoding=UTF8", "--locale=C", data=scratch)
        if result.returncode:
            raise HpsearchError(f"PostgreSQL could not create its files: {_last_line(result)}")
        scratch.rename(self._data)

    def _run(self, name: str, *arguments: str, data: Path | None = None) -> subprocess.CompletedProcess[str]:
        # pg_ctl would pass a --pgdata through a shell.
        environment = {
            key: value for key, value in os.environ.items() if not key.startswith(("PG", "HPSEARCH_"))
        }
        return subprocess.run(
            [program(name), *arguments],
            cwd=data or self._data,
            env=environment | {"PGDATA": str(data or self._data), "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            **_as(_account()),
        )


def program(name: str) -> Path:
    """Find a PostgreSQL program on the PATH, or else the newest where Debian and Red Hat keep them."""
    if found := shutil.which("pg_ctl"):
        return Path(found).resolve().with_name(name)
    installed = [*Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), *Path("/usr").glob("pgsql-*/bin/pg_ctl")]
    if not installed:
        raise HpsearchError(
            "PostgreSQL's programs are not on the PATH; without root, get them with "
            "conda install -c conda-forge postgresql, or module load postgresql"
        )
    newest = max(installed, key=lambda path: [int(part) for part in re.findall(r"\d+", str(path))])
    return newest.with_name(name)


def _account() -> pwd.struct_passwd | None:
    """Return the account under which root runs the server, since PostgreSQL refuses root."""
    if os.geteuid():
        return None
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        raise InputError("PostgreSQL does not run as root; run this as an ordinary user") from None


def _as(account: pwd.struct_passwd | None) -> dict[str, Any]:
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} if account else {}


def _free_port() -> int:
    """Choose a port below those that outgoing connections take, so that it is still free after a restart."""
    while True:
        port = 20_000 + secrets.randbelow(12_000)
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)):
                return port


def _last_line(result: subprocess.CompletedProcess[str]) -> str:
    return (result.stderr.strip().splitlines() or ["no message"])[-1]
