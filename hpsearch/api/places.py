"""These functions open the work folder, the database and the devices that the user's arguments name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from optuna.storages import RDBStorage

from hpsearch.api import advice
from hpsearch.errors import InputError
from hpsearch.paths import DEFAULT_WORKDIR, WorkFolder
from hpsearch.storage.database import Database
from hpsearch.storage.urls import storage_url
from hpsearch.worker.listener import Listener
from hpsearch.worker.session import Hardware, Session, open_session


def work_folder(workdir: str | Path | None) -> WorkFolder:
    return WorkFolder(workdir or os.environ.get("HPSEARCH_WORKDIR") or DEFAULT_WORKDIR)


def url_of(storage: str | RDBStorage | None) -> str | None:
    if not isinstance(storage, str | RDBStorage | None):
        raise InputError(f"storage: a {type(storage).__name__} is not supported; use SQLite or PostgreSQL")
    return storage.url if isinstance(storage, RDBStorage) else storage


def open_database(
    work: WorkFolder, storage: str | None, *, create: bool = False, connections: int = 1
) -> Database:
    url = storage_url(storage or os.environ.get("HPSEARCH_STORAGE"), work)
    return Database(url, create=create, connections=connections)


@contextmanager
def working(
    workdir: str | Path | None, hardware: Hardware, quiet: bool, *, alone: bool = False
) -> Iterator[Session]:
    with (
        nullcontext(Listener()) if quiet else advice.Progress() as listener,
        open_session(work_folder(workdir), hardware, listener, alone=alone) as session,
    ):
        yield session
