"""`hpsearch doctor` tries each promise on each device with a tiny real trial."""

import itertools
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from hpsearch.config.space import fixed
from hpsearch.config.study import StudyConfig
from hpsearch.errors import HpsearchError
from hpsearch.memory import gpus
from hpsearch.memory.devices import why_apart
from hpsearch.protocol.jobs import Device, MemoryFindings, Paging, Train
from hpsearch.storage.definition import Definition
from hpsearch.storage.leases import History
from hpsearch.util.units import MB, count, format_size
from hpsearch.worker.launcher import Interrupted
from hpsearch.worker.session import Session, assign, complete
from hpsearch.worker.supervisor import BrokenDevice

SECONDS = 180  # All checks together have this long, or a full GPU would be waited for for ever.
_LIMIT = 256 * MB
_SAME = 1e-3  # Two losses within this relative tolerance are the same.
_LEFT_BEHIND = 64 * MB  # A desktop's use of memory may vary by this much.
_REPORT = "Please report this, with all of this output."
_WORKAROUNDS = {
    "precision": 'Set precision = "fp32" for now.',
    "paging": 'Set paging = "never" for now.',
    "loaders": "Set loader_workers = 0 for now.",
    "together": "Try NCCL_P2P_DISABLE=1; NCCL_DEBUG=INFO says more. Otherwise:",
    "memory returned": "If another program took memory just then, run this again. Otherwise:",
}
CAUSES = {
    "nothing was paged": "Paging needs PyTorch 2.12 or later. Without it, all else works.",
    "kernel image": "This PyTorch has no kernels for this GPU. Install a build for an older or newer CUDA.",
    "ECC": "The card's memory is faulty. Tell its administrator, and leave it out of --devices.",
    "timed out": "A display's watchdog ends long kernels. Use a GPU without one, or set max_micro_batch.",
    "driver": "The driver does not suit this PyTorch. Update it, or install a build for an older CUDA.",
    "C compiler": "Install gcc and Python's headers, which Triton needs.",
    "Other processes leave": "Free the device (nvidia-smi lists its users), or leave it out of --devices.",
}


class Finding(NamedTuple):
    subject: str
    text: str
    advice: str = ""  # There is advice only if something is wrong.


def check_each_device(session: Session) -> dict[str, list[Finding]]:
    launchers = {launcher.device.label: launcher for launcher in session.launchers}
    timer = threading.Timer(SECONDS, session.stopping.requested.set)
    timer.start()
    try:
        with ThreadPoolExecutor(len(launchers)) as pool:
            found = pool.map(lambda one: _Checks(replace(session, launchers=[one])).run(), launchers.values())
            findings = dict(zip(launchers, found, strict=True))
        sound = [
            one for one in session.launchers if not any(found.advice for found in findings[one.device.label])
        ]
        for first, second in itertools.combinations(sound, 2):
            if not why_apart([first.device, second.device]):
                pair = first.device.joined(second.device)
                return findings | {pair.label: _Checks(replace(session, launchers=[first])).run(pair)}
        return findings
    finally:
        timer.cancel()


class _Failure(Exception):
    pass


class _Checks:
    """Each check returns what it saw, or raises. All trials should come to the first one's loss."""

    def __init__(self, session: Session) -> None:
        self.session, self.device = session, session.launchers[0].device
        self.loss = math.nan
        self.free = self._free_memory()
        self.history = History()  # This is the latest trial's.

    def run(self, pair: Device | None = None) -> list[Finding]:
        """Check this device, or else that it can share a trial with the other of a `pair`."""
        checks: dict[str, Callable[[], str]] = {
            "training": self.training,
            "out of memory": self.out_of_memory,
            "paging": self.paging,
            "kill": self.kill,
            "loaders": self.loaders,
            "precision": self.precision,
            "memory returned": self.memory_returned,
        }
        if pair:
            checks = {"together": partial(self.together, pair)}
        findings = []
        for name, check in checks.items():
            try:
                findings.append(Finding(name, check()))
            except (_Failure, HpsearchError, Interrupted) as error:
                cause = f"not done in {SECONDS} s" if isinstance(error, Interrupted) else str(error)
                text = "\n".join([cause.removesuffix("; try hpsearch doctor"), *self.history.story[-3:]])
                known = next((advice for sign, advice in CAUSES.items() if sign in text), None)
                findings.append(
                    Finding(name, text, known or f"{_WORKAROUNDS.get(name, '')} {_REPORT}".strip())
                )
                if name == "training" or isinstance(error, Interrupted | BrokenDevice):
                    break
        return findings

    def training(self) -> str:
        trial = self._train()
        self.loss = trial["val_loss"]
        _require(self.loss < 0.5, f"the model learnt nothing: its loss is {self.loss:.6g}")
        return f"{trial['optimizer_steps']} steps in fp32 gave a loss of {self.loss:.6g}"

    def together(self, pair: Device) -> str:
        self.training()
        self.device = pair
        trial = self._train(devices_per_trial=2)
        _require(trial["devices"] == 2, "the steps were not shared")
        return f"shared its steps by {'NCCL' if pair.kind == 'cuda' else 'gloo'}, {self._same(trial)}"

    def out_of_memory(self) -> str:
        trial = self._train(options={"mishap": "oom", "limit": _LIMIT})
        _require(trial["oom_recoveries"], "the memory limit was not enforced")
        return f"survived {count(trial['oom_recoveries'], 'OOM')}, {self._same(trial)}"

    def paging(self) -> str:
        """Train with every tensor that can move going down a level after each operation."""
        trial = self._train(MemoryFindings(paging=Paging(patience=Paging.FOR_GOOD, reserve=1)))
        _require("paged_mb" in trial, "nothing was paged")
        return f"kept {format_size(trial['paged_mb'] * MB)} one level down, {self._same(trial)}"

    def kill(self) -> str:
        # The task notes the kill in its cache, which other options keep apart for each device.
        trial = self._train(
            options={"mishap": "kill", "device": self.device.label}, checkpoint_interval=0.001
        )
        _require(trial["restarts"] == 1 and trial["resumed_from_step"], "it did not resume from a checkpoint")
        return f"resumed from step {trial['resumed_from_step']}, {self._same(trial)}"

    def loaders(self) -> str:
        trial = self._train(loader_workers=2)
        _require(not any("loader" in line for line in self.history.story), "they did not work")
        return f"2 prepared the batches, {self._same(trial)}"

    def precision(self) -> str:
        trial = self._train(precision="auto")
        _require(trial["val_loss"] < 0.5, f"in {trial['precision']} the loss is {trial['val_loss']:.6g}")
        return f"auto is {trial['precision']}, which gave a loss of {trial['val_loss']:.6g}"

    def memory_returned(self) -> str:
        self.history = History()
        _require(not (left := self.session.launchers[0].processes()), f"{len(left)} processes were left")
        if self.free is None:
            return "no process is left"
        deadline = time.monotonic() + 5
        while (lost := self.free - (self._free_memory() or 0)) > _LEFT_BEHIND:
            _require(time.monotonic() < deadline, f"{format_size(lost)} less is free than before")
            time.sleep(0.2)
        return "no process is left, and as much of the GPU is free as before"

    def _free_memory(self) -> int | None:
        return gpus.free_memory(self.device.selector) if self.device.kind == "cuda" else None

    def _same(self, trial: dict[str, Any]) -> str:
        loss = trial["val_loss"]
        _require(math.isclose(loss, self.loss, rel_tol=_SAME), f"the loss is {loss:.6g}, not {self.loss:.6g}")
        return f"to the same loss ({loss:.6g})"

    def _train(self, known: MemoryFindings | None = None, **keys: Any) -> dict[str, Any]:
        usual = {"name": "doctor", "task": "hpsearch.tasks.checkup:Checkup", "precision": "fp32"}
        config = StudyConfig.model_validate(usual | {"loader_workers": 0} | keys)
        definition = Definition.create(config, self.session.describe(config))
        assignment = assign(
            self.session,
            Train,
            config=config,
            description=definition.description,
            params=fixed(definition.space),
            folder=self.session.work.root / definition.uuid,
            device=self.device.model_copy(update={"capacity": min(_LIMIT, self.device.capacity)}),
        )
        self.history = assignment.tracker.history
        self.history.findings = known or MemoryFindings()
        complete(assignment)
        return self.history.attributes


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise _Failure(otherwise)
