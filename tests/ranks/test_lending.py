"""Idle devices join the leading trials, if that is faster."""

import itertools

import pytest

from hpsearch.protocol.events import Progress
from hpsearch.protocol.jobs import Coupling, Device, MemoryFindings
from hpsearch.storage.leases import START_SECONDS, History
from hpsearch.worker.lending import Borrower, Exchange, Lender
from tests.rig import POINTS


def gpu(index, capacity=100):
    return Device(kind="cuda", label=f"cuda:{index}", name="card", selector=str(index), capacity=capacity)


class Trial:
    """It takes steps on a clock of its own."""

    def __init__(self, exchange, device, loss=0.0, steps=1000, coupling=None):
        self.history = History(findings=MemoryFindings(coupling=coupling or Coupling()))
        self.history.attributes[START_SECONDS] = 5
        self.borrower = Borrower(exchange, self.history, lambda: loss, self.history.tell)
        self.own, self.steps, self.step, self.seconds = device, steps, 0, 0.0
        self.begin()

    def begin(self):
        self.device = self.borrower.begin(self.own)
        self.history.attributes["devices"] = self.device.ranks

    def train(self, steps=30, seconds=lambda ranks: 1 / ranks):
        for _ in range(steps):
            self.step, self.seconds = self.step + 1, self.seconds + seconds(self.device.ranks)
            now = Progress(epochs=1, step=self.step, done=self.step / self.steps, seconds=self.seconds)
            if self.borrower.should_regroup(now, lambda: 1):
                self.begin()
        return self.device.label


def idle(*devices):
    return Exchange([Lender(device, {"worker": True}) for device in devices])


def test_a_loan_is_kept_only_if_it_is_faster():
    assert Trial(idle(gpu(1), gpu(2)), gpu(0)).train(100) == "cuda:0+1+2"
    trial = Trial(exchange := idle(gpu(1)), gpu(0))
    assert trial.train(20, lambda _: 1) == "cuda:0+1" and trial.train(100, lambda _: 1) == "cuda:0"
    assert not exchange.lenders[0].is_lent and "did not prove faster" in trial.history.story[0]


@pytest.mark.parametrize(
    ("device", "keys"),
    [
        (gpu(1, capacity=99), {}),
        (gpu(0), {}),
        (Device(kind="cpu", label="cpu", name="cpu", capacity=100), {}),
        (gpu(1), {"steps": 70}),
        (gpu(1), {"coupling": Coupling(in_training=True)}),
    ],
    ids=["smaller", "the same GPU", "another kind", "too little to gain", "coupled"],
)
def test_when_nothing_is_borrowed(device, keys):
    assert Trial(idle(device), gpu(0), **keys).train() == "cuda:0"


def test_the_leader_comes_first_and_a_lender_gets_its_device_back():
    exchange = Exchange([Lender(gpu(2), {"worker": False})])
    trials = Trial(exchange, gpu(0), loss=2), Trial(exchange, gpu(1), loss=1)
    assert [trial.train() for trial in trials] == ["cuda:0", "cuda:1"]
    for is_waiting, label in ((True, "cuda:1+2"), (False, "cuda:1")):
        exchange.lenders[0].is_waiting["worker"] = is_waiting
        assert [trial.train() for trial in trials] == ["cuda:0", label]
        assert exchange.lenders[0].is_lent == is_waiting


def test_devices_are_dealt_evenly():
    exchange = Exchange([Lender(gpu(index), {"worker": False}) for index in range(2, 6)])
    trials = Trial(exchange, gpu(0), loss=2), Trial(exchange, gpu(1), loss=1)
    for trial in trials:
        trial.train()
    for lender in exchange.lenders:
        lender.is_waiting["worker"] = True
    for trial in itertools.islice(itertools.cycle(trials), 60):
        trial.train(1)
    assert [trial.device.ranks for trial in trials] == [3, 3]


@pytest.mark.slow
def test_the_last_trial_takes_the_idle_device_and_gives_the_same_value(project):
    body = """
    metric = "loss"

    def loss(self, model, batch):
        if self.study.options.get("waits") and model.training and self._logged is not None:
            time.sleep(len(batch[1]) / 100)  # Two ranks halve this, however busy the machine is.
        return super().loss(model, batch)
"""
    project.write("task.py", f"{POINTS}\nclass Mine(Points):{body}")
    keys = {"task": "task.py:Mine", "params": {"epochs": 75, "learning_rate": 0.001}, "pruner": "none"}
    project.run("run", project.study(**keys), "--name", "alone", "--devices", "cpu")
    said = project.run("run", project.study(**keys, options={"waits": True}), "--devices", "cpu,cpu").stderr
    (trial,), (alone,) = project.trials(), project.trials("alone")
    assert "times the steps a second on cpu+cpu" in said and not project.processes()
    assert (trial.user_attrs["devices"], trial.user_attrs["restarts"]) == (2, 0)
    assert trial.value == pytest.approx(alone.value, rel=1e-4)
