"""The dashboard's answers, without a socket."""

import base64
import csv
import io
import json
import sqlite3
from contextlib import closing
from typing import NamedTuple
from wsgiref.util import setup_testing_defaults

import optuna
import pytest

from hpsearch.protocol.jobs import Device
from hpsearch.reports.dashboard.app import application
from hpsearch.reports.dashboard.guard import Guard
from hpsearch.reports.dashboard.server import Address
from hpsearch.storage import studies, workers
from tests.reports import made_up

WRITES = [
    ("POST", "/api/studies"),
    ("POST", "/api/studies/1/rename"),
    ("DELETE", "/api/studies/1"),
    ("PUT", "/api/studies/1/note"),
    ("POST", "/api/trials/1/tell"),
    ("POST", "/api/trials/1/user-attrs"),
]


class Answer(NamedTuple):
    status: int
    headers: dict
    text: str


class Client:
    def __init__(self, result, **guard):
        self.app = application(result.database, result.work, Guard(**guard))

    def ask(self, path, method="GET", body=None, **headers):
        content, head = json.dumps(body).encode(), []
        environment = {f"HTTP_{name.upper()}": value for name, value in headers.items()} | {
            "REQUEST_METHOD": method,
            "PATH_INFO": path,
            "CONTENT_TYPE": "application/json",
            "CONTENT_LENGTH": str(len(content)),
            "wsgi.input": io.BytesIO(content),
        }
        setup_testing_defaults(environment)
        text = b"".join(self.app(environment, lambda *given: head.extend(given))).decode()
        return Answer(int(head[0][:3]), dict(head[1]), text)

    def note(self, number):
        return json.loads(self.ask("/api/studies/1").text)["trials"][number]["note"]["body"]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return made_up.eventful(tmp_path_factory.mktemp("study"), name='a"b;/ü')


def dump(result):
    with closing(sqlite3.connect(result.work.sqlite)) as connection:
        return list(connection.iterdump())


def test_a_note_tells_the_memory_story(shared):
    client = Client(shared)
    assert client.note(1).startswith(
        "**Complete: accuracy 0.9 at epoch 2.**\n\n"
        "Memory peaked at 280 MB of the 300 MB allowed, with micro-batches of up to 12 examples. "
        "It went through 2 out-of-memory errors and 1 restart.\n\n"
        "- Probe: 12 examples at a time fit.\n- Ran out of memory at step 7.\n"
    )
    assert "Does not fit: needs about 900 MB for one example." in client.note(3)
    assert "````\nTraceback\n```\n" in client.note(5)


def test_a_log_is_plain_text(shared):
    log = Client(shared).ask("/logs/1/5")
    assert made_up.MARKUP in log.text
    assert log.headers["Content-Type"].startswith("text/plain")
    assert log.headers["X-Content-Type-Options"] == "nosniff"
    assert {Client(shared).ask(path).status for path in ("/logs/1/7", "/logs/1/-1", "/logs/9/0")} == {404}


def test_the_csv_download_is_safe_to_open(shared):
    download = Client(shared).ask("/csv/1")
    assert download.headers["Content-Disposition"] == 'attachment; filename="a-b.csv"'
    assert list(csv.DictReader(io.StringIO(download.text)))[1]["Param kind"] == "'=1+1"


def test_read_only_changes_nothing(shared):
    before, client = dump(shared), Client(shared)
    for path in ("/dashboard", "/api/studies", "/api/studies/1", "/api/studies/1/param_importances"):
        assert client.ask(path).status == 200
    for method, path in WRITES:
        answer = client.ask(path, method, {})
        assert (answer.status, "--allow-writes" in answer.text) == (403, True)
    assert dump(shared) == before


@pytest.mark.parametrize(
    ("host", "guard", "status"),
    [
        ("localhost:9999", {}, 200),
        ("127.0.0.1:8080", {}, 200),
        ("[::1]:8080", {}, 200),
        ("other.example", {}, 403),
        ("localhost.other.example", {}, 403),
        ("192.0.2.1:8080", {}, 403),
        ("", {}, 403),
        ("[", {}, 403),
        ("Proxy.example:443", {"names": frozenset(["proxy.example"])}, 200),
        ("192.0.2.1:8080", {"exposed": True}, 200),
        ("other.example", {"exposed": True}, 403),
    ],
)
def test_the_host_header_is_checked(shared, host, guard, status):
    assert Client(shared, **guard).ask("/api/studies", host=host).status == status


def test_every_page_needs_the_password(shared):
    client = Client(shared, password="sé:same")
    for path in ("/dashboard", "/api/studies", "/logs/1/0", "/csv/1"):
        assert client.ask(path).headers["Www-Authenticate"].startswith("Basic")
        for login, status in (("me:sé:same", 200), ("me:wrong", 401), ("sé:same", 401), ("nonsense", 401)):
            header = f"Basic {base64.b64encode(login.encode()).decode()}"
            assert client.ask(path, authorization=header).status == status


@pytest.mark.parametrize(
    "headers",
    [
        {"sec_fetch_site": "cross-site"},
        {"sec_fetch_site": "same-site"},
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:81"},
        {"origin": "null"},
    ],
)
def test_another_site_may_not_write(shared, headers):
    assert Client(shared, writable=True).ask("/api/studies/1", "DELETE", **headers).status == 403


def test_an_edited_note_keeps_the_users_words_below_one_story(tmp_path):
    client = Client(made_up.eventful(tmp_path), writable=True)
    edited = client.note(1) + "Try **wider**."
    saved = client.ask(
        "/api/studies/1/2/note", "PUT", {"version": 1, "body": edited}, origin="http://127.0.0.1"
    )
    assert saved.status == 204
    assert client.note(1) == edited


def test_renaming_and_deleting_wait_for_workers_and_keep_the_files_in_step(tmp_path):
    result = made_up.eventful(tmp_path)
    client, database = Client(result, writable=True), result.database
    files = result.stored.folder(result.work).root
    files.mkdir(parents=True, exist_ok=True)
    device = Device(kind="cpu", label="cpu", name="cpu", capacity=1)
    database.run(lambda connection: workers.join(database, connection, result.stored.definition, "w", device))
    assert client.ask("/api/studies/1/rename", "POST", {"study_name": "new"}).status == 409
    assert client.ask("/api/studies/1", "DELETE").status == 409

    database.run(lambda connection: workers.leave(connection, "w"))
    assert client.ask("/api/studies/1/rename", "POST", {"study_name": "new"}).status == 201
    assert studies.find(database, "new").folder(result.work).root == files
    assert json.loads(client.ask("/api/studies/2").text)["objective_names"] == ["accuracy"]
    assert client.ask("/api/studies/2", "DELETE").status == 204
    assert (studies.names(database), files.exists()) == ([], False)


def test_a_plain_optuna_study_in_the_same_database_is_shown_as_it_is(tmp_path):
    result = made_up.study(tmp_path, [])
    optuna.create_study(storage=result.database.optuna).add_trial(made_up.trial(0.5))
    assert json.loads(Client(result).ask("/api/studies/2").text)["trials"][0]["note"]["body"] == ""
    assert Client(result).ask("/api/studies/3").status == 404


def test_the_tunnel_takes_the_way_that_the_user_came(monkeypatch):
    monkeypatch.setenv("LOGNAME", "me")
    monkeypatch.setattr("socket.gethostname", lambda: "node7")
    address, start = Address.resolve("127.0.0.1", 8080), "ssh -N -L 8080:127.0.0.1:8080"
    by_ssh = {"SSH_CONNECTION": "192.0.2.1 50000 192.0.2.2 2222"}
    assert address.tunnel({}) is None
    assert address.tunnel(by_ssh) == f"{start} -p 2222 me@192.0.2.2"
    assert address.tunnel(by_ssh | {"SLURM_JOB_ID": "1"}) == f"{start} -J me@192.0.2.2:2222 me@node7"
