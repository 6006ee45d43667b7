"""Both callbacks resume to the undisturbed result, whatever feeds the loop."""

import pytest

DATA = """
import os, random, signal, numpy as np, torch, hpsearch
from torch.utils.data import DataLoader, Dataset, IterableDataset

def example(x):
    return {"x": x, "labels": x[:2].sum()[None]}

class Noisy(Dataset):
    rows = torch.randn(44, 4, generator=torch.Generator().manual_seed(0))
    epoch = 0
    def __len__(self): return 44
    def __getitem__(self, index):
        return example(self.rows[index] + torch.randn(4) * random.random() + self.epoch / 10)

class Endless(IterableDataset):
    def __iter__(self):
        while True:
            yield example(torch.randn(4))

class Shuffled(IterableDataset):
    passes = 0
    def __iter__(self):
        self.passes += 1
        return (example(Noisy.rows[index]) for index in np.random.default_rng(self.passes).permutation(44))

class Line(torch.nn.Module):
    def __init__(self, trial):
        super().__init__()
        self.layer, self.folder, self.calls = torch.nn.Linear(4, 1), trial.folder, 0

    def forward(self, x, labels):
        self.calls += self.training
        if self.training and self.calls == KILL_EVERY:
            os.kill(os.getpid(), signal.SIGKILL)
        x = torch.nn.functional.dropout(x, DROPOUT, self.training)
        return {"loss": (self.layer(x) - labels).square().mean()}

VALIDATION = [example(row) for row in Noisy.rows[:8]]
"""
LIGHTNING = """
import lightning

class Module(lightning.LightningModule):
    def __init__(self, trial):
        super().__init__()
        self.line = Line(trial)
    def on_train_epoch_start(self):
        self.scale = 1 + self.current_epoch
        if isinstance(data := self.trainer.train_dataloader.dataset, Noisy):
            data.epoch = self.current_epoch
    def training_step(self, batch):
        return self.scale * self.line(**batch)["loss"]
    def validation_step(self, batch):
        self.log("loss", self.line(**batch)["loss"])
    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), 0.02)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.7)]

def objective(trial):
    callback = hpsearch.LightningCallback(trial, "loss", 8)
    quiet = dict(logger=False, enable_checkpointing=False)
    trainer = lightning.Trainer(callbacks=[callback], enable_model_summary=False, **quiet, **dict({loop}))
    loaders = DataLoader(batch_size=callback.micro_batch, dataset={data}), DataLoader(VALIDATION, 8)
    trainer.fit(Module(trial), *loaders, ckpt_path=callback.checkpoint)
    return trainer.callback_metrics["loss"]
"""
TRAINER = """
from transformers import Trainer, TrainingArguments

def objective(trial):
    plan = dict(max_steps=16, eval_strategy="steps", eval_steps=4, optim="sgd", learning_rate=0.1)
    plan |= dict({loop})
    args = TrainingArguments(report_to=[], use_cpu=True, disable_tqdm=True, **plan)
    callback = hpsearch.TrainerCallback(trial, args)
    trainer = Trainer(Line(trial), args, train_dataset={data}, eval_dataset=VALIDATION, callbacks=[callback])
    trainer.train(resume_from_checkpoint=callback.checkpoint)
    return trainer.evaluate()["eval_loss"]
"""
HUNGRY = """
def hungry(self, x, labels, forward=Line.forward):
    if self.training and self.calls == 7 and len(x) > 4:
        raise MemoryError
    return forward(self, x, labels)

Line.forward = hungry
"""
BY_STEPS = "max_steps=16, val_check_interval=4, check_val_every_n_epoch=None"
LASTING, LASTING_ARGS = (
    "num_workers=2, persistent_workers=True",
    "dataloader_num_workers=1, dataloader_persistent_workers=True",
)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def run(rig, loop, kill_every=0, dropout=0.2, **keys):
    rig.project.write("train.py", f"KILL_EVERY, DROPOUT = {kill_every}, {dropout}\n{DATA}{loop}")
    trial = rig.train(
        objective="train.py:objective", direction="minimize", **{"checkpoint_interval": 0.001} | keys
    )
    assert trial.ending.outcome == "complete", trial.story + trial.folder.log.read_text()
    return trial


def reports(trial):
    return {line.partition("Report ")[2] for line in trial.folder.log.read_text().splitlines()} - {""}


@pytest.mark.parametrize(
    ("library", "data", "loop", "count"),
    [
        ("lightning", "Endless()", BY_STEPS, 4),
        ("lightning", "Noisy(), shuffle=True, generator=torch.Generator().manual_seed(1)", "max_epochs=3", 3),
        slow("lightning", f"Noisy(), shuffle=True, {LASTING}", "max_epochs=3, val_check_interval=3", 6),
        slow("lightning", "Noisy(), shuffle=True", BY_STEPS, 4),
        slow("lightning", "Shuffled()", "max_epochs=3", 3),
        slow("lightning", f"Shuffled(), {LASTING}", "max_steps=30, val_check_interval=5", 5),
        ("trainer", "Shuffled()", "", 4),
        slow("trainer", "Endless()", "gradient_accumulation_steps=2", 4),
        slow("trainer", "Shuffled()", LASTING_ARGS, 4),
        slow("trainer", "Noisy()", LASTING_ARGS, 4),
        slow("trainer", "Noisy()", "max_steps=-1, num_train_epochs=3, eval_strategy='epoch'", 3),
    ],
)
def test_kills_change_no_report_and_no_result(rig, library, data, loop, count):
    loop = {"lightning": LIGHTNING, "trainer": TRAINER}[library].format(data=data, loop=loop)
    calm, killed = run(rig, loop), run(rig, loop, kill_every=7 if "Endless" in data else 6)
    assert killed["restarts"] >= 2 and killed["resumed_from_step"] > 6
    assert (killed.ending.value, reports(killed)) == (calm.ending.value, reports(calm))
    assert len(reports(calm)) == count


@pytest.mark.slow
def test_lightning_resumes_within_an_epoch_with_a_smaller_micro_batch(rig):
    loop = LIGHTNING.format(data="[example(row) for row in Noisy.rows[:40]], shuffle=True", loop=BY_STEPS)
    calm, short = run(rig, loop, dropout=0), run(rig, loop + HUNGRY, dropout=0)
    assert (short["micro_batch"], short["resumed_from_step"]) == (4, 7)
    assert short.ending.value == pytest.approx(calm.ending.value, rel=1e-5) and len(reports(short)) == 4


EVALUATING = """
import torch, hpsearch
from transformers import Trainer, TrainingArguments

class Greedy(torch.nn.Linear):
    def forward(self, x, labels):
        ballast = [torch.ones(2**20) for _ in range(0 if self.training else 10 * len(x))]
        return {"loss": torch.nn.functional.cross_entropy(super().forward(x).mT, labels)}

def objective(trial):
    torch.manual_seed(0)
    labels = torch.tensor([[0, 1, IGNORED if index % 3 else 0] for index in range(16)])
    rows = [{"x": torch.randn(3, 4), "labels": row} for row in labels]
    args = TrainingArguments(report_to=[], use_cpu=True, num_train_epochs=1, eval_strategy="epoch")
    callback = hpsearch.TrainerCallback(trial, args)
    trainer = Trainer(Greedy(4, 2), args, train_dataset=rows, eval_dataset=rows, callbacks=[callback])
    trainer.train(resume_from_checkpoint=callback.checkpoint)
    trial.set_user_attr("evaluated", args.per_device_eval_batch_size)
    return trial.last_value
"""


@pytest.mark.parametrize(("label", "evaluated"), [(1, 4), slow(-100, 8)])
def test_an_oom_in_evaluation_shrinks_only_its_batch_and_only_where_that_is_exact(rig, label, evaluated):
    rig.project.write("train.py", f"IGNORED = {label}\n{EVALUATING}")
    keys = {"objective": "train.py:objective", "direction": "minimize"}
    free, tight = rig.train(**keys), rig.train(**keys, limit_mb=260)
    assert (tight["micro_batch"], tight["evaluated"]) == (8, evaluated), tight.story
    assert tight.ending.value == pytest.approx(free.ending.value, rel=1e-6)
