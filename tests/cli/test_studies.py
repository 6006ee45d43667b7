"""list, stop and delete"""

import pytest

from hpsearch.api import places, search
from hpsearch.errors import InputError
from hpsearch.paths import WorkFolder
from tests.harness import Bench, invoke, take


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("HPSEARCH_WORKDIR", str(tmp_path))
    monkeypatch.delenv("HPSEARCH_STORAGE", raising=False)
    work = WorkFolder(tmp_path)
    return lambda name: Bench(places.open_database(work, None, create=True), work, name).create()


def test_list_shows_progress_best_value_and_workers(study):
    study("done").search(lambda _: 0.25)
    take(study("begun").worker())
    assert [line.split() for line in invoke("list").splitlines()] == [
        ["study", "trials", "best", "workers"],
        ["begun", "0/3", "1"],
        ["done", "3/3", "loss", "0.25", "0"],
    ]


def test_stop_says_whom_it_asked(study):
    bench = study("only")
    assert invoke("stop") == "No worker is running.\n"
    ids = [bench.worker().worker for _ in range(2)]
    assert all(worker in invoke("status") for worker in ids)
    assert invoke("stop", "--worker", ids[0]) == "Asked 1 worker to stop.\n"
    assert invoke("stop", "only") == "Asked 2 workers to stop.\n"
    with pytest.raises(InputError, match="no live worker 'nobody'"):
        invoke("stop", "--worker", "nobody")


def test_delete_removes_the_named_study_and_no_other(study):
    study("first").search()
    study("second")
    with pytest.raises(InputError, match="name one of first, second"):
        invoke("delete", "--yes")
    with pytest.raises(InputError, match="did you mean 'first'"):
        invoke("delete", "frist")
    assert invoke("delete", "first") == "Deleted study first with its 3 trials.\n"
    assert search.load().stored.name == "second"
    invoke("delete")
    assert invoke("list") == "There are no studies.\n"


@pytest.mark.parametrize("command", ["list", "stop", "delete"])
def test_no_database_is_made_by_looking_for_one(study, tmp_path, command):
    with pytest.raises(InputError, match="there are no studies"):
        invoke(command)
    assert list(tmp_path.iterdir()) == []
