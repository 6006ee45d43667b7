import shutil
from pathlib import Path

import pytest

PARAMS = {"epochs": 2, "batch_size": 16, "learning_rate": 0.01, "weight_decay": 0.01}


@pytest.fixture
def study(project):
    """Writes the study file of a task in cases.py."""
    shutil.copy(Path(__file__).with_name("cases.py"), project.folder)
    return lambda name, params=None, **keys: project.study(
        task=f"cases.py:{name}", params=PARAMS | (params or {}), **keys
    )


@pytest.fixture
def train(rig, study):
    return lambda name, limit_mb=4000, **keys: rig.train(study(name, **keys), limit_mb)
