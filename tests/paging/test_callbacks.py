"""The callbacks split a batch where that gives the same updates, and have it paged where it would not."""

import pytest

from hpsearch.protocol.jobs import MemoryFindings
from hpsearch.storage.leases import History

OBJECTIVE = {"objective": "train.py:objective", "direction": "minimize"}
LIGHTNING = """
import lightning, torch, hpsearch
from torch.utils.data import DataLoader

class Line(lightning.LightningModule):
    def __init__(self, is_automatic):
        super().__init__()
        self.layer, self.automatic_optimization = torch.nn.Linear(4, 1), is_automatic

    def training_step(self, rows):
        loss = (self.layer(rows) - rows[:, :1]).square().mean()
        if not self.automatic_optimization:
            self.manual_backward(loss)
            self.optimizers().step()
        return loss

    def validation_step(self, rows):
        self.log("loss", (self.layer(rows) - rows[:, :1]).square().mean())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.05)

def objective(trial, is_automatic=True, drop_last=False, **settings):
    torch.manual_seed(0)
    callback, rows = hpsearch.LightningCallback(trial, "loss", 16), torch.randn(75, 4)
    quiet = dict(logger=False, enable_progress_bar=False, enable_checkpointing=False)
    trainer = lightning.Trainer(max_epochs=2, callbacks=[callback], **quiet, **settings)
    loaders = [DataLoader(rows, callback.micro_batch, drop_last=drops) for drops in (drop_last, False)]
    trainer.fit(Line(is_automatic), *loaders, ckpt_path=callback.checkpoint)
    return trainer.callback_metrics["loss"]
"""
TRAINER = """
import torch, hpsearch, transformers
from transformers import Trainer, TrainingArguments

SIZES = dict(vocab_size=50, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=1)
CALM = dict(hidden_dropout_prob=0, attention_probs_dropout_prob=0)

def objective(trial, kind, count):
    torch.manual_seed(0)
    tokens = torch.randint(50, (count, 6))
    labels = tokens[:, 0] % 2 if "Sequence" in kind else (tokens % 2).masked_fill(tokens < 15, -100)
    network = getattr(transformers, kind)
    model = network(network.config_class(**SIZES, **CALM))
    plan = dict(num_train_epochs=1, optim="sgd", learning_rate=0.5, max_grad_norm=0)
    args = TrainingArguments(report_to=[], use_cpu=True, per_device_train_batch_size=16, **plan)
    callback = hpsearch.TrainerCallback(trial, args)
    rows = [dict(input_ids=a, labels=b) for a, b in zip(tokens, labels)]
    Trainer(model, args, train_dataset=rows, callbacks=[callback]).train()
    return sum(one.double().abs().sum().item() for one in model.parameters())
"""


@pytest.fixture
def whole_and_after_an_oom(rig):
    def run(text, **settings):
        rig.project.write(
            "train.py", f"{text}\nimport functools\nobjective = functools.partial(objective, **{settings})"
        )
        whole, short = (
            rig.train(**OBJECTIVE),
            rig.train(**OBJECTIVE, history=History(findings=MemoryFindings(train=4))),
        )
        assert short.ending.outcome == "complete", short.story
        assert short.ending.value == pytest.approx(whole.ending.value, rel=1e-6)
        assert "answer_may_differ" not in short.history.attributes
        return short

    return run


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        slow({"accumulate_grad_batches": 2}, None),
        ({"limit_train_batches": 3}, None),
        slow({"is_automatic": False}, "manual optimization"),
        slow({"drop_last": True}, "drop_last"),
        slow({"limit_train_batches": 0.5}, "limit_train_batches"),
        slow({"limit_val_batches": 1}, "limit_val_batches"),
    ],
)
def test_lightning(whole_and_after_an_oom, settings, cause):
    trial = whole_and_after_an_oom(LIGHTNING, **settings)
    assert trial["micro_batch"] == (16 if cause else 4) and (cause or "") in trial.story


@pytest.mark.parametrize(
    ("kind", "count", "is_split"),
    [
        ("LlamaForCausalLM", 43, True),
        slow("BertForTokenClassification", 32, False),
        slow("BertForSequenceClassification", 43, False),
    ],
)
def test_trainer(whole_and_after_an_oom, kind, count, is_split):
    assert whole_and_after_an_oom(TRAINER, kind=kind, count=count)["micro_batch"] == (4 if is_split else 16)
