"""A study, its copies, and the files that they share."""

import shutil
from contextlib import closing

import optuna
import pytest

from hpsearch.api import places
from hpsearch.errors import InputError
from hpsearch.storage import management, studies
from tests.harness import Bench, take


def with_files(bench):
    folder = bench.stored().folder(bench.work)
    for trial in bench.trials():
        folder.trial(trial.number).root.mkdir(parents=True, exist_ok=True)
    bench.work.code(bench.name).mkdir(parents=True, exist_ok=True)
    return folder


def copied(bench, name):
    storage = bench.database.optuna
    optuna.copy_study(
        from_study_name=bench.name, from_storage=storage, to_storage=storage, to_study_name=name
    )
    return Bench(bench.database, bench.work, name)


def test_deleting_a_copy_leaves_the_original_whole_and_running(bench):
    bench.create(trials=2).search()
    copy = copied(bench, f"a copy of {bench.name}")
    lease = take(bench.create(trials=3).worker())
    folder = with_files(bench)
    assert (copy.stored().copy_of, bench.stored().copy_of) == (bench.name, None)
    with pytest.raises(InputError, match=f"is a copy of '{bench.name}'"):
        copy.create(trials=5)
    management.delete(bench.database, bench.work, copy.name)
    lease.save()
    assert bench.stored().is_ours and len(list(folder.root.glob("trials/*"))) == 3


def test_a_copy_keeps_what_it_needs_of_a_deleted_original_and_takes_its_place(bench):
    bench.create(trials=2, task=f"{bench.work.code(bench.name)}/1/task.pickle:Toy").search()
    task, copy = bench.definition.config.task, copied(bench, f"a copy of {bench.name}")
    take(member := bench.create(trials=3, task=task).worker())
    member.leave()
    folder = with_files(bench)
    (folder.refit / "trial-2-seed-0").mkdir(parents=True)
    management.delete(bench.database, bench.work, bench.name)
    assert sorted(path.name for path in folder.root.glob("trials/*")) == ["0", "1"]
    assert bench.work.code(bench.name).exists() and not folder.refit.exists()
    assert len(copy.create(trials=4, task=task).search()) == 4
    management.delete(bench.database, bench.work, copy.name)
    assert not folder.root.exists() and not bench.work.code(bench.name).exists()


@pytest.mark.parametrize(
    ("file", "is_recorded"), [("studies.db", False), ("studies.db", True), ("own.db", True)]
)
def test_deleting_from_a_copy_of_the_database_leaves_the_files(tmp_path, file, is_recorded):
    work = places.work_folder(tmp_path)
    bench = Bench(places.open_database(work, f"sqlite:///{tmp_path / file}", create=True), work).create()
    bench.search()
    folder = with_files(bench)
    if is_recorded:
        management.claim_files(bench.database, work, bench.definition)
    bench.database.close()
    shutil.copy(tmp_path / file, tmp_path / "backup.db")
    (tmp_path / "link.db").symlink_to(tmp_path / file)
    for other_file, are_kept in (("backup.db", True), ("link.db", False)):
        with closing(places.open_database(work, f"sqlite:///{tmp_path / other_file}")) as other:
            assert (f"belong to {file}" in management.delete(other, work, bench.name)) == are_kept
            assert (studies.names(other), folder.root.exists()) == ([], are_kept)


def test_a_renamed_study_stays_the_original_and_goes_on(bench):
    bench.create(trials=1).search()
    copy, renamed = (
        copied(bench, f"copy {bench.name}"),
        Bench(bench.database, bench.work, f"new {bench.name}"),
    )
    management.rename(bench.database, bench.work, bench.name, renamed.name)
    assert copy.stored().copy_of == renamed.name
    assert len(renamed.create(trials=2).search()) == 2
