"""`hpsearch doctor` lists what this machine has, and then checks each device."""

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from hpsearch.api.device_checks import CAUSES, Finding, check_each_device
from hpsearch.api.places import open_database
from hpsearch.errors import HpsearchError, InputError
from hpsearch.memory import devices, gpus, host
from hpsearch.paths import WorkFolder
from hpsearch.storage import studies, urls
from hpsearch.storage.schema import NoStudies
from hpsearch.util.files import is_writable, scratch_folder
from hpsearch.util.units import MB, count, format_size
from hpsearch.worker.listener import Listener
from hpsearch.worker.session import Hardware, open_session


def examine(work: WorkFolder, storage: str | None, hardware: Hardware) -> dict[str, list[Finding]]:
    """Return findings for "machine" and each device. Change nothing in the work folder or the database."""
    place = next(folder for folder in (work.root, *work.root.parents) if folder.exists())
    machine = [*_versions(), _work_folder(work, place), _database(work, storage)]
    within = place if is_writable(place) else None
    try:
        machine += _hardware()
        with (
            scratch_folder(within) as scratch,
            open_session(WorkFolder(scratch), hardware, _Notes(machine)) as session,
        ):
            return {"machine": machine} | check_each_device(replace(session, listener=Listener()))
    except InputError:
        raise
    except HpsearchError as error:
        machine.append(Finding("trials", "cannot run here", f"{str(error)[0].upper()}{str(error)[1:]}."))
    return {"machine": machine}


class _Notes(Listener):
    def __init__(self, findings: list[Finding]) -> None:
        self._findings = findings

    def say(self, text: str) -> None:
        self._findings.append(Finding("note", text))


def _versions() -> Iterator[Finding]:
    import torch

    built_for = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU alone"
    yield Finding("hpsearch", f"{version('hpsearch')}, with Optuna {version('optuna')}")
    yield Finding("system", f"{platform.platform()}, Python {platform.python_version()}")
    yield Finding(
        "torch", f"{torch.__version__}, for {f'ROCm {torch.version.hip}' if torch.version.hip else built_for}"
    )


def _hardware() -> Iterator[Finding]:
    if sys.platform != "linux":
        return
    yield Finding("host", f"{count(devices.cores(), 'core')} and {format_size(host.capacity())} for trials")
    for name in (
        "CUDA_VISIBLE_DEVICES",
        "HIP_VISIBLE_DEVICES",
        "PYTORCH_CUDA_ALLOC_CONF",
        "PYTORCH_ALLOC_CONF",
    ):
        if name in os.environ:
            yield Finding("variable", f"{name}={os.environ[name]}")
    if not (cards := gpus.visible()):
        is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") == ""
        advice = (
            "There is a GPU driver. Check nvidia-smi, and install a PyTorch built for its CUDA or an older."
        )
        yield Finding("GPUs", "PyTorch sees none", advice if gpus.has_driver() and not is_hidden else "")
        return
    yield Finding("driver", gpus.driver_version() or "unknown to NVML")
    compiler = shutil.which(os.environ.get("CC") or "gcc") or shutil.which("clang")
    yield Finding("C compiler", "found" if compiler else "missing", "" if compiler else CAUSES["C compiler"])
    for index, card in enumerate(cards):
        usage = gpus.usage(card, index)
        states = {
            "in use": usage.busy,
            "exclusive": usage.exclusive,
            f"{format_size(usage.resident)} taken": usage.resident,
        }
        facts = [card.name, format_size(card.total), *(state for state, holds in states.items() if holds)]
        yield Finding(f"cuda:{index}", ", ".join(facts))


def _work_folder(work: WorkFolder, place: Path) -> Finding:
    free = shutil.disk_usage(place).free
    text = f"on {urls.file_system(place) or 'an unknown file system'}, with {format_size(free)} free"
    if not is_writable(place):
        return Finding("work folder", text, f"{place} cannot be written to. Choose another with --workdir.")
    cramped = "Checkpoints and paging need room. Free some, or choose another with --workdir."
    return Finding("work folder", text, cramped if free < 1024 * MB else "")


def _database(work: WorkFolder, storage: str | None) -> Finding:
    url = urls.storage_url(storage or os.environ.get("HPSEARCH_STORAGE"), work)
    kind, file = "PostgreSQL", Path(url.database or "")
    if url.get_backend_name() == "sqlite":
        kind = "SQLite"
        if urls.on_network_file_system(file):
            kind += " on a network file system, so for one host"
        if not file.exists():
            return Finding("database", f"{kind}, not made yet")
    try:
        database = open_database(work, storage)
    except NoStudies:
        return Finding("database", f"{kind}, with no studies")
    except HpsearchError as error:
        return Finding("database", f"{kind}: {error}", "Start it, or correct --storage or HPSEARCH_STORAGE.")
    try:
        number = len(studies.names(database))
        return Finding("database", f"{kind}, with {number} {'study' if number == 1 else 'studies'}")
    finally:
        database.close()
