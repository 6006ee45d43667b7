import shutil

import pytest

from hpsearch.api import places, search
from hpsearch.storage import studies
from tests.harness import Bench


@pytest.fixture
def old(tmp_path):
    """A project with a command, beside one of the same name that is none of its business."""
    for folder in ("old/project", "new/project"):
        (tmp_path / folder / "data").mkdir(parents=True)
        (tmp_path / folder / "data/reads.csv").touch()
    project, work = tmp_path / "old/project", places.work_folder(tmp_path / "old/project/hpsearch-work")
    keys = {
        "command": ["./train"],
        "command_folder": project,
        "metric_pattern": "(.+)",
        "direction": "minimize",
    }
    bench = Bench(places.open_database(work, None, create=True), work, "a")
    bench.create(task=None, data={"train": project / "data/reads.csv"}, **keys).database.close()
    return project


def paths(work):
    config = search.load(workdir=work).stored.definition.config
    return config.data.train.parents[1], config.command_folder


def test_a_moved_project_has_its_own_files_and_folder(old, tmp_path):
    new = old.rename(tmp_path / "new/renamed")
    assert paths(new / "hpsearch-work") == (new, new)


def test_a_copy_has_its_own_files(old, tmp_path):
    new = shutil.copytree(old, tmp_path / "copy")
    assert paths(new / "hpsearch-work") == (new, old)


def test_a_work_folder_that_moves_alone_changes_no_path(old, tmp_path):
    assert paths((old / "hpsearch-work").rename(tmp_path / "new/project/work")) == (old, old)


def test_a_study_that_does_not_know_where_it_was_finds_its_files_but_guesses_no_folder(old, tmp_path):
    result = search.load(workdir=old / "hpsearch-work")
    result.database.run(
        lambda connection: studies.amend(connection, result.stored.definition.uuid, workdir=None)
    )
    result.database.close()
    new = old.rename(tmp_path / "new/renamed")
    assert paths(new / "hpsearch-work") == (new, old)
