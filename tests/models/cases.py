"""Ordinary PyTorch models, on simulated data, that are unlike our own CNN in some way that matters."""

import os
import signal
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import TensorDataset

import hpsearch


def seeded(seed):
    return torch.Generator().manual_seed(seed)


def points(count, seed, *shape):
    x = torch.randn(count, *(shape or [8]), generator=seeded(seed))
    return TensorDataset(x, (x.flatten(1)[:, :2].sum(1) > 0).long())


def texts(lengths, seed):
    generator = seeded(seed)
    return [torch.randint(1, 50, (length,), generator=generator) for length in lengths]


class Base(hpsearch.Task):
    metric = "loss"

    def datasets(self, params):
        return points(64, 0), points(32, 1)

    def test_set(self, params):
        return self.datasets(params)[1]

    def model(self, params):
        return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 2))


# Splitting may change the answer.


class BatchNormNet(Base):
    def datasets(self, params):
        return points(32, 0, 3, 48, 48), points(16, 1, 3, 48, 48)

    def model(self, params):
        def block(inputs):
            return nn.Sequential(nn.Conv2d(inputs, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU())

        blocks = [block(3), *(block(16) for _ in range(11))]
        return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 2))


class Contrastive(Base):
    def loss(self, model, batch):
        one, other = F.normalize(model(batch[0])), F.normalize(model(batch[0] + 0.3 * batch[0].roll(1, 1)))
        partners = torch.arange(len(one), device=one.device)
        return F.cross_entropy(one @ other.T / 0.2, partners, reduction="sum"), len(one)


class Centred(nn.Linear):
    def __init__(self):
        super().__init__(8, 2)
        self.register_buffer("centre", torch.full((8,), 3.0))

    def forward(self, x):
        if self.training:
            self.centre.lerp_(x.mean(0), 0.1)
        return super().forward(x - self.centre)


class MovingAverage(Base):
    def model(self, params):
        return Centred()


class MaskedTokens(Base):
    def datasets(self, params):
        x = torch.randint(9, (96, 6), generator=seeded(0))
        y = x.clone()
        y[3::4] = -100  # truncation left these examples no supervised token
        return TensorDataset(x[:64], y[:64]), TensorDataset(x[64:], y[64:])

    def model(self, params):
        return nn.Sequential(nn.Embedding(9, 8), nn.Linear(8, 9))

    def loss(self, model, batch):
        logits, targets = model(batch[0]).flatten(0, 1), batch[1].flatten()
        tokens = (targets != -100).sum()
        return F.cross_entropy(logits, targets) * tokens, tokens


class MaskedInCollate(MaskedTokens):
    def collate(self, examples):
        tokens = torch.stack([x for x, _ in examples])
        hidden = torch.rand(tokens.shape) < 0.3
        return tokens * ~hidden, tokens.masked_fill(~hidden, -100)


class Ranking(Base):
    def loss(self, model, batch):
        scores, grades = model(batch[0])[:, 0], batch[0][:, 0]
        pairs = grades[:, None] > grades
        return F.softplus(scores - scores[:, None])[pairs].sum(), pairs.sum()


class Mixup(Base):
    def loss(self, model, batch):
        x, y = batch
        others = torch.randperm(len(x)) if model.training else torch.arange(len(x))
        logits = model(0.7 * x + 0.3 * x[others])
        return sum(
            share * F.cross_entropy(logits, t, reduction="sum") for share, t in [(0.7, y), (0.3, y[others])]
        ), len(y)


class MixupAtTimes(Mixup):
    def loss(self, model, batch):
        return (Mixup if np.random.rand() < 0.5 else Base).loss(self, model, batch)


class Triplet(Base):
    """No two of the first examples are of one person."""

    def datasets(self, params):
        return [TensorDataset(points(64, seed).tensors[0], torch.arange(64) % 16) for seed in (0, 1)]

    def loss(self, model, batch):
        features, people = model(batch[0]), batch[1]
        apart, same = (features - features[:, None]).square().sum(2), people == people[:, None]
        farthest, nearest = (apart * same).amax(1), (apart + 99 * same).amin(1)
        return (F.relu(farthest - nearest + 1) * (same.sum(1) > 1)).sum(), len(people)


class HardestHalf(Base):
    def loss(self, model, batch):
        losses = F.cross_entropy(model(batch[0]), batch[1], reduction="none")
        return losses.topk(min(8, len(losses))).values.sum(), len(losses)


class Taught(nn.Module):
    def __init__(self):
        super().__init__()
        self.student, self.teacher = nn.Linear(8, 2), nn.Linear(8, 2).requires_grad_(False)
        self.teacher.load_state_dict(self.student.state_dict())

    def forward(self, x):
        if self.training:
            self.teacher.weight.data.lerp_(self.student.weight.data, 0.1)
        return self.student(x) + self.teacher(x)


class Teacher(Base):
    def model(self, params):
        return Taught()


class NumpyNoise(Base):
    def loss(self, model, batch):
        noise = torch.from_numpy(np.random.randn(*batch[0].shape)).float()
        return super().loss(model, (batch[0] + noise, batch[1]))


class UnmaskedPadding(Base):
    def datasets(self, params):
        return [[(x, int(x[0] > 25)) for x in texts(range(5, 37), seed)] for seed in (0, 1)]

    def collate(self, examples):
        inputs, targets = zip(*examples, strict=True)
        return pad_sequence(inputs, batch_first=True), torch.tensor(targets)

    def model(self, params):
        return nn.EmbeddingBag(50, 2)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(50, 8), nn.Linear(8, 4)
        self.layers = nn.LSTM(8, 8, 2, dropout=0.3, batch_first=True)
        self.attention = nn.MultiheadAttention(8, 2, dropout=0.3, batch_first=True)

    def forward(self, x):
        states = self.layers(self.embed(x))[0]
        first = self.attention(states, states, states, key_padding_mask=x == 0, need_weights=False)[0][:, 0]
        mean, spread = self.head(F.dropout(first, 0.3, self.training)).chunk(2, 1)
        return mean + spread * torch.randn_like(mean) if self.training else mean


class ManyDraws(UnmaskedPadding):
    def model(self, params):
        return Recurrent()


class Drifting(nn.Module):
    """Run twice, it gives another result, so that recomputing it would give a wrong gradient."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(16, 16, 3, padding=1), nn.Tanh(), nn.Conv2d(16, 16, 1), nn.Tanh()
        )
        self.register_buffer("scale", torch.ones(()))

    def forward(self, x):
        if self.training:
            self.scale = 0.5 * self.scale + x.detach().abs().mean()
        return self.layers(x * self.scale)


class CannotBeRecomputed(BatchNormNet):
    def model(self, params):
        blocks = nn.Sequential(*(Drifting() for _ in range(10)))
        return nn.Sequential(
            nn.Conv2d(3, 16, 1), blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 2)
        )

    def recomputable(self, model):
        return model[1]


class WideContrastive(Contrastive):
    def model(self, params):  # one layer's work on a batch makes 32 MB
        return nn.Sequential(
            nn.Linear(8, 16),
            nn.Unflatten(1, (1, 16)),
            nn.Upsample(2**19),
            nn.Tanh(),
            nn.AdaptiveAvgPool1d(4),
            nn.Flatten(),
        )


class WideSurvival(WideContrastive):
    """A Cox loss, with few events, and none among the first examples."""

    def datasets(self, params):
        return [TensorDataset(points(64, seed).tensors[0], torch.arange(64) % 8 == 7) for seed in (0, 1)]

    def loss(self, model, batch):
        risks, times = model(batch[0])[:, 0], batch[0][:, 0]
        at_risk = risks.expand(len(risks), -1).masked_fill(times < times[:, None], -torch.inf)
        return ((at_risk.logsumexp(1) - risks) * batch[1]).sum(), batch[1].sum()


class WideBatchNorm(Base):
    def model(self, params):
        return nn.Sequential(*WideContrastive().model(params), nn.BatchNorm1d(4), nn.Linear(4, 2))


# Memory could cost a trial that can finish.


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(64, 4, 256, dropout=0.0, batch_first=True)
        self.embed, self.encoder, self.head = (
            nn.Embedding(50, 64),
            nn.TransformerEncoder(layer, 2),
            nn.Linear(64, 2),
        )

    def forward(self, x):
        return self.head(self.encoder(self.embed(x), src_key_padding_mask=x == 0)[:, 0])


class LongText(Base):
    def datasets(self, params):
        return [[(x, int(x[0] > 25)) for x in texts([50] * 15 + [2000], seed)] for seed in (0, 1)]

    def sizes(self, dataset, params):
        return [len(x) for x, _ in dataset]

    def collate(self, examples):
        inputs, targets = zip(*examples, strict=True)
        return pad_sequence(inputs, batch_first=True), torch.tensor(targets)

    def model(self, params):
        return Encoder()


class UnknownSizes(LongText):
    sizes = hpsearch.Task.sizes


class Tagger(LongText):
    metric, direction = "token_accuracy", "maximize"

    def datasets(self, params):
        return [[(x, x % 3) for x in texts(range(260, 292), seed)] for seed in (0, 1)]

    def collate(self, examples):
        inputs, targets = zip(*examples, strict=True)
        return pad_sequence(inputs, True), pad_sequence(targets, True, -100)

    def model(self, params):
        return nn.Sequential(nn.Embedding(50, 256), nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 3))

    def loss(self, model, batch):
        logits, targets = model(batch[0]), batch[1]
        total = F.cross_entropy(logits.mT, targets, reduction="sum")
        return hpsearch.Loss(total, (targets >= 0).sum(), logits, targets)

    def metrics(self, dataset, outputs, targets):
        return {"token_accuracy": float((outputs.argmax(2) == targets)[targets >= 0].float().mean())}


class PaddedWithZeros(Tagger):
    def collate(self, examples):
        inputs, targets = zip(*examples, strict=True)
        return pad_sequence(inputs, True), pad_sequence([target + 1 for target in targets], True)

    def loss(self, model, batch):
        logits, targets = model(batch[0]), batch[1]
        total = F.cross_entropy(logits.mT, targets - 1, ignore_index=-1, reduction="sum")
        return hpsearch.Loss(total, (targets > 0).sum(), logits, targets)

    def metrics(self, dataset, outputs, targets):
        return {"token_accuracy": float(outputs.softmax(2)[..., 0][targets != 0].mean())}


class PaddedOnTheLeft(Tagger):
    def collate(self, examples):
        inputs, targets = zip(*examples, strict=True)
        return pad_sequence(inputs, True, padding_side="left"), torch.stack(
            [target[-1] for target in targets]
        )

    def loss(self, model, batch):
        logits = model(batch[0])
        total = F.cross_entropy(logits[:, -1], batch[1], reduction="sum")
        return hpsearch.Loss(total, len(logits), logits, batch[1])

    def metrics(self, dataset, outputs, targets):
        return {"token_accuracy": float(outputs[:, -1].softmax(1).gather(1, targets[:, None]).mean())}


class CountsPadding(Tagger):
    def metrics(self, dataset, outputs, targets):
        return {"token_accuracy": float((outputs.argmax(2) == targets).float().mean())}


class ManyClasses(Base):
    metric = "accuracy"

    def datasets(self, params):
        x = torch.randn(3064, 8, generator=seeded(0))
        y = (x[:, 0] > 0) * (self.study.options["classes"] - 1)
        return TensorDataset(x[:64], y[:64]), TensorDataset(x[64:], y[64:])

    def read(self, path, params, labelled):
        return hpsearch.Inputs(self.test_set(params))

    def model(self, params):
        return nn.Linear(8, self.study.options["classes"])


class OwnMetricOfManyClasses(ManyClasses):
    metric, direction = "top_5", "maximize"

    def metrics(self, dataset, outputs, targets):
        return {"top_5": (outputs.softmax(1).topk(5).indices == targets[:, None]).any(1).float().mean()}


class Killed:
    """Mixed in: with the option `kill`, the process dies once, in the second epoch."""

    def batch(self, dataset, indices, seeds):
        mark = Path(__file__).with_name("killed")
        if self.study.options.get("kill") and not mark.exists() and any(mark.parent.rglob("step-*")):
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().batch(dataset, indices, seeds)


class OneHugeTable(Killed, Base):
    def datasets(self, params):
        x = torch.randint(100_000, (96, 6), generator=seeded(0))
        return TensorDataset(x[:64], x[:64, 0] % 2), TensorDataset(x[:32], x[:32, 0] % 2)

    def model(self, params):  # 24 MB
        return nn.Sequential(nn.EmbeddingBag(100_000, 64), nn.Linear(64, 2))


class Compiled(Base):
    def model(self, params):
        return torch.compile(super().model(params))


class HeavyWeights(Base):
    def model(self, params):  # 40 MB of weights, as much of gradients, and 80 MB of AdamW's state
        return nn.Sequential(nn.Linear(8, 512), *(nn.Linear(512, 512) for _ in range(40)), nn.Linear(512, 2))


class HeavyWithOwnOptimizer(HeavyWeights):
    def optimizer(self, model, params):
        return getattr(torch.optim, self.study.options["optimizer"])(model.parameters(), 1e-4)


class Table(nn.Linear):
    def __init__(self, table):
        super().__init__(8, 2)
        self.register_buffer("table", table)

    def forward(self, x):
        return super().forward(x + self.table[0])


class LargeBuffer(Base):
    def model(self, params):
        return Table(torch.ones(800_000, 8))


class MappedWeights(Base):
    def prepare(self):
        torch.save(torch.ones(2_000_000, 8), self.cache / "table.pt")

    def model(self, params):
        model = Table(None)
        del model.table
        model.table = nn.Parameter(torch.load(self.cache / "table.pt", mmap=True), requires_grad=False)
        return model


class MappedData(Base):
    def prepare(self):
        torch.save(torch.zeros(5_000_000, 8), self.cache / "x.pt")

    def datasets(self, params):
        x, y = torch.load(self.cache / "x.pt", mmap=True), torch.arange(64) % 2
        return TensorDataset(x[:64], y), TensorDataset(x[64:128], y)


# A plain loop trains these.


class SparseEmbedding(Killed, Base):
    def datasets(self, params):
        x = torch.randint(50, (96, 6), generator=seeded(0))
        return TensorDataset(x[:64], x[:64, 0] % 2), TensorDataset(x[64:], x[64:, 0] % 2)

    def model(self, params):
        return nn.EmbeddingBag(50, 2, sparse=True)

    def optimizer(self, model, params):
        return torch.optim.SparseAdam(list(model.parameters()), params["learning_rate"])


class SparseWithOurOptimizer(SparseEmbedding):
    optimizer = hpsearch.Task.optimizer


class ExpandedBuffer(Killed, Base):
    def model(self, params):
        return Table(torch.ones(8).expand(4, 8))


class Graph(nn.Linear):
    def __init__(self):
        super().__init__(8, 2)
        self.register_buffer("edges", torch.eye(8).roll(1, 0).to_sparse())

    def forward(self, x):
        return super().forward((self.edges @ x.T).T)


class SparseBuffer(Killed, Base):
    def model(self, params):
        return Graph()


class Averaging(torch.optim.SGD):
    """Like a schedule-free optimizer, it has other weights for use than for training: here, twice these."""

    training = False

    def train(self):
        self._switch(True, 0.5)

    def eval(self):
        self._switch(False, 2)

    def _switch(self, training, factor):
        if self.training != training:
            self.training = training
            for parameter in self.param_groups[0]["params"]:
                parameter.data *= factor

    def step(self):
        assert self.training
        return super().step()


class OptimizerWithModes(Killed, Base):
    def optimizer(self, model, params):
        self.averaging = Averaging(model.parameters(), 0.1, momentum=0.9)
        return self.averaging


class Adapted(nn.Module):
    def __init__(self):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(0)  # as if pretrained
            self.backbone = nn.Sequential(nn.Linear(8, 1024), nn.Linear(1024, 1024)).requires_grad_(False)
        self.teacher, self.head = nn.Linear(1024, 2).requires_grad_(False), nn.Linear(1024, 2)

    def forward(self, x):
        features = self.backbone(x)
        if self.training:  # frozen, and yet it changes
            self.teacher.weight.data.copy_(self.head.weight)
        return self.head(features) + (0 if self.training else self.teacher(features))


class Adapter(Killed, Base):
    def space(self):
        return {"weight_decay": {"low": 0.01, "high": 0.1}}

    def model(self, params):
        return Adapted()


class WithExtraState(nn.Linear):
    def get_extra_state(self):
        return {"mean": np.zeros(8)}

    def set_extra_state(self, state):
        pass


class ExtraState(Killed, Base):
    def model(self, params):
        return WithExtraState(8, 2)


class Growing(nn.Linear):
    def __init__(self):
        super().__init__(8, 2)
        self.register_buffer("positions", torch.zeros(4))

    def forward(self, x):
        if x.shape[1] > len(self.positions):
            self.positions = torch.arange(x.shape[1], device=x.device).sin()
        return super().forward(x + self.positions)


class GrowingBuffer(Killed, Base):
    def model(self, params):
        return Growing()


class FrozenBackbone(Killed, Base):
    def model(self, params):
        backbone = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16)).requires_grad_(False).eval()
        return nn.Sequential(backbone, nn.Linear(16, 2))

    def loss(self, model, batch):
        assert not model[0].training, "the frozen part was put in training mode"
        return super().loss(model, batch)


class OneLogit(Killed, Base):
    metric = "accuracy"

    def model(self, params):
        return nn.Linear(8, 1)

    def loss(self, model, batch):
        logits, y = model(batch[0]), batch[1]
        total = F.binary_cross_entropy_with_logits(logits[:, 0], y.float(), reduction="sum")
        return hpsearch.Loss(total, len(y), logits, y)


class DefaultLossOfOneLogit(OneLogit):
    loss = hpsearch.Task.loss


class Squeezed(OneLogit):
    metric = "loss"

    def loss(self, model, batch):
        logits, y = model(batch[0]).squeeze(), batch[1]  # harmless while every batch holds 16
        return F.binary_cross_entropy_with_logits(logits, y.float(), reduction="sum"), len(y)


class UndefinedMetric(Base):
    metric, direction = "precision", "maximize"

    def model(self, params):
        model = nn.Linear(8, 2)
        model.weight.data.zero_()
        model.bias.data = torch.tensor([0.4, -0.4])
        return model

    def metrics(self, dataset, outputs, targets):  # 0/0 until it first calls a positive
        return {"precision": float(targets[outputs.argmax(1) == 1].float().mean())}


class Pretrained(Base):
    def model(self, params):
        return nn.Sequential(nn.Linear(8, 8).requires_grad_(False), nn.Dropout(), nn.Linear(8, 2)).eval()

    def loss(self, model, batch):
        assert len({module.training for module in model.modules()}) == 1
        return super().loss(model, batch)


class NeverDefined(UndefinedMetric):
    def metrics(self, dataset, outputs, targets):
        return {"precision": float("nan")}


# Mistakes.


class Unsavable(WithExtraState):
    def get_extra_state(self):
        return {"source": Path("elsewhere")}


class UnsavableState(Base):
    def model(self, params):
        return Unsavable(8, 2)


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(points(64, 0))


class Streamed(Base):
    def datasets(self, params):
        return points(64, 0), Stream()


class SeveralNumbers(Base):
    def datasets(self, params):
        return [TensorDataset(x, x[:, :2]) for x in (points(64, 0).tensors[0], points(32, 1).tensors[0])]


class SoftLabels(Base):
    def datasets(self, params):
        return [
            TensorDataset(x, x[:, :2].softmax(1))
            for x in (points(64, 0).tensors[0], points(32, 1).tensors[0])
        ]


class FloatTargets(Base):
    def datasets(self, params):
        return [TensorDataset(x, x[:, :1] * 2) for x in (points(64, 0).tensors[0], points(32, 1).tensors[0])]

    def model(self, params):
        return nn.Linear(8, 1)


class MeanLoss(Base):
    def loss(self, model, batch):
        return F.cross_entropy(model(batch[0]), batch[1]), len(batch[1])


class UnreadParameter(Base):
    def space(self):
        return {"lr": {"low": 1e-4, "high": 1e-2, "log": True}}
