"""A transaction here holds Optuna's writes and ours together, and is tried again after an outage."""

import importlib.util
import math
import sqlite3
import threading
import time
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import optuna
import sqlalchemy as sql
import tenacity
from optuna.storages import RDBStorage
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError, PendingRollbackError

from hpsearch.errors import HpsearchError, InputError
from hpsearch.optuna_adapter import tables
from hpsearch.storage import urls
from hpsearch.storage.schema import NoStudies, open_storage
from hpsearch.util.files import is_disk_full, is_writable

_CONNECT_SECONDS = 10  # The server may be restarting.
_REFUSALS = (
    "authentication",
    "does not exist",
    "no password",
    "pg_hba",
    "permission denied",
    "resolve host",
    "not a database",
)
_ARGUMENTS: dict[str, dict[str, Any]] = {  # The URL's own arguments override these.
    "sqlite": {"timeout": 5},
    "postgresql": {
        # Without these, a cut cable leaves a call waiting for a quarter of an hour.
        "connect_timeout": 5,
        "keepalives_idle": 20,
        "keepalives_interval": 5,
        "tcp_user_timeout": 30_000,
        "prepare_threshold": None,  # PgBouncer gives each transaction another connection.
    },
}
Result = TypeVar("Result")
_CLOCKS = {
    "sqlite": "(julianday('now') - 2440587.5) * 86400.0",
    "postgresql": "CAST(extract(epoch FROM clock_timestamp()) AS double precision)",
}


class Unreachable(HpsearchError):
    """The database did not answer, and waiting may cure that."""


def through_outages(
    attempt: Callable[[], Result], until: float | threading.Event, waiting: Callable[[], None] = lambda: None
) -> Result:
    """Try again while the database is unreachable: for so many seconds, or until an event is set."""
    event = until if isinstance(until, threading.Event) else threading.Event()
    seconds = math.inf if isinstance(until, threading.Event) else until
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Unreachable),
        stop=tenacity.stop_after_delay(seconds) | tenacity.stop_when_event_set(event),
        wait=tenacity.wait_exponential(0.1, max=3),
        sleep=event.wait,  # type: ignore[arg-type]
        before_sleep=lambda _: waiting(),
        reraise=True,
    )(attempt)


def connect(url: sql.URL, create: bool, connections: int) -> RDBStorage:
    """Open Optuna's storage, with our tables beside its own."""
    is_sqlite, path = url.get_backend_name() == "sqlite", Path(url.database or "")
    if not is_sqlite:
        require_driver()
    elif create:
        path.parent.mkdir(parents=True, exist_ok=True)
    elif not path.exists():
        raise NoStudies(f"there are no studies in {path}; start one with hpsearch run, or check --workdir")
    arguments = {
        key: value for key, value in _ARGUMENTS[url.get_backend_name()].items() if key not in url.query
    }
    options = {"connect_args": arguments, "pool_pre_ping": True, "pool_size": connections, "max_overflow": -1}
    if is_sqlite and not create and not is_writable(path.parent):
        options = {"connect_args": {}, "creator": partial(_only_reading, path), "poolclass": sql.NullPool}

    def attempt() -> RDBStorage:
        try:
            return open_storage(url, create, options)
        except Exception as error:
            cause = reason(_from_database(error))
            message = f"cannot open {urls.public(url)}: {cause}"
            if any(refusal in cause for refusal in _REFUSALS):
                raise InputError(message) from None
            if is_sqlite and "locked" not in cause:
                raise HpsearchError(message) from None
            advice = "; if it is hpsearch's own, run hpsearch db start" if "refused" in cause else ""
            raise Unreachable(message + advice) from None

    return through_outages(attempt, _CONNECT_SECONDS)


def _only_reading(path: Path) -> sqlite3.Connection:
    """Connect without writing. In WAL mode, even a reader would otherwise make files beside the database."""
    log, index = (Path(f"{path}{suffix}").exists() for suffix in ("-wal", "-shm"))
    with path.open("rb") as file:
        has_wal = file.read(19)[18:] == b"\x02"
    reader = sqlite3.connect(
        path.as_uri()
        + ("?mode=ro" if index or not has_wal else "?mode=ro&vfs=unix-none" if log else "?immutable=1"),
        uri=True,
        check_same_thread=False,
    )
    if log and not index:  # An archive may lack the index, which is then built in memory.
        reader.execute("PRAGMA locking_mode=EXCLUSIVE")
    return reader


def refusal(url: sql.URL) -> str | None:
    """Return why a PostgreSQL server refuses a connection just now, or None if it takes one."""
    require_driver()
    engine = sql.create_engine(url, poolclass=sql.NullPool, connect_args=_ARGUMENTS["postgresql"])
    try:
        engine.connect().close()
    except DBAPIError as error:
        return reason(error)
    return None


def require_driver() -> None:
    if not importlib.util.find_spec("psycopg"):
        raise InputError("PostgreSQL needs the extra 'postgres': pip install 'psycopg[binary]'")


def _from_database(error: Exception) -> DBAPIError | PendingRollbackError:
    """Return the database's own error, which Optuna may have wrapped in another. Raise any other error."""
    link: BaseException | None = error
    while link:
        if isinstance(link, DBAPIError | PendingRollbackError):
            return link
        link = link.__cause__ or link.__context__
    raise error


def reason(error: DBAPIError | PendingRollbackError) -> str:
    if isinstance(error, PendingRollbackError):  # Optuna swallowed the first error, and went on.
        return "the connection was lost"
    return next(iter(str(error.orig).splitlines()), type(error.orig).__name__)


class Database:
    def __init__(self, url: sql.URL, *, create: bool = False, connections: int = 1) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        warnings.filterwarnings("ignore", "Choices for a categorical")  # Optuna may store a list as one.
        self.url = url
        self.optuna = connect(url, create, connections)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.largest_integer = 2**63 - 1 if self.is_sqlite else 2**31 - 1  # Optuna's columns hold no more.
        self.now = sql.literal_column(_CLOCKS[url.get_backend_name()], sql.Double)
        self.say: Callable[[str], None] = lambda _: None
        self.frozen_seconds = 30.0  # PostgreSQL ends a transaction whose worker is silent for this long.
        self.last_trouble = -float("inf")  # This is on the clock of time.monotonic.
        self._troubled = False

    def close(self) -> None:
        self.optuna.engine.dispose()

    def read(self, action: Callable[[sql.Connection], Result]) -> Result:
        return self.run(action, write=False)

    def run(
        self,
        action: Callable[[sql.Connection], Result],
        *,
        write: bool = True,
        lock: str | None = None,
        until: threading.Event | None = None,
    ) -> Result:
        """Do all of `action` or none of it, one at a time among those that name the same `lock`.

        In an outage it is tried again until `until` is set; without that, for half a minute.
        """

        def attempt() -> Result:
            try:
                with self._transaction(write, lock) as connection:
                    result = action(connection)
            except Exception as error:
                self._note_trouble(cause := self._outage(error))
                raise Unreachable(f"{urls.public(self.url)} does not answer: {cause}") from None
            self._note_trouble(None)
            return result

        return through_outages(attempt, until or 30)

    def settled_for(self, connection: sql.Connection, seconds: float) -> bool:
        """Return whether workers have had this long to renew their leases since the last outage."""
        if time.monotonic() - self.last_trouble < seconds:
            return False
        uptime = sql.text("SELECT extract(epoch FROM now() - pg_postmaster_start_time())")
        return self.is_sqlite or bool(connection.scalar(uptime) >= seconds)

    @contextmanager
    def _transaction(self, write: bool, lock: str | None) -> Iterator[sql.Connection]:
        with self.optuna.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            elif write:
                timeout = str(int(self.frozen_seconds * 1000))
                calls = [sql.func.set_config("idle_in_transaction_session_timeout", timeout, True)]
                calls += [sql.func.pg_advisory_xact_lock(zlib.crc32(lock.encode()))] if lock else []
                connection.execute(sql.select(*calls))
            # Optuna's session joins the transaction, so a worker that lost the lock writes nothing.
            with tables.joined(self.optuna, connection):
                yield connection

    def _outage(self, error: Exception) -> str:
        """Return why the database is away. Raise any error that waiting would not cure."""
        link = _from_database(error)
        cause = reason(link)
        if isinstance(link, PendingRollbackError):
            return cause
        if is_disk_full(link):
            raise HpsearchError(
                f"the database's disk is full ({cause}); free some space and run again"
            ) from None
        if self.is_sqlite and "locked" in cause:
            return cause + self._lock_holder()
        if not self.is_sqlite and (
            link.connection_invalidated or isinstance(link, OperationalError | InterfaceError)
        ):
            return cause
        raise HpsearchError(f"{urls.public(self.url)}: {cause}") from None

    def _lock_holder(self) -> str:
        files = [Path(f"{self.url.database}{suffix}") for suffix in ("", "-shm")]
        inodes = tuple(f":{path.stat().st_ino}" for path in files if path.exists())
        listing = Path("/proc/locks")  # Only Linux has it.
        locks = (line.split() for line in listing.read_text().splitlines()) if listing.exists() else ()
        holders = [lock[4] for lock in locks if lock[3] == "WRITE" and lock[5].endswith(inodes)]
        return f" by process {holders[0]}" if holders else ""

    def _note_trouble(self, cause: str | None) -> None:
        if cause or self._troubled:
            self.last_trouble = time.monotonic()
        if bool(cause) != self._troubled:
            self._troubled = bool(cause)
            self.say(f"Waiting for the database: {cause}" if cause else "The database is back.")
