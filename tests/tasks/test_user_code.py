import pytest

from hpsearch.config.study import StudyConfig
from hpsearch.tasks.code_digest import code_digest
from hpsearch.tasks.user_code import changed_files, digests


@pytest.fixture
def reference(project):
    (project.folder / "nets").mkdir()
    project.write("task.py", "import json, torch\n\ndef model():\n    from nets.small import Net\n")
    project.write("nets/__init__.py", "")
    project.write("nets/small.py", "from . import layers\nimport task\nWIDTH = 1\n")
    project.write("nets/layers.py", "import nets.small")
    project.write("unrelated.py", "")
    return f"{project.folder}/task.py:Mine"


def test_it_follows_the_users_own_imports(reference):
    assert list(digests(reference)) == ["nets/__init__.py", "nets/layers.py", "nets/small.py", "task.py"]


def test_an_installed_module_brings_its_package(project, reference, monkeypatch):
    monkeypatch.syspath_prepend(project.folder)
    assert list(digests("nets.small:Net")) == ["nets/__init__.py", "nets/layers.py", "nets/small.py"]


def test_only_a_change_of_code_counts(project, reference):
    known = digests(reference)
    project.write("nets/small.py", "# why\r\nfrom . import layers\r\nimport task\r\n\r\nWIDTH   = 1\r\n")
    assert changed_files(StudyConfig(name="a", task=reference), known) == []
    project.write("nets/small.py", "from . import layers\nimport task\nWIDTH = 2\n")
    assert changed_files(StudyConfig(name="a", task=reference), known) == ["nets/small.py"]
    project.write("nets/small.py", "WIDTH = (")
    assert changed_files(StudyConfig(name="a", task=reference), known) == [f"{project.folder}/nets/small.py"]


CODE = """
def show(row, width, *rest):
    match row:
        case {"a": None | False}:
            return f"{row['a']!r:>{width}} é" "{" f'{width:.2f}', lambda: (yield)
"""
DIGEST, RELEASED = "45ecd03269cbca20", "aff4bc4fece7344a"  # the second by release 0.1, under Python 3.11


def test_a_digest_is_the_same_under_any_python_and_a_released_one_stays_true(tmp_path):
    path = tmp_path / "task.py"
    path.write_text(CODE, encoding="utf-8")
    assert code_digest(path) == DIGEST
    assert code_digest(path, known=RELEASED) == RELEASED
    for old, new in (("False", "True"), (".2f", ".3f"), ("!r", ""), ("*rest", "**rest")):
        path.write_text(CODE.replace(old, new), encoding="utf-8")
        assert code_digest(path, known=RELEASED) not in (DIGEST, RELEASED)
