"""Objectives and commands as people have them: when they are paged, when split, and what they are told."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest
import torch

from hpsearch.protocol.jobs import MemoryFindings, Paging
from hpsearch.storage.leases import History
from hpsearch.util.units import MB
from tests.support import require, wait_for

OBJECTIVE = {"objective": "train.py:objective", "direction": "minimize"}
COMMAND = {"metric_pattern": r"loss=(\S+)", "direction": "minimize"}
# A whole batch keeps about 100 MB of activations, in tensors of 8 MB.
TRAINING = """
import os, subprocess, sys, time
import torch
from torch import nn

def train(layer=nn.Identity, micro_batch=16, steps=2, noise=False):
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    blocks = [part for _ in range(12) for part in (nn.Conv1d(8, 8, 1), nn.Tanh())]
    model = nn.Sequential(nn.Upsample(2**14), layer(), *blocks, nn.AdaptiveAvgPool1d(1)).to(device)
    optimizer, points = torch.optim.SGD(model.parameters(), 0.1), torch.randn(16, 8, 8).to(device)
    for _ in range(steps):
        for part in points.split(micro_batch):
            part = part + torch.randn_like(part) * torch.rand(len(part), 1, 1) if noise else part
            ((model(part) - part[..., :1]).square().sum() / 16).backward()
        optimizer.step()
        optimizer.zero_grad()
    return sum(one.double().sum().item() for one in model.parameters())
"""


def write(project, text):
    return project.write("train.py", TRAINING + textwrap.dedent(text))


@pytest.fixture
def both(rig):
    """A trial with memory to spare, and one in 50 MB."""

    def run(text, **keys):
        write(rig.project, text)
        keys = keys if "command" in keys else OBJECTIVE | keys
        return rig.train(**keys), rig.train(**keys, limit_mb=50)

    return run


def test_an_unchanged_objective_is_paged_and_told_of_the_line_to_add(both):
    free, tight = both("def objective(trial): return train()")
    assert tight.ending.value == free.ending.value and (tight["restarts"], tight["oom_recoveries"]) == (1, 1)
    assert (
        tight["paged_mb"] > 50 and tight["paging_seconds"] > 0 and "paged_mb" not in free.history.attributes
    )
    assert ["trial.split_batch(batch_size)" in line for line in tight.said] == [True]


@pytest.mark.slow
def test_later_trials_that_are_as_large_start_paged(project):
    write(project, "def objective(trial): return train(micro_batch=trial.suggest_int('rows', 1, 16))")
    start = [{"rows": rows} for rows in (15, 16, 2)]
    run = project.run("run", project.study(**OBJECTIVE, trials=3, start=start), "--memory-limit", "50MB")
    found = [(trial.user_attrs["restarts"], "paged_mb" in trial.user_attrs) for trial in project.trials()]
    assert found == [(1, True), (0, True), (0, False)]
    assert run.stderr.count("To be faster") == 1 and run.stderr.count(", paged ") == 2
    assert "paged MB" in project.run("trials").stdout


def test_an_exact_split_is_preferred_to_paging(both):
    free, tight = both("def objective(trial): return train(micro_batch=trial.split_batch(16)[0])")
    assert tight["micro_batch"] < 16 and "paged_mb" not in tight.history.attributes and tight.said == []
    assert tight.ending.value == pytest.approx(free.ending.value, rel=1e-3)


def test_a_lazy_module_draws_its_weights_and_is_still_split(both):
    text = "def objective(trial): return train(lambda: nn.LazyConv1d(8, 1), trial.split_batch(16)[0])"
    free, tight = both(text)
    assert tight["micro_batch"] < 16 and tight.ending.value == pytest.approx(free.ending.value, rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("nn.LazyBatchNorm1d", "batch norm"),
        ("nn.Dropout", "dropout"),
        ("noise=True", "random draws"),
        (
            "lambda: nn.utils.spectral_norm(nn.Conv1d(8, 8, 1))",
            "the state that each pass changes in 1.weight_",
        ),
    ],
)
def test_a_split_that_would_differ_is_not_made(both, arguments, cause):
    free, tight = both(
        f"def objective(trial): return train({arguments}, micro_batch=trial.split_batch(16)[0])"
    )
    assert (tight.ending.value, tight["micro_batch"]) == (free.ending.value, 16)
    assert cause in tight.said[0] and "answer_may_differ" not in tight.history.attributes


def test_it_is_made_and_marked_if_the_study_asks(both):
    text = "def objective(trial): return train(lambda: nn.BatchNorm1d(8), trial.split_batch(16)[0])"
    free, tight = both(text, split_steps="always")
    assert tight["answer_may_differ"] == "batch norm" and "answer_may_differ" not in free.history.attributes
    assert tight["micro_batch"] < 16 and tight.ending.value != free.ending.value


HANDLES_OOMS = """
import gc

def objective(trial):
    for size in (16, 2):
        try:
            return train(lambda: nn.BatchNorm1d(8), size)
        except RuntimeError:
            gc.collect()
"""


def test_code_that_would_take_smaller_batches_by_itself_keeps_its_own(both):
    free, tight = both(HANDLES_OOMS)
    assert tight.ending.value == free.ending.value and tight["paged_mb"]


def test_without_paging_an_oom_is_the_codes_own_affair(both):
    free, tight = both(HANDLES_OOMS, paging="never")
    assert tight["restarts"] == 0 and tight.ending.value not in (None, free.ending.value)
    ending = both("def objective(trial): return train()", paging="never")[1].ending
    assert ending.outcome == "does_not_fit" and 'paging is "never"' in ending.reason


def test_a_command_and_the_processes_that_it_starts_are_paged(both):
    text = """
    if sys.argv[1:] == ["child"]:
        held = [torch.ones(2**22) for _ in range(30)]  # A command has room for a runtime too.
        print(f"loss={train()!r}")
    else:
        subprocess.run([sys.executable, __file__, "child"], check=True)
    """
    free, tight = both(text, **COMMAND, command=["sh", "-c", f"{sys.executable} train.py"])
    assert tight.ending.value == free.ending.value and tight["paged_mb"] > 200
    assert "pass {micro_batch}" in tight.said[0]


@pytest.mark.slow
def test_a_commands_split_is_watched_in_a_python_that_has_only_pytorch(both, tmp_path):
    site, bare = tmp_path / "site", tmp_path / "bare"
    site.mkdir()
    for name in ("torch", "torchgen", "typing_extensions.py", "sympy", "mpmath", "filelock", "networkx"):
        (site / name).symlink_to(os.path.join(torch.__path__[0], "..", name))  # noqa: PTH118
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bare], check=True)
    next(bare.glob("lib/*/site-packages")).joinpath("only.pth").write_text(str(site))
    text = """
    held = [torch.ones(int(sys.argv[1]), 2**18) for _ in range(20)]
    print(f"loss={train(nn.Dropout, int(sys.argv[1]))!r}")
    """
    command = [str(bare / "bin/python"), "train.py", "{micro_batch}"]
    free, tight = both(text, **COMMAND, command=command, params={"batch_size": 16})
    assert free.ending.value and (tight.ending.value, tight["micro_batch"]) == (free.ending.value, 16)
    assert "would give another answer, through dropout" in tight.story


@pytest.mark.slow
def test_a_pretrained_model_larger_than_the_limit_is_loaded_and_trained(rig):
    text = """
    from transformers import BertModel

    def objective(trial):
        model = BertModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
        model.embeddings.requires_grad_(False)
        optimizer = torch.optim.AdamW(model.encoder.parameters())
        for _ in range(2):
            (loss := model(torch.arange(64).view(2, 32)).pooler_output.square().mean()).backward()
            optimizer.step()
        return loss.item()
    """
    write(rig.project, text)
    free, tight = rig.train(**OBJECTIVE), rig.train(**OBJECTIVE, limit_mb=70)
    assert tight.ending.value == free.ending.value is not None, tight.story


CREEPS = """
def objective(trial):
    kept = []
    for _ in range(100):
        kept.append(torch.randn(2**18).tanh())
        for _ in range(50):  # These make standing by too dear to do all the time.
            torch.ones(1).exp()
        time.sleep(0.06)
    return sum(one.double().sum().item() for one in kept)
"""


def test_an_oom_that_creeps_up_late_is_paged_where_it_happens(both):
    free, tight = both(CREEPS, checkpoint_interval="0.5s")
    assert (tight.ending.value, tight["restarts"]) == (free.ending.value, 0) and tight["paged_mb"] > 40


def test_so_is_a_sudden_one_in_a_loop_of_few_operations(rig):
    text = """
    def objective(trial):
        deadline = time.monotonic() + 60
        while not torch._C._len_torch_dispatch_stack():
            assert time.monotonic() < deadline
            time.sleep(0.1)
        return train()
    """
    write(rig.project, text)
    trial = rig.train(**OBJECTIVE, limit_mb=50, checkpoint_interval="0.5s")
    assert (trial.ending.outcome, trial["restarts"]) == ("complete", 0) and trial["paged_mb"] > 50


def test_the_pager_is_absent_until_needed_and_steps_aside_afterwards(rig):
    text = """
    def objective(trial):
        trial.set_user_attr("modes", torch._C._len_torch_dispatch_stack())
        kept = torch.arange(2**20)
        train(steps=1)
        deadline = time.monotonic() + 60
        while torch._C._len_torch_dispatch_stack():
            assert time.monotonic() < deadline
            torch.ones(1).exp()
        return kept.resize_(2**21)[: 2**20].sum()
    """
    write(rig.project, text)
    history = History(findings=MemoryFindings(paging=Paging(patience=0)))
    paged = rig.train(**OBJECTIVE, limit_mb=50, history=history, checkpoint_interval="3s")
    assert (paged["modes"], paged["restarts"], paged.ending.value) == (1, 0, sum(range(2**20)))
    assert paged["paged_mb"] and rig.train(**OBJECTIVE)["modes"] == 0


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            "train(); torch.ones(2**20).expand(12, -1).sort(0)",
            "even with paging: one operation, sort, needs at least",
        ),
        ("train(); held = [bytearray(2**20) for _ in range(200)]", "is not tensors"),
        ("held = bytearray(45 * 2**20); train()", "that cannot be paged, such as Python's objects"),
        ("import io; torch.save([torch.ones(2**20) for _ in range(50)], io.BytesIO())", "is not tensors"),
    ],
)
def test_what_paging_cannot_help_is_named(rig, body, cause):
    write(rig.project, f"def objective(trial): {body}")
    trial = rig.train(**OBJECTIVE, limit_mb=50)
    assert trial.ending.outcome == "does_not_fit" and cause in trial.ending.reason, trial.story


@pytest.mark.slow
def test_paging_leaves_the_disks_last_room(project):
    write(project, "def objective(trial): return train()")
    (small := project.folder / "small").mkdir()
    script = f'mount -t tmpfs -o size=100m none {small} && exec "$@"'
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    require(shutil.which("unshare") and not subprocess.run([*private, "true"]).returncode, "a private mount")
    command = [sys.executable, "-m", "hpsearch", "run", project.study(**OBJECTIVE), "--memory-limit", "50MB"]
    keys = {"env": project.environment, "capture_output": True, "text": True}
    run = subprocess.run([*private, *command, "--workdir", small], **keys)
    assert "Trial 0 does_not_fit" in run.stderr and "has no room for" in run.stderr


def test_a_limit_on_the_size_of_files_is_named_too(project):
    write(project, "def objective(trial): return train()")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20 * MB,) * 2)  # noqa: E731
    run = project.run("run", project.study(**OBJECTIVE), "--memory-limit", "50MB", preexec_fn=limit, code=1)
    assert "takes no more tensors (File too large)" in run.stderr


@pytest.mark.slow
def test_a_pytorch_that_is_too_old_says_which_version_pages(rig):
    text = """
    held = [torch.ones(2**22) for _ in range(int(sys.argv[1]))]
    print("loss=1")
    """
    write(rig.project, text)
    (rig.project.folder / "older").mkdir()
    rig.project.write("older/sitecustomize.py", OLDER)
    script = f"PYTHONPATH=$PYTHONPATH:older {sys.executable} train.py {{count}}"
    fits, large = (
        rig.train(**COMMAND, command=["sh", "-c", script], params={"count": count}, limit_mb=50)
        for count in (1, 40)
    )
    assert fits.ending.value == 1 and "paging needs PyTorch 2.12 or later" in large.ending.reason


OLDER = """
import builtins

builtins.hasattr = lambda thing, name, real=hasattr: name != "_swap_data_ptr_" and real(thing, name)
"""


def test_kills_while_it_is_paged_leave_no_file_and_lose_nothing(project):
    text = """
    def objective(trial):
        file = trial.folder / "values"
        values = file.read_text().split() if file.exists() else []
        trial.resume(len(values))
        for step in range(len(values), 5):
            values.append(repr(train(steps=1 + step % 2)))
            file.with_suffix(".new").write_text(" ".join(values))
            file.with_suffix(".new").replace(file)
            trial.saved(step + 1)
            while trial.study.study_name == "test" and step < 3 and len(list(HERE.glob("kill-*"))) <= step:
                train()
        return sum(map(float, values))

    from pathlib import Path
    HERE = Path(__file__).parent
    """
    write(project, text)
    project.run("run", study := project.study(**OBJECTIVE), "--name", "calm")
    run = project.start("run", study, "--memory-limit", "50MB")

    def paged_after(step):
        saved = "".join(path.read_text() for path in project.trial_files("0/files/values")).split()
        return len(saved) > step and [one for one in project.trial_processes() if maps_a_nameless_file(one)]

    for step in range(3):
        (process,) = wait_for(lambda: paged_after(step))  # noqa: B023
        process.send_signal(signal.SIGKILL)
        wait_for(lambda: not process.is_running())  # noqa: B023
        project.write(f"kill-{step}", "")
    project.finish(run)
    (trial,) = project.trials()
    assert trial.value == project.trials("calm")[0].value and project.log().count("was killed") == 3
    left = {path.name for path in project.trial_files("0/**/*") if path.is_file()}
    assert left == {"trial.log", "values"} and project.processes() == []


def maps_a_nameless_file(process):
    try:
        return any("trials/0/#" in one.path for one in process.memory_maps())
    except psutil.Error:
        return False


@pytest.mark.slow
def test_on_a_gpu_an_objective_that_skips_batches_and_a_command_are_paged(project, machine):
    text = """
    def objective(trial=None):
        try:
            return train(nn.Dropout)
        except torch.OutOfMemoryError:
            return 0

    if __name__ == "__main__":
        print(f"loss={objective()!r}")
    """
    write(project, text)
    project.run("run", project.study(**OBJECTIVE), "--name", "free")
    project.run("run", project.study(**OBJECTIVE), "--memory-limit", "50MB")
    study = project.study(**COMMAND, command=["python", "train.py"], name="command")
    project.run("run", study, "--memory-limit", "50MB")
    (free,), (objective,), (command,) = map(project.trials, ["free", "test", "command"])
    assert objective.value == command.value == free.value and objective.user_attrs["device"] == "cuda:0"
    assert min(trial.user_attrs["paged_mb"] for trial in (objective, command)) > 50


@pytest.mark.slow
def test_a_gpu_on_which_paging_does_not_work_is_not_trusted(project, machine):
    machine.has({"maps_host_memory": False})
    write(project, "def objective(trial): return train()")
    run = project.run("run", project.study(**OBJECTIVE), "--memory-limit", "50MB", code=1)
    assert "paging fails its check on this machine" in run.stderr
