"""`demo` runs an ordinary objective that runs out of memory, and then a search on simulated reads."""

import random
import subprocess
import sys
from pathlib import Path

from hpsearch.cli.options import HERE, Limits, Place
from hpsearch.cli.output import exit_on_signal, tell
from hpsearch.cli.run import run
from hpsearch.memory.system import require_linux
from hpsearch.paths import WorkFolder
from hpsearch.util.files import replacing, scratch_folder

OBJECTIVE = """\
import torch
from torch import nn


def objective(trial):
    width = trial.suggest_categorical("width", [8, 32])
    blocks = [nn.Sequential(nn.LazyConv2d(width, 3), nn.LazyBatchNorm2d(), nn.ReLU()) for _ in range(8)]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.LazyLinear(1)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), trial.suggest_float("lr", 1e-3, 1e-2, log=True))
    for _ in range(8):
        contrast = torch.rand(32, 1, device=device)  # The pictures are simulated.
        pictures = torch.randn(32, 3, 48, 48, device=device) * contrast[..., None, None]
        loss = nn.functional.mse_loss(model(pictures), contrast)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item()
"""
_WIDTHS = [{"width": 8}, {"width": 32}]
_PLAIN_OPTUNA = """
import optuna, sys
from pathlib import Path
from hpsearch.protocol.jobs import Device
from hpsearch.devices.cpu import CpuRuntime
from pictures import objective

optuna.logging.set_verbosity(optuna.logging.ERROR)
study = optuna.create_study()
runtime = CpuRuntime(Device(kind="cpu", label="cpu", name="cpu", capacity=int(sys.argv[1])), Path())
runtime.warm_up(), runtime.mark_idle(), runtime.enforce()
for point in {widths}:
    study.enqueue_trial(point)
study.optimize(objective, n_trials=2, catch=[RuntimeError, MemoryError])
runtime.lift()
for trial in study.trials:
    result = "is lost to an OOM" if trial.value is None else "complete"
    print(f"Trial {{trial.number}} {{result}}  width={{trial.params['width']}}", file=sys.stderr)
"""
_OF_READS = (
    "\nNow a search on simulated reads: 1,500 of about 150 bases and 8 of 8,000. Each class has a motif.\n"
    "A batch with the long ones does not fit under the memory limit; the probe finds what does."
)
_TIGHT = Limits(memory_limit="100MB")
_MOTIFS = {"alpha": "TATAATGCGC", "beta": "GGCCAATCTA", "gamma": "CACGTGACTT", "delta": "AGGAGGTTCA"}
_STUDY_OF_PICTURES = """\
name = "pictures"
objective = "pictures.py:objective"
direction = "minimize"
trials = 2
"""
_STUDY = """\
name = "demo"
trials = 4

[data]
train = "reads.csv"   # simulated

[params]
filters = [48, 64]
kernel_size = 9
num_layers = { low = 2, high = 3 }
learning_rate = { low = 2e-3, high = 1e-2, log = true }
batch_size = 32
epochs = 3
"""


def simulated_reads(lengths: list[int], seed: int = 0) -> str:
    """Return CSV of random DNA. Each read has its class's motif, with one base in twenty miscalled."""
    rng, lines = random.Random(seed), ["sequence,label"]
    for index, length in enumerate(lengths):
        label = list(_MOTIFS)[index % len(_MOTIFS)]
        motif = [base if rng.random() > 0.05 else rng.choice("ACGT") for base in _MOTIFS[label]]
        bases = rng.choices("ACGT", k=length - len(motif))
        place = rng.randrange(len(bases) + 1)
        lines.append(f"{''.join(bases[:place] + motif + bases[place:])},{label}")
    return "\n".join(lines) + "\n"


def write_demo(folder: Path) -> Path:
    """Write the demo's files, and return the study file."""
    rng = random.Random(0)
    lengths = [rng.randint(120, 180) for _ in range(1500)] + [8000] * 8
    files = {"reads.csv": simulated_reads(lengths), "demo.toml": _STUDY}
    for name, text in (files | {"pictures.py": OBJECTIVE, "pictures.toml": _STUDY_OF_PICTURES}).items():
        with replacing(folder / name) as scratch:
            scratch.write_text(text)
    return folder / "demo.toml"


def demo(
    limits: Limits = _TIGHT,
    place: Place = HERE,
) -> None:
    """Show an objective that plain Optuna loses to memory, and then search on simulated reads."""
    require_linux("hpsearch demo")
    folder = WorkFolder(place.workdir).root / "demo"
    study = write_demo(folder)
    with exit_on_signal(""):
        _compare_with_optuna(folder, limits.memory_limit or "100MB")
    tell(_OF_READS)
    run(study, limits=limits, place=place)


def _compare_with_optuna(folder: Path, memory_limit: str) -> None:
    """Run the objective with and without hpsearch on the CPU, whose limit is the same on every machine."""
    from hpsearch.api import search
    from hpsearch.memory.devices import choose_devices
    from hpsearch.worker.launcher import environment

    (device,) = choose_devices("cpu", memory_limit, tell)
    tell(f"{folder / 'pictures.py'} has an ordinary objective. In {memory_limit}, with plain Optuna:")
    command = [sys.executable, "-c", _PLAIN_OPTUNA.format(widths=_WIDTHS), str(device.capacity)]
    subprocess.run(command, cwd=folder, env=environment(device), check=False)
    tell("\nThe same objective in the same memory, with hpsearch:")
    with scratch_folder(folder) as scratch:
        search.run(
            folder / "pictures.toml",
            overrides={"start": _WIDTHS},
            devices="cpu",
            memory_limit=memory_limit,
            workdir=scratch,
            storage=f"sqlite:///{scratch}/studies.db",
        )
