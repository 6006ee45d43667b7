"""Memory changes the speed, never the answer."""

import pytest

from tests.rig import distance

CNN = {"filters": 16, "num_layers": 2, "pooling": "both", "reverse_complement": True}

# Any operation may be refused: in building, probing, forward, backward, the optimizer, validation or saving.
FLAKY = """
import random
from pathlib import Path
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from hpsearch.tasks.cnn.task import SequenceClassifier

class Refuser(TorchDispatchMode):
    def __init__(self, seed):
        super().__init__()
        self.path = Path(__file__).with_name(f"refused-{seed}")
        self.path.touch()
        self.rng = random.Random(f"{seed} {self.path.read_text()}")

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        odds = 0.1 if "adam" in str(func) else 0 if func.is_view or "scalar" in str(func) else 0.0005
        if self.rng.random() < odds and len(refused := self.path.read_text().split()) < 12:
            if "adam" in str(func):
                func(*args, **kwargs)  # as if half of the update had been made
            self.path.write_text(" ".join([*refused, str(func)]))
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB")
        return func(*args, **kwargs or {})

class Flaky(SequenceClassifier):
    def datasets(self, params):
        Refuser(self.study.options["seed"]).__enter__()
        return super().datasets(params)
"""


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3, 4))])
def test_ooms_at_arbitrary_points_leave_the_weights_as_they_were(rig, seed):
    rig.project.reads(120)
    calm = rig.train(params=CNN, metric="loss")
    rig.project.write("flaky.py", FLAKY)
    study = rig.project.study(params=CNN, metric="loss")
    study.write_text(study.read_text() + f'task = "flaky.py:Flaky"\noptions = {{ seed = {seed} }}\n')
    shaken = rig.train(study)
    assert len((rig.project.folder / f"refused-{seed}").read_text().split()) >= 3
    assert shaken["optimizer_steps"] == calm["optimizer_steps"], shaken.story
    assert distance(shaken.weights(), calm.weights()) < 1e-4


def test_an_eighth_of_the_memory_gives_the_same_answer(rig):
    rig.project.reads(200, (500, 1000))
    params = CNN | {"filters": 64, "num_layers": 3, "batch_size": 128}
    free = rig.train(params=params, metric="loss")
    tight = rig.train(params=params, metric="loss", limit_mb=int(free["peak_memory_mb"] / 8))
    assert free["micro_batch"] == 128 >= 4 * tight["micro_batch"]
    assert tight["optimizer_steps"] == free["optimizer_steps"] == 4
    assert tight["val_loss"] == pytest.approx(free["val_loss"], rel=1e-4)


KILLED = """
import os, signal
from pathlib import Path
from hpsearch.tasks.cnn.task import SequenceClassifier

class Killed(SequenceClassifier):
    step = 0

    def on_update(self, run):
        self.step = run.step

    def loss(self, model, batch):
        if self.step == 5 and not (mark := Path(__file__).with_name("killed")).exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().loss(model, batch)
"""


@pytest.mark.parametrize(("precision", "optimizer"), [("fp32", "adamw"), ("fp32", "muon"), ("fp16", "adamw")])
def test_a_trial_killed_in_mid_epoch_gives_the_same_answer(rig, precision, optimizer):
    keys = {
        "params": CNN | {"epochs": 3, "optimizer": optimizer},
        "metric": "loss",
        "precision": precision,
        "checkpoint_interval": "0.001s",
    }
    calm = rig.train(**keys)
    rig.project.write("killed.py", KILLED)
    study = rig.project.study(**keys)
    study.write_text(study.read_text() + 'task = "killed.py:Killed"\n')
    killed = rig.train(study)
    assert killed["restarts"] == 1
    assert killed["resumed_from_step"] % 9 != 0  # an epoch has 9 steps
    assert killed["optimizer_steps"] == calm["optimizer_steps"] == 27
    assert killed["val_loss"] == pytest.approx(calm["val_loss"], rel=1e-5 if precision == "fp32" else 5e-3)


def test_randomness_follows_from_the_seed_and_the_number(rig):
    one, again, other = (rig.train(number=number).weights() for number in (3, 3, 4))
    assert distance(again, one) == 0 and distance(other, one) > 0.5


def test_randomness_in_collate_is_noticed(rig):
    task = rig.task("""
    def collate(self, examples):
        import random
        points, labels = super().collate(examples)
        return points * random.random(), labels
    """)
    assert rig.train(task=task).history.findings.coupling.draws == "the draws in collate"


def test_a_datasets_own_augmentation_does_not_depend_on_the_split(rig):
    task = rig.task("""
    def datasets(self, params):
        class Noisy(list):
            def __getitem__(self, index):
                import random, numpy
                point, label = super().__getitem__(index)
                return point + torch.randn(4) + random.random() + numpy.random.rand(), label
        train, validation = super().datasets(params)
        return Noisy(train), validation
    """)
    whole, split = (
        rig.train(task=task, metric="loss"),
        rig.train(task=task, metric="loss", max_micro_batch=3),
    )
    assert distance(split.weights(), whole.weights()) < 1e-5
    assert "answer_may_differ" not in split.history.attributes


@pytest.mark.slow
def test_dropout_is_split_as_the_study_says_and_never_for_memory(rig):
    task = rig.task("""
    def model(self, params):
        wide = [layer for _ in range(6) for layer in (nn.Tanh(), nn.Dropout())]
        stem = nn.Linear(4, 8), nn.Unflatten(1, (1, 8)), nn.Upsample(2**17)
        return nn.Sequential(*stem, *wide, nn.AdaptiveAvgPool1d(2), nn.Flatten())
    """)
    keys = {"task": task, "max_micro_batch": 12, "params": {"epochs": 1}}
    free, tight = rig.train(**keys), rig.train(**keys, limit_mb=40)
    assert free.said == [] and free["micro_batch"] == tight["micro_batch"] == 12 and tight["paged_mb"]
    assert distance(tight.weights(), free.weights()) == 0 and "example_dropout" in tight.said[0]
    assert "answer_may_differ" not in tight.history.attributes

    asked = rig.train(**keys, limit_mb=40, split_steps="always")
    assert "dropout" in asked["answer_may_differ"] and asked["micro_batch"] < 12
    assert "answer_may_differ" not in rig.train(**keys, split_steps="always").history.attributes
