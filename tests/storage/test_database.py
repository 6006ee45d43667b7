"""Opening databases, and getting through their outages."""

import itertools
import multiprocessing
import os
import shutil
import socket
import sqlite3
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest
import sqlalchemy as sql

from hpsearch.errors import InputError
from hpsearch.paths import WorkFolder
from hpsearch.protocol.events import Report
from hpsearch.search import claims
from hpsearch.search.claims import Idle, claim
from hpsearch.storage import schema, urls
from hpsearch.storage.database import Database, Unreachable
from hpsearch.storage.leases import Ending, Lost
from tests.harness import Bench, empty_database, finish, start_together, take
from tests.support import wait_for


def open_sqlite(folder):
    return Database(urls.storage_url(None, WorkFolder(folder)), create=True)


def journal_mode(database):
    return database.read(lambda connection: connection.exec_driver_sql("PRAGMA journal_mode").scalar())


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_many_processes_start_at_once_on_an_empty_database(request, tmp_path, kind):
    work = WorkFolder(tmp_path)
    url = (
        urls.storage_url(None, work)
        if kind == "sqlite"
        else empty_database(request.getfixturevalue("server"))
    )
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["hpsearch.api.search", "optuna.storages._rdb.models", "alembic.command", "pytest"]
    )
    with context.Manager() as manager, ProcessPoolExecutor(8, context) as pool:
        barrier = manager.Barrier(8, timeout=300)
        starts = [pool.submit(start_together, url, work, barrier) for _ in range(8)]
        identities, numbers = zip(*(start.result() for start in starts), strict=True)
    assert len(set(identities)) == 1
    assert sorted(numbers) == list(range(8))


def test_sqlite_uses_wal_in_a_folder_of_any_name(tmp_path):
    folder = tmp_path / "a {b} 100% c?d#é"
    assert journal_mode(open_sqlite(folder)) == "wal"
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize("kind", ["nfs4", "dvs", "gfs2", "virtiofs", "fuse.rclone", "unheard-of"])
def test_sqlite_on_a_network_file_system_serves_one_host(tmp_path, monkeypatch, kind):
    mounts = [
        SimpleNamespace(mountpoint="/", fstype="ext4"),
        SimpleNamespace(mountpoint=str(tmp_path), fstype=kind),
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    bench = Bench(open_sqlite(tmp_path), WorkFolder(tmp_path)).create()
    assert journal_mode(bench.database) == "delete"
    first_host = [bench.worker(), bench.worker()]
    monkeypatch.setattr(socket, "gethostname", lambda: "second-host")
    with pytest.raises(InputError, match=r"serves one host.*hpsearch db start"):
        bench.worker()
    for member in first_host:
        member.leave()
    assert len(bench.search()) == 3


def test_tables_from_a_newer_version_are_refused(tmp_path):
    open_sqlite(tmp_path).run(
        lambda connection: connection.execute(schema.version.update().values(format=99))
    )
    with pytest.raises(InputError, match="format 99, from a newer hpsearch"):
        open_sqlite(tmp_path)


def test_a_locked_sqlite_file_names_the_process(tmp_path):
    database, impatient = open_sqlite(tmp_path), threading.Event()
    impatient.set()
    with closing(sqlite3.connect(database.url.database)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(Unreachable, match=f"locked by process {os.getpid()}"):
            database.run(lambda _: None, until=impatient)


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg2"])
def test_each_spelling_of_postgresql_opens(postgresql, tmp_path, scheme):
    text = postgresql.url.set(drivername=scheme).render_as_string(hide_password=False)
    with closing(Database(urls.storage_url(text, WorkFolder(tmp_path)))) as database:
        assert (
            database.read(lambda connection: connection.scalar(sql.select(schema.version))) == schema.FORMAT
        )


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://hpsearch:s3cret@{address}/postgres",
        "postgresql://hpsearch@{address}/postgres?password=s3cret",
        "postgresql://hpsearch:a@s3cret@{address}/postgres",
        "postgresql://hpsearch:s3cret/postgres",
        "mysql://hpsearch:s3cret@{address}/postgres",
        "hpsearch:s3cret@{address}",
    ],
)
def test_a_bad_url_is_refused_without_showing_its_password(server, tmp_path, text):
    with pytest.raises(InputError) as refusal:
        Database(
            urls.storage_url(text.format(address=f"127.0.0.1:{server.url().port}"), WorkFolder(tmp_path))
        )
    assert "s3cret" not in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_a_worker_waits_out_an_outage_and_adopts_nothing_just_after_it(server, postgresql, tmp_path):
    bench = Bench(postgresql, WorkFolder(tmp_path)).create(trials=2)
    with closing(Database(server.url())) as database, ThreadPoolExecutor(1) as pool:
        said = []
        database.say = said.append
        silent, member = take(bench.worker(lease=0.01)), bench.worker(database=database)
        lease = take(member)
        server.stop("immediate")
        try:
            finishing = pool.submit(finish, lease, 0.5)
            wait_for(lambda: said)
        finally:
            server.start()
        finishing.result()
        assert claim(member) is Idle.WAITING
    finish(silent, 0.25)
    assert [trial.value for trial in bench.trials()] == [0.25, 0.5]
    assert said[0].startswith("Waiting for the database")
    assert said[1:] == ["The database is back."]


def batcher(postgresql, countdown):
    """A listener that cuts the connection of the statement at which `countdown[0]` reaches zero."""

    def cut(_, cursor, *__):
        countdown[0] -= 1
        if countdown[0] == 0:
            end = sql.func.pg_terminate_backend(cursor.connection.info.backend_pid, 60_000)
            postgresql.read(lambda connection: connection.scalar(sql.select(end)))

    return cut


@pytest.mark.slow
def test_a_connection_cut_at_any_statement_loses_and_doubles_nothing(server, postgresql, tmp_path):
    bench = Bench(postgresql, WorkFolder(tmp_path)).create(trials=1000, sampler="tpe")
    with closing(Database(server.url())) as database:
        member, countdown = bench.worker(database=database), [-1]
        sql.event.listen(database.optuna.engine, "before_cursor_execute", batcher(postgresql, countdown))
        for number in itertools.count():
            countdown[0] = 1 + 11 * number
            lease = claim(member)
            claims.report(lease, Report(step=1, value=number))
            finish(lease, number)
            if countdown[0] > 0:
                break
    assert number > 5
    found = [(trial.value, trial.intermediate_values, len(trial.params)) for trial in bench.trials()]
    assert found == [(value, {1: value}, 2) for value in range(number + 1)]


def test_a_connection_cut_at_any_statement_of_opening_is_made_again(server, postgresql):
    countdown = [-1]
    cut = batcher(postgresql, countdown)
    sql.event.listen(sql.Engine, "before_cursor_execute", cut)
    try:
        for statement in itertools.count(1):
            countdown[0] = statement
            Database(server.url(), create=True).close()
            if countdown[0] > 0:
                break
    finally:
        sql.event.remove(sql.Engine, "before_cursor_execute", cut)
    assert statement > 5


def test_a_worker_frozen_with_the_lock_loses_it_and_writes_nothing(server, postgresql, tmp_path):
    bench = Bench(postgresql, WorkFolder(tmp_path)).create(trials=1)
    frozen, thawed = threading.Event(), threading.Event()

    def freeze(connection, study):
        frozen.set()
        thawed.wait()

    with closing(Database(server.url())) as database, ThreadPoolExecutor(1) as pool:
        lease, other = take(bench.worker(lease=0.1, database=database)), bench.worker(lease=0.1)
        database.frozen_seconds = 1
        finishing = pool.submit(lease.finish, Ending("complete", 9.0), freeze)
        try:
            wait_for(frozen.is_set)
            finish(take(other), 0.5)
        finally:
            thawed.set()
        with pytest.raises(Lost):
            finishing.result()
    assert [trial.value for trial in bench.trials()] == [0.5]


@pytest.mark.parametrize("left", [[], ["-wal"], ["-wal", "-shm"]])
def test_a_read_only_folder_is_read_with_what_a_killed_run_left_in_it(tmp_path, monkeypatch, left):
    bench = Bench(open_sqlite(tmp_path / "live"), WorkFolder(tmp_path)).create()
    bench.search()
    if not left:
        bench.database.close()
    (tmp_path / "kept").mkdir()
    for suffix in ["", *left]:
        shutil.copy(f"{bench.database.url.database}{suffix}", tmp_path / "kept")
    monkeypatch.setattr("hpsearch.storage.database.is_writable", lambda _: False)  # root may write anywhere
    bench.database = Database(urls.storage_url(None, WorkFolder(tmp_path / "kept")))
    assert len(bench.stored().ranking()) == 3
    assert len(list((tmp_path / "kept").iterdir())) == 1 + len(left)
