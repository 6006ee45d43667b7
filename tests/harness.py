"""Studies and workers on real databases, without trial processes; and a task for tests that need those."""

import shutil
import socket
import tempfile
import threading
import uuid
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sql
from typer.testing import CliRunner

from hpsearch.cli import app
from hpsearch.config.space import Parameter
from hpsearch.config.study import StudyConfig
from hpsearch.errors import HpsearchError
from hpsearch.protocol.jobs import Description, Device
from hpsearch.search.claims import claim
from hpsearch.storage import creation, postgres, studies
from hpsearch.storage.database import Database
from hpsearch.storage.leases import Ending, Lease
from hpsearch.storage.workers import Enrolment
from hpsearch.util.units import MB
from tests.support import require, wait_for

PARAMETERS = {
    "width": Parameter.of([8, 16, 32, 64]),
    "rate": Parameter(kind="float", default={"low": 0.001, "high": 1.0, "log": True}, first=0.1),
    "epochs": Parameter.of(9),
}

# While the file `hold` exists, training stands still after its first checkpoint.
# While `broken` exists, trials fail.
TASK = """
import time
from pathlib import Path

import torch

import hpsearch


class Line(hpsearch.Task):
    metric = "loss"

    def datasets(self, params):
        points = torch.linspace(-1, 1, 16)[:, None]
        return [torch.utils.data.TensorDataset(points, (points[:, 0] > 0).long())] * 2

    def model(self, params):
        assert not Path(__file__).with_name("broken").exists(), "broken"
        width = self.study.options.get("width", 1)
        return torch.nn.Sequential(*map(torch.nn.Linear, (1, width, width), (width, width, 2)))

    def collate(self, examples):
        folder = Path(__file__).parent
        while (folder / "hold").exists() and any(self.shared_cache.parent.glob("studies/**/step-*")):
            time.sleep(0.05)
        return super().collate(examples)
"""
STEPS = 6


def line_study(project, **keys):
    project.write("line.py", TASK)
    params = {"batch_size": 8, "epochs": 3}
    return project.study(task="line.py:Line", params=params, pruner="none", **keys)


def require_postgresql():
    try:
        postgres.program("pg_ctl")
    except HpsearchError:
        require(False, "PostgreSQL")


@contextmanager
def open_folder():
    """One that PostgreSQL's user can reach when the tests run as root, unlike pytest's own."""
    require_postgresql()
    folder = Path(tempfile.mkdtemp(prefix="hpsearch-"))
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def empty_database(server):
    name = f"test_{uuid.uuid4().hex}"
    engine = sql.create_engine(server.url(), poolclass=sql.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return server.url().set(database=name)


class Bench:
    """One study."""

    def __init__(self, database, work, name=None):
        self.database, self.work, self.name = database, work, name or uuid.uuid4().hex

    def create(self, ancestor=None, described=None, **keys):
        defaults = {"name": self.name, "task": "toy.py:Toy", "trials": 3, "sampler": "random", "lease": 3600}
        facts = {"size_parameters": ["width"], "training_parameters": ["epochs"]}
        facts |= {"metric": "loss", "direction": "minimize"}
        description = Description(**{"parameters": PARAMETERS} | facts | (described or {}))
        self.definition, self.notes = creation.create_or_continue(
            self.database, self.work, StudyConfig(**defaults | keys), description, ancestor
        )
        return self

    def worker(self, megabytes=100, lease=None, database=None):
        definition = self.definition
        if lease:
            config = definition.config.model_copy(update={"lease": lease})
            definition = definition.model_copy(update={"config": config})
        device = Device(kind="cpu", label="cpu", name="cpu", capacity=megabytes * MB)
        member = Enrolment(
            database or self.database, definition, uuid.uuid4().hex[:8], device, threading.Event()
        )
        member.join()
        return member

    def search(self, objective=lambda params: params["rate"]):
        """Finish the study. The objective gives a value, or None for a trial that does not fit."""
        member = self.worker()
        while isinstance(lease := claim(member), Lease):
            finish(lease, objective(lease.params))
        member.leave()
        return self.trials()

    def stored(self):
        return studies.find(self.database, self.name)

    def trials(self):
        return self.stored().trials


def start_together(url, work, barrier):
    """In a process of its own."""
    barrier.wait()
    bench = Bench(Database(url, create=True), work, "together").create(trials=8)
    number = claim(bench.worker()).number
    barrier.wait()  # or the others would adopt its trial
    return bench.definition.uuid, number


def take(member):
    """Its next trial, once there is one."""
    return wait_for(lambda: isinstance(lease := claim(member), Lease) and lease)


def finish(lease, value=1.0):
    lease.history.attributes |= {"memory_limit_mb": lease.history.capacity / MB, "needed_memory_mb": 999}
    lease.finish(Ending("does_not_fit" if value is None else "complete", value), lambda *_: None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        return listening.getsockname()[1]


def invoke(*arguments):
    """A command in this process, which saves the seconds that a new one takes. Returns its output."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output
