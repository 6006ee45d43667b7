"""Loaders change the speed, and nothing else."""

import os
import signal
import weakref
from collections import namedtuple

import numpy as np
import psutil
import pytest
import torch

from hpsearch.protocol.events import STALE_BATCHES
from hpsearch.training.feeding.loader_count import Spent, loaders_worth_having
from hpsearch.training.feeding.loaders import Loader, Refusal
from tests.rig import POINTS
from tests.support import wait_for

# Augmentation from every global generator, and a note of each process that has fetched.
NOISY = """
import random
import numpy as np
TRIAL = os.getpid()

class Noisy:
    def __init__(self, rows, task):
        self.rows, self.task = rows, task

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        (HERE / f"fetched-{'here' if os.getpid() == TRIAL else os.getpid()}").touch()
        inputs, target = self.rows[index]
        noise = torch.randn(4) + random.random() + np.random.rand() + self.task.extra(index)
        return inputs + 0.1 * noise, target

class Augmented(Points):
    def datasets(self, params):
        return [Noisy(rows, self) for rows in super().datasets(params)]

    def extra(self, index):
        return 0
"""
Pair = namedtuple("Pair", "left right")


@pytest.fixture
def train(rig):
    def train(loaders, body="pass", **keys):
        for note in rig.project.folder.glob("fetched-*"):
            note.unlink()
        rig.project.write("task.py", f"{POINTS}{NOISY}\nclass Mine(Augmented):\n    {body.strip()}\n")
        trial = rig.train(task="task.py:Mine", loader_workers=loaders, **{"params": {"epochs": 4}} | keys)
        trial.fetchers = [int(note.name[8:]) for note in rig.project.folder.glob("fetched-[0-9]*")]
        return trial

    return train


def same(one, other):
    return torch.equal(one.weights(), other.weights()) and one["val_loss"] == other["val_loss"]


def test_any_number_gives_the_same_bits_and_they_end_with_the_trial(train):
    alone = train(0)
    assert alone.fetchers == []
    for count in (1, 3):
        served = train(count)
        assert same(served, alone) and served.said == []
        assert len(served.fetchers) == served["loader_workers"] == count
        assert not any(map(psutil.pid_exists, served.fetchers))


def test_through_an_oom_and_a_kill(train):
    body = """
    def loss(self, model, batch):
        calls = times_here(f"calls-{self.study.loader_workers}") if model.training else 0
        if calls == 18:
            torch.empty(2**40)
        if calls == 30:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().loss(model, batch)
    """
    alone, served = (train(count, body, checkpoint_interval="0.001s") for count in (0, 4))
    assert (served["oom_recoveries"], served["restarts"]) == (1, 1) and served["resumed_from_step"]
    assert same(served, alone)
    assert served["loader_workers"] == 2  # they may have been why it was killed


def test_a_dead_one_is_replaced(train):
    body = """
    def extra(self, index):
        if os.getpid() != TRIAL and times_here("fetches") in (5, 150):
            os.kill(os.getpid(), signal.SIGKILL)
        return 0
    """
    served = train(2, body)
    assert served.story.count("A loader died, and was replaced") == 2 and len(served.fetchers) == 4
    assert served["restarts"] == 0 and served.said == [] and same(served, train(0))


@pytest.mark.parametrize(
    ("extra", "why"),
    [
        ("os.getpid() != TRIAL and os.abort()", "one after another died"),
        ("os.getpid() != TRIAL and 1 / 0", "one met ZeroDivisionError"),
        ("vars(self).setdefault('own', np.random.default_rng(0)).random()", "came out differently"),
        (
            "0 * vars(self).setdefault('link', __import__('socket').socketpair())[0].send(b'')",
            "Bad file descriptor",
        ),
    ],
)
def test_a_dataset_that_they_cannot_serve_is_fetched_in_the_trial(train, extra, why):
    body = f"def extra(self, index):\n        return {extra}"
    served = train(2, body)
    assert [why in line for line in served.said] == [True]
    assert same(served, train(0, body))


def test_a_dataset_that_reads_what_training_changes_is_found_out(train):
    body = """
    steps = 0

    def loss(self, model, batch):
        self.steps += 1
        return super().loss(model, batch)

    def extra(self, index):
        return self.steps // 50
    """
    late = train(2, body, params={"epochs": 4, "batch_size": 2})
    assert "came out differently" in late.said[0] and late["answer_may_differ"] == STALE_BATCHES


SLOW = """
    def extra(self, index):
        return time.sleep(0.005) or 0
"""


@pytest.mark.parametrize(
    "body",
    [
        """
    def collate(self, examples):
        self.scale = float(examples[0][0][0])
        return super().collate(examples)

    def loss(self, model, batch):
        return super().loss(model, (batch[0] * self.scale, batch[1]))
    """,
        """
    def datasets(self, params):
        self.sets = super().datasets(params)
        return self.sets

    def loss(self, model, batch):
        self.sets[0].rows[0] = (self.sets[0].rows[0][0] + 0.1, self.sets[0].rows[0][1])
        self.sets[0].turns = getattr(self.sets[0], "turns", 0) + 1
        return super().loss(model, batch)
    """,
    ],
    ids=["fetching leaves a value", "training changes the dataset"],
)
def test_by_default_a_task_with_state_gets_none(train, body):
    body += SLOW + "\n    def space(self):\n        return super().space() | {'epochs': 3}"
    keys = {"params": {}, "split_steps": "never"}
    default = train(None, body, **keys)
    assert "each loader would have its own" in "".join(default.said) and same(default, train(0, body, **keys))


def test_by_default_they_end_if_they_outgrow_the_limit(train):
    body = f"""
    def collate(self, examples):
        if os.getpid() != TRIAL and not hasattr(time, "hoard"):
            time.hoard = torch.ones(30, 2**20)
            time.sleep(5)
        return super().collate(examples)
    {SLOW}"""
    trial = train(None, body, limit_mb=100)
    assert trial.ending.outcome == "complete" and "they took too much memory" in "".join(trial.said)


def test_validation_is_prepared_as_validation(train):
    body = """
    def collate(self, examples):
        from transformers.tokenization_utils_base import BatchEncoding
        inputs, targets = super().collate(examples)
        return inputs + torch.is_grad_enabled(), targets, torch.ones(0), BatchEncoding({"text": ["a", "b"]})

    def loss(self, model, batch):
        return super().loss(model, batch[:2])
    """
    served = train(2, body, max_micro_batch=4)
    assert served.said == [] and same(served, train(0, body, max_micro_batch=4))


def test_they_do_not_share_a_position_in_an_open_file(train):
    body = """
    def extra(self, index):
        if not hasattr(self, "file"):
            (HERE / "numbers").write_bytes(bytes(range(64)))
            self.file = (HERE / "numbers").open("rb", buffering=0)
        self.file.seek(index)
        time.sleep(0.0005)
        return self.file.read(1)[0] / 64
    """
    served = train(3, body)
    assert served.said == [] and same(served, train(0, body))


def test_an_error_in_the_dataset_keeps_its_traceback(train):
    trial = train(2, "def extra(self, index):\n        return 1 / (times_here('fetches') < 200)")
    assert "ZeroDivisionError" in trial.ending.reason and "in extra" in trial["traceback"]


def test_by_default_only_slow_data_gets_them_and_waiting_is_told(train):
    slow = "def extra(self, index):\n        return time.sleep(0.01) or 0"
    assert train(None).fetchers == []
    served, starved = train(None, slow), train(0, slow)
    assert len(served.fetchers) > 1 and same(served, starved)
    assert starved["data_wait_fraction"] > 0.3
    assert ["Raise loader_workers from 0" in line for line in starved.said] == [True]


def test_they_serve_a_model_that_needs_pairs(train):
    body = """
    def extra(self, index):
        return 0 * times_here(f"fetches-{self.study.loader_workers}-{os.getpid() == TRIAL}")

    def loss(self, model, batch):
        return super().loss(lambda inputs: model(inputs).squeeze()[:, :], batch)
    """
    served, alone = (train(count, body, max_micro_batch=1) for count in (2, 0))
    here = [(served.folder.root.parent / f"fetches-{count}-True").stat().st_size for count in (2, 0)]
    assert same(served, alone) and here[0] < here[1] / 2


def test_evaluation_uses_them_too(train):
    trial = train(2, max_micro_batch=4)
    for note in trial.folder.root.parent.glob("fetched-*"):
        note.unlink()
    assert trial.evaluate()["loss"] == pytest.approx(trial["val_loss"])
    assert len(list(trial.folder.root.parent.glob("fetched-[0-9]*"))) == 2


def test_they_die_with_a_killed_command(project):
    hold = "def extra(self, index):\n        return time.sleep(600 * (os.getpid() != TRIAL)) or 0"
    project.write("task.py", f"{POINTS}{NOISY}\nclass Mine(Augmented):\n    {hold}\n")
    run = project.start("run", project.study(task="task.py:Mine", loader_workers=2))
    wait_for(lambda: len(list(project.folder.glob("fetched-[0-9]*"))) == 2)
    run.kill()
    run.communicate()
    wait_for(lambda: not project.processes())


@pytest.mark.parametrize(
    ("fetch", "fetch_cores", "compute", "compute_cores", "cores", "count"),
    [
        (160, 160, 50, 50, 16, 4),
        (160, 160, 50, 50, 2, 2),
        (160, 160, 50, 50, 1, 0),  # there is no core for one
        (160, 1, 50, 50, 1, 4),  # but waiting for a disk needs none
        (4, 4, 50, 50, 16, 0),
        (10, 10, 50, 800, 16, 1),
        (1, 1, 1, 1, 16, 0),
        (5000, 5000, 5, 5, 64, 16),
    ],
)
def test_how_many_are_worth_having(fetch, fetch_cores, compute, compute_cores, cores, count):
    fetching, computing = (
        Spent(10 * clock / 1000, 10 * busy / 1000, examples=320, micro_batches=10)
        for clock, busy in [(fetch, fetch_cores), (compute, compute_cores)]
    )
    assert loaders_worth_having(fetching, computing, cores) == count


def test_a_batch_arrives_as_it_was_made():
    def make():
        images = torch.arange(120.0).view(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
        odd = [torch.ones(3, dtype=torch.bool), torch.ones(()).bfloat16(), torch.ones(0), images[0, :, 1::2]]
        return {
            "pair": Pair(images, images),
            "odd": odd,
            "rest": (np.arange(3), "text", torch.eye(2).to_sparse()),
        }

    loader = Loader(lambda works: make() if works else lambda: None)
    loader.ask(True), loader.ask(False)
    batch, expected = loader.receive().open(), make()
    assert isinstance(loader.receive(), Refusal)
    assert batch["rest"][1] == "text" and batch["pair"].left is batch["pair"].right
    assert batch["pair"].left.stride() == expected["pair"].left.stride()
    for made in (batch, expected):
        made["rest"] = made["rest"][::2]
    torch.testing.assert_close(batch, expected)
    batch["odd"][0].zero_()
    assert batch["pair"].left._version == 1  # or autograd would refuse what it had saved
    remains = weakref.ref(batch["pair"].left)
    del batch
    assert remains() is None  # at once, since a batch may be large
    os.kill(loader.pid, signal.SIGKILL)
    with pytest.raises(EOFError):
        loader.receive()
    loader.end()
