import os
from pathlib import Path

import pytest

from tests.data.samples import Desk


@pytest.fixture
def desk(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Desk:
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # most of the time of a small test
    return Desk(tmp_path)


@pytest.fixture
def public_data() -> Path:
    if not (folder := os.environ.get("HPSEARCH_TEST_DATA")):
        pytest.skip("HPSEARCH_TEST_DATA does not name the folder of public data")
    return Path(folder)
