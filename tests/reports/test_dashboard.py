"""The dashboard's answers, without a socket."""

import base64
import csv
import io
import json
import sqlite3
from contextlib import closing
from datetime import datetime
from typing import NamedTuple
from wsgiref.util import setup_testing_defaults

import optuna
import optuna_dashboard
import pytest

from hpsearch.api import places
from hpsearch.protocol.jobs import Device
from hpsearch.reports.dashboard.app import application
from hpsearch.reports.dashboard.guard import Guard
from hpsearch.reports.dashboard.server import Address
from hpsearch.storage import management, studies, workers
from tests.harness import Bench, finish, take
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
            "PATH_INFO": path.partition("?")[0],
            "QUERY_STRING": path.partition("?")[2],
            "CONTENT_TYPE": "application/json",
            "CONTENT_LENGTH": str(len(content)),
            "wsgi.input": io.BytesIO(content),
        }
        setup_testing_defaults(environment)
        text = b"".join(self.app(environment, lambda *given: head.extend(given))).decode()
        return Answer(int(head[0][:3]), dict(head[1]), text)

    def poll(self, query=""):
        return json.loads(self.ask(f"/api/studies/1?{query}").text)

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
    for path in (
        "/dashboard",
        "/api/studies",
        "/api/studies/1",
        "/api/studies/1/param_importances",
        "/overview/1",
    ):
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
    for path in ("/dashboard", "/api/studies", "/logs/1/0", "/csv/1", "/overview/1", "/static/bundle.js"):
        assert client.ask(path).headers["Www-Authenticate"].startswith("Basic")
        for login, status in (("me:sé:same", 200), ("me:wrong", 401), ("sé:same", 401), ("nonsense", 401)):
            header = f"Basic {base64.b64encode(login.encode()).decode()}"
            assert client.ask(path, authorization=header).status == status


def test_without_a_password_every_page_needs_the_token(shared):
    client = Client(shared, token="t0ken")
    welcome = client.ask("/dashboard/studies/1?a=b&token=t0ken", accept="text/html")
    cookie, *flags = welcome.headers["Set-Cookie"].split("; ")
    assert (welcome.status, welcome.headers["Location"]) == (303, "/dashboard/studies/1?a=b")
    assert "HttpOnly" in flags
    for path in ("/dashboard", "/api/studies", "/logs/1/0", "/csv/1", "/overview/1"):
        refused = [client.ask(path), client.ask(f"{path}?token=other"), client.ask(path, cookie=cookie + "x")]
        let_in = [client.ask(f"{path}?token=t0ken"), client.ask(path, cookie=cookie)]
        assert [answer.status for answer in refused + let_in] == [403, 403, 403, 200, 200]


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


@pytest.fixture
def live(tmp_path):
    work = places.work_folder(tmp_path)
    return Bench(places.open_database(work, None, create=True), work, "live").create(trials=40)


def test_words_above_the_marker_are_kept_though_our_note_has_changed_meanwhile(live):
    client, lease = Client(live, writable=True), take(live.worker())
    edited = "First.\n" + client.note(0).replace("[//]", "Second.\n\n[//]") + "Third."
    finish(lease)
    client = Client(live, writable=True)  # and the dashboard was restarted
    assert client.ask("/api/studies/1/1/note", "PUT", {"version": 1, "body": edited}).status == 204
    assert client.note(0).startswith("**Complete") and "Running" not in client.note(0)
    assert client.note(0).endswith(")\n\nFirst.\n\nSecond.\n\nThird.")


def test_words_that_an_earlier_release_hid_come_back(tmp_path):
    result = made_up.eventful(tmp_path)
    optuna_dashboard.save_note(result.study, "Mine.\n\n" + Client(result).poll()["note"]["body"])
    result.study.add_trial(made_up.trial(0.5))
    assert Client(result).poll()["note"]["body"].endswith(")\n\nMine.")


def test_a_trial_is_running_only_while_a_worker_has_it(live):
    client, member = Client(live), live.worker()
    take(member)
    assert client.poll()["trials"][0]["state"] == "Running"
    member.leave()  # with its lease, as if it had died
    detail = client.poll()
    assert (detail["trials"][0]["state"], client.note(0)[:8]) == ("Waiting", "**Paused")
    assert "Stopped: no worker is running" in detail["note"]["body"]
    live.database.optuna.set_trial_intermediate_value(1, 1, 0.5)
    (shown,) = client.poll()["trials"]
    assert (shown["state"], shown["values"]) == ("Pruned", [0.5])
    assert shown["datetime_start"] <= shown["datetime_complete"] <= datetime.now().isoformat()


@pytest.mark.parametrize("ending", [{"state": "Fail"}, {"state": "Complete", "values": [0]}])
def test_a_trial_that_is_ended_here_is_cancelled_and_never_the_best(live, ending):
    client = Client(live, writable=True)
    take(live.worker()).save()
    assert client.ask("/api/trials/1/tell", "POST", {"state": "Complete"}).status == 400
    assert client.note(0).startswith("**Running")
    assert client.ask("/api/trials/1/tell", "POST", ending).status == 204
    assert client.note(0).startswith("**Cancelled") and client.poll()["best_trials"] == []
    assert "already ended" in client.ask("/api/trials/1/tell", "POST", ending).text


def test_a_poll_reads_only_what_has_changed_and_says_if_the_page_has_missed_it(live, monkeypatch):
    client, member = Client(live), live.worker()
    first, other = take(member), live.worker()
    for _ in range(35):
        finish(take(other))
    whole = client.poll("after=0&since=")
    assert len(whole["trials"]) == 36

    read, storage = [], live.database.optuna
    monkeypatch.setattr(storage, "get_all_trials", None)
    monkeypatch.setattr(
        storage, "get_trial", lambda key, real=storage.get_trial: read.append(key) or real(key)
    )
    assert not client.poll(f"after=1&since={whole['revision']}")["is_stale"] and read == [first.trial_id]
    storage.set_trial_intermediate_value(first.trial_id, 1, 2)
    changes = client.poll(f"after=1&since={whole['revision']}")
    assert changes["is_stale"] and not client.poll(f"after=0&since={whole['revision']}")["is_stale"]
    assert (
        client.poll("after=1&since=anotherserver-99")["is_stale"] and not client.poll("after=1")["is_stale"]
    )
    assert changes["union_search_space"] == whole["union_search_space"] != []
    assert [trial["number"] for trial in client.poll("after=34")["trials"]] == [34, 35]


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_new_study_with_a_deleted_ones_id_inherits_nothing(tmp_path, is_ours):
    def create(parameter):
        trials = [made_up.trial(0.5, params={parameter: 1}, **{f"about_{parameter}": 1})]
        if is_ours:
            return made_up.study(tmp_path, trials)
        optuna.create_study(storage=result.database.optuna, study_name="test").add_trials(trials)

    result = made_up.study(tmp_path, [])
    management.delete(result.database, result.work, "test")
    create("old")
    client = Client(result, writable=True)
    revision = client.poll().get("revision")
    assert client.ask("/api/studies/1", "DELETE").status == 204
    create("new")
    answer = client.ask(f"/api/studies/1?since={revision}").text
    assert "about_new" in answer and "old" not in answer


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
    assert json.loads(client.ask("/api/studies/1").text)["objective_names"] == ["accuracy"]
    for name in ("", " ", None, "new", "a\nb", "x" * 201):
        for path in ("/api/studies/1/rename", "/api/studies"):
            assert client.ask(path, "POST", {"study_name": name, "directions": ["minimize"]}).status == 400
    assert client.ask("/api/studies/1", "DELETE").status == 204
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
