"""What only a pretend GPU can show: counts of operations, faults, and unusual machines."""

import json

import pytest

from hpsearch.util.units import MB
from tests.rig import POINTS
from tests.support import TINY_CNN

NO_KERNEL = ("", "CUDA error: no kernel image is available for execution on the device")
COUNTED = """
import collections, json, pathlib
import pretend_torch
from hpsearch.tasks.cnn.task import SequenceClassifier
from hpsearch.training.step import learner
from hpsearch.training.step import network
from hpsearch.training.step import passes

def counted(owner, name):
    '''Write down what each call makes the device do.'''
    method = getattr(owner, name)
    def call(self, *arguments, **keys):
        with pretend_torch.logged() as entries:
            result = method(self, *arguments, **keys)
        counts = collections.Counter(effect for effect, _ in entries)
        counts["examples"] = len(arguments[1]) if len(arguments) > 1 else 0
        with pathlib.Path(__file__).with_name(f"{name}.jsonl").open("a") as file:
            print(json.dumps(counts), file=file)
        return result
    setattr(owner, name, call)

counted(passes.TrainingPass, "gradient")
counted(learner.Learner, "update")
counted(network.Network, "evaluate")

class Counted(SequenceClassifier):
    pass
"""


def points(project, body="pass", **keys):
    project.write("task.py", f"{POINTS}\nclass Mine(Points):\n    {body}\n")
    return project.study(task="task.py:Mine", pruner="none", **keys)


def outcomes(project):
    return [(trial.user_attrs["outcome"], trial.user_attrs["device"]) for trial in project.trials()]


def test_the_cnns_step_is_at_most_260_operations_and_each_pass_waits_once(project, machine):
    project.write("counted.py", COUNTED)
    project.reads(1500)
    params = TINY_CNN | {"filters": 16, "num_layers": 4, "optimizer": "muon", "batch_size": 32, "epochs": 1}
    keys = {"data": {"train": "reads.csv"}, "examples_per_epoch": 160, "precision": "bf16"}
    project.run("run", project.study(task="counted.py:Counted", params=params, **keys))
    gradient, update, evaluate = (
        json.loads((project.folder / f"{name}.jsonl").read_text().splitlines()[-1])
        for name in ("gradient", "update", "evaluate")
    )
    assert (gradient["wait"], update.get("wait", 0), evaluate["wait"]) == (1, 0, 1)
    assert (
        100
        < sum(part.get(key, 0) for part in (gradient, update) for key in ("launch", "copy", "wait"))
        <= 260
    )
    assert evaluate["examples"] > 4 * gradient["examples"]


@pytest.mark.slow
def test_a_broken_gpu_is_taken_out_and_no_trial_is_blamed(project, machine):
    ecc = ("tanh_backward", "CUDA error: uncorrectable ECC error encountered")  # after the warm-up
    machine.has({"failing": NO_KERNEL}, {"failing": ecc}, {})
    result = project.run("run", points(project, trials=4))
    assert outcomes(project) == [("complete", "cuda:2")] * 4
    assert "cuda:0 cannot be used (RuntimeError: CUDA error: no kernel image" in result.stderr
    assert "cuda:1 cannot be used (RuntimeError: CUDA error: uncorrectable ECC" in result.stderr


@pytest.mark.slow
def test_when_the_only_gpu_is_broken_the_trial_is_kept_and_the_doctor_says_what_to_do(project, machine):
    machine.has({"failing": NO_KERNEL})
    assert "try hpsearch doctor" in project.run("run", points(project), code=1).stderr
    assert [trial.state.name for trial in project.trials()] == ["RUNNING"]
    report = project.run("doctor", code=1).stdout
    assert "FAIL  training" in report and "Install a build for an older or newer CUDA" in report
    assert "SQLite, with 1 study" in report


@pytest.mark.slow
@pytest.mark.parametrize("failing", [None, ("convolution", "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR")])
def test_a_full_gpu_leaves_its_trial_to_an_equal_one(project, machine, failing):
    """It has no room for a context, or has one and none for cuDNN."""
    machine.has({"desktop": (3600 if failing else 3900) * MB, "failing": failing}, {})
    result = project.run("run", points(project, trials=2), "--devices", "0,1")
    assert outcomes(project) == [("complete", "cuda:1")] * 2
    assert "Other processes leave" in result.stderr and "cannot be used" not in result.stderr


@pytest.mark.slow
def test_a_desktop_lowers_the_limit_so_that_a_large_trial_goes_to_the_other_gpu(project, machine):
    machine.has({"desktop": 1536 * MB}, {})
    body = """def loss(self, model, batch):
        ballast = torch.empty(2500, 2**18, device="cuda")
        return super().loss(model, batch)"""
    result = project.run("run", points(project, body, trials=2))
    assert "cuda:0 (Pretend GPU), 1 worker, up to 1,664 MB" in result.stderr
    assert outcomes(project) == [("complete", "cuda:1")] * 2


@pytest.mark.slow
def test_the_probe_keeps_its_headroom_beside_a_neighbour(project, machine):
    body = """def loss(self, model, batch):
        ballast = torch.empty(len(batch[1]), 25, 2**20, device="cuda")
        return super().loss(model, batch)

    def datasets(self, params):
        if "HPSEARCH_INSIDE_TRIAL" in os.environ and times_here("neighbour") == 1:
            import subprocess, sys
            held = "import torch, time; x = torch.empty(600, 2**20, device='cuda'); print(); time.sleep(600)"
            self.neighbour = subprocess.Popen([sys.executable, "-uc", held], stdout=subprocess.PIPE)
            self.neighbour.stdout.readline()
        return super().datasets(params)"""
    project.run("run", points(project, body, params={"epochs": 1}))
    assert project.trials()[0].user_attrs["micro_batch"] == 8  # of 100 MB each, in the 1,000 that are left


@pytest.mark.parametrize("listed", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_each_slice_gets_a_worker_and_its_ooms_are_survived(project, machine, listed):
    machine.has({"uuid": "MIG-a"}, {"uuid": "MIG-b"})
    project.environment |= {"CUDA_VISIBLE_DEVICES": "MIG-a,MIG-b"} if listed else {}
    body = """def loss(self, model, batch):
        times_here(slice := os.environ["CUDA_VISIBLE_DEVICES"])
        while len(list(HERE.glob("MIG-*"))) < 2:
            time.sleep(0.05)
        if len(batch[1]) > 4:
            raise RuntimeError('NVML_SUCCESS == r INTERNAL ASSERT FAILED at "CUDACachingAllocator.cpp":830')
        return super().loss(model, batch)"""
    project.run("run", points(project, body, trials=2))
    assert sorted(outcomes(project)) == [("complete", "cuda:0"), ("complete", "cuda:1")]
    assert {
        (trial.user_attrs["micro_batch"], trial.user_attrs["restarts"]) for trial in project.trials()
    } == {(4, 0)}


@pytest.mark.slow
def test_one_trial_that_no_gpu_can_run_does_not_end_the_search(project, machine):
    body = f"""def model(self, params):
        if params["width"] == 32:
            raise RuntimeError({NO_KERNEL[1]!r})
        return super().model(params)"""
    starts = [{"width": width} for width in (8, 32, 16)]
    project.run("run", points(project, body, trials=3, params={"width": [8, 16, 32]}, start=starts))
    assert [outcome for outcome, _ in outcomes(project)] == ["complete", "error", "complete"]


@pytest.mark.slow
def test_an_assert_that_surfaces_in_cudnn_fails_the_trial_and_is_named(project, machine):
    body = """def loss(self, model, batch):
        import pretend_torch
        pretend_torch.fail("", "CUDA error: device-side assert triggered")
        raise RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED")"""
    assert "device-side assert" in project.run("run", points(project, body), code=1).stderr
    assert outcomes(project) == [("error", "cuda:0")]


@pytest.mark.slow
def test_cudas_settings_at_the_top_of_a_file_count_and_a_caller_keeps_its_own(project, machine):
    body = """os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    def on_start(self, run):
        import pretend_torch
        assert pretend_torch.at_the_start["CUBLAS_WORKSPACE_CONFIG"] == ":4096:8"
        assert pretend_torch.cached.times_the_hosts_was_emptied

    def read(self, path, params, labelled):
        return hpsearch.Inputs(torch.ones(3, 4))

    def predict(self, model, batch):
        assert torch.backends.cudnn.conv.fp32_precision == torch.backends.cuda.matmul.fp32_precision == "ieee"
        return super().predict(model, batch)"""
    project.run("run", points(project, body))
    assert project.trials()[0].user_attrs["peak_memory_mb"] < 1
    script = """
        import torch, hpsearch
        model, backends = hpsearch.load().load_model(device="cuda"), torch.backends
        generator = torch.cuda.default_generators[0].manual_seed(7)
        torch.set_float32_matmul_precision("medium")
        backends.fp32_precision = "tf32"
        model.predict("task.py")
        precisions = torch.get_float32_matmul_precision(), backends.cudnn.conv.fp32_precision
        print(generator.initial_seed(), *precisions)
    """
    assert project.python(script) == "7 medium tf32\n"
