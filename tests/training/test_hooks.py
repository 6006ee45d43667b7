"""What a task has of a loop of its own: curves, hooks, a schedule, and averaged weights."""

import json
import textwrap

import pytest
import torch
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from tests.harness import invoke
from tests.rig import distance

RECORDING = """
def on_update(self, run):
    with (run.folder / "rates").open("a") as file:
        print(run.step, run.learning_rate, file=file)
    if run.step == 7 and self.study.options and times_here("killed") == 1:
        os.kill(os.getpid(), signal.SIGKILL)
"""


def rates(trial):
    lines = (trial.folder.user_files / "rates").read_text().splitlines()
    return list({step: float(rate) for step, rate in map(str.split, lines)}.values())


def test_curves_reach_the_json_the_report_and_tensorboard(project, rig):
    task = rig.task(
        """
        metric = "loss"

        def on_update(self, run):
            self.log("step", torch.tensor(float(run.step), requires_grad=True))
            self.log("loss_of_steps", run.loss)

        def metrics(self, dataset, outputs, targets):
            return super().metrics(dataset, outputs, targets) | {"<b>own": 7, "undefined": float("nan")}
        """
    )
    params = {"schedule": "linear", "warmup_fraction": 0}
    project.run("run", project.study(task=task, params=params, tensorboard=True))
    (row,) = json.loads(invoke("trials", "--format", "json", "--workdir", project.work))
    curves = {name: list(points.values()) for name, points in row["curves"].items()}
    assert curves["val_loss"] == list(row["intermediate_values"].values())
    assert curves["train_loss"] == pytest.approx(curves["loss_of_steps"])
    assert curves["learning_rate"] == pytest.approx([0.01 * 5 / 8, 0.01 * 1 / 8])
    assert (curves["step"], curves["<b>own"], len(curves["accuracy"])) == ([2.5, 6.5], [7, 7], 2)
    assert "undefined" not in curves
    invoke("report", "-o", project.folder / "report.html", "--workdir", project.work)
    assert '"text": "train_loss"' in (project.folder / "report.html").read_text()
    board = EventAccumulator(
        str(*project.work.glob("studies/*/tensorboard/trial-0")), {"tensors": 0}
    ).Reload()
    assert [(event.step, *event.tensor_proto.float_val) for event in board.Tensors("step")] == [
        (1, 2.5),
        (2, 6.5),
    ]


def test_metrics_that_fail_cost_only_their_curves(rig):
    trial = rig.train(task=rig.task("def metrics(self, *_): raise KeyError('absent')"), metric="loss")
    assert trial.ending.outcome == "complete" and "Only the loss is recorded" in trial.said[0]


def test_hooks_are_called_in_order_and_may_change_the_model(rig):
    task = rig.task(
        """
        def on_start(self, run): print("hook start", run.step, run.steps, run.params["width"])
        def on_validation(self, run, metrics): print("hook validation", run.epoch, "accuracy" in metrics)
        def on_end(self, run, outcome): print("hook end", outcome)

        def on_update(self, run):
            for parameter in run.model.parameters():
                parameter.data.clamp_(-0.05, 0.05)
            if run.step == 6 and times_here("killed") == 1:
                os.kill(os.getpid(), signal.SIGKILL)
        """
    )
    trial = rig.train(task=task)
    calls = [line[5:] for line in trial.folder.log.read_text().splitlines() if line.startswith("hook")]
    assert calls == [
        "start 0 8 16",
        "validation 1.0 True",
        "start 4 8 16",
        "validation 2.0 True",
        "end complete",
    ]
    assert trial.weights().abs().max() == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (
            """
            def learning_rate_scheduler(self, optimizer, params, steps):
                return torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, steps - 2], 0.5)
            """,
            [1] * 2 + [0.5] * 8 + [0.25] * 2,
        ),
        (
            """
            def learning_rate_scheduler(self, optimizer, params, steps):
                return torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "min", 0.5, 0, threshold=0.99)
            """,
            [1] * 8 + [0.5] * 4,
        ),
        (
            """
            def optimizer(self, model, params):
                def halve(optimizer, *_):
                    optimizer.param_groups[0]["lr"] /= 2

                optimizer = torch.optim.SGD(model.parameters(), params["learning_rate"])
                optimizer.register_step_post_hook(halve)
                return optimizer
            """,
            [0.5**step for step in range(12)],
        ),
    ],
)
def test_the_tasks_own_schedule_holds_through_a_kill(rig, code, expected):
    task = rig.task(RECORDING + textwrap.dedent(code))
    trial = rig.train(task=task, params={"epochs": 3}, options={"kill": True})
    assert trial["resumed_from_step"] == 4 and rates(trial) == pytest.approx(
        [0.01 * part for part in expected]
    )


def test_a_scheduler_that_hpsearch_is_not_given_is_left_alone_with_a_warning(rig):
    task = rig.task(
        RECORDING
        + """
def optimizer(self, model, params):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    self.scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 3)
    return optimizer
"""
    )
    trial = rig.train(task=task)
    assert set(rates(trial)) == {0.1} and "learning_rate_scheduler" in trial.said[0]


AVERAGING = """
metric = "loss"

def on_update(self, run):
    torch.save(run.model.state_dict(), run.folder / str(run.step))
    if run.step == 7 and self.study.options and times_here("killed") == 1:
        os.kill(os.getpid(), signal.SIGKILL)
"""


def test_the_averaged_weights_are_validated_and_kept_and_training_is_unchanged(rig):
    task = rig.task(AVERAGING)
    plain = rig.train(task=task)
    trial = rig.train(task=task, params={"weight_average": 0.35}, options={"kill": True})
    steps = [
        torch.cat([value.flatten() for value in torch.load(trial.folder.user_files / str(step)).values()])
        for step in range(1, 9)
    ]
    average = steps[0]
    for step, weights in enumerate(steps):
        average = torch.lerp(weights, average, min(0.35, (1 + step) / (10 + step)))
    assert distance(steps[-1], plain.weights()) < 1e-6 and trial["restarts"] == 1
    assert distance(trial.weights(), average) < 1e-6 < distance(plain.weights(), average)
    assert trial.evaluate()["loss"] == pytest.approx(trial.ending.value)


def test_the_average_is_paged_with_the_optimizers_state(rig):
    task = rig.task(
        """
        def model(self, params):
            return nn.Sequential(*map(nn.Linear, [4] + [1024] * 7, [1024] * 7 + [2]))
        """
    )
    keys = {"task": task, "params": {"weight_average": 0.9, "epochs": 1, "learning_rate": 1e-4}}
    free, tight = rig.train(**keys), rig.train(**keys, limit_mb=80)
    assert tight["paged_mb"] and distance(tight.weights(), free.weights()) < 1e-6


@pytest.mark.slow
def test_a_list_valued_choice_reaches_the_task_and_debug_runs_it_in_the_foreground(project, rig):
    task = rig.task(
        """
        def space(self):
            return super().space() | {"layers": [[32], [64, 32]]}

        def model(self, params):
            print("built with", params["layers"][::-1])
            return super().model(params)

        def on_start(self, run):
            breakpoint()
        """
    )
    with project.write("typed", "p run.steps * 100\ncontinue\n").open() as typed:
        result = project.run(
            "run", project.study(task=task), "--set", "layers=[5, 6]", "--debug", stdin=typed
        )
    assert "built with [6, 5]" in result.stdout and "(Pdb) 800" in result.stdout
    assert "train_loss=" in result.stderr and not (project.work / "studies.db").exists()
