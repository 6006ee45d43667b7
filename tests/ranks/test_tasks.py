"""A task on several devices gives the answer of one, whatever it does and whatever happens to a rank."""

import json

import pytest

from tests.rig import POINTS, distance
from tests.support import wait_for

# In a task's code, this gives the rank of its process.
RANK = """
@__import__("functools").cache
def rank(self):
    import gc
    from hpsearch.devices.group import Group
    return max((one.rank for one in gc.get_objects() if type(one) is Group), default=0)
"""
UNEVEN = """
def datasets(self, params):
    lengths = torch.randint(1, 30, (70,), generator=torch.Generator().manual_seed(0))
    data = [torch.randn(size, 4, generator=torch.Generator().manual_seed(int(size))) for size in lengths]
    return data[:51], data[51:]

def collate(self, examples):
    return examples

def sizes(self, dataset, params):
    return [len(one) for one in dataset]

def model(self, params):
    return nn.ModuleDict({name: nn.Linear(4, 1) for name in ("usual", "rare", "unused")})

def loss(self, model, batch):
    errors = torch.cat([model["rare" if len(one) < 3 else "usual"](one) - one[:, :1] for one in batch])
    self.log("error", errors.abs().mean())
    return errors.square().sum(), len(errors)
"""
HOOKS = """
scale = 1.0

def on_update(self, run):
    self.scale = 1 + run.step / 10 + torch.rand(()).item()

def on_validation(self, run, metrics):
    run.model[0].requires_grad_(run.epoch > 1.5)
    run.model[2].bias.data += 0.1

def loss(self, model, batch):
    return super().loss(model, (batch[0] * self.scale, batch[1]))
"""
STREAM = """
def space(self):
    return {key: value for key, value in super().space().items() if key != "epochs"} | {"steps": 8}

def datasets(self, params):
    train, validation = super().datasets(params)
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(train)
    return Stream(), validation
"""


def alike(rig, body, numbers=(2,), **keys):
    keys = {"task": rig.task(body), "metric": "loss", "params": {"epochs": 3}} | keys
    one, *others = (rig.train(devices_per_trial=number, **keys) for number in (1, *numbers))
    for other in others:
        assert distance(other.weights(), one.weights()) < 1e-5, other.story
        assert other.ending.value == pytest.approx(one.ending.value, rel=1e-5)
        assert "answer_may_differ" not in other.history.attributes
    return others[-1]


@pytest.mark.parametrize(
    ("body", "keys"),
    [
        (UNEVEN, {}),
        (HOOKS, {}),
        (STREAM, {"params": {}, "validate_every": 4}),
        pytest.param("pass", {"loader_workers": 1}, marks=pytest.mark.slow),
        pytest.param("pass", {"params": {"batch_size": 2, "weight_average": 0.9}}, marks=pytest.mark.slow),
    ],
    ids=["uneven", "hooks", "stream", "loaders", "fewer examples than ranks"],
)
def test_the_answer_is_that_of_one_device(rig, body, keys):
    trial = alike(rig, body, [3], **keys)
    assert (trial["devices"], trial["restarts"]) == (3, 0), trial.story


def test_the_cnn_is_shared(rig):
    one, two = (rig.train(devices_per_trial=number, metric="loss") for number in (1, 2))
    assert two["devices"] == 2 and distance(two.weights(), one.weights()) < 1e-4


def test_an_oom_in_one_rank_is_answered_there(rig):
    body = """
def loss(self, model, batch):
    if self.rank() == 1 and self._logged is not None:
        torch.empty(len(batch[1]), 10 * 2**20)  # 40 MB for each example
    return super().loss(model, batch)
"""
    trial = alike(rig, RANK + body, limit_mb=200)
    assert (trial["devices"], trial["restarts"]) == (2, 0) and trial["oom_recoveries"]


@pytest.mark.parametrize("victim", [0, 2])
def test_a_killed_rank_costs_a_restart(rig, victim):
    body = f"""
def loss(self, model, batch):
    is_victim = self.study.devices_per_trial > 1 and self.rank() == {victim}
    if is_victim and self._logged is not None and times_here("calls") == 12:
        os.kill(os.getpid(), signal.SIGKILL)
    return super().loss(model, batch)
"""
    trial = alike(rig, RANK + body, [3], params={"epochs": 5}, checkpoint_interval=0.001)
    assert (trial["devices"], trial["restarts"]) == (3, 1) and trial["resumed_from_step"]
    assert ("in rank 2" in trial.story) == bool(victim) and not rig.launcher.processes()


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("def on_start(self, run):\n    self.scale = 2.0", None),
        ("def on_start(self, run):\n    torch.scale = 2.0", "another process gives another gradient"),
        (
            "def on_start(self, run):\n    self.log_file = (HERE / 'log').open('w')",
            "rank 1 met AttributeError",
        ),
    ],
    ids=["an attribute", "another module's global", "a file"],
)
def test_what_a_hook_sets_reaches_the_ranks_or_they_are_dismissed(rig, body, reason):
    loss = """
def loss(self, model, batch):
    if self._logged is not None and "log_file" in self.on_start.__code__.co_names:
        self.log_file.flush()
    return super().loss(model, (batch[0] * getattr(self, "scale", getattr(torch, "scale", 1)), batch[1]))
"""
    trial = alike(rig, body + loss)
    assert trial["devices"] == (1 if reason else 2) and (reason or "") in trial.story


def test_a_metric_that_the_task_adds_up_itself_sees_every_row(rig):
    body = """
seen = 0

def loss(self, model, batch):
    self.seen += 0 if model.training else len(batch[1])
    return super().loss(model, batch)

def on_validation(self, run, metrics):
    assert self.seen == 32, self.seen
    self.seen = 0
"""
    assert alike(rig, body)["devices"] == 2


def test_an_error_is_the_tasks_own_and_leaves_no_process(rig):
    body = """
def loss(self, model, batch):
    assert self._logged is None or times_here("calls") < 9, "too often"
    return super().loss(model, batch)
"""
    trial = rig.train(task=rig.task(body), devices_per_trial=2)
    assert (trial.ending.outcome, trial.ending.reason) == ("error", "AssertionError: too often")
    assert not rig.launcher.processes()


def test_a_trial_resumes_on_another_number_of_devices(project):
    hold = """
    def on_validation(self, run, metrics):
        if run.epoch == 2 and (HERE / "stop").exists():
            (HERE / "stop").unlink()
            (HERE / "there").touch()
            time.sleep(3)
"""
    project.write("task.py", f"{POINTS}\nclass Mine(Points):\n    metric = 'loss'{hold}")
    study = project.study(task="task.py:Mine", params={"epochs": 5}, pruner="none")
    project.run("run", study, "--name", "calm", "--devices", "cpu")
    project.write("stop", "")
    first = project.start("run", study, "--devices", "cpu,cpu,cpu", "--devices-per-trial", 3)
    wait_for((project.folder / "there").exists)
    first.terminate()
    project.finish(first, code=143)
    project.run("worker", "test", "--devices", "cpu,cpu", "--set", "devices_per_trial=2")
    (trial,), (calm,) = project.trials(), project.trials("calm")
    assert trial.user_attrs["devices"] == 2 and trial.user_attrs["resumed_from_step"]
    assert trial.value == pytest.approx(calm.value, rel=1e-5) and not project.processes()


def test_each_rank_has_a_gpu_of_its_own(project, machine):
    machine.has({}, {})
    body = "    def loss(self, model, batch):\n        times_here(os.getenv('CUDA_VISIBLE_DEVICES'))\n"
    project.write(
        "task.py", f"{POINTS}\nclass Mine(Points):\n{body}        return super().loss(model, batch)"
    )
    keys = {"task": "task.py:Mine", "metric": "loss", "precision": "fp16"}
    project.run("run", project.study(**keys), "--name", "one", "--devices", "0")
    project.run("run", project.study(**keys, devices_per_trial=2))
    (two,), (one,) = project.trials(), project.trials("one")
    assert (two.user_attrs["device"], two.user_attrs["devices"]) == ("cuda:0+1", 2)
    assert two.value == pytest.approx(one.value, rel=1e-2)
    assert len({path.name.split(",")[0] for path in project.folder.glob("*,*")}) == 2


@pytest.mark.slow
def test_the_doctor_tries_two_gpus_together(project, machine):
    machine.has({}, {})
    found = json.loads(project.run("doctor", "--json").stdout)
    assert "shared its steps by NCCL, to the same loss" in json.dumps(found)
