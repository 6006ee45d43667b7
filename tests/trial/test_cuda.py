"""The promises on CUDA: on a real GPU if there is one, and otherwise on a pretend one."""

import json
import os
import subprocess
import sys

import pandas
import pytest
import torch

from hpsearch.api.probe import estimate
from hpsearch.memory.devices import choose_devices
from hpsearch.protocol.jobs import Device
from hpsearch.util.units import MB
from hpsearch.worker.launcher import Launcher
from tests.pretend_cuda import Machine
from tests.rig import Rig, distance
from tests.support import wait_for
from tests.training.test_same_answer import CNN, KILLED

pytestmark = pytest.mark.gpu

REAL = torch.cuda.is_available()
SCALE = 8 if REAL else 1  # a real allocator takes 20 MB at a time
LARGE = CNN | {"filters": 32 * SCALE, "num_layers": 2, "batch_size": 64, "optimizer": "muon", "epochs": 2}
NEIGHBOUR = """
import sys, torch
held = torch.empty(torch.cuda.mem_get_info()[0] - 2**27, dtype=torch.uint8, device="cuda")
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    """Those that show a process the GPU."""
    if REAL:
        return {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]}
    return Machine(tmp_path_factory.mktemp("gpu") / "machine").environment | {"CUDA_VISIBLE_DEVICES": "0"}


@pytest.fixture(scope="module")
def gpu_launcher(variables):
    pretend = Device(kind="cuda", label="cuda:0", name="pretend", selector="GPU-0", capacity=3200 * MB)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        launcher = Launcher(choose_devices("0", None, print)[0] if REAL else pretend)
    with launcher:
        yield launcher


@pytest.fixture
def gpu(project, variables, gpu_launcher):
    project.environment |= variables
    project.reads(160, (100 * SCALE, 200 * SCALE))
    return Rig(project, gpu_launcher)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 5e-3), ("bf16", 5e-2), ("fp16", 5e-2)])
def test_a_quarter_of_the_memory_gives_the_same_answer(gpu, precision, tolerance):
    keys = {"params": LARGE, "metric": "loss", "precision": precision}
    free = gpu.train(**keys, limit_mb=3000)
    limit = int(free["peak_memory_mb"] / 4)
    tight = gpu.train(**keys, limit_mb=limit)
    assert tight["micro_batch"] < free["micro_batch"] and tight["peak_memory_mb"] <= limit
    assert (tight["optimizer_steps"], tight["precision"]) == (free["optimizer_steps"], precision)
    assert tight["val_loss"] == pytest.approx(free["val_loss"], rel=tolerance)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_killed_trial_gives_the_same_answer(gpu, precision):
    keys = {"params": CNN, "metric": "loss", "checkpoint_interval": "0.001s", "precision": precision}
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
        if self.calls == 12:
            self.intruder = torch.empty(700, 2**18, device="cuda")
        ballast = torch.empty(len(batch[1]), 10 * 2**20, device="cuda")
        return super().loss(model, batch)
    """)
    trial = gpu.train(task=task, limit_mb=1000, params={"epochs": 4})
    assert (trial.ending.outcome, trial["restarts"]) == ("complete", 0)
    assert trial["oom_recoveries"] >= 1
    assert distance(trial.weights(), gpu.train(task="task.py:Points", params={"epochs": 4}).weights()) < 1e-4


def test_batch_norm_stays_whole_by_paging_to_the_host(gpu):
    task = gpu.task(f"""
    def model(self, params):
        blocks = [nn.Sequential(nn.Conv1d(32, 32, 1), nn.BatchNorm1d(32), nn.Tanh()) for _ in range(20)]
        stem = nn.Linear(4, 32), nn.Unflatten(1, (32, 1)), nn.Upsample({500 * SCALE**2})
        return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(32, 2))
    """)
    keys = {"task": task, "precision": "fp32", "params": {"epochs": 1, "learning_rate": 1e-4}}
    free = gpu.train(**keys)
    tight = gpu.train(**keys, limit_mb=int(free["peak_memory_mb"] / 3))
    assert "with paging" in tight.story and tight["micro_batch"] == 16 and tight["paged_mb"]
    assert distance(tight.weights(), free.weights()) < 5e-3


def test_a_model_larger_than_the_device_is_trained_and_evaluated(gpu):
    task = gpu.task(f"""
    def model(self, params):  # {10 * SCALE} MB of weights, and twice that of AdamW's state
        layers = [nn.Linear(512, 512) for _ in range({10 * SCALE})]
        return nn.Sequential(nn.Linear(4, 512), *layers, nn.Linear(512, 2))
    """)
    keys = {"task": task, "precision": "fp32", "params": {"epochs": 1, "learning_rate": 1e-4}}
    free, tight = gpu.train(**keys), gpu.train(**keys, limit_mb=8 * SCALE)
    assert "It is paged" in tight.story and tight["micro_batch"] == 16
    assert tight.evaluate()["loss"] == pytest.approx(tight["val_loss"], rel=1e-4)
    assert distance(tight.weights(), free.weights()) < 5e-3


def test_what_does_not_fit_is_estimated_as_the_gpu_would_run_it(gpu):
    task = gpu.task("""
    def model(self, params):
        import resource
        assert resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY
        return super().model(params)

    def loss(self, model, batch):
        assert batch[0].is_cuda and torch.is_autocast_enabled("cuda") and not torch.is_autocast_enabled("cpu")
        return super().loss(model, batch)

    def space(self):
        return super().space() | {"width": 2**22, "batch_size": 1}
    """)
    trial = gpu.train(task=task, limit_mb=100, precision="fp16")
    assert trial.ending.outcome == "does_not_fit" and "one operation, " in trial.ending.reason
    assert estimate(trial.assignment).weights == 4 * (7 * 2**22 + 2)
    assert "from real examples" not in trial.folder.log.read_text()


def test_auto_precision_falls_back_for_a_loss_that_autocast_refuses(gpu):
    task = gpu.task("""
    metric = "loss"

    def loss(self, model, batch):
        scores = model(batch[0])[:, 0].sigmoid()
        return nn.BCELoss(reduction="sum")(scores, batch[1].float()), len(scores)
    """)
    trial = gpu.train(task=task, precision="auto")
    assert (trial.ending.outcome, trial["precision"]) == ("complete", "fp32")
    assert ["Training in fp32" in line and "BCELoss" in line for line in trial.said] == [True]
    assert "unsafe to autocast" in gpu.train(task=task, precision="fp16").ending.reason


def test_any_batch_reaches_the_device_through_loaders_too(gpu):
    task = gpu.task("""
    def collate(self, examples):
        inputs, targets = super().collate(examples)
        steps = nn.utils.rnn.pack_sequence(list(inputs[:, :, None]), enforce_sorted=False)
        return Batch(steps, targets)

    def model(self, params):
        return nn.ModuleList([nn.RNN(1, 8), nn.Linear(8, 2)])

    def loss(self, model, batch):
        assert batch.steps.data.is_cuda and batch.steps.batch_sizes.is_cpu and batch.doubled.is_cuda
        assert torch.equal(batch.doubled, 2 * batch.targets)
        return super().loss(lambda steps: model[1](model[0](steps)[1][0]), (batch.steps, batch.targets))
    """)
    with (gpu.project.folder / "task.py").open("a") as file:
        file.write("""
import dataclasses

@dataclasses.dataclass(slots=True, frozen=True)
class Batch:
    steps: object
    targets: torch.Tensor
    doubled: torch.Tensor = dataclasses.field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "doubled", 2 * self.targets)
""")
    alone, served = (gpu.train(task=task, loader_workers=count) for count in (0, 2))
    assert served["loader_workers"] == 2 and served.said == []
    assert distance(served.weights(), alone.weights()) < 1e-5


def test_cudnn_does_not_plan_attention_for_each_shape(gpu):
    task = gpu.task("""
    def sizes(self, dataset, params):
        return [1 + index % self.study.options["sizes"] for index in range(len(dataset))]

    def loss(self, model, batch):
        assert torch.backends.cuda.cudnn_sdp_enabled() == (self.study.options["sizes"] == 1)
        return super().loss(model, batch)
    """)
    assert [gpu.train(task=task, options={"sizes": n}).ending.outcome for n in (1, 2)] == ["complete"] * 2


@pytest.mark.slow
def test_a_search_waits_for_a_neighbour_and_its_model_predicts_as_on_the_cpu(gpu):
    project, pipes = gpu.project, {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR], env=project.environment, **pipes) as neighbour:
        neighbour.stdout.readline()
        run = project.start("run", project.study(precision="auto"), "--devices", "0")
        wait_for(lambda: "waiting" in project.log())
    project.finish(run)
    trial = project.trials()[0].user_attrs
    assert (trial["outcome"], trial["device"]) == ("complete", "cuda:0") and trial["precision"] != "fp32"

    project.run("predict", "reads.csv", "--output", "gpu.csv", "--devices", "0")
    found = project.python("""
        import json, torch, hpsearch
        torch.backends.cuda.matmul.allow_tf32 = True
        allowed, confidences = set(), {}
        flags = lambda: (torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32)
        for device in ("cpu", "cuda"):
            model = hpsearch.load().load_model(device=device)
            model.module.register_forward_hook(lambda *call: allowed.update(flags() * call[2].is_cuda))
            confidences[device] = list(model.predict("reads.csv").confidence)
        assert allowed == {False} and flags() == (True, True) and torch.backends.cuda.cudnn_sdp_enabled()
        print(json.dumps(confidences))
    """)
    confidences = json.loads(found)
    for on_gpu in (confidences["cuda"], list(pandas.read_csv(project.folder / "gpu.csv").confidence)):
        assert on_gpu == pytest.approx(confidences["cpu"], abs=1e-4)


@pytest.mark.slow
def test_the_doctor_finds_all_well_and_leaves_nothing(gpu):
    before = set(gpu.project.folder.iterdir())
    found = json.loads(gpu.project.run("doctor", "--devices", "0", "--json").stdout)
    checks = {finding["subject"]: finding["text"] for finding in found["cuda:0"]}
    assert all("the same loss" in checks[name] for name in ("out of memory", "paging", "kill", "loaders"))
    assert "as much of the GPU is free" in checks["memory returned"]
    assert {"torch", "driver", "host", "work folder", "database", "cuda:0"} <= {
        finding["subject"] for finding in found["machine"]
    }
    assert set(gpu.project.folder.iterdir()) == before


def test_a_stacked_lstm_with_dropout_trains_and_its_small_gradients_survive_fp16(gpu):
    task = gpu.task(
        """
        def model(self, params):
            class Recurrent(nn.LSTM):
                def forward(self, inputs):
                    return super().forward(inputs[None])[0][0].float()
            return Recurrent(4, 2, num_layers=2, dropout=0.1)

        def loss(self, model, batch):
            loss = super().loss(model, batch)
            return loss._replace(sum=1e-7 * loss.sum)

        def optimizer(self, model, params):
            self.first = model.weight_ih_l0.detach().clone()
            return torch.optim.Adam(model.parameters(), eps=1e-20)

        def on_end(self, run, outcome):
            assert not self.first.equal(run.model.weight_ih_l0)
        """
    )
    trial = gpu.train(task=task, precision="bf16")
    assert trial.ending.outcome == "complete", trial.story
