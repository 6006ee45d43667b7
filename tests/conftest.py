import os
import signal
from pathlib import Path

import pytest

from tests import warm
from tests.support import Project

pytest_plugins = ["tests.databases"]
os.environ["OMP_NUM_THREADS"] = "1"  # before torch is imported: tests run side by side


@pytest.fixture(scope="session", autouse=True)
def children_hear_signals():
    """Under nohup or `&` some are ignored, which children inherit. A handler they do not inherit."""
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def warm_pythons(children_hear_signals):
    with warm.pythons():
        yield


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.close()


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("HPSEARCH_TEST_DATA")
    if not folder:
        pytest.skip("set HPSEARCH_TEST_DATA to the folder of real data sets")
    return Path(folder).absolute()


@pytest.fixture
def machine(project):
    """Pretend GPUs for the project's commands: one, until the test says otherwise."""
    from tests.pretend_cuda import Machine

    machine = Machine(project.folder / "machine")
    del project.environment["CUDA_VISIBLE_DEVICES"]
    project.environment |= machine.environment
    return machine


@pytest.fixture(scope="session")
def launcher():
    from hpsearch.worker.launcher import Launcher
    from tests.rig import CPU

    # The capacity here only sizes oneDNN's cache; each job brings its own limit.
    with Launcher(CPU.model_copy(update={"capacity": 60 * 2**20})) as launcher:
        yield launcher


@pytest.fixture
def rig(project, launcher):
    from tests.rig import Rig

    return Rig(project, launcher)
