"""Code that knows nothing of hpsearch gives the same bits in a fifth of its memory."""

import os
import subprocess
import sys

import pytest

from benchmarks import programs
from hpsearch.util.units import MB
from tests.support import ROOT

IN_EVERY_RUN = {"bert_trainer", "gpt2", "gradient_penalty", "teacher_with_workers"}
ROOMY_MB = 1500  # With much more, the heap would keep what is freed, and the peak would seem higher.


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name in IN_EVERY_RUN else pytest.mark.slow) for name in programs.NAMES],
)
def test_the_same_bits_in_a_fifth_of_the_peak(rig, name):
    rig.project.write("train.py", programs.as_objective(name))
    keys = {"objective": "train.py:objective", "direction": "minimize"}
    free = rig.train(**keys, limit_mb=ROOMY_MB)
    assert free.ending.outcome == "complete" and "paged_mb" not in free.history.attributes, free.story
    limit = int(free["peak_memory_mb"] / 5)
    tight = rig.train(**keys, limit_mb=limit)
    assert tight.ending.value == free.ending.value, tight.story
    assert tight["paged_mb"] > limit >= tight["peak_memory_mb"]
    assert [path.name for path in tight.folder.root.rglob("*") if path.is_file()] == ["trial.log"]


@pytest.mark.parametrize("first", [0, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_random_graphs_give_the_same_bits_under_a_tiny_budget(request, project, device, first):
    if device == "cuda":
        request.getfixturevalue("machine")
    command = [sys.executable, ROOT / "tests/paging/graphs.py", device, str(first), "20" if first else "3"]
    environment = project.environment | {"MALLOC_ARENA_MAX": "1", "TMPDIR": os.fspath(project.folder)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    most_out, written, fetched = map(int, result.stdout.split())
    assert most_out > 8 * MB and written > 100 * MB and fetched > 10 * MB
