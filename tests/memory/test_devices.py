"""Choosing devices, with stand-ins for the list of GPUs and for NVML."""

import os
import sys
from types import SimpleNamespace

import psutil
import pynvml
import pytest

from hpsearch.errors import HpsearchError, InputError
from hpsearch.memory import devices, gpus
from hpsearch.memory.devices import choose_devices
from hpsearch.util.units import MB
from hpsearch.worker.launcher import environment

GB = 1024 * MB
# CUDA as the listing process sees it: three GPUs, narrowed and ordered by a variable; of slices, the first.
TORCH = """
import os, sys, types
hip = "HIP_VISIBLE_DEVICES" in os.environ
chosen = os.environ.get("HIP_VISIBLE_DEVICES" if hip else "CUDA_VISIBLE_DEVICES", "0,1,2").split(",")
cards = [
    types.SimpleNamespace(
        name="Card MIG 1g" if entry.startswith("MIG") else "Card", uuid=f"u{entry[-1]}", total_memory=2**34
    )
    for entry in (chosen[:1] if chosen[0].startswith("MIG") else chosen)
]
cuda = types.SimpleNamespace(device_count=cards.__len__, get_device_properties=cards.__getitem__)
sys.modules["torch"] = types.SimpleNamespace(cuda=cuda, version=types.SimpleNamespace(hip=hip))
"""


@pytest.fixture
def eight_cores(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 8)
    monkeypatch.setattr(devices, "_CPU_QUOTA", tmp_path / "cpu.max")
    for name in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def usage(monkeypatch, eight_cores):
    """What NVML says of each GPU, by UUID."""
    usage = {f"GPU-u{index}": card() for index in range(3)}
    monkeypatch.setattr(gpus, "has_driver", lambda: True)
    monkeypatch.setattr(gpus, "_LIST", TORCH + gpus._LIST)
    nvml = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: 0,
        "nvmlDeviceGetHandleByUUID": lambda uuid: usage.get(uuid, card()),
        "nvmlDeviceGetMemoryInfo": lambda one: SimpleNamespace(used=one.used + GB // 2, total=16.5 * GB),
        "nvmlDeviceGetComputeRunningProcesses": lambda one: one.computing,
        "nvmlDeviceGetGraphicsRunningProcesses": lambda one: one.drawing,
        "nvmlDeviceGetUtilizationRates": lambda one: SimpleNamespace(gpu=one.percent),
        "nvmlDeviceGetComputeMode": lambda one: one.mode,
    }
    for name, function in nvml.items():
        monkeypatch.setattr(pynvml, name, function)
    return usage


def card(used=0, computing=None, drawing=None, percent=0, mode=pynvml.NVML_COMPUTEMODE_DEFAULT):
    """Processes are given as bytes by their ids."""
    computing, drawing = (
        [SimpleNamespace(pid=pid, usedGpuMemory=size) for pid, size in (listed or {}).items()]
        for listed in (computing, drawing)
    )
    return SimpleNamespace(used=used, computing=computing, drawing=drawing, percent=percent, mode=mode)


def seen(choice, say=print):
    return [environment(device)["CUDA_VISIBLE_DEVICES"] for device in choose_devices(choice, None, say)]


def test_auto_takes_the_free_gpus_and_names_the_others(usage):
    assert seen("auto") == ["GPU-u0", "GPU-u1", "GPU-u2"]
    usage |= {"GPU-u0": card(9 * GB), "GPU-u2": card(9 * GB)}
    said = []
    assert seen("auto", said.append) == ["GPU-u1"]
    assert said == ["Leaving GPU 0, 2 alone: in use by another process."]
    usage["GPU-u1"] = card(9 * GB)
    with pytest.raises(HpsearchError, match="every visible GPU is in use"):
        seen("auto")
    assert seen("1") == ["GPU-u1"]


@pytest.mark.parametrize(
    ("state", "own", "busy", "resident"),
    [
        (card(2 * GB, {1: 2 * GB}), 0, True, 0),
        (card(500 * MB, {1: 500 * MB}, percent=90), 0, True, 0),
        (card(500 * MB, {1: 500 * MB}, mode=pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS), 0, True, 0),
        (card(6 * GB, {1: 2 * GB}, {2: 4 * GB}), 0, True, 4 * GB),
        (card(9 * GB, {1: None}), 0, True, 0),  # as under WSL
        # A desktop.
        (card(GB), 0, False, GB),
        (card(5 * GB, drawing={2: 5 * GB}), 0, False, 5 * GB),
        (card(2 * GB, {2: 2 * GB}, {2: 2 * GB}, percent=90), 0, False, 2 * GB),
        (card(GB, {1: 300 * MB}, {2: 700 * MB}), 0, False, GB),
        # The notebook that starts the search: by its own id, by the host's, and not listed.
        (card(9 * GB, {os.getpid(): 9 * GB}), 8 * GB, False, 9 * GB),
        (card(9 * GB, {1: 9 * GB}), 8 * GB, False, 9 * GB),
        (card(9 * GB), 8 * GB, False, 9 * GB),
        (card(12 * GB, {1: 9 * GB, 3: 3 * GB}), 8 * GB, True, 0),
    ],
)
def test_who_makes_a_gpu_busy_and_who_only_takes_memory(usage, monkeypatch, state, own, busy, resident):
    cuda = SimpleNamespace(is_initialized=lambda: True, memory_reserved=lambda index: own)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    usage["GPU-u0"] = state
    assert ("GPU-u0" not in seen("auto")) == busy
    assert choose_devices("0", None, print)[0].capacity == 16 * GB - resident - gpus.CONTEXT


def test_only_auto_adds_workers_and_never_to_an_exclusive_gpu(usage):
    def grows(choice, **keys):
        return [device.takes_more for device in choose_devices(choice, None, print, **keys)]

    usage["GPU-u1"] = card(mode=pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS)
    assert grows("auto") == [True, False, True]
    assert grows("0,cpu") == [False, False]
    assert grows("0,1,2,2,cpu", share=True) == [True, False, False, False, True]


def test_each_of_amds_cards_gets_its_own_worker(usage, monkeypatch):
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "2,1")
    given = [environment(device)["HIP_VISIBLE_DEVICES"] for device in choose_devices("0,1,cpu", None, print)]
    assert given == ["2", "1", ""]


def test_gpus_count_as_free_when_nvml_refuses(usage, monkeypatch):
    def refuse():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)

    monkeypatch.setattr(pynvml, "nvmlInit", refuse)
    assert len(seen("auto")) == 3


@pytest.mark.parametrize(
    ("visible", "choice", "expected"),
    [
        ("2,0", "auto", ["GPU-u2", "GPU-u0"]),
        ("GPU-u1,GPU-u2", "cuda:1", ["GPU-u2"]),
        ("MIG-a,MIG-b", "1,cpu", ["MIG-b", ""]),
        ("", "auto", [""]),
    ],
)
def test_gpus_are_counted_within_cuda_visible_devices(usage, monkeypatch, visible, choice, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert seen(choice) == expected


def test_workers_on_one_gpu_share_its_memory_and_all_share_the_cores(usage):
    first, second, alone = choose_devices("0,00,1", None, print)
    assert first == second
    assert first.capacity < 8 * GB < alone.capacity < 16 * GB
    assert alone.threads == 2


def test_cpu_workers_share_memory_and_whatever_cores_they_are_allowed(eight_cores, monkeypatch, tmp_path):
    [whole], [half, _] = (choose_devices(choice, None, print) for choice in ("cpu", "cpu,cpu"))
    assert (whole.threads, half.threads) == (8, 4)
    assert 2 * half.capacity <= whole.capacity
    (tmp_path / "cpu.max").write_text("550000 100000\n")
    assert choose_devices("cpu", None, print)[0].threads == 6
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    assert choose_devices("cpu", None, print)[0].threads == 3


def test_a_memory_limit_cannot_exceed_a_slurm_jobs(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2000")
    said = []
    assert choose_devices("cpu", "300MB", said.append)[0].capacity == 300 * MB
    assert choose_devices("cpu", "8GB", said.append)[0].capacity < 2000 * MB
    assert ["less than --memory-limit" in line for line in said] == [True]


@pytest.mark.parametrize(
    ("choice", "limit", "message"),
    [
        ("3", None, "there is no GPU 3; PyTorch sees 3 GPUs"),
        ("gpu", None, "'gpu' is not a device"),
        ("0,", None, "'' is not a device"),
        ("auto,0", None, "'auto' is not a device"),
        ("0," * 30 + "0", None, "too little memory for 31 workers"),
        ("cpu," * 64 + "cpu", None, "at most 64 workers"),
        ("cpu", "300", "not an amount of memory"),
    ],
)
def test_bad_choices_are_refused(usage, choice, limit, message):
    with pytest.raises(InputError, match=message):
        choose_devices(choice, limit, print)


def test_a_trial_takes_several_devices(usage):
    def labels(choice, each, say=print):
        return [(one.label, one.selector) for one in choose_devices(choice, None, say, per_trial=each)]

    assert labels("auto", 2, (said := []).append) == [("cuda:0+1", "GPU-u0,GPU-u1")]
    assert said == ["Leaving GPU 2 alone: each trial takes 2."]
    assert labels("2,0,1,0", 2) == [("cuda:2+0", "GPU-u2,GPU-u0"), ("cuda:1+0", "GPU-u1,GPU-u0")]


@pytest.mark.parametrize(
    ("choice", "each", "message"),
    [
        ("auto", 4, "only 3 GPUs can be used"),
        ("0,1,2", 2, "a multiple of that, and it names 3"),
        ("0,0", 2, "the same GPU twice"),
        ("0,cpu", 2, "on the CPU and on a GPU at once"),
    ],
)
def test_devices_that_cannot_serve_a_trial_are_refused(usage, choice, each, message):
    with pytest.raises(InputError, match=message):
        choose_devices(choice, None, print, per_trial=each)
