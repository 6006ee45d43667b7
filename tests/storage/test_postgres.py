"""hpsearch db"""

import os
import socket

import pytest
import sqlalchemy as sql
from typer.testing import CliRunner

from hpsearch import api
from hpsearch.cli import app
from hpsearch.errors import HpsearchError, InputError
from hpsearch.paths import WorkFolder
from hpsearch.protocol.events import Report
from hpsearch.search import claims
from hpsearch.storage.postgres import Server
from tests.harness import Bench, finish, invoke, open_folder, take


@pytest.fixture
def work(monkeypatch):
    with open_folder() as folder:
        work = WorkFolder(folder / "a $(b) 'c'")
        monkeypatch.setenv("HPSEARCH_WORKDIR", str(work.root))
        monkeypatch.delenv("HPSEARCH_STORAGE", raising=False)
        yield work
        Server(work).stop("immediate")


def test_start_takes_over_from_sqlite_and_stop_loses_nothing(work):
    bench = Bench(api.open_database(work, None, create=True), work, "moved").create(trials=2)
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

    bench.database = api.open_database(work, None)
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
