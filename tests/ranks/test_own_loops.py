"""Commands and objectives start their own ranks, and the promises hold for each of those."""

import sys
from pathlib import Path

import pytest

from hpsearch.protocol.events import Verdict
from hpsearch.worker.assignment import Tracker
from tests.trial.test_resuming_data import DATA, LIGHTNING, reports

TORCHRUN = [str(Path(sys.executable).with_name("torchrun")), "--nproc_per_node=2"]
SCRIPT = """
import os, signal, sys, torch, torch.distributed as dist
from pathlib import Path

def train(rank, size, pieces, trial=None):
    dist.init_process_group("gloo", rank=rank, world_size=2)
    torch.manual_seed(0)
    layers = torch.nn.Linear(8, 4096), torch.nn.ReLU(), torch.nn.Linear(4096, 1)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), 1e-4)
    inputs = torch.randn(size * pieces, 8)[: None if rank else 64]  # Only rank 1 needs much.
    for step in range(3):
        if rank and step == 1:
            MISHAP
        for part in inputs.chunk(pieces):
            ((model(part) - part[:, :1]).square().mean() / pieces).backward()
        optimizer.step(), optimizer.zero_grad()
        value = (model.module(inputs[:16]) - inputs[:16, :1]).square().mean().item()
        if trial and not rank:
            trial.report(value, step)
            if trial.should_prune():
                raise __import__("optuna").TrialPruned
    if not rank:
        print(f"loss={value}")
        trial and (trial.folder / "value").write_text(str(value))

def in_a_rank(rank, trial):
    train(rank, *trial.split_batch(trial.suggest_int("batch_size", 8192, 8192)), trial)

def objective(trial):
    torch.multiprocessing.start_processes(in_a_rank, (trial,), 2, start_method="METHOD")
    return float((trial.folder / "value").read_text())

if __name__ == "__main__":
    train(int(os.environ["RANK"]), *map(int, sys.argv[1:]))
"""
SHARDED = """
import torch
from torch import nn
from torch.distributed import fsdp, init_device_mesh

mesh = init_device_mesh("cpu", (2,))
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 2048), nn.ReLU(), nn.Linear(2048, 2048), nn.ReLU(), nn.Linear(2048, 1))
for part in (*model[::2], model):
    fsdp.fully_shard(part, mesh=mesh)
optimizer, inputs = torch.optim.Adam(model.parameters()), torch.randn(8192, 8)
for _ in range(2):
    (loss := (model(inputs) - inputs[:, :1]).square().mean()).backward()
    optimizer.step(), optimizer.zero_grad()
if not torch.distributed.get_rank():
    print(f"loss={loss.item()}")
torch.distributed.destroy_process_group()
"""
KILL_ONCE = 'Path("killed").exists() or Path("killed").touch() or os.kill(os.getpid(), signal.SIGKILL)'
TRAINER = """
from transformers import Trainer, TrainingArguments

def train(rank, trial):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    plan = dict(max_steps=12, eval_strategy="steps", eval_steps=4, optim="sgd", learning_rate=0.1)
    plan |= dict(per_device_train_batch_size=4, ddp_backend="gloo")
    args = TrainingArguments(report_to=[], use_cpu=True, disable_tqdm=True, **plan)
    callback = hpsearch.TrainerCallback(trial, args)
    torch.manual_seed(0)
    trainer = Trainer(Line(trial), args, train_dataset=Noisy(), eval_dataset=VALIDATION, callbacks=[callback])
    assert args.world_size == 2
    trainer.train(resume_from_checkpoint=callback.checkpoint)
    (trial.folder / f"value-{rank}").write_text(str(trainer.evaluate()["eval_loss"]))

def objective(trial):
    torch.multiprocessing.start_processes(train, (trial,), 2, start_method="fork")
    return float((trial.folder / "value-0").read_text())
"""


def run(rig, starter, mishap="pass", size=("{micro_batch}", "{accumulation_steps}"), **keys):
    mishap = mishap.replace('"killed"', repr(str(rig.project.folder / "killed")))
    rig.project.write("train.py", SCRIPT.replace("MISHAP", mishap).replace("METHOD", starter))
    if starter != "torchrun":
        return rig.train(objective="train.py:objective", direction="minimize", devices_per_trial=2, **keys)
    keys |= {"command": [*TORCHRUN, "train.py", *size], "params": {"batch_size": 8192}}
    return rig.train(metric="loss", direction="minimize", devices_per_trial=2, **keys)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize("starter", [slow("torchrun"), "fork", slow("spawn")])
def test_an_oom_in_one_rank_splits_the_batch(rig, starter):
    free, tight = run(rig, starter), run(rig, starter, limit_mb=300)
    assert tight.ending.value == pytest.approx(free.ending.value, rel=1e-4), tight.story
    assert tight["micro_batch"] < 8192 and tight["oom_recoveries"] and not rig.launcher.processes()


@pytest.mark.slow
def test_ranks_that_cannot_be_split_are_paged(rig):
    free, tight = (run(rig, "torchrun", size=("8192", "1"), limit_mb=limit) for limit in (4000, 300))
    assert tight.ending.value == free.ending.value and tight["paged_mb"], tight.story


@pytest.mark.slow
def test_a_sharded_model_is_paged(rig):
    rig.project.write("train.py", SHARDED)
    keys = {"command": [*TORCHRUN, "train.py"], "metric": "loss", "direction": "minimize"}
    free, tight = (rig.train(**keys, devices_per_trial=2, limit_mb=limit) for limit in (4000, 250))
    assert tight.ending.value == free.ending.value and tight["paged_mb"], tight.story


@pytest.mark.parametrize("starter", [slow("torchrun"), "fork"])
def test_a_killed_rank_is_no_error_and_a_bug_is_named(rig, starter):
    assert run(rig, starter, KILL_ONCE).ending.outcome == "complete"
    trial = run(rig, starter, "raise KeyError('of rank 1')")
    assert (trial.ending.outcome, trial["restarts"]) == ("error", 0)
    assert "KeyError: 'of rank 1'" in trial.ending.reason and not rig.launcher.processes()


def test_pruning_in_one_rank_ends_them_all(rig, monkeypatch):
    monkeypatch.setattr(Tracker, "report", lambda *_: Verdict.STOP)
    trial = run(rig, "fork")
    assert (trial.ending.outcome, len(reports(trial))) == ("pruned", 1) and not rig.launcher.processes()


def test_each_trial_has_a_port(rig):
    script = "import os, socket, sys; assert sys.argv[1] == os.environ['MASTER_PORT']\n"
    script += "socket.create_server(('', int(sys.argv[1]))); print('port', sys.argv[1])"
    trial = rig.train(command=["python", "-c", script, "{port}"], metric="port", direction="minimize")
    assert trial.ending.value > 1024


def with_a_callback(rig, library, kill_every=0):
    loop = f"max_epochs=3, accelerator='cpu', devices=2, strategy={library!r}, enable_progress_bar=False"
    code = TRAINER if library == "trainer" else LIGHTNING.format(loop=loop, data="Noisy(), shuffle=True")
    data = DATA.replace(
        "self.calls == KILL_EVERY", "self.calls == KILL_EVERY and torch.distributed.get_rank()"
    )
    rig.project.write("train.py", f"KILL_EVERY, DROPOUT = {kill_every}, 0.2\n{data}{code}")
    keys = {"direction": "minimize", "checkpoint_interval": 0.001, "devices_per_trial": 2}
    return rig.train(objective="train.py:objective", **keys)


LIBRARIES = [slow("ddp"), "ddp_fork", slow("ddp_spawn"), slow("trainer")]


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_callback_reports_once_and_resumes_after_a_rank_is_killed(rig, library):
    calm, killed = with_a_callback(rig, library), with_a_callback(rig, library, kill_every=8)
    assert calm.ending.outcome == "complete", calm.folder.log.read_text()
    assert calm.folder.log.read_text().count("Report ") == 3
    assert killed.ending.value == calm.ending.value, killed.folder.log.read_text()
    assert killed["resumed_from_step"] and reports(killed) == reports(calm)


@pytest.mark.slow
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("verdict", "outcome"), [(Verdict.STOP, "pruned"), (Verdict.PAUSE, "paused")])
def test_a_callback_ends_all_ranks(rig, monkeypatch, library, verdict, outcome):
    monkeypatch.setattr(Tracker, "report", lambda *_: verdict)
    trial = with_a_callback(rig, library)
    assert (trial.ending.outcome, trial["restarts"]) == (outcome, 0), trial.folder.log.read_text()
    assert len(reports(trial)) == 1 and not rig.launcher.processes()


def test_an_objective_sees_its_gpus_and_may_still_fork(project, machine):
    machine.has({}, {}, {})
    project.write(
        "train.py",
        """
        import os, torch

        def objective(trial):
            assert torch.cuda.device_count() == 2 and not torch.cuda.is_initialized()
            try:
                torch.empty(300, 2**20, dtype=torch.uint8, device="cuda")
            except torch.OutOfMemoryError:
                return 1
            return 0
        """,
    )
    study = project.study(objective="train.py:objective", direction="minimize", paging="never")
    said = project.run("run", study, "--devices-per-trial", 2, "--memory-limit", "200MB").stderr
    assert project.trials()[0].value == 1 and "Leaving GPU 2 alone" in said
