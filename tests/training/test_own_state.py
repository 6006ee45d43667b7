"""What a task keeps in attributes outlasts its process, and does not depend on memory."""

import pytest

from tests.rig import POINTS

KEYS = {"task": "task.py:Mine", "metric": "loss", "params": {"epochs": 4}}
STATEFUL = """
import copy, json, random, threading
import numpy as np

UPDATES = 0

class Diary:
    def __init__(self):
        self.lock, self.lines = threading.Lock(), 0

class Noisy:
    def __init__(self, rows, settings):
        self.rows, self.settings, self.cache = rows, settings, {}
    def __len__(self):
        return len(self.rows)
    def __getitem__(self, index):
        inputs, label = self.cache.setdefault(index, self.rows[index])
        return inputs + self.settings()["noise"] * torch.randn(4), label

class Net(nn.Sequential):
    temperature = 1.0
    def forward(self, inputs):
        return super().forward(inputs) / self.temperature

class Mine(Points):
    calls, average, validations = 0, None, 0

    def datasets(self, params):
        self.settings, self.losses, self.centre = {"noise": 0.0}, [], torch.zeros(2)
        self.generators = np.random.default_rng(0), random.Random(0), torch.Generator().manual_seed(0)
        train, validation = super().datasets(params)
        shared = self.settings
        return Noisy(train, lambda: shared), validation

    def model(self, params):
        model = Net(*super().model(params), nn.Dropout(0.0))
        model[0].requires_grad_(False)
        return model

    def loss(self, model, batch):
        self.calls += model.training
        return super().loss(model, batch)

    def on_start(self, run):
        self.diary, self.file, self.began_at = Diary(), open(os.devnull, "w"), run.step
        self.first = copy.deepcopy(run.model)

    def on_update(self, run):
        global UPDATES
        if run.step in (7, 11) and self.study.name == "killed" and times_here(f"kill {run.step}") == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        UPDATES, self.diary.lines = UPDATES + 1, self.diary.lines + 1
        self.average = self.average or copy.deepcopy(run.model)
        for old, new in zip(self.average.parameters(), run.model.parameters()):
            old.data.lerp_(new.data, 0.1)
        numpy, python, pytorch = self.generators
        self.centre += numpy.random() + python.random() + torch.rand(2, generator=pytorch)
        self.losses.append(run.loss)
        run.model.temperature *= 0.97

    def on_validation(self, run, metrics):
        type(self).validations += 1
        self.settings["noise"] += 0.1
        run.model[3].p += 0.01
        if run.epoch == 1:
            run.model[0].requires_grad_(True)

    def optimizer(self, model, params):
        return torch.optim.Adam(model.parameters(), 0.01)

    def on_end(self, run, outcome):
        sums = [sum(one.sum().item() for one in model.parameters()) for model in (self.average, self.first)]
        counts = [UPDATES, self.calls, self.diary.lines, self.validations]
        found = [counts, sums, self.losses, self.centre.tolist(), self.file.closed, self.began_at]
        (run.folder / "state").write_text(json.dumps(found))
"""


def test_a_killed_trial_ends_with_the_state_of_an_undisturbed_one(rig):
    rig.project.write("task.py", POINTS + STATEFUL)
    calm, killed = (rig.train(**KEYS, name=name) for name in ("calm", "killed"))
    assert killed["restarts"] == 2 and killed.weights().equal(calm.weights())
    states = [(trial.folder.user_files / "state").read_text().rsplit(",", 1) for trial in (calm, killed)]
    assert states[0][0] == states[1][0] and states[0][0].startswith("[[16, 16, 16, 4]")
    assert [state[1] for state in states] == [" 0]", " 8]"]  # What only on_start sets is each process's own.


@pytest.mark.parametrize(
    ("body", "named", "steps"),
    [
        ("def on_start(self, run): self.rates = (0.1**n for n in range(99))", "task.rates is a generator", 0),
        (
            """def on_update(self, run):
                self.tracker = getattr(self, "tracker", None) or {"file": open(os.devnull, "w"), "sum": 0}
                self.tracker["sum"] += run.loss""",
            "task.tracker.sum changes in an object that cannot be pickled",
            8,
        ),
    ],
)
def test_state_that_cannot_be_saved_is_named(rig, body, named, steps):
    trial = rig.train(task=rig.task(body))
    assert trial.ending.outcome == "error" and named in trial.ending.reason
    assert trial["optimizer_steps"] == steps


def test_what_is_logged_does_not_depend_on_the_split(rig):
    task = rig.task(
        """
        def loss(self, model, batch):
            loss = super().loss(model, batch)
            self.log("mean" if model.training else "validated", loss.sum / loss.weight)
            if model.training and self.is_training and times_here("oom") == 3:
                raise MemoryError
            return loss

        is_training = False
        def on_start(self, run):
            self.is_training = True

        def on_validation(self, run, metrics):
            pairs = {"mean": "train_loss", "validated": "val_loss"}
            print("differences", *(metrics[own] - metrics[usual] for own, usual in pairs.items()))
        """
    )
    trial = rig.train(task=task, max_micro_batch=15)
    lines = [line.split()[1:] for line in trial.folder.log.read_text().splitlines() if "differences" in line]
    assert len(lines) >= 2 and all(abs(float(text)) < 1e-6 for line in lines for text in line)


CURRICULUM = """
LEVEL = 0.0

class Slow:
    def __init__(self, rows, task):
        self.rows, self.noise = rows, lambda: {read}
    def __len__(self):
        return 10 * len(self.rows)
    def __getitem__(self, index):
        time.sleep(0.001)
        inputs, label = self.rows[index % len(self.rows)]
        return inputs + self.noise() * torch.randn(4), label

class Mine(Points):
    noise, updates, hidden = 0.0, 0, [[[0.0] * 20]]

    def datasets(self, params):
        train, validation = super().datasets(params)
        return Slow(train, self), validation

    def on_update(self, run):
        global LEVEL
        self.updates += 1
        time.sleep(0.005)
        if run.step == 60:
            {on_update}

    def on_validation(self, run, metrics):
        self.hidden[0][0][7] += 1
"""


@pytest.mark.parametrize(
    ("read", "on_update"),
    [
        ("task.hidden[0][0][7]", "pass"),
        ("task.noise", "self.noise = 2.0"),
        pytest.param("LEVEL", "LEVEL = 2.0", marks=pytest.mark.slow),
    ],
)
def test_loaders_that_nobody_asked_for_see_what_hooks_change(rig, read, on_update):
    rig.project.write("task.py", POINTS + CURRICULUM.format(read=read, on_update=on_update))
    chosen, none = (rig.train(task="task.py:Mine", loader_workers=count) for count in (None, 0))
    assert chosen.weights().equal(none.weights())
    assert on_update != "pass" or "without loaders" not in chosen.story


def test_a_fused_optimizer_resumes_on_channels_last_weights(rig):
    task = rig.task(
        """
        def model(self, params):
            layers = [nn.Linear(4, 48), nn.Unflatten(1, (3, 4, 4)), nn.Conv2d(3, 2, 4), nn.Flatten()]
            return nn.Sequential(*layers).to(memory_format=torch.channels_last)

        def optimizer(self, model, params):
            return torch.optim.Adam(model.parameters(), 0.01, fused=True)

        def on_update(self, run):
            if self.study.name == "killed" and run.step == 6 and times_here("kill") == 1:
                os.kill(os.getpid(), signal.SIGKILL)
        """
    )
    calm, killed = (rig.train(task=task, name=name, metric="loss") for name in ("calm", "killed"))
    assert killed["resumed_from_step"] == 4 and killed.weights().equal(calm.weights())
