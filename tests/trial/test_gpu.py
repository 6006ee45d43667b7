"""The same promises on CUDA."""

import signal
import subprocess
import sys

import pynvml
import pytest

from hpsearch.memory.devices import choose_devices
from hpsearch.util.units import MB
from hpsearch.worker.launcher import Launcher
from tests.rig import Rig, distance
from tests.support import wait_for
from tests.training.test_same_answer import CNN, KILLED

pytestmark = pytest.mark.gpu

LARGE = CNN | {"filters": 256, "num_layers": 4, "batch_size": 128, "optimizer": "muon"}
NEIGHBOUR = """
import sys, torch
held = torch.empty(torch.cuda.mem_get_info()[0] - 2**28, dtype=torch.uint8, device="cuda")
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def gpu(project):
    with Launcher(choose_devices("0", None, print)[0]) as launcher:
        project.reads(400, (1000, 2000))
        yield Rig(project, launcher)


def used(gpu):
    pynvml.nvmlInit()
    return pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByUUID(gpu.launcher.device.selector)).used


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 5e-3), ("bf16", 5e-2), ("fp16", 5e-2)])
def test_an_eighth_of_the_memory_gives_the_same_answer(gpu, precision, tolerance):
    keys = {"params": LARGE, "metric": "loss", "precision": precision}
    free = gpu.train(**keys, limit_mb=8000)
    limit = int(free["peak_memory_mb"] / 8)
    tight = gpu.train(**keys, limit_mb=limit)
    assert tight["micro_batch"] < free["micro_batch"] and tight["peak_memory_mb"] <= limit
    assert tight["optimizer_steps"] == free["optimizer_steps"]
    assert tight["val_loss"] == pytest.approx(free["val_loss"], rel=tolerance)


def test_a_killed_trial_gives_the_same_answer(gpu):
    keys = {"params": CNN, "metric": "loss", "checkpoint_interval": "0.001s"}
    calm = gpu.train(**keys)
    gpu.project.write("killed.py", KILLED)
    study = gpu.project.study(**keys)
    study.write_text(study.read_text() + 'task = "killed.py:Killed"\n')
    killed = gpu.train(study)
    assert killed["restarts"] == 1 and killed["resumed_from_step"] > 0
    assert distance(killed.weights(), calm.weights()) < 5e-3


def test_an_oom_in_a_step_is_survived_in_the_same_process(gpu):
    task = gpu.task("""
    calls = 0

    def loss(self, model, batch):
        self.calls += model.training
        if self.calls == 5:
            self.intruder = torch.ones(700, 2**18, device="cuda")
        ballast = torch.ones(len(batch[1]), 10 * 2**20, device="cuda")
        return super().loss(model, batch)
    """)
    trial = gpu.train(task=task, limit_mb=1000)
    assert (trial.ending.outcome, trial["restarts"]) == ("complete", 0)
    assert trial["oom_recoveries"] >= 1


def test_batch_norm_stays_whole_by_spilling_to_the_host(gpu):
    task = gpu.task("""
    def model(self, params):
        blocks = [nn.Sequential(nn.Conv1d(64, 64, 1), nn.BatchNorm1d(64), nn.Tanh()) for _ in range(20)]
        stem = nn.Linear(4, 64), nn.Unflatten(1, (64, 1)), nn.Upsample(8000)
        return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, 2))
    """)
    keys = {"task": task, "precision": "fp32", "params": {"epochs": 1, "learning_rate": 1e-4}}
    free = gpu.train(**keys)
    tight = gpu.train(**keys, limit_mb=int(free["peak_memory_mb"] / 3))
    assert "activations spilled" in tight.story and tight["micro_batch"] == 16 and tight.said == []
    assert distance(tight.weights(), free.weights()) < 5e-3


def test_the_optimizer_steps_on_the_host_when_its_state_does_not_fit(gpu):
    task = gpu.task("""
    def model(self, params):  # 240 MB of weights, and twice that of AdamW's state
        layers = [nn.Linear(1024, 1024) for _ in range(60)]
        return nn.Sequential(nn.Linear(4, 1024), *layers, nn.Linear(1024, 2))
    """)
    keys = {"task": task, "precision": "fp32", "params": {"epochs": 1, "learning_rate": 1e-4}}
    free, tight = gpu.train(**keys), gpu.train(**keys, limit_mb=850)
    assert "optimizer's state is spilled" in tight.story
    assert distance(tight.weights(), free.weights()) < 5e-3


def test_device_memory_returns_to_idle_after_each_trial(gpu):
    idle = used(gpu)
    for filters, outcome in [(256, "complete"), (8192, "does_not_fit"), (256, "complete")]:
        assert gpu.train(params=LARGE | {"filters": filters}, limit_mb=500).ending.outcome == outcome
        wait_for(lambda: used(gpu) <= idle + 16 * MB, 10)
    assert gpu.launcher.start_method == "fork"


def test_a_neighbour_is_waited_for(gpu):
    del gpu.project.environment["CUDA_VISIBLE_DEVICES"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR], **pipes) as neighbour:
        neighbour.stdout.readline()
        run = gpu.project.start("run", gpu.project.study(params=LARGE | {"filters": 2048}), "--devices", "0")
        wait_for(lambda: "waiting" in gpu.project.log())
        neighbour.send_signal(signal.SIGKILL)
    gpu.project.finish(run)
    assert gpu.project.trials()[0].user_attrs["outcome"] == "complete"
