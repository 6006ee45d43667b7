"""`demo`: simulated reads, and a search on them."""

import random
from pathlib import Path

from hpsearch.cli.options import HERE, Limits, Place
from hpsearch.cli.output import tell
from hpsearch.cli.run import run
from hpsearch.memory.system import require_linux
from hpsearch.paths import WorkFolder
from hpsearch.util.files import replacing

INTRODUCTION = (
    "This demo uses simulated reads: 1,500 of about 150 bases and 8 of 8,000, with a motif for each class.\n"
    "A batch with the long ones does not fit under the memory limit; the probe finds what does."
)
_TIGHT = Limits(memory_limit="100MB")
_MOTIFS = {"alpha": "TATAATGCGC", "beta": "GGCCAATCTA", "gamma": "CACGTGACTT", "delta": "AGGAGGTTCA"}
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
    """CSV of random DNA; each read has its class's motif, with one base in twenty miscalled."""
    rng, lines = random.Random(seed), ["sequence,label"]
    for index, length in enumerate(lengths):
        label = list(_MOTIFS)[index % len(_MOTIFS)]
        motif = [base if rng.random() > 0.05 else rng.choice("ACGT") for base in _MOTIFS[label]]
        bases = rng.choices("ACGT", k=length - len(motif))
        place = rng.randrange(len(bases) + 1)
        lines.append(f"{''.join(bases[:place] + motif + bases[place:])},{label}")
    return "\n".join(lines) + "\n"


def write_demo(folder: Path) -> Path:
    """Returns the study file."""
    rng = random.Random(0)
    lengths = [rng.randint(120, 180) for _ in range(1500)] + [8000] * 8
    for name, text in {"reads.csv": simulated_reads(lengths), "demo.toml": _STUDY}.items():
        with replacing(folder / name) as scratch:
            scratch.write_text(text)
    return folder / "demo.toml"


def demo(
    limits: Limits = _TIGHT,
    place: Place = HERE,
) -> None:
    """Search on simulated reads, a few of them very long, under a memory limit."""
    require_linux("hpsearch demo")
    tell(INTRODUCTION)
    study = write_demo(WorkFolder(place.workdir).root / "demo")
    run(study, limits=limits, place=place)
