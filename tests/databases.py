"""Fixtures for real databases."""

from contextlib import closing

import pytest

from hpsearch.paths import WorkFolder
from hpsearch.storage.database import Database
from hpsearch.storage.postgres import Server
from hpsearch.storage.urls import storage_url
from tests.harness import Bench, open_folder


@pytest.fixture(scope="session")
def server():
    with open_folder() as folder:
        server = Server(WorkFolder(folder))
        try:
            server.start("127.0.0.1")
            yield server
        finally:
            server.stop("immediate")


@pytest.fixture(scope="session")
def postgresql(server):
    with closing(Database(server.url(), create=True)) as database:
        yield database


@pytest.fixture(scope="session")
def sqlite(tmp_path_factory):
    work = WorkFolder(tmp_path_factory.mktemp("sqlite"))
    with closing(Database(storage_url(None, work), create=True)) as database:
        yield database


@pytest.fixture(params=["sqlite", "postgresql"])
def bench(request, tmp_path):
    """A study yet to be created, on each kind of database."""
    return Bench(request.getfixturevalue(request.param), WorkFolder(tmp_path))


@pytest.fixture
def lite(sqlite, tmp_path):
    """The same on SQLite alone, for what does not depend on the database."""
    return Bench(sqlite, WorkFolder(tmp_path))
