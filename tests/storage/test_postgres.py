"""hpsearch db"""

import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest
import sqlalchemy as sql
from typer.testing import CliRunner

from hpsearch.api import places
from hpsearch.cli import app
from hpsearch.errors import HpsearchError, InputError
from hpsearch.paths import WorkFolder
from hpsearch.protocol.events import Report
from hpsearch.search import claims
from hpsearch.storage import certificates, urls
from hpsearch.storage.database import Database, refusal
from hpsearch.storage.postgres import Server
from tests.harness import Bench, empty_database, finish, free_port, invoke, open_folder, take
from tests.support import require


@pytest.fixture
def work(monkeypatch):
    with open_folder() as folder:
        work = WorkFolder(folder / "a $(b) 'c'")
        monkeypatch.setenv("HPSEARCH_WORKDIR", str(work.root))
        monkeypatch.delenv("HPSEARCH_STORAGE", raising=False)
        yield work
        Server(work).stop("immediate")


def test_start_takes_over_from_sqlite_and_stop_loses_nothing(work):
    bench = Bench(places.open_database(work, None, create=True), work, "moved").create(trials=2)
    member = bench.worker()
    finish(take(member), 0.5)
    lease = take(member)
    lease.history.checkpoint_step = 7
    claims.report(lease, Report(step=1, value=2))
    with pytest.raises(InputError, match="first run hpsearch stop moved"):
        invoke("db", "start", "--listen=127.0.0.1")
    member.leave()

    output = invoke("db", "start", "--listen=127.0.0.1")
    text = work.postgres_url.read_text()
    assert "no longer used: moved" in output
    assert sql.make_url(text).password not in output + invoke("db", "status")
    assert work.postgres_url.stat().st_mode & 0o777 == 0o600
    assert "is running" in invoke("db", "start")
    with pytest.raises(InputError, match="another address"):
        invoke("db", "start", "--port=1024")

    assert "has stopped" in invoke("db", "stop")
    assert "not running" in invoke("db", "stop")
    assert CliRunner().invoke(app, ["db", "status"]).exit_code == 1
    with (
        socket.create_server(("127.0.0.1", sql.make_url(text).port)),
        pytest.raises(HpsearchError, match="in use"),
    ):
        invoke("db", "start")
    invoke("db", "start")
    assert work.postgres_url.read_text() == text

    bench.database = places.open_database(work, None)
    assert not bench.database.is_sqlite
    lease = take(bench.worker())
    assert (lease.number, lease.generation, lease.history.checkpoint_step) == (1, 2, 7)
    finish(lease, 0.25)
    assert [(trial.value, trial.intermediate_values) for trial in bench.trials()] == [
        (0.5, {}),
        (0.25, {1: 2}),
    ]
    bench.database.close()


def test_a_second_host_neither_starts_nor_stops_the_server(server, monkeypatch):
    host, lock = socket.gethostname(), server.lock_file.read_text().split()[0]
    monkeypatch.setattr(socket, "gethostname", lambda: "second-host")
    assert server.start() == server.url()
    assert (server.running_on(), server.lock_file.read_text().split()[0]) == (host, lock)
    with pytest.raises(InputError, match=f"runs on {host}"):
        server.stop()


def test_a_server_for_every_address_goes_by_its_hosts_name(tmp_path):
    work = WorkFolder(tmp_path)
    (work.postgres / "data").mkdir(parents=True)
    files = {
        "host": "login1",
        "password": "p",
        "data/postgresql.auto.conf": "listen_addresses = '*'\nport = 5555\n",
    }
    for name, text in files.items():
        (work.postgres / name).write_text(text)
    url = Server(work).url()
    assert (url.host, url.port) == ("login1", 5555)


def test_a_bad_address_is_refused(work):
    with pytest.raises(InputError, match="not an address"):
        invoke("db", "start", "--listen=127.0.0.1'\nfsync = 'off")


def test_in_a_private_folder_only_root_is_turned_away(work):
    work.root.mkdir(0o700)
    if os.geteuid():
        assert "is running" in invoke("db", "start", "--listen=127.0.0.1")
    else:
        with pytest.raises(InputError, match="run this as an ordinary user"):
            invoke("db", "start", "--listen=127.0.0.1")


def test_the_server_keeps_nothing_where_a_logout_would_remove_it(server):
    postmaster = psutil.Process(int(server.lock_file.read_text().split()[0]))
    assert not [mapped for mapped in postmaster.memory_maps() if mapped.path.startswith("/dev/shm")]


def test_status_says_so_if_a_running_server_takes_no_connections(work):
    invoke("db", "start", "--listen=127.0.0.1")
    (work.postgres / "data/global/pg_filenode.map").unlink()
    with pytest.raises(HpsearchError, match=r"takes no connections \(.*pg_filenode.map"):
        invoke("db", "status")


def test_a_urls_own_options_hold(server):
    with closing(
        Database(server.url().update_query_dict({"connect_timeout": "77"}), create=True)
    ) as database:
        used = database.read(lambda connection: connection.connection.driver_connection.info.get_parameters())
    assert (used["connect_timeout"], used["keepalives_idle"]) == ("77", "20")


PGBOUNCER = """
[databases]
* = host={url.host} port={url.port} user={url.username} password={url.password}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
"""


def test_a_search_runs_behind_pgbouncer_in_transaction_mode(server, tmp_path):
    program, port = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer"), free_port()
    require(program, "pgbouncer")
    direct, settings = empty_database(server), tmp_path / "pgbouncer.ini"
    settings.write_text(PGBOUNCER.format(url=direct, port=port))
    with subprocess.Popen(
        [program, "-q", *(["--user=nobody"] if os.geteuid() == 0 else []), settings]
    ) as pooler:
        try:
            url = direct.set(port=port, query={})
            with ThreadPoolExecutor() as threads:
                databases = list(threads.map(lambda _: Database(url, create=True), range(2)))
            benches = [
                Bench(database, WorkFolder(tmp_path), "pooled").create(trials=14) for database in databases
            ]
            members = [bench.worker() for bench in benches]
            for member in members * 7:
                finish(take(member))
            assert [trial.value for trial in benches[0].trials()] == [1] * 14
            locks = sql.text("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'")
            assert databases[0].read(lambda connection: connection.scalar(locks)) == 0
        finally:
            pooler.kill()


def test_only_loopback_may_do_without_tls_and_the_certificate_is_checked(work, tmp_path):
    assert "scp -p" in invoke("db", "start", "--listen=127.0.0.2")
    (elsewhere := WorkFolder(tmp_path)).postgres.mkdir()
    for file in (work.postgres_url, work.postgres_certificate):
        shutil.copy(file, elsewhere.postgres)
    url = urls.storage_url(None, elsewhere)
    with sql.create_engine(url, poolclass=sql.NullPool).connect() as connection:
        assert connection.scalar(sql.text("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"))
        rules = connection.execute(sql.text("SELECT type, address FROM pg_hba_file_rules")).all()
    assert {address for kind, address in rules if kind != "hostssl"} == {"127.0.0.1", "::1"}
    certificates.issue("127.0.0.2", elsewhere.postgres_certificate, tmp_path)  # by another authority
    assert "certificate verify failed" in refusal(url)
