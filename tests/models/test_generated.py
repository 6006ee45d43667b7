"""Over generated models and real limits: a step is split or paged, and the answer is the same."""

import random

import pytest

from tests.rig import distance

TASK = """
def datasets(self, params):
    generator, lengths = torch.Generator().manual_seed(0), self.study.options["lengths"]
    data = [(torch.randn(length, 4, generator=generator), index % 2) for index, length in enumerate(lengths)]
    return data[:24], data[24:]

def collate(self, examples):
    inputs, targets = zip(*examples)
    return nn.utils.rnn.pad_sequence(inputs, batch_first=True), torch.tensor(targets)

def model(self, params):
    class Shifted(nn.Module):
        def __init__(self, moves):
            super().__init__()
            self.moves = moves
            self.register_buffer("shift", torch.full((64,), 0.1))

        def forward(self, x):
            if self.moves and self.training:
                self.shift.lerp_(x.detach().mean(0), 0.2)
            return x - self.shift

    kinds = {
        "batch norm": lambda: nn.BatchNorm1d(64),
        "layer norm": lambda: nn.LayerNorm(64),
        "dropout": lambda: nn.Dropout(0.2),
        "moving buffer": lambda: Shifted(True),
        "constant buffer": lambda: Shifted(False),
    }
    layers = self.study.options["layers"]
    blocks = [nn.Sequential(nn.Linear(64, 64), kinds[kind](), nn.GELU()) for kind in layers]
    return nn.Sequential(nn.Linear(4, 64), *blocks, nn.Linear(64, 2))

def loss(self, model, batch):
    inputs, targets = batch
    real = inputs.any(2)
    owners = real.nonzero()[:, 0]
    logits = torch.zeros(len(inputs), 2).index_add(0, owners, model(inputs[real])) / real.sum(1, keepdim=True)
    total = nn.functional.cross_entropy(logits, targets, reduction="sum")
    if self.study.options["contrastive"]:
        partners = torch.arange(len(logits))
        total = total + nn.functional.cross_entropy(logits @ logits.T, partners, reduction="sum")
    return total, len(targets)
"""


@pytest.mark.parametrize("seed", range(14))
def test_the_same_answer(rig, seed):
    rng = random.Random(seed)
    kinds = ["layer norm", "constant buffer"]
    kinds += [kind for kind in ("batch norm", "dropout", "moving buffer") if rng.random() < 0.4]
    layers = rng.sample(kinds, len(kinds)) + rng.choices(kinds, k=3)
    spread = rng.choice([0, 500])
    options = {
        "layers": layers,
        "contrastive": rng.random() < 0.25,
        "lengths": [1000 + rng.randint(-spread, spread) for _ in range(34)],
    }
    keys = {"task": rig.task(TASK), "options": options, "metric": "loss"}
    keys["params"] = {"batch_size": 12, "epochs": 1, "optimizer": "sgd", "learning_rate": 0.1}
    free = rig.train(**keys)
    tight = rig.train(**keys, limit_mb=int(free["peak_memory_mb"] / rng.choice([2, 3, 4])))

    coupled = options["contrastive"] or bool({"batch norm", "moving buffer"} & set(layers))
    assert free.history.findings.coupling.in_training == coupled
    assert "answer_may_differ" not in free.history.attributes | tight.history.attributes
    if coupled or "dropout" in layers:
        assert tight["paged_mb"] and distance(tight.weights(), free.weights()) == 0
    else:
        assert tight["micro_batch"] < free["micro_batch"] and distance(tight.weights(), free.weights()) < 1e-5
    assert tight.ending.value == pytest.approx(free.ending.value, rel=1e-5)
