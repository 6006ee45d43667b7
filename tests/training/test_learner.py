"""The gradient of a step, in this process."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import hpsearch
from hpsearch.config.load import read_study
from hpsearch.devices.cpu import CpuRuntime
from hpsearch.protocol.jobs import Coupling, MemoryFindings
from hpsearch.protocol.reporter import Reporter
from hpsearch.tasks.loading import make_task
from hpsearch.training.feeding.batches import Batches
from hpsearch.training.feeding.examples import Examples
from hpsearch.training.step.learner import Diverged, Learner
from hpsearch.training.step.microbatch import Batching, MicroBatcher
from hpsearch.training.step.passes import TrainingPass
from tests.rig import CPU, distance
from tests.tasks.test_cnn import PARAMS

TRAINING = {"optimizer": "sgd", "learning_rate": 0.1, "weight_decay": 0, "max_grad_norm": 0}


def step(task, params, dataset, budget, precision="fp32", prepare=lambda learner: None, recomputes=False):
    """Return the learner after the gradient of 24 examples, and the micro-batches that it took."""
    batches = Batches(task, CpuRuntime(CPU, Path(tempfile.gettempdir())))
    learner = Learner(batches, TRAINING | params, precision, Coupling(), 0, dataset)
    prepare(learner)
    batching = Batching(MicroBatcher(task.packed, 1000, np.inf), budget, budget)
    examples = Examples.of(task, dataset, params, "")
    training = TrainingPass(learner, examples, batching, Reporter(), MemoryFindings(), recomputes=recomputes)
    return learner, training.gradient(training.examples, np.arange(24), np.arange(24) + 99, lambda: iter(()))


def gradient(learner):
    return torch.cat([parameter.grad.flatten() for parameter in learner.model.parameters()])


@pytest.fixture
def reads(project):
    project.reads(80, (20, 200))
    project.write("reads.csv", (project.folder / "reads.csv").read_text() + "ACGTTGCAAC,alpha\n" * 20)
    study = read_study(project.study(data={"train": "reads.csv", "class_weights": "balanced"}))
    return make_task(study, project.folder, lambda *_: None)


@pytest.mark.parametrize("budget", [1, 250, 700, 1500])
def test_the_cnns_gradient_is_the_same_for_any_split_with_dropout_on(reads, budget):
    params = PARAMS | {"reverse_complement": True}
    whole, one_piece = step(reads, params, reads.data.train, 10**6)
    split, shapes = step(reads, params, reads.data.train, budget)
    assert len(one_piece) == 1 < len(shapes)
    assert all(shape.lean == (budget == 1) for shape in shapes)
    assert distance(gradient(split), gradient(whole)) < 1e-5
    without, _ = step(reads, params | {"dropout": 0}, reads.data.train, budget)
    assert distance(gradient(without), gradient(whole)) > 0.05


def test_recomputing_updates_running_statistics_once(reads):
    learner, _ = step(reads, PARAMS | {"norm": "batch"}, reads.data.train, budget=1, recomputes=True)
    assert learner.model.blocks[0].norm.num_batches_tracked == 24
    learner.abandon_step()
    assert learner.model.blocks[0].norm.num_batches_tracked == 0


class Tokens(hpsearch.Task):
    data = tuple(torch.arange(length) % 5 for length in range(1, 25))

    def model(self, params):
        return nn.Sequential(nn.Embedding(5, 8), nn.Linear(8, 5))

    def sizes(self, dataset, params):
        return [len(tokens) for tokens in dataset]

    def collate(self, examples):
        return torch.cat(examples)

    def loss(self, model, batch):
        return nn.functional.cross_entropy(model(batch), batch, reduction="sum"), torch.tensor(len(batch))


def test_uneven_micro_batches_give_the_gradient_of_the_mean_over_tokens():
    learner, shapes = step(Tokens(), {}, Tokens.data, budget=70)
    assert len({shape.examples for shape in shapes}) > 2
    tokens = torch.cat(Tokens.data)
    expected = torch.autograd.grad(
        nn.functional.cross_entropy(learner.model(tokens), tokens), [*learner.model.parameters()]
    )
    assert distance(gradient(learner), torch.cat([part.flatten() for part in expected])) < 1e-5


def test_fp16_unscales_before_clipping_and_redoes_a_step_that_overflows():
    def scale_too_much(learner):
        learner.scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24)

    exact = gradient(step(Tokens(), {}, Tokens.data, 70)[0])
    for max_norm in (0.01, 1000):
        learner, _ = step(Tokens(), {"max_grad_norm": max_norm}, Tokens.data, 70, "fp16", scale_too_much)
        assert 1 < learner.scaler.get_scale() < 2**24
        assert distance(gradient(learner), exact * min(1, max_norm / exact.norm())) < 5e-3


def test_fp16_minds_only_the_parameters_that_are_optimised():
    class HeadOnly(Tokens):
        def optimizer(self, model, params):
            return torch.optim.SGD(model[1].parameters(), 0.1)

    exact, scaled = (
        step(HeadOnly(), {"max_grad_norm": 100}, Tokens.data, 70, p)[0] for p in ("fp32", "fp16")
    )
    assert distance(scaled.model[1].weight.grad, exact.model[1].weight.grad) < 5e-3


def test_lazy_modules_get_their_shapes():
    class Lazy(Tokens):
        def model(self, params):
            return nn.Sequential(nn.Embedding(5, 8), nn.LazyLinear(5))

    assert step(Lazy(), {}, Tokens.data, 70)[0].model[1].weight.grad.shape == (5, 8)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_nan_loss_is_divergence(precision):
    with pytest.raises(Diverged, match="loss became nan"):
        step(
            Tokens(), {}, Tokens.data, 70, precision, lambda learner: learner.model[1].bias.data.fill_(np.nan)
        )


def test_batch_norm_takes_a_micro_batch_of_one():
    class Normed(hpsearch.Task):
        def model(self, params):
            return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4))

    learner, shapes = step(Normed(), {}, [(torch.randn(3), 1)] * 24, budget=23)
    assert [shape.examples for shape in shapes] == [23, 1]
    assert learner.model[1].training and gradient(learner).isfinite().all()
