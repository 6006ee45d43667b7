import copy

import pytest
import torch
from torch import nn

from hpsearch.training.saving import tensors
from hpsearch.training.step.optimizers import make_optimizer
from tests.rig import distance

PARAMS = {"optimizer": "muon", "learning_rate": 0.01, "weight_decay": 0.1}


def layers():
    torch.manual_seed(0)
    hidden = [nn.Linear(16, 48), nn.Linear(48, 16), nn.Linear(48, 16), nn.Conv1d(8, 8, 3), nn.Embedding(9, 4)]
    return nn.ModuleList([nn.Linear(4, 16), *hidden, nn.Linear(16, 3)])


def train(model, optimizers, steps):
    for step in steps:
        torch.manual_seed(step)
        for parameter in model.parameters():
            parameter.grad = torch.randn_like(parameter)
        for optimizer in optimizers:
            optimizer.step()


def test_muon_agrees_with_pytorchs_on_hidden_layers_and_with_adamw_on_the_rest():
    start, ours, theirs = layers(), layers(), layers()
    train(ours, [make_optimizer(ours, PARAMS)], range(5))
    hidden = [layer.weight for layer in theirs[1:4]]
    muon = torch.optim.Muon(hidden, lr=0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    outer = [theirs[index].weight for index in (0, 5, 6)]
    biases = [parameter for parameter in theirs.parameters() if parameter.ndim == 1]
    groups = [{"params": outer, "weight_decay": 0.1}, {"params": biases, "weight_decay": 0}]
    train(theirs, [muon, torch.optim.AdamW(groups, 0.01)], range(5))
    with torch.no_grad():
        for index in (1, 2, 3):  # theirs is in bf16
            assert distance(*(model[index].weight - start[index].weight for model in (ours, theirs))) < 0.03
    torch.testing.assert_close([ours[index].weight for index in (0, 5, 6)], outer)
    torch.testing.assert_close([p for p in ours.parameters() if p.ndim == 1], biases)


def test_muon_takes_a_convolution_as_one_row_for_each_filter():
    start, model = layers(), layers()
    train(model, [make_optimizer(model, PARAMS | {"weight_decay": 0})], [0])
    update = (model[4].weight - start[4].weight).flatten(1) / (0.01 * 0.2 * 24**0.5)
    assert torch.linalg.svdvals(update).tolist() == pytest.approx([1] * 8, abs=0.35)


@pytest.mark.parametrize("kind", ["adamw", "adam", "sgd", "muon"])
def test_an_optimizer_goes_on_from_its_saved_state(kind, tmp_path):
    model = layers()
    optimizer = make_optimizer(model, PARAMS | {"optimizer": kind})
    train(model, [optimizer], range(3))
    tensors.save(optimizer.state_dict(), tmp_path / "state")
    twin = copy.deepcopy(model)
    resumed = make_optimizer(twin, PARAMS | {"optimizer": kind})
    resumed.load_state_dict(tensors.load(tmp_path / "state"))
    train(model, [optimizer], range(3, 6))
    train(twin, [resumed], range(3, 6))
    torch.testing.assert_close(twin.state_dict(), model.state_dict(), rtol=0, atol=0)
