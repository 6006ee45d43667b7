"""Tasks that are counted in steps, and those whose training set is a stream."""

import pytest

import hpsearch
from hpsearch.errors import InputError
from tests.rig import POINTS, distance

STREAMS = """
import itertools, random

class Endless(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            times_here("read")
            points = torch.randn(random.randint(1, 6), 4)
            yield points, int(points[:, 0].mean() > 0)

class Finite(torch.utils.data.IterableDataset):
    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        generator = torch.Generator().manual_seed(self.epoch)
        for _ in range(53):
            yield (points := torch.randn(2, 4, generator=generator)), int(points[:, 0].mean() > 0)

class Stateful(Endless):
    position = 0

    def __iter__(self):
        while self.position < 99:
            times_here("read")
            self.position += 1
            points = torch.randn(3, 4, generator=torch.Generator().manual_seed(self.position))
            yield points, int(points[:, 0].mean() > 0)
        self.position = 0

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.position = state["position"]

class Streamed(Points):
    def space(self):
        return {"width": 16, "batch_size": 8, "steps": 42, "learning_rate": 0.01, "weight_decay": 0.01}

    def datasets(self, params):
        self.stream = globals()[self.study.options["stream"]]()
        return self.stream, [(x[None], y) for x, y in super().datasets(params)[1]]

    def collate(self, examples):
        inputs, classes = zip(*examples)
        return nn.utils.rnn.pad_sequence(inputs, batch_first=True), torch.tensor(classes)

    def loss(self, model, batch):
        return super().loss(model, (batch[0].sum(1), batch[1]))
"""
MISHAPS = """
class Mine(Streamed):
    step = 0

    def on_update(self, run):
        self.step = run.step
        if run.step in (3, 30) and times_here(f"kill-{run.step}") == 1:
            os.kill(os.getpid(), signal.SIGKILL)

    def loss(self, model, batch):
        if model.training and self.step == 20 and times_here("oom") == 1:
            raise MemoryError
        return super().loss(model, batch)
"""


@pytest.fixture
def train(rig):
    def train(kind, mine="", **keys):
        rig.project.write("task.py", f"{POINTS}{STREAMS}{mine}")
        task = "task.py:Mine" if mine else "task.py:Streamed"
        return rig.train(task=task, options={"stream": kind}, **{"validate_every": 10} | keys)

    return train


@pytest.mark.parametrize("kind", ["Endless", "Finite", "Stateful"])
def test_kills_and_an_oom_leave_a_streams_answer_as_it_is(rig, train, kind):
    calm, counter = train(kind), rig.project.write("read", "")
    troubled = train(kind, MISHAPS, checkpoint_interval=0.001)
    assert (troubled["restarts"], troubled["oom_recoveries"], troubled["resumed_from_step"]) == (2, 1, 29)
    assert distance(troubled.weights(), calm.weights()) < 1e-5 and calm.ending.value > 0.7
    assert (calm["optimizer_steps"], calm.folder.log.read_text().count("Report ")) == (42, 5)
    is_skipped = counter.stat().st_size > (42 + 29) * 8
    assert is_skipped == (kind == "Endless")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def on_update(self, run): self.stream.level = run.step", "changes the stream's level"),
        ("def on_start(self, run): Finite.__iter__ = lambda _: iter(())", "its __iter__ must begin again"),
    ],
)
def test_a_stream_that_could_not_go_on_is_refused(train, body, message):
    assert message in train("Finite", f"class Mine(Streamed):\n    {body}").ending.reason


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"params": {"epochs": 2}}, "has no epochs"), ({"params": {"steps": 0}}, "steps: must be at least 1")],
)
def test_lengths_that_make_no_sense_are_refused(train, keys, message):
    with pytest.raises(InputError, match=message):
        train("Finite", **keys)


def test_steps_that_a_task_reads_itself_are_its_own(rig):
    task = rig.task("""
        def space(self):
            return super().space() | {"steps": 1000}

        def model(self, params):
            return super().model(params | {"width": params["steps"]})
    """)
    assert rig.train(task=task)["optimizer_steps"] == 8
    assert rig.train(task=task, validate_every=2, params={"steps": 5})["optimizer_steps"] == 5


@pytest.mark.slow
def test_a_search_in_steps_pauses_promotes_and_refits(project):
    join = "class Mine(Streamed):\n    def join(self, train, validation): return train\n"
    project.write("task.py", POINTS + STREAMS + join)
    params = {"steps": [40, 90], "learning_rate": {"low": 1e-4, "high": 0.1, "log": True}}
    study = project.study(task="task.py:Mine", options={"stream": "Endless"}, params=params, trials=8)
    said = project.run("run", study).stderr
    assert "epoch:   9 steps" in said and " paused after " in said and "is promoted" in said
    result = hpsearch.load(workdir=project.work)
    assert result.best_trial.user_attrs["optimizer_steps"] == result.best_params["steps"]
    project.run("refit")
