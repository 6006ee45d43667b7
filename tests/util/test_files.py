import fcntl
import signal
import subprocess
import sys

import pytest

from hpsearch.errors import HpsearchError
from hpsearch.util.files import is_disk_full, locked, scratch_folder

KILLED = """
import os, pathlib, sys
from hpsearch.util.files import scratch_folder
with scratch_folder(pathlib.Path(sys.argv[1])) as folder:
    (folder / "half").touch()
    os.kill(os.getpid(), 9)
"""


def test_a_killed_process_leaves_its_scratch_folder_only_until_the_next_comes(tmp_path):
    with scratch_folder(tmp_path) as in_use:
        assert subprocess.run([sys.executable, "-c", KILLED, tmp_path]).returncode == -signal.SIGKILL
        assert list(tmp_path.rglob("half"))
        with scratch_folder(tmp_path):
            assert in_use.is_dir() and not list(tmp_path.rglob("half"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_file_system_without_locks_is_named_and_still_takes_results(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(524, "Unknown error 524")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with (
        pytest.raises(HpsearchError, match=f"{tmp_path} refuses to lock.*--workdir"),
        locked(tmp_path / "lock"),
    ):
        pass
    with scratch_folder(tmp_path) as first, scratch_folder(tmp_path):
        assert first.is_dir()


def test_a_wrong_argument_is_not_taken_for_a_full_disk():
    assert is_disk_full(RuntimeError("[enforce fail at inline_container.cc:672] . unexpected pos 704 vs 598"))
    assert not is_disk_full(RuntimeError("cannot parse the index: iostream error"))
    assert not is_disk_full(TypeError("forward() got an unexpected positional argument"))
